"""The scale of a data set, from which `gamma="scale"` and `"auto"` follow."""

import functools

import numpy as np
from scipy import sparse

from gpusvm.backends.inputs import beside, host_array
from gpusvm.backends.rows import Matrix

#: Entries whose deviations are held at once: in the cache, or enough to repay a wait for a GPU.
HOST_ENTRIES, DEVICE_ENTRIES = 2**17, 2**24


class DataScale:
    """The width and spread of X. A row's weight counts as that many copies of it."""

    def __init__(self, X: Matrix, weights: np.ndarray | None = None) -> None:
        self.X, self.features = X, X.shape[1]
        self.weights = np.ones(X.shape[0]) if weights is None else weights

    @functools.cached_property
    def variance(self) -> float:
        """The variance of all entries taken together, as scikit-learn's "scale" has it."""
        # Measured from an entry first, so that constant data has a variance of exactly zero.
        with beside(self.X), np.errstate(over="ignore", invalid="ignore"):
            origin = float(self.X[int(self.weights.argmax()), 0])
            return self._moment(origin + self._moment(origin, 1), 2)

    def _moment(self, origin: float, power: int) -> float:
        X, sums = self.X, np.zeros(self.X.shape[0])
        step = max(
            1, (HOST_ENTRIES if isinstance(X, np.ndarray) else DEVICE_ENTRIES) // self.features
        )
        if sparse.issparse(X):
            entries = np.diff(X.indptr)
            deviations = (X.data - np.float64(origin)) ** power
            sums[entries > 0] = np.add.reduceat(deviations, X.indptr[:-1][entries > 0])
            sums += (self.features - entries) * np.float64(-origin) ** power
        else:
            for start in range(0, len(sums), step):
                deviations = (X[start : start + step] - np.float64(origin)) ** power
                sums[start : start + step] = host_array(deviations.sum(axis=1))
        return float((sums * self.weights).sum() / self.weights.sum() / self.features)
