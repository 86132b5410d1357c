"""A data matrix, and its copies on the device in each precision."""

import threading
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend, Points
from gpusvm.backends.cpu import CPU
from gpusvm.backends.cpu.compress import compress
from gpusvm.host.jit import read_only

#: C-contiguous float32 or float64 on the host or the device, or canonical CSR on the host.
Matrix = Any

#: A sparse term costs about two dense ones, and a sparse row a few terms more.
DENSEST_SPARSE, NARROWEST_SPARSE = 0.35, 32
#: Smaller arrays are done with before compressing them would pay.
SMALLEST_COMPRESSED = 50_000
#: Rows that are looked at to judge density or find a centre: fewer if they have many entries.
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_ENTRIES = 255, 63, 2**18
#: A thread keeps a slot for every feature, so beyond this width the unused ones are dropped.
WIDEST_SPARSE = 2**22


def sample(X: Matrix) -> Matrix:
    """Some rows from all over X."""
    rows = min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_ENTRIES // max(terms_per_row(X), 1)))
    return X[:: X.shape[0] // int(rows) + 1]


def best_layout(X: Matrix) -> Matrix:
    """X, as CSR if it is a host array of mostly zeros."""
    if isinstance(X, np.ndarray) and X.shape[1] >= NARROWEST_SPARSE:
        rows = sample(X)
        if X.size >= SMALLEST_COMPRESSED and np.count_nonzero(rows) < DENSEST_SPARSE * rows.size:
            return compress(X)
    return X


def as_sparse(X: Matrix) -> sparse.csr_array:
    """A host matrix as CSR."""
    return X if sparse.issparse(X) else compress(X)


def without_unused_features(*matrices: Matrix) -> list[Matrix]:
    """Very wide sparse matrices, narrowed to the features that any of them uses."""
    if matrices[0].shape[1] <= WIDEST_SPARSE or not sparse.issparse(matrices[0]):
        return list(matrices)
    used = np.unique(np.concatenate([[0], *(X.indices for X in matrices)]))
    return [
        sparse.csr_array((X.data, used.searchsorted(X.indices), X.indptr), (X.shape[0], used.size))
        for X in matrices
    ]


def terms_per_row(X: Matrix) -> float:
    """The mean number of stored entries in a row."""
    return X.nnz / max(X.shape[0], 1) if sparse.issparse(X) else X.shape[1]


class Rows:
    """One side of a Gram matrix. Each precision is laid out when it is first asked for.

    Parameters
    ----------
    factors : (row factors, rows) array
        What `Op.FACTOR` reads.
    centre : array or None
        Subtracted from the float32 copy, so that its few digits go to what differs between
        rows. Only for dense rows, and kernels of distances alone. Float64 rows stay as given.
    """

    def __init__(self, backend: Backend, X: Matrix, factors: np.ndarray, centre: Any = None):
        self.backend, self.factors, self.centre = backend, factors, centre
        self.sparse = sparse.issparse(X)
        self.X = X if self.sparse or isinstance(X, np.ndarray) else backend.to_device(X)
        self.terms = terms_per_row(X)
        self._laid_out: dict[type, tuple[Points, np.ndarray]] = {}
        self._lock = threading.Lock()

    def points(self, dtype: type) -> Points:
        """The rows on the device, as `np.float32` or `np.float64`."""
        return self._get(dtype)[0]

    def norms(self, dtype: type) -> np.ndarray:
        """‖x‖² for each row of `points(dtype)`, in float64 on the host."""
        return self._get(dtype)[1]

    def on_host(self, numbers: np.ndarray) -> tuple[Points, np.ndarray]:
        """Float64 points on the host that include these rows, and where each is among them."""
        X = self.X
        if self.backend is CPU and (self.sparse or np.float64 in self._laid_out):
            return self.points(np.float64), numbers
        if isinstance(X, np.ndarray) and X.dtype == np.float64:
            # Dense float64 rows are measured by direct differences, which read no norms.
            indices, starts = read_only(np.empty(0, np.int32)), read_only(np.empty(0, np.int64))
            flat, norms = read_only(X.reshape(-1)), np.empty(len(X))
            return Points(flat, indices, starts, X.shape[1], norms, self.factors), numbers
        some = X[numbers] if self.sparse else self.backend.to_host(X[numbers])
        return Rows(CPU, some, self.factors[:, numbers]).points(np.float64), np.arange(numbers.size)

    def _get(self, dtype: type) -> tuple[Points, np.ndarray]:
        if dtype not in self._laid_out:
            # Rows that overflow get an infinite rounding estimate, and so a higher precision.
            with self._lock, np.errstate(over="ignore", invalid="ignore"):
                if dtype not in self._laid_out:
                    self._laid_out[dtype] = self._lay_out(dtype)
        return self._laid_out[dtype]

    def _lay_out(self, dtype: type) -> tuple[Points, np.ndarray]:
        X, backend, indices, starts = self.X, self.backend, np.empty(0), np.empty(0)
        if self.sparse:
            values, indices, starts = X.data.astype(dtype, copy=False), X.indices, X.indptr
            norms, filled = np.zeros(X.shape[0]), starts[1:] > starts[:-1]
            norms[filled] = np.add.reduceat(np.square(values, dtype=float), starts[:-1][filled])
            on_device = backend.to_device(norms, dtype)
        else:
            centre = self.centre if dtype is np.float32 else None
            values, on_device, norms = backend.dense_rows(X, dtype, centre)
        points = Points(
            values=read_only(backend.to_device(values).reshape(-1)),
            indices=read_only(backend.to_device(indices, np.int32)),
            starts=read_only(backend.to_device(starts, np.int64)),
            width=X.shape[1],
            norms=on_device,
            factors=backend.to_device(self.factors),
        )
        # Other threads will read these on streams of their own, so the copies must have ended.
        backend.wait()
        return points, norms
