"""A Gram matrix that keeps the columns in use, like LIBSVM's kernel cache.

A product's bits do not depend on what happened to be kept, nor on the thread that computed it.
"""

import itertools
import threading
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Lists, each_block
from gpusvm.backends.cpu import CPU
from gpusvm.backends.cpu.costs import MOST_PASSED, READS_PER_PASSED, READS_PER_PICK
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.stored import Runs, StoredGram

#: A column is computed for a whole row set. That is not worth it if under this share of the set's
#: rows are asked for, unless the new values are likely to stay in the cache.
THIN_SHARE = 0.25
#: The CPU computes one column as slowly as a strip of them. So when few rows are asked for, fewer
#: new columns than this are not kept, provided that the product has at most that many values.
FEWEST_FILLED, MOST_PICKED = 32, 2**22


class _Page:
    """Memory for some columns' values over one row set. It only ever gains columns."""

    def __init__(self, values: Array, columns: int) -> None:
        self.values, self.used = values, 0
        self.slot_of = np.full(columns, -1, np.int32)


class _Claim(NamedTuple):
    """The slots of a page for some columns. The `missing` ones get the `new_slots`."""

    page: _Page
    slots: np.ndarray
    missing: np.ndarray
    new_slots: slice


class CachedGram(StoredGram):
    """Keeps up to `capacity` columns for each row set, from when their variables first move.

    With a row set for each class, a row's values against its own class serve all its class pairs.
    A full page is replaced by an empty one, which soon holds the rows that are still moving.
    """

    def __init__(self, source: Gram, row_sets: list[np.ndarray], capacity: int) -> None:
        super().__init__(source, row_sets)
        self.capacity, self.repeatable = capacity, source.repeatable
        self._sizes = np.array([row_set.size for row_set in row_sets])
        members = self.backend.mirror(np.concatenate(row_sets))
        self._members = Lists.of(members, np.append(0, self._sizes.cumsum()))
        self._pages: dict[int, _Page] = {}
        self._lock = threading.Lock()
        self.backend.wait()

    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        capacity, runs, count = self.capacity, rows.runs, rows.rows.items.size
        pairs = set(zip(runs.lists.tolist(), runs.row_sets.tolist(), strict=True))
        covered = self._sizes[[row_set for _, row_set in pairs]].sum()
        thin = count < THIN_SHARE * covered
        if precision or not capacity or (thin and count > capacity / 2 * len(rows.rows.spans)):
            return self.source.products(rows, columns, weights, precision)
        fits = weights.size <= capacity
        if thin and fits and not self.backend.remote and self._few_are_new(rows, columns):
            return self._products_of_block(rows.rows, columns, weights)

        # Each run has its own copy of its list's columns, since their slots differ by row set.
        spans = columns.spans[runs.lists]
        edges = np.append(0, (spans[:, 1] - spans[:, 0]).cumsum())
        copied = np.arange(edges[-1]) + (spans[:, 0] - edges[:-1]).repeat(np.diff(edges))
        wanted = Lists.of(columns.items[copied], edges)
        if (fetched := self._fetch(runs, wanted, capacity)) is None:
            return self.source.products(rows, columns, weights, precision)
        return self._add_stored(fetched[0], runs, fetched[1], weights[copied])

    def _fetch(self, runs: Runs, wanted: Lists, capacity: int) -> tuple[list[Array], Lists] | None:
        """For each run, a page with its `wanted` columns, and their slots. None if too many."""
        row_set_of_item, slots = runs.row_sets.repeat(wanted.sizes), np.empty_like(wanted.items)
        needs = {}
        for row_set in set(runs.row_sets.tolist()):
            items = (row_set_of_item == row_set).nonzero()[0]
            needs[row_set] = items, *np.unique(wanted.items[items], return_inverse=True)
            if needs[row_set][1].size > capacity:
                return None
        claims = {
            row_set: self._claim(row_set, need[1], capacity) for row_set, need in needs.items()
        }
        for row_set, (items, _, which) in needs.items():
            slots[items] = claims[row_set].slots[which]
        self._fill({row_set: claim for row_set, claim in claims.items() if claim.missing.size})
        return [claims[row_set].page.values for row_set in runs.row_sets.tolist()], Lists(
            slots, wanted.spans
        )

    def _claim(self, row_set: int, columns: np.ndarray, capacity: int) -> _Claim:
        with self._lock:
            page = self._pages.pop(row_set, None)
            if page is None or page.used + (page.slot_of[columns] < 0).sum() > len(page.values):
                del page  # Before its successor is allocated.
                values = self.backend.xp.empty(
                    (capacity, self.row_sets[row_set].size), self.dtype(0)
                )
                self.backend.wait()
                page = _Page(values, self.row_set_of.size)
            self._pages[row_set] = page
            slots = page.slot_of[columns].astype(np.int64)
            missing = np.flatnonzero(slots < 0)
            new_slots = slice(page.used, page.used + missing.size)
            page.used = new_slots.stop
        slots[missing] = np.arange(new_slots.start, new_slots.stop)
        return _Claim(page, slots, columns[missing], new_slots)

    def _fill(self, claims: dict[int, _Claim]) -> None:
        """Compute the missing columns, outside the lock: at worst two threads compute one twice."""
        if not claims:
            return
        missing = [claim.missing for claim in claims.values()]
        columns = Lists.of(np.concatenate(missing), np.cumsum([0, *map(len, missing)]))
        members = self._members._replace(spans=self._members.spans[list(claims)])
        outs = [claim.page.values[claim.new_slots] for claim in claims.values()]
        self.source.blocks(columns, members, 0, outs)

        def publish() -> None:
            with self._lock:
                for page, _, missing, new_slots in claims.values():
                    page.slot_of[missing] = np.arange(new_slots.start, new_slots.stop)

        self.backend.when_done(publish)

    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        # A GPU's rows are known only there, so the host cannot say which are stored.
        if precision or not self._pages or self.backend.remote:
            self.source.blocks(rows, columns, precision, out)
        else:
            for each in each_block(rows, columns, out):
                self._read_block(*each)

    def _read_block(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        """A working set's free rows have moved before, so most of its block can be read."""
        row_sets = self.row_set_of[columns]
        breaks = [0, *np.flatnonzero(row_sets[1:] != row_sets[:-1]) + 1, columns.size][
            : columns.size + 1
        ]
        with self._lock:
            pages = [
                self._pages[row_set] for row_set in row_sets[breaks[:-1]] if row_set in self._pages
            ]
            slots = [page.slot_of[rows].astype(np.int64) for page in pages]
        complete = 0 < len(pages) == len(breaks) - 1
        known = np.min(slots, axis=0) >= 0 if complete else np.zeros(1, bool)
        passed = sum(page.values.shape[1] for page in pages) / max(columns.size, 1)
        picking = CPU.read_cost * (READS_PER_PICK + READS_PER_PASSED * min(passed, MOST_PASSED))
        # A symmetric block is computed at half the price, but its new rows alone are not.
        forgone = self.block_cost / 2 if rows is columns else 0
        if not known.any() or known.mean() * (self.block_cost - picking) <= forgone:
            self.source.blocks(Lists.of(rows), Lists.of(columns), 0, [out])
            return
        old, new = known.nonzero()[0], (~known).nonzero()[0]
        for page, where, (start, stop) in zip(
            pages, slots, itertools.pairwise(breaks), strict=True
        ):
            positions = self.position_of[columns[start:stop]]
            CPU.pick_into(page.values, where[known], positions, out, old * columns.size + start)
        out[new] = self.source.block(rows[new], columns, 0)

    def _few_are_new(self, rows: Selection, columns: Lists) -> bool:
        """Whether whole columns would be a waste, and a block over `rows` alone is small."""
        if len(columns.spans) > 1 or columns.items.size * rows.rows.items.size > MOST_PICKED:
            return False
        pages, items = (
            [self._pages.get(row_set) for row_set in rows.runs.row_sets.tolist()],
            columns.items,
        )
        new = [(page.slot_of[items] < 0).sum() if page else items.size for page in pages]
        return 0 < max(new, default=0) < FEWEST_FILLED

    def _products_of_block(self, rows: Lists, columns: Lists, weights: np.ndarray) -> Array:
        values = self.block(columns.items, rows.items, 0)
        slots, positions = (Lists.of(np.arange(size)) for size in values.shape)
        return CPU.stored_products([values], positions, slots, weights, exact=True)

    def economise(self) -> None:
        with self._lock:
            self.capacity = 0
            self._pages.clear()
