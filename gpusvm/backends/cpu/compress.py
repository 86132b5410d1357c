"""Turning a dense array that is mostly zeros into CSR, several times faster than SciPy does."""

import numpy as np
from scipy import sparse

from gpusvm.host.jit import compiled, read_only
from gpusvm.host.pool import parallel_map, pieces


def compress(X: np.ndarray) -> sparse.csr_array:
    """The CSR form of a C-contiguous array. NaN counts as an entry."""
    X, parts = read_only(X), pieces(len(X), X.size)
    starts = np.zeros(len(X) + 1, np.int64)
    parallel_map(lambda part: _count(X[part], starts[1:][part]), parts)
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[-1], X.dtype), np.empty(starts[-1], np.int32)
    parallel_map(lambda part: _fill(X[part], starts[part.start :], values, indices), parts)
    if starts[-1] < 2**31:  # Or SciPy would widen the indices to match.
        starts = starts.astype(np.int32)
    return sparse.csr_array((values, indices, starts), shape=X.shape)


@compiled
def _count(X: np.ndarray, counts: np.ndarray) -> None:
    for row in range(X.shape[0]):
        entries = 0
        for feature in range(X.shape[1]):
            entries += X[row, feature] != 0
        counts[row] = entries


@compiled
def _fill(X: np.ndarray, starts: np.ndarray, values: np.ndarray, indices: np.ndarray) -> None:
    for row in range(X.shape[0]):
        at, end, feature = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(0)
        while at < end:  # Writes every value and keeps the nonzero: no branch to mispredict.
            values[at], indices[at] = X[row, feature], feature
            at += np.uint64(X[row, feature] != 0)
            feature += np.uint64(1)
