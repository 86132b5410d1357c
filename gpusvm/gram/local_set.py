"""The active set on the CPU, where looking at a working set before computing its block is free."""

from collections import deque
from contextlib import suppress

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.backends.choosing import EMPTY, Choice, Request
from gpusvm.backends.cpu import CPU
from gpusvm.backends.cpu.choosing import apply_update
from gpusvm.gram.active_set import ActiveSet, Blocks, Layout, Moves, Slots
from gpusvm.gram.base import Gram
from gpusvm.gram.stored import FullGram
from gpusvm.host.jit import brief
from gpusvm.host.lanes import PADDING


class BlockMemory:
    """Holds the last block, and takes the memory for the next from `spare` arrays.

    Fresh pages cost as much as cheap kernel values. Several threads may share `spare`.
    """

    def __init__(self, spare: deque[np.ndarray], resident: FullGram | None = None) -> None:
        self._spare, self.resident = spare, resident
        self._array: np.ndarray | None = None
        self._held: tuple[int, Lists, np.ndarray] | None = None

    def blocks(self, gram: Gram, precision: int, rows: Lists) -> np.ndarray:
        """The square blocks of `rows`, computed unless they are the resident or the last ones."""
        if (
            self.resident
            and not precision
            and np.array_equal(self.resident.row_sets[0], rows.items)
        ):
            return self.resident.matrix.reshape(-1)
        if (
            self._held
            and self._held[0] == precision
            and all(map(np.array_equal, self._held[1], rows))
        ):
            return self._held[2]
        self.release()
        size, dtype = int(rows.sizes @ rows.sizes), gram.dtype(precision)
        array = take_last(self._spare)
        if array is None or array.dtype != dtype or array.size < size:
            growing = array is not None and array.dtype == dtype
            del array
            array = CPU.empty(int(1.5 * size) if growing else size, dtype)
        self._array = array
        gram.blocks(rows, rows, precision, array[:size])
        self._held = precision, rows, array[:size]
        return self._held[2]

    def release(self) -> None:
        if self._array is not None:
            self._spare.append(self._array)
        self._array = self._held = None


def take_last(spare: deque[np.ndarray]) -> np.ndarray | None:
    with suppress(IndexError):  # Another thread may take the last one at any moment.
        return spare.pop()
    return None


class LocalActiveSet(ActiveSet):
    """Its working sets are in order and without gaps, for reading stored values fastest."""

    def __init__(
        self,
        gram: Gram,
        precision: int,
        layout: Layout,
        errors: np.ndarray,
        status: np.ndarray,
        memory: BlockMemory,
    ) -> None:
        super().__init__(
            (not precision and memory.resident) or gram, precision, layout, errors, status
        )
        self._source, self._memory = gram, memory
        #: The last block and each variable's slot, if it is that of all the active variables.
        self._whole: tuple[np.ndarray, np.ndarray] | None = None

    def choose(self, request: Request) -> Slots:
        count, edges = request.slots.size, self.layout.edges
        if not request.vacancies.size:  # Each working set has all its active variables, in order.
            apply_update(self.variables, self._take_update())
            errors = self.variables.errors.take(request.slots)
            return Slots(request.slots, errors, np.append(0, request.groups["end_slot"]))
        positions, errors = np.empty(count, np.int64), np.empty(count)
        rows = np.empty(count + request.vacancies.size, np.int64)
        # A kept variable that is among the worst violators leaves the set that much smaller.
        self.backend.choose(
            self.variables, self._take_update(), request, False, Choice(positions, errors, rows)
        )
        slots, chosen = Slots(positions, errors, np.zeros_like(edges)), np.sort(positions)
        _close_up(chosen, edges, self.variables.errors, slots)
        return Slots(positions[: slots.edges[-1]], errors[: slots.edges[-1]], slots.edges)

    def blocks(self, slots: Slots) -> list[Blocks]:
        positions, listed = slots.positions, np.empty_like(slots.positions)
        filled = _list_rows(positions, self.rows, listed)
        rows = Lists.of(listed, slots.edges[:: self.layout.groups_each])
        self._whole = None  # Before its memory is used again.
        values = self._memory.blocks(self._source, self.precision, rows)
        self.holds_whole_block = filled == self.rows.size and len(rows.spans) == 1
        if self.holds_whole_block:
            self._whole = values.reshape(listed.size, -1), (positions != EMPTY).nonzero()[0]
        sizes = rows.sizes**2
        return [Blocks(np.arange(sizes.size), values, sizes.cumsum() - sizes)]

    def _product(self, moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        if self._whole is None or self._source.times_cost < CPU.read_cost:
            return super()._product(moves)
        block, slot_of = self._whole
        rows, columns = Lists.of(slot_of), Lists.of(slot_of[moves.positions])
        return CPU.stored_products([block], rows, columns, moves.amounts, True), slot_of[:0]


@brief
def _list_rows(positions: np.ndarray, rows: np.ndarray, out: np.ndarray) -> int:
    """Find each slot's row, where an empty slot repeats the one before. Count the filled slots."""
    filled = 0
    for slot in range(positions.size):
        out[slot] = out[slot - 1] if positions[slot] == EMPTY else rows[positions[slot]]
        filled += positions[slot] != EMPTY
    return filled


@brief
def _close_up(chosen: np.ndarray, edges: np.ndarray, errors: np.ndarray, out: Slots) -> None:
    """Give a slot to each distinct position of the sorted `chosen`, and pad each group."""
    at, slot, last = 0, 0, EMPTY
    for group in range(edges.size - 1):
        while at < chosen.size and chosen[at] < edges[group + 1]:
            if chosen[at] != last:
                last = out.positions[slot] = chosen[at]
                out.errors[slot] = errors[last]
                slot += 1
            at += 1
        while slot % PADDING:
            out.positions[slot], out.errors[slot] = EMPTY, 0
            slot += 1
        out.edges[group + 1] = slot
