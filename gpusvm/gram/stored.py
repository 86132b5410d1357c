"""Gram matrices that keep the values of their first rung: all of them, or the rows in use.

Both rely on symmetry: column j of K is kept as a row, so that a product reads memory in order.
A product's bits do not depend on what happened to be kept, nor on the thread that computed it.
"""

import itertools
import threading
from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Array
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.rounding import Rounding

#: Filling a whole band is not worth it for fewer of its rows than this share, unless the new
#: values will stay.
THIN_SHARE = 0.25
#: Filling a band costs the same for one column as for a strip. So for such rows, fewer new columns
#: than this are not kept, if the product is of no more values than the second number.
FEWEST_FILLED, MOST_PICKED = 32, 2**22
#: What picking a value out of a stored row costs, in reads.
READS_PER_PICK = 1
#: Each value that is passed over on the way adds this, until whole cache lines are skipped.
READS_PER_PASSED, MOST_PASSED = 0.5, 16


class _Run(NamedTuple):
    """Consecutive rows of a selection that lie in one band, in its order."""

    band: int
    part: slice
    positions: Array


class _StoredGram(Gram):
    """Keeps values for `bands`: disjoint lists of rows that are mostly asked for together."""

    def __init__(self, source: Gram, bands: list[np.ndarray]) -> None:
        self.source, self.bands, self.backend = source, bands, source.backend
        self.rungs, self.itemsize = source.rungs, source.itemsize
        self.block_cost = self.times_cost = source.block_cost
        size = 1 + max(band.max(initial=0) for band in bands)
        self.band_of, self.position_of = np.zeros(size, np.int32), np.zeros(size, np.int64)
        for number, band in enumerate(bands):
            self.band_of[band], self.position_of[band] = number, np.arange(band.size)

    def select(self, rows: np.ndarray) -> Selection:
        bands, positions = self.band_of[rows], self.position_of[rows]
        breaks = np.flatnonzero((bands[1:] != bands[:-1]) | (positions[1:] <= positions[:-1])) + 1
        runs = [
            _Run(bands[start], slice(start, stop), self.backend.to_device(positions[start:stop]))
            for start, stop in itertools.pairwise([0, *breaks, rows.size])
            if stop > start
        ]
        return self.source.select(rows)._replace(runs=runs)

    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        return self.source.block(rows, columns, rung, out)

    def sums(
        self,
        rows: Selection,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        rung: int,
    ) -> Array:
        return self.source.sums(rows, columns, weights, edges, rung)

    def rounding(self, rung: int) -> tuple[Rounding, Rounding]:
        return self.source.rounding(rung)


class FullGram(_StoredGram):
    """The whole matrix over `members`, in their order. `matrix` is that matrix, if it is known."""

    def __init__(self, source: Gram, members: np.ndarray, matrix: Array = None) -> None:
        super().__init__(source, [members])
        self.matrix = fill_symmetric(source, members) if matrix is None else matrix
        self.times_cost = self.backend.read_cost
        self.block_cost = 2 * self.backend.read_cost

    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        matrix, to_device = self.matrix, self.backend.to_device
        if rung or matrix is None:
            return self.source.block(rows, columns, rung, out)
        rows, columns = to_device(self.position_of[rows]), to_device(self.position_of[columns])
        return self.backend.pick(matrix, rows, columns, out)

    def _fill_blocks(self, rows: np.ndarray, sides: np.ndarray, out: Array) -> bool:
        if (matrix := self.matrix) is not None:
            positions = self.backend.to_device(self.position_of[rows])
            self.backend.pick_blocks(matrix, positions, sides, out)
        return matrix is not None

    def times(self, rows: Selection, columns: np.ndarray, weights: np.ndarray, rung: int) -> Array:
        matrix, backend = self.matrix, self.backend
        if rung or matrix is None:
            return self.source.times(rows, columns, weights, rung)
        out = backend.xp.zeros(rows.host.size)
        slots, weights = backend.to_device(self.position_of[columns]), backend.to_device(weights)
        for run in rows.runs:
            backend.add_rows(matrix, slots, weights, run.positions, out[run.part])
        return out

    def economise(self) -> None:
        self.matrix = None


def fill_symmetric(source: Gram, members: np.ndarray) -> Array:
    """K[members, members] at the first rung, ready for any thread."""
    backend = source.backend
    matrix = backend.empty(members.size**2, source.dtype(0)).reshape(members.size, members.size)
    source.block(members, members, 0, matrix)
    backend.wait()
    return matrix


class _Page:
    """Room for some columns' values over one band. It only ever gains columns."""

    def __init__(self, values: Array, columns: int) -> None:
        self.values, self.used = values, 0
        self.slot_of = np.full(columns, -1, np.int32)


class CachedGram(_StoredGram):
    """Keeps K[band, j] for up to `capacity` columns j of each band, from when j first moves.

    With a band for each class, a row's values against its own class serve all its class pairs.
    A full page is replaced by an empty one, which soon holds the rows that are still moving.
    """

    def __init__(self, source: Gram, bands: list[np.ndarray], capacity: int) -> None:
        super().__init__(source, bands)
        self.capacity, self.repeatable = capacity, source.repeatable
        self._pages: dict[int, _Page] = {}
        self._lock = threading.Lock()

    def times(self, rows: Selection, columns: np.ndarray, weights: np.ndarray, rung: int) -> Array:
        capacity, backend, count = self.capacity, self.backend, rows.host.size
        covered = sum(self.bands[band].size for band in {run.band for run in rows.runs})
        if rung or not capacity or capacity / 2 < count < THIN_SHARE * covered:
            return self.source.times(rows, columns, weights, rung)
        out = backend.xp.zeros(count)
        if count < THIN_SHARE * covered and self._few_are_new(rows, columns):
            values = self.block(
                columns, rows.host, 0, backend.xp.empty((columns.size, count), self.dtype(0))
            )
            slots, positions = backend.xp.arange(columns.size), backend.xp.arange(count)
            backend.add_rows(values, slots, backend.to_device(weights), positions, out)
            return out
        for first in range(0, columns.size, capacity):
            span = slice(first, first + capacity)
            some_weights = backend.to_device(weights[span])
            for run in rows.runs:
                values, slots = self._fetch(run.band, columns[span], capacity)
                backend.add_rows(values, slots, some_weights, run.positions, out[run.part])
                backend.wait()  # Another thread may drop the page.
        return out

    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        """A working set's free rows have moved before, so most of its block can be read."""
        if rung or out is None or not self.capacity:
            return self.source.block(rows, columns, rung, out)
        backend, bands = self.backend, self.band_of[columns]
        breaks = [0, *np.flatnonzero(bands[1:] != bands[:-1]) + 1, columns.size]
        with self._lock:
            pages = [self._pages[band] for band in bands[breaks[:-1]] if band in self._pages]
            slots = [page.slot_of[rows].astype(np.int64) for page in pages]
        known = np.min(slots, axis=0) >= 0 if len(pages) == len(breaks) - 1 else np.zeros(1, bool)
        passed = sum(page.values.shape[1] for page in pages) / max(columns.size, 1)
        picking = backend.read_cost * (READS_PER_PICK + READS_PER_PASSED * min(passed, MOST_PASSED))
        # A symmetric block is computed at half the price, but its new rows alone are not.
        forgone = self.block_cost / 2 if rows is columns else 0
        if not known.any() or known.mean() * (self.block_cost - picking) <= forgone:
            return self.source.block(rows, columns, rung, out)
        old, new = known.nonzero()[0], (~known).nonzero()[0]
        for page, where, (start, stop) in zip(
            pages, slots, itertools.pairwise(breaks), strict=True
        ):
            positions = backend.to_device(self.position_of[columns[start:stop]])
            starts = backend.to_device(old * columns.size + start)
            backend.pick(page.values, backend.to_device(where[known]), positions, out, starts)
        out[backend.to_device(new)] = self.source.block(rows[new], columns, 0)
        backend.wait()  # Another thread may drop the pages.
        return out

    def _few_are_new(self, rows: Selection, columns: np.ndarray) -> bool:
        """Whether filling whole bands would be a waste, and a block over `rows` alone is small."""
        pages = [self._pages.get(run.band) for run in rows.runs]
        new = [(page.slot_of[columns] < 0).sum() if page else columns.size for page in pages]
        return (
            0 < max(new, default=0) < FEWEST_FILLED and columns.size * rows.host.size <= MOST_PICKED
        )

    def _fetch(self, band: int, columns: np.ndarray, capacity: int) -> tuple[Array, Array]:
        """A page that holds `columns`, and their slots in it."""
        members = self.bands[band]
        with self._lock:
            page = self._pages.pop(band, None)
            if page is None or page.used + (page.slot_of[columns] < 0).sum() > len(page.values):
                del page  # Before its successor is allocated.
                values = self.backend.xp.empty((capacity, members.size), self.dtype(0))
                self.backend.wait()
                page = _Page(values, self.band_of.size)
            self._pages[band] = page
            slots = page.slot_of[columns].astype(np.int64)
            missing = np.flatnonzero(slots < 0)
            room = slice(page.used, page.used + missing.size)
            page.used = room.stop
        if missing.size:  # Outside the lock: at worst two threads compute a column twice.
            self.source.block(columns[missing], members, 0, page.values[room])
            self.backend.wait()
            slots[missing] = np.arange(room.start, room.stop)
            with self._lock:
                page.slot_of[columns[missing]] = slots[missing]
        return page.values, self.backend.to_device(slots)

    def economise(self) -> None:
        with self._lock:
            self.capacity = 0
            self._pages.clear()
