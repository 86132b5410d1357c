"""The CUDA backend: CuPy arrays, and short fused kernels."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from gpusvm.backends.base import Array, DeviceFault, Lists, Points
from gpusvm.backends.choosing import Choice, Request, Update, Variables
from gpusvm.backends.cuda import costs, trials
from gpusvm.backends.cuda.arguments import Side
from gpusvm.backends.cuda.card import Card, card_count, current_card, settled_card
from gpusvm.backends.cuda.source import (
    BATCH,
    BUCKETS_EACH,
    TEAM,
    THREADS,
    TILE_COLUMNS,
    TILE_ROWS,
    Source,
    Walk,
    choosing_source,
    constants,
    sparse_walk,
    sums_source,
    tile_source,
)
from gpusvm.formula import Program
from gpusvm.host.jit import brief, read_only
from gpusvm.host.pool import stop_if_abandoned

__all__ = ["CudaBackend", "card_count", "current_card", "settled_card", "working_backend"]

#: Ctrl-C is seen between launches, and a card that drives a display kills one after two seconds.
LONGEST_LAUNCH_NS = 50_000_000
#: The most entries of X on their way to the card, or of the linear kernel's weight vectors: 64 MB.
WORKSPACE_ENTRIES = 2**23
#: A weight vector is summed by several blocks, each of which gets at least this many rows. One
#: block then adds up their parts, which together have at most the second number of entries.
ROWS_PER_PART, ENTRIES_OF_PARTS = 16, 2**18

FLOAT64 = np.dtype(np.float64)


class CudaBackend(Card):
    round_cost, problem_cost = costs.ROUND_COST, costs.PROBLEM_COST
    copy_cost = 4 / costs.BUS_BYTES_PER_NS

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.read_cost = 4 / (costs.BYTES_PER_NS * self.multiprocessors)
        self._enough_blocks = costs.BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors
        self._passed: set[Any] = set()
        self._on_trial: set[Any] = set()
        self._trial_lock = threading.RLock()

    def value_cost(self, program: Program, points: Points) -> float:
        return self._cost(_walk(program, points, points)[1], points.values.itemsize)

    def _cost(self, measuring: float, itemsize: int, sums: int = 1) -> float:
        operations = measuring + costs.MAP_OPERATIONS + sums * costs.SUM_OPERATIONS
        operations *= self.float64_ratio if itemsize == 8 else 1
        return operations / (costs.OPERATIONS_PER_NS * self.multiprocessors)

    def dense_rows(self, X: Any, dtype: type, centre: Any) -> tuple[Array, Array, np.ndarray]:
        (count, width), xp = X.shape, self.xp
        source = self._tried(sums_source(np.dtype(dtype), X.dtype), trials.dense_rows)
        as_given = centre is None and X.dtype == dtype
        if as_given or self.lies_on_a_card(X):
            X, step = self.to_device(X), max(count, 1)
        else:
            step = max(WORKSPACE_ENTRIES // width, 1)
        values = X if as_given else xp.empty(X.shape, dtype)
        norms, wide_norms = xp.empty(count, dtype), xp.empty(count)
        for start in range(0, count, step):
            self._pause(start)
            part = slice(start, start + step)
            rows, out = self.to_device(X[part]), None if as_given else values[part]
            arguments = rows, len(rows), width, centre, out, norms[part], wide_norms[part]
            self.launch(source, "lay_out", _cover(len(rows) * TEAM), *arguments)
            del rows, arguments  # Before the next ones arrive.
        return values, norms, self.to_host(wide_norms)

    def blocks(
        self, program: Program, left: Points, rows: Lists, right: Points, columns: Lists, out: Any
    ) -> None:
        source, measuring = self._tiles(program, left, right, trials.blocks)
        heights, widths = rows.sizes, columns.sizes
        tiles = int((_cover(heights, TILE_ROWS) * _cover(widths, TILE_COLUMNS)).max())
        outs = self._block_addresses(out, heights * widths, source.real)
        arguments = Side(left, rows.items), rows.spans, Side(right, columns.items), columns.spans
        cost = TILE_ROWS * TILE_COLUMNS * self._cost(measuring, source.real.itemsize, sums=0)
        packed = constants(program, source.real)
        self._launch_long(
            source, "blocks", tiles * len(outs), cost, *arguments, packed, tiles, outs
        )

    def pick(
        self, matrix: Array, places: np.ndarray | None, rows: Lists, columns: Lists, out: Any
    ) -> None:
        source, sizes = (
            self._tried(sums_source(matrix.dtype), trials.pick),
            rows.sizes * columns.sizes,
        )
        blocks, outs = _cover(int(sizes.max())), self._block_addresses(out, sizes, matrix.dtype)
        arguments = matrix, matrix.shape[1], places, *rows, *columns, blocks, outs
        self.launch(source, "pick", blocks * len(outs), *arguments)

    def _block_addresses(self, out: Any, sizes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if isinstance(out, list):
            fit, addresses = (
                [each.size for each in out] == sizes.tolist(),
                self.addresses(out, dtype),
            )
        else:
            ends = sizes.cumsum()
            offsets = (dtype.itemsize * (ends - sizes)).astype(np.uint64)
            fit, addresses = out.size >= ends[-1], self.addresses([out], dtype) + offsets
        if not fit:
            raise ValueError(f"Blocks of {sizes.tolist()} values do not fit their arrays.")
        return addresses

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
        shape = rows.size, edges.size - 1, len(weights)
        if not math.prod(shape):
            return self.xp.empty(shape)
        sides = _side(left, rows), None, _side(right, columns), edges
        parts = self._weigh(program, sides, np.array([rows.size]), np.diff(edges), weights, shape)
        if len(parts) == 1:
            return parts[0]
        out = self.xp.empty(shape)
        self.launch(
            sums_source(FLOAT64), "add_up", _cover(out.size), parts, len(parts), out.size, out
        )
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
        sides = Side(left, rows.items), rows.spans, Side(right, columns.items), columns.spans
        shape = (rows.items.size,)
        return self._weigh(program, sides, rows.sizes, columns.sizes, weights[np.newaxis], shape)

    def _weigh(
        self,
        program: Program,
        sides: tuple[Side, np.ndarray | None, Side, np.ndarray],
        heights: np.ndarray,
        widths: np.ndarray,
        weights: np.ndarray,
        shape: tuple[int, ...],
    ) -> Array:
        """Weighted sums as several parts of this `shape`, one for each split of the columns."""
        source, measuring = self._tiles(program, sides[0].points, sides[2].points, trials.sums)
        lengths = widths.tolist()
        tiles, widest = _cover(max(heights.tolist()), TILE_ROWS), max(lengths)
        cost = TILE_ROWS * widest * self._cost(measuring, source.real.itemsize, len(weights))
        # With few rows, blocks share the columns too, or most of the card would stand idle. With
        # very many columns they do so to keep a launch short.
        busy = max(tiles * (len(lengths) - lengths.count(0)), 1)
        splits = max(
            _cover(self._enough_blocks, busy), cost * self._enough_blocks / LONGEST_LAUNCH_NS
        )
        splits = max(min(math.ceil(splits), _cover(widest, TILE_COLUMNS)), 1)
        scales: tuple[float, np.ndarray | None]
        if sides[1] is None:
            scales = _scales(weights.reshape(-1), np.array([[0, weights.size]]))[0], None
        else:  # One problem's weights may be far larger than another's.
            scales = 1.0, _scales(weights[0], sides[3])
        parts, packed = self.xp.empty((splits, *shape)), constants(program, source.real)
        arguments = (
            *sides,
            widths.size,
            packed,
            weights,
            len(weights),
            *scales,
            splits,
            parts,
        )
        mean_cost = cost / splits * sum(lengths) / max(widest * len(lengths), 1)
        self._launch_long(source, "weigh", tiles * widths.size * splits, mean_cost, *arguments)
        return parts

    def stored_products(
        self, matrices: list[Array], rows: Lists, slots: Lists, weights: np.ndarray, exact: bool
    ) -> Array:
        real, lists, count = matrices[0].dtype, len(rows.spans), rows.items.size
        source = self._tried(sums_source(real, exact=exact), trials.stored_products, exact)
        blocks, lengths = _cover(int(rows.sizes.max())), slots.sizes
        busy = max(blocks * np.count_nonzero(lengths), 1)
        splits = max(
            min(_cover(2 * self._enough_blocks, busy), _cover(int(lengths.max()), BATCH)), 1
        )
        copies, out = lists // len(matrices), self.xp.empty((splits, count))
        addresses = self.addresses(matrices, real).repeat(copies)
        widths = np.array([matrix.shape[1] for matrix in matrices]).repeat(copies)
        arguments = (
            addresses,
            widths,
            *rows,
            count,
            *slots,
            weights,
            _scales(weights, slots.spans),
            blocks,
            splits,
        )
        self.launch(source, "add_rows", lists * blocks * splits, *arguments, out)
        return out

    def linear_products(
        self, points: Points, rows: Lists, columns: Lists, weights: np.ndarray
    ) -> Array:
        source, width = self._tried(sums_source(FLOAT64), trials.linear_products), points.width
        most = min(self._enough_blocks // len(rows.spans), ENTRIES_OF_PARTS // width)
        parts = max(min(int(columns.sizes.max()) // ROWS_PER_PART, most), 1)
        blocks, out = _cover(int(rows.sizes.max()) * TEAM), self.xp.empty((1, rows.items.size))
        step = min(max(WORKSPACE_ENTRIES // (parts * width), 1), len(rows.spans))
        directions = self.xp.empty((step, parts, width))
        for first in range(0, len(rows.spans), step):
            down, across = rows.spans[first : first + step], columns.spans[first : first + step]
            summed = Side(points, columns.items), across, weights, parts, np.zeros(step, np.uint32)
            self.launch(source, "combine", len(down) * parts, *summed, directions)
            projected = Side(points, rows.items), down, blocks, directions, parts * width
            self.launch(source, "project", len(down) * blocks, *projected, out)
        return out

    def choose(
        self, variables: Variables, update: Update, request: Request, skip_kept: bool, out: Choice
    ) -> None:
        source, (errors, status, rows) = self._tried(choosing_source(), trials.choose), variables
        groups, slots, vacancies, tie_break = request
        buckets, (product, *moves) = groups["buckets"], update
        candidates = self.xp.empty((int(buckets.sum()), 2, 2), np.int64)
        blocks = _cover(int(buckets.max()), BUCKETS_EACH)
        arguments = product, *product.shape, *moves, slots if skip_kept else None, tie_break
        self.launch(
            source,
            "fill_buckets",
            groups.size * blocks,
            *(groups, blocks, *arguments, errors, status, candidates),
        )
        lengths = np.maximum(buckets // groups["stride"], groups["end_slot"] - groups["first_slot"])
        blocks = _cover(int(lengths.max()))
        arguments = candidates, slots, slots.size, vacancies, errors, rows, errors.size, status
        self.launch(
            source, "fill_slots", 2 * groups.size * blocks, groups, blocks, *arguments, *out
        )

    def _tiles(
        self, program: Program, left: Points, right: Points, trial: Callable[..., None]
    ) -> tuple[Source, float]:
        """The source for a program on these rows, and the instructions for a value's terms."""
        sparse, (walk, measuring) = left.starts.size > 0, _walk(program, left, right)
        source = tile_source(program, left.values.dtype, sparse, walk)
        return self._tried(source, trial, program, sparse, walk), measuring

    def _tried(self, source: Source, trial: Callable[..., None], *details: Any) -> Source:
        """`source`, after a `trial` of its kernels against the CPU if this is their first use."""
        key = source, trial
        if key not in self._passed:
            with self._trial_lock:
                if key not in self._passed and key not in self._on_trial:  # It calls them too.
                    self._on_trial.add(key)
                    try:
                        trial(self, source, *details)
                    finally:
                        self._on_trial.remove(key)
                    self._passed.add(key)
        return source

    def _launch_long(
        self, source: Source, name: str, blocks: int, cost: float, *arguments: Any
    ) -> None:
        """Launch `blocks`, each of which adds `cost` nanoseconds, in parts of a bounded time."""
        step = max(int(LONGEST_LAUNCH_NS / max(cost, 1)), self._enough_blocks)
        for first in range(0, blocks, step):
            self._pause(first)
            self.launch(source, name, min(step, blocks - first), first, *arguments)

    def _pause(self, done: int) -> None:
        """Between the parts of long work, let Ctrl-C through."""
        if done:
            self.wait()
            stop_if_abandoned()


def _cover(count: Any, each: int = THREADS) -> Any:
    """The blocks that cover `count` items."""
    return -(-count // each)


def _walk(program: Program, left: Points, right: Points) -> tuple[Walk, float]:
    """The way through these rows' features, and its instructions for a value."""
    if not left.starts.size:
        return Walk.SLABS, left.width
    return sparse_walk(program, left.width, (left.terms + right.terms) / 2)


def _side(points: Points, rows: np.ndarray) -> Side:
    """All the rows, in their order, need no list on the card."""
    everyone = rows.size == points.norms.size and np.array_equal(rows, np.arange(rows.size))
    return Side(points, None if everyone else rows)


def _scales(weights: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """For each span, the power of two that brings its largest weight next to 1."""
    largest = np.empty(len(spans))
    _find_largest(read_only(np.ascontiguousarray(weights)), spans, largest)
    return np.ldexp(1.0, -np.frexp(largest)[1])


@brief
def _find_largest(weights: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    for at in range(out.size):
        largest = 1e-300  # So that its inverse is a number.
        for weight in weights[spans[at, 0] : spans[at, 1]]:
            largest = max(largest, abs(weight))
        out[at] = largest


def working_backend(number: int) -> CudaBackend:
    """A card's backend, after trying each library that CuPy loads only at its first use."""
    backend, X = CudaBackend(number), np.array([[2.0, 1.0], [0.0, 1.0]])
    with suppress(DeviceFault), backend.active():  # The backend keeps its fault.
        matrix = backend.dense_rows(X, np.float64, None)[0]  # NVRTC
        identity = backend.xp.linalg.inv(matrix) @ matrix  # cuSOLVER, cuBLAS
        found = backend.to_host(identity + identity) / 2  # CuPy's own headers
        if not np.allclose(found, np.eye(2)):
            raise backend.failed(f"a matrix times its inverse is {found.tolist()}")
    return backend
