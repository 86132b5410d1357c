"""The memory and the blocks that solving leaves for the next problem over the same Gram matrix."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from gpusvm.backends.base import Array, Lists
from gpusvm.gram.base import Gram
from gpusvm.gram.local_set import BlockMemory, take_last
from gpusvm.gram.stored import FullGram
from gpusvm.solver.pacing import largest_single_block
from gpusvm.solver.problem import Problems
from gpusvm.solver.resident import can_reside, resident_rows

#: A kept block's memory is this much larger, so that the next fold's fits into it too.
SLACK = 1.04


class Workspace:
    """If it keeps any bytes of blocks, all calls that share it must have the same rows."""

    def __init__(self, kept_bytes: float = 0) -> None:
        self._spare_bytes, self._lock = kept_bytes, threading.Lock()
        self._residing: bool | None = None
        self._blocks: dict[tuple[int, int], np.ndarray] = {}
        self._residents: dict[int, FullGram] = {}
        #: Idle memory for working sets' blocks.
        self._spare_blocks: deque[Array] = deque()
        #: Idle memory for kept blocks.
        self._stores: deque[Array] = deque()
        #: The stores that this workspace's kept blocks lie in.
        self._taken: list[Array] = []

    @contextmanager
    def keeping(self, kept_bytes: float) -> Iterator["Workspace"]:
        """A workspace for other rows on the same device, which shares only this one's memory."""
        other = Workspace(kept_bytes)
        other._spare_blocks, other._stores = self._spare_blocks, self._stores
        yield other
        self._stores.extend(reversed(other._taken))

    def expect(self, gram: Gram, problems: Problems) -> None:
        """Decide whether the problems' whole blocks are kept. The first call decides for all."""
        if self._residing is None:
            self._residing = can_reside(gram, problems, self._spare_bytes)

    def blocks(self, gram: Gram, numbers: slice, rows: Lists) -> np.ndarray:
        """The square blocks of `rows`, for the small problems with these `numbers`."""
        batch = numbers.start, numbers.stop
        if (blocks := self._blocks.get(batch)) is None:
            size = int(rows.sizes @ rows.sizes)
            with self._lock:
                keep = size * gram.itemsize <= self._spare_bytes
                self._spare_bytes -= size * gram.itemsize * keep
            blocks = self._store(gram, size) if keep else gram.backend.empty(size, gram.dtype(0))
            gram.blocks(rows, rows, 0, blocks)
            if keep:
                self._blocks[batch] = blocks
        return blocks

    def memory(self, gram: Gram, problems: Problems, number: int) -> BlockMemory:
        """Memory for the blocks of `problems`, the first of which has this `number` in its list."""
        # A small problem's block has been kept with its batch.
        small = largest_single_block(gram, gram.backend.round_cost)
        if not (self._residing and len(problems) == 1 and problems.rows.size > small):
            return BlockMemory(self._spare_blocks)
        return BlockMemory(self._spare_blocks, self.resident(gram, number, problems))

    def resident(self, gram: Gram, number: int, problem: Problems) -> FullGram:
        """The whole block of the problem with this `number`."""
        if number not in self._residents:
            rows = Lists.of(resident_rows(problem))
            side = rows.items.size
            gram.blocks(rows, rows, 0, matrix := self._store(gram, side * side))
            self._residents[number] = FullGram(gram, rows.items, matrix.reshape(side, side))
        return self._residents[number]

    def _store(self, gram: Gram, size: int) -> Array:
        store, dtype = take_last(self._stores), gram.dtype(0)
        if store is None or store.dtype != dtype or not size <= store.size <= SLACK**2 * size:
            del store
            store = gram.backend.empty(int(SLACK * size), dtype)
        self._taken.append(store)
        return store[:size]

    def economise(self) -> None:
        for held in (self._spare_blocks, self._stores, self._taken, self._blocks, self._residents):
            held.clear()
        self._spare_bytes, self._residing = 0, False
