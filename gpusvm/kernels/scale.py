"""The scale of a data set, from which `gamma="scale"` and `"auto"` follow."""

import functools

import numpy as np
from scipy import sparse

from gpusvm.backends.inputs import beside, host_array
from gpusvm.backends.rows import Matrix
from gpusvm.host.pool import DEVICE_STRIP_ENTRIES, parallel_map, strips


class DataScale:
    """The width and spread of X. A row's weight counts as that many copies of it."""

    def __init__(self, X: Matrix, weights: np.ndarray | None = None) -> None:
        self.X, self.features = X, X.shape[1]
        self.weights = np.ones(X.shape[0]) if weights is None else weights

    @functools.cached_property
    def variance(self) -> float:
        """The variance of all entries taken together, as scikit-learn's "scale" has it."""
        with beside(self.X), np.errstate(over="ignore", invalid="ignore"):
            # Measured from an entry, so that constant data has a variance of exactly zero.
            origin = float(self.X[int(self.weights.argmax()), 0])
            means, variances = self._row_moments(origin)
            shares = self.weights / self.weights.sum()
            return float((shares * (variances + np.square(means - (shares * means).sum()))).sum())

    def _row_moments(self, origin: float) -> tuple[np.ndarray, np.ndarray]:
        """Each row's mean less `origin`, and its variance."""
        X, (means, squares) = self.X, np.zeros((2, self.X.shape[0]))

        def measure(part: slice) -> None:
            deviations = X[part] - np.float64(origin)
            mean = deviations.sum(axis=1) / self.features
            deviations -= mean[:, np.newaxis]
            deviations *= deviations
            means[part], squares[part] = host_array(mean), host_array(deviations.sum(axis=1))

        if isinstance(X, np.ndarray):
            parallel_map(measure, strips(*X.shape))
        elif not sparse.issparse(X):
            for part in strips(len(X), self.features, DEVICE_STRIP_ENTRIES):
                measure(part)
        else:
            entries = np.diff(X.indptr)
            starts, zeros = X.indptr[:-1][entries > 0], self.features - entries
            deviations = X.data - np.float64(origin)
            means[entries > 0] = np.add.reduceat(deviations, starts)
            means = (means - zeros * origin) / self.features
            squares[entries > 0] = np.add.reduceat(
                (deviations - means.repeat(entries)) ** 2, starts
            )
            squares += zeros * np.square(origin + means)
        return means, squares / self.features
