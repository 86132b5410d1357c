"""The memory and the blocks that solving leaves for the next problem over the same Gram matrix."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from gpusvm.backends.base import Array, Backend
from gpusvm.gram.base import Gram
from gpusvm.gram.stored import FullGram
from gpusvm.solver.problem import Problem
from gpusvm.solver.resident import Resident, resident_rows

#: A kept block's memory is this much larger, so that the next fold's fits into it too.
SLACK = 1.04


class Workspace:
    """If it keeps any bytes of blocks, all calls that share it must have the same rows."""

    def __init__(self, kept_bytes: float = 0) -> None:
        self.kept_bytes = self._spare_bytes = kept_bytes
        self._lock = threading.Lock()
        self._blocks: dict[int, np.ndarray] = {}
        self._residents: dict[int, Resident] = {}
        #: Memory for working sets, memory for kept blocks, and what this workspace has of that.
        self._rooms: deque[Array] = deque()
        self._stores: deque[Array] = deque()
        self._taken: list[Array] = []

    @contextmanager
    def keeping(self, kept_bytes: float) -> Iterator["Workspace"]:
        """A workspace for other rows on the same device, which shares only this one's memory."""
        other = Workspace(kept_bytes)
        other._rooms, other._stores = self._rooms, self._stores
        yield other
        self._stores.extend(reversed(other._taken))

    def blocks(self, gram: Gram, batch: int, rows: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """`gram.blocks` on the host, for the `batch` of small problems that starts at this one."""
        if (blocks := self._blocks.get(batch)) is None:
            size = int(sides @ sides)
            with self._lock:
                keep = size * gram.itemsize <= self._spare_bytes
                self._spare_bytes -= size * gram.itemsize * keep
            out = self._store(gram, size) if keep else gram.backend.empty(size, gram.dtype(0))
            blocks = gram.backend.to_host(gram.blocks(rows, sides, out), brief=not keep)
            if keep:
                self._blocks[batch] = blocks
        return blocks

    def resident(self, gram: Gram, number: int, problem: Problem) -> Resident:
        """The whole block of the problem with this `number`."""
        if number not in self._residents:
            rows = resident_rows(problem)
            out = self._store(gram, rows.size**2).reshape(rows.size, rows.size)
            whole = FullGram(gram, rows, gram.block(rows, rows, 0, out))
            self._residents[number] = Resident(whole, gram.backend.to_host(whole.matrix))
        return self._residents[number]

    def _store(self, gram: Gram, size: int) -> Array:
        store, dtype = _last(self._stores), gram.dtype(0)
        if store is None or store.dtype != dtype or not size <= store.size <= SLACK**2 * size:
            del store
            store = gram.backend.empty(int(SLACK * size), dtype)
        self._taken.append(store)
        return store[:size]

    def room(self, backend: Backend, size: int, dtype: type) -> Array:
        """Memory for a working set's block."""
        room = _last(self._rooms)
        if room is not None and room.dtype == dtype:
            if room.size >= size:
                return room
            size = int(1.5 * size)  # It may go on growing.
        del room
        return backend.empty(size, dtype)

    def give_back(self, room: Array) -> None:
        """The device must have finished with it, because any thread may take it next."""
        self._rooms.append(room)

    def economise(self) -> None:
        for held in (self._rooms, self._stores, self._taken, self._blocks, self._residents):
            held.clear()
        self.kept_bytes = self._spare_bytes = 0


def _last(used: deque[Array]) -> Array | None:
    """Take memory that was in use before: fresh pages cost as much as cheap kernel values."""
    with suppress(IndexError):  # Another thread may take the last one at any moment.
        return used.pop()
    return None
