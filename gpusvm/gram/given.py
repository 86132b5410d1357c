"""Gram matrices whose values the user supplies: precomputed, or from a callable."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Array, Backend
from gpusvm.backends.inputs import host_array
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.rounding import Rounding
from gpusvm.host.pool import stop_if_abandoned

#: Rows and columns of one request for values: 8 MB, and long enough to hide the call's own cost.
BLOCK_SIDE = 1024
#: A guess, in nanoseconds a value. It need only be high enough that values are kept.
CALLABLE_COST = 20.0
#: K[i, j] and K[j, i] may differ by this share of the values' size: several float32 roundings,
#: magnified by a distance's cancellation.
ASYMMETRY = 1e-3


class _GivenGram(Gram):
    """Given values count as exact, so there is one rung, and only sums round."""

    def __init__(self, backend: Backend, shape: tuple[int, int]) -> None:
        self.backend = backend
        self._sides = [Rounding(np.ones(size), np.full(size, 2.0**-54)) for size in shape]

    def rounding(self, rung: int) -> tuple[Rounding, Rounding]:
        return self._sides[0], self._sides[1]

    def read_diagonal(self) -> None:
        """Learn the size of a training matrix's values from its diagonal, which bounds them.

        Its blocks there must be symmetric, because the solver reads rows for columns.
        """
        rows = np.arange(self._sides[0].magnitude.size)
        diagonal = np.empty(rows.size)
        for part in np.split(rows, rows[128::128]):
            diagonal[part] = self._symmetric_block(part).diagonal()
        self._sides = [side._replace(magnitude=np.sqrt(np.abs(diagonal))) for side in self._sides]

    def _symmetric_block(self, rows: np.ndarray) -> np.ndarray:
        block = self.backend.to_host(self.block(rows, rows, 0))
        differences = np.abs(block - block.T)
        if differences.max() > ASYMMETRY * np.abs(block).max():
            i, j = np.unravel_index(differences.argmax(), block.shape)
            raise ValueError(
                f"The kernel is not symmetric: K[{rows[i]}, {rows[j]}] is {block[i, j]:g} and "
                f"K[{rows[j]}, {rows[i]}] is {block[j, i]:g}. Train on the kernel of the training "
                "rows with themselves, or on (K + K.T) / 2."
            )
        return block

    def sums(
        self,
        rows: Selection,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        rung: int,
    ) -> Array:
        xp, weights = self.backend.xp, self.backend.to_device(weights)
        out = xp.zeros((rows.host.size, edges.size - 1, len(weights)))
        for top in range(0, rows.host.size, BLOCK_SIDE):
            part = slice(top, top + BLOCK_SIDE)
            for segment in range(edges.size - 1):
                for first in range(edges[segment], edges[segment + 1], BLOCK_SIDE):
                    span = slice(first, min(first + BLOCK_SIDE, edges[segment + 1]))
                    values = self.block(rows.host[part], columns[span], rung)
                    out[part, segment] += xp.einsum("ij,tj->it", values, weights[:, span])
        return out


class PrecomputedGram(_GivenGram):
    """A matrix that the user computed."""

    def __init__(self, backend: Backend, matrix: Any) -> None:
        super().__init__(backend, matrix.shape)
        self.matrix = backend.to_device(matrix)
        self.itemsize = self.matrix.itemsize
        self.block_cost = self.times_cost = backend.read_cost
        backend.wait()

    def read_diagonal(self) -> None:
        """Also check the symmetry of the row that a random product shows to be least so."""
        super().read_diagonal()
        K, to_host = self.matrix, self.backend.to_host
        probe = self.backend.to_device(np.random.default_rng(0).normal(size=len(K)), K.dtype)
        row = int(np.abs(to_host(K @ probe - probe @ K)).argmax())
        column = int(np.abs(to_host(K[row] - K[:, row])).argmax())
        self._symmetric_block(np.array([row, column, self._sides[0].magnitude.argmax()]))

    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        to_device = self.backend.to_device
        return self.backend.pick(self.matrix, to_device(rows), to_device(columns), out)


class CallableGram(_GivenGram):
    """`function(X[rows], Z[columns])`, called in blocks. X and Z may be lists of any objects."""

    block_cost = times_cost = CALLABLE_COST
    repeatable = False  # BLAS rounds by the shape of the call.

    def __init__(self, backend: Backend, function: Callable[..., Any], X: Any, Z: Any) -> None:
        super().__init__(backend, (count_rows(X), count_rows(Z)))
        self.function, self.X, self.Z = function, host_array(X), host_array(Z)
        self._lock = threading.Lock()  # The function need not be safe for threads.

    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        if out is None:
            out = self.backend.xp.empty((rows.size, columns.size))
        symmetric = rows is columns and self.X is self.Z
        for top in range(0, rows.size, BLOCK_SIDE):
            for first in range(top if symmetric else 0, columns.size, BLOCK_SIDE):
                stop_if_abandoned()
                part, span = slice(top, top + BLOCK_SIDE), slice(first, first + BLOCK_SIDE)
                out[part, span] = self.backend.to_device(self._call(rows[part], columns[span]))
                if symmetric and first > top:
                    out[span, part] = out[part, span].T
        return out

    def _call(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        with self._lock:
            values = self.function(take_rows(self.X, rows), take_rows(self.Z, columns))
        values = np.asarray(
            values.toarray() if sparse.issparse(values) else host_array(values), float
        )
        if values.shape != (rows.size, columns.size):
            raise ValueError(
                f"The kernel function returned shape {values.shape} for {rows.size} and "
                f"{columns.size} rows; it must return one value for each pair of them."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel function returned NaN or infinity; it must be finite.")
        return values


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """Rows of an array, a frame or a list, in the same kind of container."""
    if isinstance(X, list | tuple) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
