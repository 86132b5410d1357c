"""The contenders, and how each one spells a case."""

import sys
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import Data
from benchmarks.interpreter import describe
from benchmarks.suites import Case
from tests.oracle import scale_gamma

SMALL_CACHE, LARGE_CACHE = {"cache_size": 200}, {"cache_size": 8000}
FOLDS = 5


class UnsupportedError(Exception):
    """The library has no such estimator."""


@dataclass(frozen=True)
class Library:
    """A library at one setting. Data is converted to its `dtype` before the clock starts."""

    name: str
    module: str
    params: dict[str, Any] = field(default_factory=dict)
    dtype: str | None = None
    gpu: bool = False
    python: str = sys.executable

    @property
    def installed(self) -> bool:
        return self.module.partition(".")[0] in describe(self.python).modules

    def build(self, case: Case, data: Data) -> Any:
        """Return the unfitted estimator, pipeline or search."""
        module = import_module(self.module)
        if not hasattr(module, case.estimator):
            raise UnsupportedError(f"has no {case.estimator}")
        params = self.params | case.params
        if case.composite:
            params["kernel"] = case.composite.kernel()
        if self.module == "thundersvm":
            params.setdefault("gamma", scale_gamma(data.X, np.ones(len(data.y))))
            if params.get("kernel") == "poly":
                params["kernel"] = "polynomial"
        model = getattr(module, case.estimator)(**params)
        if case.grid is None:
            return model

        grid = case.grid
        if case.behind_scaler:
            model = Pipeline([("scale", StandardScaler()), ("svm", model)])
            grid = {f"svm__{name}": values for name, values in grid.items()}
        # What cv=5 means, spelt out for peers that scikit-learn does not know as classifiers.
        options = {
            "cv": KFold(FOLDS) if case.regression else StratifiedKFold(FOLDS),
            "scoring": "r2" if case.regression else "accuracy",
        }
        if self.module == "gpusvm":
            return module.SearchCV(model, grid, **options)
        return GridSearchCV(model, grid, n_jobs=1 if self.gpu else -1, **options)


# The likely fastest come first, since each is cut off at the best time so far.
PEERS = [
    Library("cuml", "cuml.svm", dtype="float32", gpu=True),
    Library("thundersvm", "thundersvm", gpu=True),
    Library("intelex-f32-large", "sklearnex.svm", LARGE_CACHE, "float32"),
    Library("intelex-f32-small", "sklearnex.svm", SMALL_CACHE, "float32"),
    Library("intelex-f64-large", "sklearnex.svm", LARGE_CACHE, "float64"),
    Library("intelex-f64-small", "sklearnex.svm", SMALL_CACHE, "float64"),
    Library("sklearn", "sklearn.svm", {"cache_size": 2000}, "float64"),
]
# Half as many values fit its cache as fit that of float32, and each costs more.
ON_REQUEST = {"intelex-f64-small"}


def ours(device: str) -> Library:
    return Library("gpusvm", "gpusvm", {"device": device})


def choose_peers(names: list[str] | None, device: str, python: str | None = None) -> list[Library]:
    """Return the peers whose names start with one of `names`; by default, those installed.

    A peer runs in the interpreter `python` if that has it, and otherwise in this one.
    """
    if names == ["none"]:
        return []
    installed = []
    for peer in PEERS:
        places = [replace(peer, python=python), peer] if python else [peer]
        installed += [place for place in places if place.installed][:1]
    if names is None:
        suitable = [peer for peer in installed if device != "cpu" or not peer.gpu]
        return [peer for peer in suitable if peer.name not in ON_REQUEST]
    for name in names:
        if not name or not any(peer.name.startswith(name) for peer in installed):
            known = ", ".join(peer.name for peer in installed)
            raise ValueError(f"No installed peer is called {name!r}. Choose from: {known}, none.")
    return [peer for peer in installed if peer.name.startswith(tuple(names))]
