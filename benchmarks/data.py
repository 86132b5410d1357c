"""The rows that the benchmarks run on: real sets from a folder, bundled ones, and made-up ones."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler, normalize, scale

from benchmarks.downloads import OFFICIAL, download

# Enough that the 0.001 allowed between two accuracies is several rows.
SYNTHETIC_TEST_ROWS = 5000


@dataclass(frozen=True)
class Data:
    """Training and test rows. `standard` says that a stored answer is about these very rows."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    standard: bool = False

    def sample(self, rows: int | None) -> "Data":
        """Return at most `rows` training rows and as many test rows, the same ones every time."""
        if rows is None or rows >= max(len(self.y), len(self.y_test)):
            return self
        rng = np.random.default_rng(0)
        train, test = (np.sort(rng.permutation(len(y))[:rows]) for y in (self.y, self.y_test))
        return Data(self.X[train], self.y[train], self.X_test[test], self.y_test[test])

    def astype(self, dtype: str) -> "Data":
        X, X_test = (rows.astype(dtype, copy=False) for rows in (self.X, self.X_test))
        return replace(self, X=X, X_test=X_test)


@dataclass(frozen=True)
class Real:
    """A public set: FOLDER/NAME.npz or, failing that, a download into FOLDER/downloads."""

    name: str
    every: int = 1
    standardise: bool = False

    def load(self, folder: Path) -> Data:
        file = folder / f"{self.name}.npz"
        raw = _read(file) if file.exists() else download(self.name, folder / "downloads")
        X, y, X_test, y_test = (array.astype(float) for array in raw)

        if self.name == "covtype100k":
            # The ten measured columns; lodgepole pine against the rest.
            X, y, X_test, y_test = X[:, :10], 1.0 * (y == 2), X_test[:, :10], 1.0 * (y_test == 2)
        elif self.name == "cadata":
            y, y_test = y / 1e5, y_test / 1e5
        elif self.name == "mnist":
            X, X_test = X / 255, X_test / 255
        if self.standardise or self.name == "news20":
            step = StandardScaler() if self.standardise else TfidfTransformer()
            X, X_test = step.fit_transform(X), step.transform(X_test)

        rows = np.arange(0, len(y), self.every)
        return Data(X[rows], y[rows], X_test, y_test, file.exists() or self.name in OFFICIAL)


def _read(file: Path) -> list[Any]:
    """Read X, y, X_test, y_test; a sparse X is stored as data, indices, indptr and shape."""
    arrays = []
    with np.load(file) as stored:
        for part in ("", "_test"):
            if f"X{part}" in stored:
                X = stored[f"X{part}"]
            else:
                *csr, shape = (stored[key + part] for key in ("data", "indices", "indptr", "shape"))
                X = sparse.csr_matrix(tuple(csr), shape=tuple(shape))
            arrays += [X, stored[f"y{part}"]]
    return arrays


@dataclass(frozen=True)
class Bundled:
    """A set that comes with scikit-learn, standardised and tested on its own rows."""

    name: str

    def load(self, folder: Path) -> Data:
        X, y = getattr(datasets, f"load_{self.name}")(return_X_y=True)
        X = scale(X)
        return Data(X, y, X, y)


@dataclass(frozen=True)
class Synthetic:
    """Overlapping classes: Gaussian clusters or, given `words` a row, sparse bags of words."""

    rows: int
    features: int
    classes: int = 2
    dtype: str = "float64"
    words: int | None = None

    def load(self, folder: Path) -> Data:
        rng = np.random.default_rng(0)
        total = self.rows + SYNTHETIC_TEST_ROWS
        cluster = rng.integers(3 * self.classes, size=total)
        if self.words is None:
            # Centres stay about four noise widths apart, however many features there are.
            centres = rng.normal(size=(3 * self.classes, self.features)) * 3 / self.features**0.5
            X = centres[cluster] + rng.normal(size=(total, self.features))
        else:
            # Word frequencies fall as 1/rank; a tenth of a row's words are from its own topic.
            rank = (self.features ** rng.random((total, self.words))).astype(int)
            topic = rng.integers(self.features, size=3 * self.classes)[cluster, None]
            word = (rank + topic * (rng.random(rank.shape) < 0.1)) % self.features
            cells = np.arange(total).repeat(self.words), word.ravel()
            X = normalize(sparse.csr_matrix((np.ones(word.size), cells), (total, self.features)))
        y, n = cluster % self.classes, self.rows
        return Data(X[:n], y[:n], X[n:], y[n:]).astype(self.dtype)
