"""The memory and the blocks that solving leaves for the next problem over the same Gram matrix."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from gpusvm.backends.base import Array, Backend
from gpusvm.gram.base import Gram
from gpusvm.gram.stored import FullGram
from gpusvm.solver.problem import Problem, Problems
from gpusvm.solver.resident import Resident, can_reside, resident_rows

#: A kept block's memory is this much larger, so that the next fold's fits into it too.
SLACK = 1.04


class Workspace:
    """If it keeps any bytes of blocks, all calls that share it must have the same rows."""

    def __init__(self, kept_bytes: float = 0) -> None:
        self._spare_bytes, self._lock = kept_bytes, threading.Lock()
        self._residing: bool | None = None
        self._blocks: dict[tuple[int, int], np.ndarray] = {}
        self._residents: dict[int, Resident] = {}
        #: Idle memory for working sets' blocks.
        self._rooms: deque[Array] = deque()
        #: Idle memory for kept blocks.
        self._stores: deque[Array] = deque()
        #: The stores that this workspace's kept blocks lie in.
        self._taken: list[Array] = []

    @contextmanager
    def keeping(self, kept_bytes: float) -> Iterator["Workspace"]:
        """A workspace for other rows on the same device, which shares only this one's memory."""
        other = Workspace(kept_bytes)
        other._rooms, other._stores = self._rooms, self._stores
        yield other
        self._stores.extend(reversed(other._taken))

    def resides(self, gram: Gram, problems: Problems) -> bool:
        """Whether these problems may be resident. The first answer stands for all later calls."""
        if self._residing is None:
            self._residing = can_reside(gram, problems, self._spare_bytes)
        return self._residing

    def blocks(self, gram: Gram, numbers: slice, rows: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """`gram.blocks` on the host, for the small problems with these `numbers`."""
        batch = numbers.start, numbers.stop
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
        """The whole block of the problem with this `number`, in a list that `resides`."""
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
        self._spare_bytes, self._residing = 0, False


def _last(used: deque[Array]) -> Array | None:
    """Take memory that was in use before: fresh pages cost as much as cheap kernel values."""
    with suppress(IndexError):  # Another thread may take the last one at any moment.
        return used.pop()
    return None
