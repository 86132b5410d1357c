"""The public homes of the data sets, through scikit-learn's caching fetchers.

| set         | made by                                              |
|-------------|------------------------------------------------------|
| a9a         | Becker and Kohavi (UCI Adult), binarised by Platt    |
| w8a         | Platt                                                |
| ijcnn1      | Prokhorov, prepared by Chang and Lin                 |
| covtype100k | Blackard, Dean and Anderson (UCI)                    |
| mnist       | LeCun, Cortes and Burges                             |
| letter      | Slate and Frey (UCI)                                 |
| news20      | Lang; word counts by Rennie                          |
| magic04     | Bock and others (UCI)                                |
| cadata      | Pace and Barry (StatLib)                             |
"""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

LIBSVM_DATA = "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets"
OPENML_IDS = {"cadata": 537, "letter": 6, "magic04": 1120, "mnist": 554}
# Sets with an official split. The others' rows may differ from those behind the stored answers.
OFFICIAL = {"a9a", "ijcnn1", "mnist"}


def download(name: str, cache: Path) -> tuple[Any, Any, Any, Any]:
    """Return a set's raw X, y, X_test and y_test, keeping the downloaded files in `cache`."""
    cache.mkdir(parents=True, exist_ok=True)

    def libsvm(path: str, features: int) -> tuple[Any, Any]:
        file = datasets.fetch_file(f"{LIBSVM_DATA}/{path}", folder=cache)
        X, y = datasets.load_svmlight_file(file, n_features=features, zero_based=False)
        return X if name == "news20" else X.toarray(), y

    if name == "a9a":
        return *libsvm("binary/a9a", 123), *libsvm("binary/a9a.t", 123)
    if name == "ijcnn1":
        return *libsvm("binary/ijcnn1.bz2", 22), *libsvm("binary/ijcnn1.t.bz2", 22)
    if name == "w8a":
        X, y = libsvm("binary/w8a", 300)
        return X, y, X[::5], y[::5]
    if name == "news20":
        return _hold_out(*libsvm("multiclass/news20.bz2", 62_061), every=11)
    if name == "covtype100k":
        X, y = datasets.fetch_covtype(data_home=cache, return_X_y=True)
        sample = np.random.default_rng(0).permutation(len(y))[:100_000]
        return _hold_out(X[sample], y[sample], every=10)

    X, y = datasets.fetch_openml(
        data_id=OPENML_IDS[name], data_home=cache, return_X_y=True, as_frame=False
    )
    if name != "cadata":
        y = np.unique(y, return_inverse=True)[1]
    if name == "mnist":
        return X[:60_000], y[:60_000], X[60_000:], y[60_000:]
    return _hold_out(X, y, every=10)


def _hold_out(X: Any, y: Any, every: int) -> tuple[Any, Any, Any, Any]:
    test = np.arange(len(y)) % every == 0
    return X[~test], y[~test], X[test], y[test]
