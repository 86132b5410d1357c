"""The CPU backend: NumPy arrays, and Numba loops on a pool of threads."""

from typing import Any

import numpy as np

from gpusvm.backends.base import Array, Backend, Points
from gpusvm.backends.cpu import sums, tiles
from gpusvm.formula import Program
from gpusvm.host import resources
from gpusvm.host.jit import read_only
from gpusvm.host.lanes import CACHE_LINE, first_aligned
from gpusvm.host.pool import pieces, spread

#: Nanoseconds on one core for a float32 value: its map and sum, and each term of its measure.
#: A sparse term costs more because every multiply-add loads its own operand.
MAP_COST, DENSE_TERM_COST, SPARSE_TERM_COST = 0.45, 0.022, 0.05
#: Nanoseconds for a multiply-add whose operand comes from main memory.
STREAM_COST = 0.3
#: Each task packs every strip for itself, which costs as much as about 20 rows.
FEWEST_TASK_ROWS = 4 * tiles.TILE_ROWS
#: A block of this size would not stay in the caches, so it is written past them.
STREAMED_BYTES = 16_000_000


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    round_cost = 250_000
    read_cost = STREAM_COST
    copy_cost = 0.0

    def empty(self, size: int, dtype: Any) -> Array:
        room = np.empty(size + CACHE_LINE, dtype)
        return room[first_aligned(room) :][:size]

    def to_device(self, array: Array, dtype: Array = None) -> Array:
        return np.ascontiguousarray(array, dtype)

    def to_host(self, array: Array, brief: bool = False) -> np.ndarray:
        return array

    def free_memory(self) -> int:
        return resources.free_memory()

    def value_cost(self, terms: float, sparse: bool, itemsize: int) -> float:
        return (MAP_COST + terms * (SPARSE_TERM_COST if sparse else DENSE_TERM_COST)) * itemsize / 4

    def dense_rows(self, X: Array, dtype: type, centre: Array) -> tuple[Array, np.ndarray]:
        as_given = centre is None and X.dtype == dtype
        values, norms = X if as_given else np.empty(X.shape, dtype), np.empty(len(X))

        def convert(part: slice) -> None:
            if centre is not None:
                np.subtract(X[part], centre, out=values[part], casting="same_kind")
            elif not as_given:
                values[part] = X[part]
            np.einsum("ij,ij->i", values[part], values[part], dtype=float, out=norms[part])

        spread(convert, pieces(len(X), X.size))
        return values, norms

    def pick(
        self, matrix: Array, rows: Array, columns: Array, out: Array = None, starts: Array = None
    ) -> Array:
        out = np.empty((rows.size, columns.size), matrix.dtype) if out is None else out
        matrix, flat = read_only(matrix), out.reshape(-1)
        starts = np.arange(rows.size) * columns.size if starts is None else starts
        spread(
            lambda part: sums.pick(matrix, rows[part], columns, flat, starts[part]),
            pieces(rows.size, rows.size * columns.size),
        )
        return out

    def pick_blocks(self, matrix: Array, rows: Array, sides: np.ndarray, out: Array) -> None:
        lengths = sides.repeat(sides)
        sums.pick_blocks(read_only(matrix), rows, sides, out, lengths.cumsum() - lengths)

    def smallest(self, values: Array, count: int) -> Array:
        return values.argpartition(count)[:count]

    def block(
        self, program: Program, left: Points, rows: Array, right: Points, columns: Array, out: Array
    ) -> None:
        flat, width = out.reshape(-1), columns.size
        aligned = out.ctypes.data % CACHE_LINE == out.strides[0] % CACHE_LINE == 0
        streaming = aligned and out.nbytes >= STREAMED_BYTES

        def fill(
            some: Array, strip: Array, at: int, strides: tuple[int, int], *sides: Points
        ) -> None:
            edges = np.array([0, strip.size])
            tiles.sweep(
                program,
                sides[0],
                some,
                sides[1],
                strip,
                edges,
                block=flat[at:],
                strides=strides,
                streaming=streaming,
            )

        if left is right and rows is columns:  # Symmetric. Early tasks are the longest, as is best.
            spread(
                lambda part: fill(
                    rows[part.start :],
                    rows[part],
                    part.start * (width + 1),
                    (width, width),
                    left,
                    left,
                ),
                self._tasks(left, width, width // 2),
            )
        elif (
            2 * rows.size < width
        ):  # Packing is the dear part of a thin block: pack its short side.
            spread(
                lambda part: fill(columns[part], rows, part.start, (0, width), right, left),
                self._tasks(right, width, rows.size),
            )
        else:
            spread(
                lambda part: fill(rows[part], columns, part.start * width, (width, 0), left, right),
                self._tasks(left, rows.size, width),
            )

    def blocks(
        self, program: Program, points: Points, rows: Array, sides: np.ndarray, out: Array
    ) -> None:
        edges = np.concatenate([[0], sides.cumsum()])
        tiles.sweep(program, points, rows, points, rows, edges, block=out, strides=tiles.DIAGONAL)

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
        out = np.zeros((rows.size, edges.size - 1, weights.shape[0]))

        def add(part: slice) -> None:
            tiles.sweep(program, left, rows[part], right, columns, edges, weights, out[part])

        spread(add, self._tasks(left, rows.size, columns.size))
        return out

    def add_rows(
        self, matrix: Array, slots: Array, weights: Array, positions: Array, out: Array
    ) -> None:
        matrix = read_only(matrix)
        spread(
            lambda part: sums.add_rows(matrix, slots, weights, positions[part], out[part]),
            pieces(positions.size, positions.size * slots.size * STREAM_COST, multiple=1024),
        )

    def linear_times(
        self, left: Points, rows: Array, right: Points, columns: Array, weights: Array
    ) -> Array:
        parts, out = np.zeros((2, right.width)), np.empty(rows.size)
        sums.combine(right, columns, weights, parts)
        direction = parts[0] + parts[1]
        spread(
            lambda part: sums.project(left, rows[part], direction, out[part]),
            pieces(rows.size, rows.size * _terms(left) * STREAM_COST),
        )
        return out

    def _tasks(self, left: Points, rows: int, columns: int) -> list[slice]:
        cost = self.value_cost(_terms(left), left.starts.size > 0, left.values.itemsize)
        return pieces(rows, rows * columns * cost, multiple=FEWEST_TASK_ROWS)


def _terms(points: Points) -> float:
    return points.values.size / (points.starts.size - 1) if points.starts.size > 1 else points.width
