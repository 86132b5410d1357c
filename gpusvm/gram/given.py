"""Gram matrices whose values the user supplies: precomputed, or from a callable."""

import itertools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Array, Backend, Lists, each_block
from gpusvm.backends.inputs import host_array
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.recentring import symmetrised
from gpusvm.gram.rounding import Rounding
from gpusvm.host.pool import DEVICE_STRIP_ENTRIES, stop_if_abandoned, strips

#: Rows and columns of one request for values: 8 MB, and long enough to hide the call's own cost.
BLOCK_SIDE = 1024
#: A guess, in nanoseconds a value. It need only be high enough that values are kept.
CALLABLE_COST = 20.0
#: K[i, j] and K[j, i] may differ by this share of the values' size: several float32 roundings,
#: magnified by a distance's cancellation.
ASYMMETRY = 1e-3
#: Most pairs of values are never compared, and may differ this many times more than those that are.
UNSEEN_ASYMMETRY = 8


class _GivenGram(Gram):
    """Given values count as exact, so there is one precision, and only sums round."""

    def __init__(self, backend: Backend, shape: tuple[int, int]) -> None:
        self.backend = backend
        self._sides = [Rounding(np.ones(size), np.full(size, 2.0**-54)) for size in shape]

    def rounding(self, precision: int) -> tuple[Rounding, Rounding]:
        return self._sides[0], self._sides[1]

    def read_diagonal(self) -> None:
        """Learn the size of a training matrix's values from its diagonal, which bounds them.

        Its blocks there must be symmetric, because the solver reads rows for columns.
        """
        rows = np.arange(self._sides[0].magnitude.size)
        magnitudes = np.empty(rows.size)
        for part in np.split(rows, rows[128::128]):
            sizes = np.abs(self._symmetric_block(part))
            magnitudes[part] = roots = np.sqrt(sizes.diagonal())
            if (sizes > 2 * np.outer(roots, roots)).any():  # Indefinite, like minus a distance.
                magnitudes[part] = np.sqrt(sizes.max(axis=1))
        self._sides = [side._replace(magnitude=magnitudes) for side in self._sides]

    def _symmetric_block(self, rows: np.ndarray) -> np.ndarray:
        block = self.host_block(rows, rows, 0)
        differences = np.abs(block - block.T)
        asymmetry = differences.max() / (np.abs(block).max() or 1)
        self.variation = max(self.variation, UNSEEN_ASYMMETRY * asymmetry)
        if asymmetry > ASYMMETRY:
            i, j = np.unravel_index(differences.argmax(), block.shape)
            raise ValueError(
                f"The kernel is not symmetric: K[{rows[i]}, {rows[j]}] is {block[i, j]:g} and "
                f"K[{rows[j]}, {rows[i]}] is {block[j, i]:g}. Train on the kernel of the training "
                "rows with themselves, or on (K + K.T) / 2."
            )
        return block

    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        out = self.backend.xp.empty((1, rows.rows.items.size))
        for down, across in zip(rows.rows.slices(), columns.slices(), strict=True):
            some, factors = columns.items[across], weights[np.newaxis, across]
            sums = self.sums(
                rows.rows.items[down], some, factors, np.array([0, some.size]), precision
            )
            out[0, down] = sums.reshape(-1)
        return out

    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        precision: int,
    ) -> Array:
        xp, weights = self.backend.xp, self.backend.to_device(weights)
        out = xp.zeros((rows.size, edges.size - 1, len(weights)))
        for top in range(0, rows.size, BLOCK_SIDE):
            part = slice(top, top + BLOCK_SIDE)
            for segment in range(edges.size - 1):
                for first in range(edges[segment], edges[segment + 1], BLOCK_SIDE):
                    span = slice(first, min(first + BLOCK_SIDE, edges[segment + 1]))
                    values = self.block(rows[part], columns[span], precision)
                    out[part, segment] += xp.einsum("ij,tj->it", values, weights[:, span])
        return out


class PrecomputedGram(_GivenGram):
    """A matrix that the user computed."""

    def __init__(self, backend: Backend, matrix: Any) -> None:
        super().__init__(backend, matrix.shape)
        self.given, self.matrix = matrix, backend.to_device(matrix)
        self.itemsize = self.matrix.itemsize
        self.block_cost = self.times_cost = backend.read_cost
        backend.wait()

    def read_diagonal(self) -> None:
        try:
            self._check_symmetry()
        except ValueError:
            if (mended := symmetrised(host_array(self.given))) is None:
                raise
            self.given, self.matrix, self.variation = mended, self.backend.to_device(mended), 0.0
            self._check_symmetry()

    def _check_symmetry(self) -> None:
        """Also check the symmetry of the row that a random product shows to be least so."""
        super().read_diagonal()
        K, to_host, to_device = self.matrix, self.backend.to_host, self.backend.to_device
        # A GPU's float32 products may be rounded to TF32, which would hide the asymmetry.
        dtype = np.float64 if self.backend.remote else K.dtype
        probe = to_device(np.random.default_rng(0).normal(size=len(K)), dtype)
        differences = self.backend.xp.zeros(len(K))
        for strip in strips(len(K), len(K), DEVICE_STRIP_ENTRIES):
            values = K[strip].astype(dtype, copy=False)
            differences[strip] += values @ probe
            differences -= probe[strip] @ values
        row = int(np.abs(to_host(differences)).argmax())
        column = int(np.abs(to_host(K[row] - K[:, row])).argmax())
        self._symmetric_block(np.array([row, column, self._sides[0].magnitude.argmax()]))

    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        self.backend.pick(self.matrix, None, rows, columns, out)

    def host_block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> np.ndarray:
        # Values that the user has on a card can be read nowhere else.
        matrix = self.given if isinstance(self.given, np.ndarray) else self.matrix
        return self.backend.to_host(matrix[rows[:, np.newaxis], columns]).astype(float, copy=False)


class CallableGram(_GivenGram):
    """`function(X[rows], Z[columns])`, called in blocks. X and Z may be lists of any objects."""

    block_cost = times_cost = CALLABLE_COST
    # BLAS rounds by the shape of the call, and the function may compute in float32.
    repeatable, variation = False, UNSEEN_ASYMMETRY * ASYMMETRY

    def __init__(self, backend: Backend, function: Callable[..., Any], X: Any, Z: Any) -> None:
        super().__init__(backend, (count_rows(X), count_rows(Z)))
        self.function, self.X, self.Z = function, host_array(X), host_array(Z)
        self._lock = threading.Lock()  # The function need not be safe for threads.

    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        down = self.backend.to_host(rows.items)
        across = down if rows.items is columns.items else self.backend.to_host(columns.items)
        for each in each_block(rows._replace(items=down), columns._replace(items=across), out):
            self._fill(*each)

    def times(self, rows: Lists, columns: Lists, weights: np.ndarray, precision: int) -> np.ndarray:
        """Summed on the host, where the values arise. So a GPU's fit is certified without it."""
        out = np.zeros(rows.items.size)
        for down, across in zip(rows.slices(), columns.slices(), strict=True):
            for top, first in itertools.product(
                *(range(s.start, s.stop, BLOCK_SIDE) for s in (down, across))
            ):
                stop_if_abandoned()
                part = slice(top, min(top + BLOCK_SIDE, down.stop))
                span = slice(first, min(first + BLOCK_SIDE, across.stop))
                values = self.host_block(rows.items[part], columns.items[span], precision)
                out[part] += np.einsum("ij,j->i", values, weights[span])
        return out

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: Array) -> None:
        symmetric = rows is columns and self.X is self.Z
        for top in range(0, rows.size, BLOCK_SIDE):
            for first in range(top if symmetric else 0, columns.size, BLOCK_SIDE):
                stop_if_abandoned()
                part, span = slice(top, top + BLOCK_SIDE), slice(first, first + BLOCK_SIDE)
                values = self.host_block(rows[part], columns[span], 0)
                out[part, span] = self.backend.to_device(values)
                if symmetric and first > top:
                    out[span, part] = out[part, span].T

    def host_block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> np.ndarray:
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
