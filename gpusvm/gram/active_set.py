"""The device's side of a round: the active variables' errors and bounds, and what is done to them.

One object serves all the problems that advance together. It knows variables only by their position
and their row, so the rows of one problem could as well be shared out among several such objects.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.backends.choosing import CAN_FALL, CAN_RISE, Request, Update, Variables
from gpusvm.gram.base import Gram
from gpusvm.host.jit import brief

_NO_POSITIONS, _NO_VALUES = np.empty(0, np.int64), np.empty(0)


class Layout(NamedTuple):
    """Where the active variables lie."""

    #: Each problem's distinct rows.
    rows: Lists
    #: For each position, its item of `rows`; empty if every variable has a row of its own.
    entries: np.ndarray
    #: The position at which each group starts, and the last ends.
    edges: np.ndarray
    groups_each: int


class Moves(NamedTuple):
    """A round's steps, for each variable that moved, group by group."""

    positions: np.ndarray
    amounts: np.ndarray
    #: Which ways it can move now, and what a separable term adds to its error (or an empty array).
    status: np.ndarray
    slopes: np.ndarray


class Slots(NamedTuple):
    """Working sets on the host. No variable has two slots."""

    #: For each slot: a position or EMPTY, and its error.
    positions: np.ndarray
    errors: np.ndarray
    #: The slot at which each group starts, and the last ends. A group is a whole number of vectors.
    edges: np.ndarray


class Blocks(NamedTuple):
    """The kernel blocks of some problems' working sets, on the host."""

    numbers: np.ndarray
    #: Flat, and where each block starts.
    values: np.ndarray
    starts: np.ndarray


class ActiveSet(ABC):
    """A round calls `choose`, `blocks` and `update`. For other members, make a new one."""

    #: From this many slots, a working set should leave its kept variables where they are.
    stable_from = 2**62
    #: Whether the last block was that of all the active variables, so that it can serve again.
    holds_whole_block = False

    def __init__(
        self, gram: Gram, precision: int, layout: Layout, errors: np.ndarray, status: np.ndarray
    ) -> None:
        self.gram, self.backend, self.precision, self.layout = gram, gram.backend, precision, layout
        to_device, items = self.backend.to_device, layout.rows.items
        self.rows = items[layout.entries] if layout.entries.size else items
        self.variables = Variables(to_device(errors), to_device(status), to_device(self.rows))
        self._status, self._entries = status, to_device(layout.entries)
        self._selection = gram.keep(gram.select(layout.rows))
        self._moves: Moves | None = None

    @abstractmethod
    def choose(self, request: Request) -> Slots:
        """Complete the working sets, from errors that include the last `update`."""

    @abstractmethod
    def blocks(self, slots: Slots) -> list[Blocks]:
        """The kernel blocks of the working sets that were just chosen."""

    def update(self, moves: Moves) -> None:
        """Add K[active, moved] @ amounts to the errors, along with the next `choose`."""
        self._moves = moves
        self._status[moves.positions] = moves.status

    def errors(self) -> np.ndarray:
        """All errors on the host, as the last `choose` saw them."""
        return self.backend.to_host(self.variables.errors)

    def shrink(self, lowest: np.ndarray, highest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which variables violate no other, given each group's extreme errors; and all errors."""
        errors, settled = self.errors(), np.empty(self.rows.size, bool)
        _mark_settled(errors, self._status, self.layout.edges, lowest, highest, settled)
        return settled, errors

    def _take_update(self) -> Update:
        """The last `update`, with its product under way."""
        moves, self._moves, edges = self._moves, None, self.layout.edges
        if moves is None or not moves.positions.size:
            moves = Moves(_NO_POSITIONS, _NO_VALUES, self._status[:0], _NO_VALUES)
            product, entries = self.backend.xp.empty((0, 0)), self._entries
        else:
            product, entries = self._product(moves)
        moved = moves.positions, moves.positions.searchsorted(edges), moves.status, moves.slopes
        return Update(product, entries, *moved)

    def _product(self, moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        """What the moves add to the errors: the first two fields of an `Update`."""
        rows, entries = self.layout[:2]
        items, weights = moves.positions, moves.amounts
        if entries.size and self.layout.groups_each == 1:
            items = entries[items]  # Seldom do both variables of a row move.
        elif entries.size:
            items, which = np.unique(entries[items], return_inverse=True)
            weights = np.bincount(which, weights)
        # The items need not be in order for this, only problem by problem.
        columns = Lists(rows.items[items], items.searchsorted(rows.spans))
        return self.gram.products(self._selection, columns, weights, self.precision), self._entries


@brief
def _mark_settled(
    errors: np.ndarray,
    status: np.ndarray,
    edges: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    out: np.ndarray,
) -> None:
    for group in range(edges.size - 1):
        span, low, high = slice(edges[group], edges[group + 1]), lowest[group], highest[group]
        some, ways, settled = errors[span], status[span], out[span]
        for at in range(some.size):
            stays_down = (ways[at] & CAN_RISE == 0) | (some[at] > high)
            settled[at] = stays_down & ((ways[at] & CAN_FALL == 0) | (some[at] < low))
