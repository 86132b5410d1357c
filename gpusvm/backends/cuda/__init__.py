"""The CUDA backend: CuPy arrays, and short fused kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpusvm.backends.base import Array, Points
from gpusvm.backends.cuda.card import Card, Side, card_count, current_card, settled_card
from gpusvm.backends.cuda.source import (
    LOOKUP_COST,
    MERGE_COST,
    TEAM,
    THREADS,
    TILE_COLUMNS,
    TILE_ROWS,
    Source,
    Walk,
    constants,
    sparse_walk,
    sums_source,
    tile_source,
)
from gpusvm.formula import Program
from gpusvm.host.pool import stop_if_abandoned

__all__ = ["CudaBackend", "card_count", "current_card", "settled_card", "working_backend"]

# The costs come from NVIDIA's published figures, not from measurements. A multiprocessor of an
# H100 or an RTX 4090 peaks at 250 to 320 float32 multiply-adds a nanosecond, of which we count on
# about half, and has 8 (RTX 4090) to 25 (H100) bytes of its card's memory bandwidth.
OPERATIONS_PER_NS, BYTES_PER_NS = 125, 12
#: PCIe 4.0 × 16 carries 32 bytes a nanosecond, less its overhead.
BUS_BYTES_PER_NS = 25
#: Operations in a value's map, and float64 operations in its share of a sum.
MAP_OPERATIONS, SUM_OPERATIONS = 20, 2.5

#: Ctrl-C is seen between launches, and a card that drives a display kills one after two seconds.
LONGEST_LAUNCH_NS = 50_000_000
#: Blocks for each multiprocessor that keep it busy to the end of a launch.
BLOCKS_PER_MULTIPROCESSOR = 4
#: The most entries of X on their way to the card, or of partial sums of rows: 64 MB.
WORKSPACE_ENTRIES = 2**23
#: Rows that a block adds up, one after another, before it pays to share them with a second.
ROWS_PER_PART = 16

FLOAT64 = np.dtype(np.float64)


class CudaBackend(Card):
    #: About thirty launches and copies, at the 10 µs that one takes from Python.
    round_cost = 300_000
    copy_cost = 4 / BUS_BYTES_PER_NS

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.read_cost = 4 / (BYTES_PER_NS * self.multiprocessors)

    def value_cost(self, terms: float, sparse: bool, itemsize: int) -> float:
        operations = MAP_OPERATIONS + terms * (LOOKUP_COST if sparse else 1)
        operations *= self.float64_ratio if itemsize == 8 else 1
        operations += SUM_OPERATIONS * self.float64_ratio
        return operations / (OPERATIONS_PER_NS * self.multiprocessors)

    def dense_rows(self, X: Any, dtype: type, centre: Any) -> tuple[Array, np.ndarray]:
        (count, width), source = X.shape, sums_source(np.dtype(dtype), X.dtype)
        as_given = centre is None and X.dtype == dtype
        if as_given or self.lies_on_a_card(X):
            X, step = self.to_device(X), max(count, 1)
        else:
            step = max(WORKSPACE_ENTRIES // width, 1)
        values, norms = X if as_given else self.xp.empty(X.shape, dtype), self.xp.empty(count)
        centre = None if centre is None else self.to_device(centre, FLOAT64)
        for part in self._parts(count, step):
            rows, out = self.to_device(X[part]), None if as_given else values[part]
            blocks = _cover(len(rows) * TEAM)
            self.launch(source, "lay_out", blocks, rows, len(rows), width, centre, out, norms[part])
            del rows  # Before the next ones arrive.
        return values, self.to_host(norms)

    def pick(
        self, matrix: Array, rows: Array, columns: Array, out: Array = None, starts: Array = None
    ) -> Array:
        if out is None:
            out = self.xp.empty((rows.size, columns.size), matrix.dtype)
        size = rows.size * columns.size
        arguments = matrix, matrix.shape[1], rows, columns, columns.size, size, starts, out
        self.launch(sums_source(matrix.dtype), "pick", _cover(size), *arguments)
        return out

    def smallest(self, values: Array, count: int) -> Array:
        return values.argsort()[:count]  # Unlike this, CuPy's argpartition waits for the card.

    def block(
        self, program: Program, left: Points, rows: Array, right: Points, columns: Array, out: Array
    ) -> None:
        if out.shape != (rows.size, columns.size):
            raise ValueError(f"A block of {rows.size} × {columns.size} does not fit {out.shape}.")
        source, packed, step = self._plan(program, left, right, columns.size, sums=1)
        for part in self._parts(rows.size, step):
            sides = Side(left, rows[part]), Side(right, columns)
            blocks = _cover(sides[0].chosen.size, TILE_ROWS) * _cover(columns.size, TILE_COLUMNS)
            self.launch(source, "block", blocks, *sides, packed, out[part])

    def times(
        self,
        program: Program,
        left: Points,
        rows: Array,
        right: Points,
        columns: Array,
        weights: Array,
        edges: np.ndarray,
    ) -> Array:
        segments, sums = edges.size - 1, weights.shape[0]
        out = self.xp.empty((rows.size, segments, sums))
        if not out.size:
            return out
        source, packed, step = self._plan(program, left, right, columns.size, sums)
        whole = edges.tolist() == [0, columns.size]
        shared = packed, weights, sums, None if whole else self.to_device(edges, np.int64), segments
        most_splits = max(_cover(int(np.diff(edges).max()), TILE_COLUMNS), 1)
        for part in self._parts(rows.size, step):
            sides, target = (Side(left, rows[part]), Side(right, columns)), out[part]
            # With few rows, blocks share the columns too, or most of the card would stand idle.
            blocks = _cover(len(target), TILE_ROWS) * segments
            splits = min(_cover(self._enough_blocks, blocks), most_splits)
            parts = target if splits == 1 else self.xp.empty((splits, target.size))
            self.launch(source, "times", blocks * splits, *sides, *shared, splits, parts)
            if splits > 1:
                self._add_up(parts, target)
        return out

    def add_rows(
        self, matrix: Array, slots: Array, weights: Array, positions: Array, out: Array
    ) -> None:
        arguments = matrix, matrix.shape[1], slots, weights, slots.size, positions, out.size, out
        self.launch(sums_source(matrix.dtype), "add_rows", _cover(out.size), *arguments)

    def linear_times(
        self, left: Points, rows: Array, right: Points, columns: Array, weights: Array
    ) -> Array:
        source, xp = sums_source(FLOAT64), self.xp
        most = min(self._enough_blocks, WORKSPACE_ENTRIES // right.width)
        parts = xp.zeros((max(min(columns.size // ROWS_PER_PART, most), 1), right.width))
        direction, out = xp.empty(right.width), xp.empty(rows.size)
        self.launch(source, "combine", len(parts), Side(right, columns), weights, parts)
        self._add_up(parts, direction)
        self.launch(source, "project", _cover(rows.size * TEAM), Side(left, rows), direction, out)
        return out

    @property
    def _enough_blocks(self) -> int:
        return BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors

    def _add_up(self, parts: Array, out: Array) -> None:
        arguments = parts, len(parts), out.size, out
        self.launch(sums_source(FLOAT64), "add_up", _cover(out.size), *arguments)

    def _plan(
        self, program: Program, left: Points, right: Points, columns: int, sums: int
    ) -> tuple[Source, np.ndarray, int]:
        """The source and constants of a program on these rows, and the rows for one launch."""
        real, sparse = left.values.dtype, left.starts.size > 0
        walk, operations = Walk.SLABS, float(left.width)
        if sparse:
            terms = sum(side.values.size / max(side.norms.size, 1) for side in (left, right)) / 2
            walk = sparse_walk(program, left.width, terms)
            operations = (operations, LOOKUP_COST * terms, MERGE_COST * terms)[walk]
        cost = self.value_cost(operations, False, real.itemsize)
        cost += (sums - 1) * self.value_cost(0, False, 4)
        tiles = max(int(LONGEST_LAUNCH_NS / (cost * max(columns, 1) * TILE_ROWS)), 1)
        return tile_source(program, real, sparse, walk), constants(program, real), tiles * TILE_ROWS

    def _parts(self, count: int, step: int) -> Iterator[slice]:
        """Cut `count` rows into launches, with a wait between one and the next."""
        for start in range(0, count, step):
            if start:
                self.wait()
                stop_if_abandoned()
            yield slice(start, min(start + step, count))


def _cover(count: int, each: int = THREADS) -> int:
    """The blocks that cover `count` items."""
    return -(-count // each)


def working_backend(number: int) -> CudaBackend:
    """A card's backend, after trying each library that CuPy loads only at its first use."""
    backend, X = CudaBackend(number), np.array([[2.0, 1.0], [0.0, 1.0]])
    with backend.active():
        matrix, norms = backend.dense_rows(X, np.float64, None)  # NVRTC
        identity = backend.to_host(backend.xp.linalg.inv(matrix) @ matrix)  # cuSOLVER, cuBLAS
        first = backend.to_host(backend.smallest(-matrix[1], 1))  # Thrust, CuPy's own headers
    if [*norms, *first] != [5, 1, 1] or not np.allclose(identity, np.eye(2)):
        raise RuntimeError(f"wrong results {norms}, {first}, {identity.tolist()}")
    return backend
