"""The active set on a GPU, where a whole round is one upload, a few launches and one download.

The host does not learn who is in a working set until its block arrives. So a set has a fixed number
of slots, and those that turn out to be unused are computed all the same.
"""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.backends.choosing import EMPTY, VACANT, Choice, Request
from gpusvm.backends.cpu.costs import PATCH_COST
from gpusvm.gram.active_set import ActiveSet, Blocks, Layout, Slots
from gpusvm.gram.base import Gram
from gpusvm.host.jit import brief, compiled
from gpusvm.host.lanes import SQUARE, peek, pointer, store, transpose
from gpusvm.host.pool import parallel_map, pieces

#: Rows of the host's block that are patched together. Their part of the new rows is first turned
#: round within the second-level cache, so that both matrices are walked in order.
PATCHED_ROWS = 64


class _Held(NamedTuple):
    """A large working set's block on the host, and the positions in its slots."""

    block: np.ndarray
    positions: np.ndarray


class _Table(NamedTuple):
    """For each problem, three spans of `Choice.rows`."""

    slots: np.ndarray
    vacancies: np.ndarray
    #: The rows of its block that are to be computed: all, those of the newcomers, or none.
    wanted: np.ndarray


class RemoteActiveSet(ActiveSet):
    """Of a large block, only the newcomers' rows are copied. The host has the rest already."""

    stable_from = 1024

    def __init__(
        self, gram: Gram, precision: int, layout: Layout, errors: np.ndarray, status: np.ndarray
    ) -> None:
        super().__init__(gram, precision, layout, errors, status.copy())
        self._status, self._seen = status, np.zeros(status.size, bool)
        self._large: dict[int, _Held] = {}
        #: The first round's blocks of the small problems that are a single working set, and which
        #: problems those are.
        self._whole: Blocks | None = None
        self._is_kept = np.zeros(len(layout.rows.spans), bool)
        self._blocks: list[Blocks] = []

    def choose(self, request: Request) -> Slots:
        backend, count = self.backend, request.slots.size
        edges = np.zeros(request.groups.size + 1, np.int64)
        table = _Table(*np.empty((3, self._is_kept.size, 2), np.int64))
        _lay_out(request, self._is_kept, edges, table)
        for number, held in self._large.items():
            if _is_in_place(request.slots[slice(*table.slots[number])], held):
                table.wanted[number] = table.vacancies[number]

        dtype, listed = (
            self.gram.dtype(self.precision),
            backend.empty(count + request.vacancies.size, np.int64),
        )
        rows, columns = Lists(listed, table.wanted), Lists(listed, table.slots)
        sizes = rows.sizes * columns.sizes
        packet = backend.empty(
            16 * count + sum(sizes.tolist()) * np.dtype(dtype).itemsize, np.uint8
        )
        *chosen, out = _unpack(packet, count, dtype)
        with backend.queued():
            choice = Choice(chosen[0], chosen[1], listed)
            backend.choose(self.variables, self._take_update(), request, True, choice)
            self.gram.blocks(rows, columns, self.precision, out)
        positions, errors, values = _unpack(backend.to_host(packet, brief=True), count, dtype)
        if not _empty_repeats(positions, request.slots, request.groups, self._seen):
            raise backend.failed("it chose variables that were not on offer")
        self.holds_whole_block = not request.vacancies.size
        self._blocks = self._sort_out(request, table, positions, values, sizes)
        return Slots(positions, errors, edges)

    def _sort_out(
        self,
        request: Request,
        table: _Table,
        positions: np.ndarray,
        values: np.ndarray,
        sizes: np.ndarray,
    ) -> list[Blocks]:
        """Each problem's block, from the `values` that arrived and those that are held."""
        sides, starts = table.slots[:, 1] - table.slots[:, 0], sizes.cumsum() - sizes
        small, blocks, held, self._large = sizes > 0, [], self._large, {}
        for number in (sides >= self.stable_from).nonzero()[0].tolist():
            (first, stop), size = table.slots[number].tolist(), int(sizes[number])
            block = values[starts[number] :][:size].reshape(-1, stop - first)
            if len(block) < stop - first:
                new = request.vacancies[slice(*table.vacancies[number] - request.slots.size)]
                block = _patched(held[number].block, new - first, block)
            elif 2 * size < values.size:  # A view would keep the others' memory in use.
                block = block.copy()
            self._large[number], small[number] = _Held(block, positions[first:stop].copy()), False
            blocks.append(Blocks(np.array([number]), block.reshape(-1), np.zeros(1, np.int64)))
        numbers = small.nonzero()[0]
        blocks.append(Blocks(numbers, values, starts[numbers]))

        if self._whole is None:
            numbers = numbers[np.equal(*table.vacancies[numbers].T)]
            self._is_kept[numbers] = True
            self._whole = Blocks(numbers, values if numbers.size else np.empty(0), starts[numbers])
        elif self._whole.numbers.size:
            numbers, values, starts = self._whole
            again = (sides[numbers] > 0) & (sizes[numbers] == 0)
            blocks.append(Blocks(numbers[again], values, starts[again]))
        return blocks

    def blocks(self, slots: Slots) -> list[Blocks]:
        blocks, self._blocks = self._blocks, []
        return [each for each in blocks if each.numbers.size]


@brief
def _lay_out(request: Request, is_kept: np.ndarray, edges: np.ndarray, out: _Table) -> None:
    """Find the groups' `edges` among the slots. A block is wanted unless it `is_kept` and whole."""
    each = request.groups.size // is_kept.size
    for number in range(is_kept.size):
        first, last = request.groups[number * each], request.groups[number * each + each - 1]
        edges[number * each + 1], edges[number * each + each] = first.end_slot, last.end_slot
        vacancy, end = first.first_vacancy, last.first_vacancy + 2 * last.wanted
        out.slots[number, 0], out.slots[number, 1] = first.first_slot, last.end_slot
        out.vacancies[number, 0] = request.slots.size + vacancy
        out.vacancies[number, 1] = request.slots.size + end
        out.wanted[number, 0] = first.first_slot
        out.wanted[number, 1] = (
            first.first_slot if is_kept[number] and vacancy == end else last.end_slot
        )


def _unpack(packet: np.ndarray, count: int, dtype: type) -> tuple[np.ndarray, ...]:
    """The slots' positions and errors, and the kernel values, on the device or on the host."""
    positions, errors = packet[: 8 * count], packet[8 * count : 16 * count]
    return positions.view(np.int64), errors.view(np.float64), packet[16 * count :].view(dtype)


def _is_in_place(slots: np.ndarray, held: _Held) -> bool:
    """Whether the kept variables have the slots that they had, and at most half are vacant."""
    if slots.size != held.positions.size or 2 * np.count_nonzero(slots == VACANT) > slots.size:
        return False
    return bool(((slots == held.positions) | (slots < 0)).all())


def _patched(block: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The symmetric `block`, with these `rows` written into its `slots` both ways."""
    tasks = pieces(len(block), PATCH_COST * rows.size, multiple=PATCHED_ROWS)

    def patch(part: slice) -> None:
        turned = np.empty((PATCHED_ROWS, slots.size), block.dtype)
        _patch(block, slots, rows, part.start, part.stop, turned)

    if slots.size:
        parallel_map(patch, tasks)
    return block


@compiled
def _patch(
    block: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
    turned: np.ndarray,
) -> None:
    side, count, whole = len(block), slots.size, slots.size - slots.size % SQUARE
    for top in range(start, stop, PATCHED_ROWS):
        height = min(PATCHED_ROWS, stop - top)
        for at in range(0, whole, SQUARE):
            for row in range(0, height, SQUARE):
                transpose(rows, at * side + top + row, side, turned, row * count + at, count)
        for row in range(height):
            for at in range(whole, count):
                turned[row, at] = rows[at, top + row]
            source, target = pointer(turned, row * count), pointer(block, (top + row) * side)
            for at in range(count):
                store(target, peek(slots, at), peek(source, at))
    for at in range(slots.size):
        if start <= slots[at] < stop:
            target, source = block[slots[at]], rows[at]
            for column in range(source.size):
                target[column] = source[column]


@compiled
def _empty_repeats(
    positions: np.ndarray, asked: np.ndarray, groups: np.ndarray, seen: np.ndarray
) -> bool:
    """Leave each variable its first slot only. False if the positions are not what was `asked`."""
    for group in groups:
        for slot in range(group.first_slot, group.end_slot):
            position = positions[slot]
            if asked[slot] != VACANT and position != asked[slot]:
                return False
            if position != EMPTY:
                if not group.start <= position < group.stop:
                    return False
                positions[slot], seen[position] = EMPTY if seen[position] else position, True
    for position in positions:
        if position != EMPTY:
            seen[position] = False
    return True
