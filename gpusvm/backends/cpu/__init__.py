"""The CPU backend: NumPy arrays, and Numba loops on a pool of threads."""

import itertools
from typing import Any

import numpy as np

from gpusvm.backends.base import Array, Backend, Lists, Points, each_block
from gpusvm.backends.choosing import Choice, Request, Update, Variables
from gpusvm.backends.cpu import choosing, sums, tiles
from gpusvm.backends.cpu.costs import READ_COST, ROUND_COST, STREAMED_BYTES, value_cost
from gpusvm.formula import Program
from gpusvm.host import resources
from gpusvm.host.jit import read_only
from gpusvm.host.lanes import CACHE_LINE, first_aligned
from gpusvm.host.pool import parallel_map, pieces

#: Each task packs every strip for itself, which costs as much as about 20 rows.
FEWEST_TASK_ROWS = 4 * tiles.TILE_ROWS


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    remote = False
    round_cost, problem_cost = ROUND_COST, 0
    read_cost = READ_COST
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

    def value_cost(self, program: Program, points: Points) -> float:
        return _value_cost(points)

    def dense_rows(self, X: Array, dtype: type, centre: Array) -> tuple[Array, Array, np.ndarray]:
        as_given = centre is None and X.dtype == dtype
        values, norms = X if as_given else np.empty(X.shape, dtype), np.empty(len(X))

        def convert(part: slice) -> None:
            if centre is not None:
                np.subtract(X[part], centre, out=values[part], casting="same_kind")
            elif not as_given:
                values[part] = X[part]
            np.einsum("ij,ij->i", values[part], values[part], dtype=float, out=norms[part])

        parallel_map(convert, pieces(len(X), X.size))
        return values, norms.astype(dtype, copy=False), norms

    def pick(
        self, matrix: Array, places: np.ndarray | None, rows: Lists, columns: Lists, out: Any
    ) -> None:
        if _are_squares(rows, columns, out):
            members, sides = rows.items if places is None else places[rows.items], rows.sizes
            lengths = sides.repeat(sides)
            sums.pick_blocks(read_only(matrix), members, sides, out, lengths.cumsum() - lengths)
            return
        for down, across, block in each_block(rows, columns, out):
            down, across = (down, across) if places is None else (places[down], places[across])
            self.pick_into(matrix, down, across, block, np.arange(down.size) * across.size)

    def pick_into(
        self, matrix: Array, rows: Array, columns: Array, out: Array, starts: Array
    ) -> None:
        """Write each row of `matrix[rows][:, columns]` to `out`, from its element in `starts`."""
        matrix, flat = read_only(matrix), out.reshape(-1)
        parallel_map(
            lambda part: sums.pick(matrix, rows[part], columns, flat, starts[part]),
            pieces(rows.size, rows.size * columns.size),
        )

    def blocks(
        self, program: Program, left: Points, rows: Lists, right: Points, columns: Lists, out: Any
    ) -> None:
        if left is right and _are_squares(rows, columns, out):
            members, edges = rows.items, np.append(0, rows.spans[:, 1])
            tiles.sweep(
                program, left, members, left, members, edges, block=out, strides=tiles.DIAGONAL
            )
            return
        for down, across, block in each_block(rows, columns, out):
            self._block(program, left, down, right, across, block)

    def _block(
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
            parallel_map(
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
        elif 2 * rows.size < width:  # Packing dominates a thin block, so pack its short side.
            parallel_map(
                lambda part: fill(columns[part], rows, part.start, (0, width), right, left),
                self._tasks(right, width, rows.size),
            )
        else:
            parallel_map(
                lambda part: fill(rows[part], columns, part.start * width, (width, 0), left, right),
                self._tasks(left, rows.size, width),
            )

    def sums(
        self,
        program: Program,
        left: Points,
        rows: np.ndarray,
        right: Points,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
    ) -> Array:
        out, weights = np.zeros((rows.size, edges.size - 1, len(weights))), self.to_device(weights)

        def add(part: slice) -> None:
            tiles.sweep(program, left, rows[part], right, columns, edges, weights, out[part])

        parallel_map(add, self._tasks(left, rows.size, columns.size))
        return out

    def products(
        self,
        program: Program,
        left: Points,
        rows: Lists,
        right: Points,
        columns: Lists,
        weights: np.ndarray,
    ) -> Array:
        out = np.empty((1, rows.items.size))
        for down, across in zip(rows.slices(), columns.slices(), strict=True):
            some, edges = columns.items[across], np.array([0, across.stop - across.start])
            factors = weights[np.newaxis, across]
            found = self.sums(program, left, rows.items[down], right, some, factors, edges)
            out[0, down] = found.reshape(-1)
        return out

    def stored_products(
        self, matrices: list[Array], rows: Lists, slots: Lists, weights: np.ndarray, exact: bool
    ) -> Array:
        out = np.zeros((1, rows.items.size))

        def add(matrix: Array, down: slice, across: slice) -> None:
            matrix, positions, totals = read_only(matrix), rows.items[down], out[0, down]
            some, factors = slots.items[across], weights[across]
            parallel_map(
                lambda part: sums.add_rows(matrix, some, factors, positions[part], totals[part]),
                pieces(positions.size, positions.size * some.size * READ_COST, multiple=1024),
            )

        for each in zip(itertools.cycle(matrices), rows.slices(), slots.slices(), strict=False):
            add(*each)
        return out

    def linear_products(
        self, points: Points, rows: Lists, columns: Lists, weights: np.ndarray
    ) -> Array:
        out = np.empty((1, rows.items.size))

        def project(down: slice, across: slice) -> None:
            parts, some, totals = np.zeros((2, points.width)), rows.items[down], out[0, down]
            sums.combine(points, columns.items[across], weights[across], parts)
            direction = parts[0] + parts[1]
            parallel_map(
                lambda part: sums.project(points, some[part], direction, totals[part]),
                pieces(some.size, some.size * points.terms * READ_COST),
            )

        for each in zip(rows.slices(), columns.slices(), strict=True):
            project(*each)
        return out

    def choose(
        self, variables: Variables, update: Update, request: Request, skip_kept: bool, out: Choice
    ) -> None:
        buckets = max(request.groups["buckets"].tolist())
        scratch = np.empty((2, buckets)), np.empty(buckets, np.int64)
        choosing.choose(variables, update, request, skip_kept, out, *scratch)

    def _tasks(self, left: Points, rows: int, columns: int) -> list[slice]:
        return pieces(rows, rows * columns * _value_cost(left), multiple=FEWEST_TASK_ROWS)


def _value_cost(points: Points) -> float:
    return value_cost(points.terms, points.starts.size > 0, points.values.itemsize)


def _are_squares(rows: Lists, columns: Lists, out: Any) -> bool:
    """Whether these are several symmetric blocks over all the items, which one loop can fill."""
    if rows is not columns or len(rows.spans) == 1 or isinstance(out, list):
        return False
    return rows.spans[0, 0] == 0 and bool((rows.spans[1:, 0] == rows.spans[:-1, 1]).all())


CPU = CpuBackend()
