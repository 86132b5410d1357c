"""The memory and the blocks that solving leaves for the next problem over the same Gram matrix."""

import threading
from collections import deque
from contextlib import suppress

import numpy as np

from gpusvm.backends.base import Array, Backend
from gpusvm.gram.base import Gram


class Workspace:
    """If it keeps any bytes of blocks, all calls that share it must have the same rows."""

    def __init__(self, kept_bytes: float = 0) -> None:
        self._spare_bytes, self._lock = kept_bytes, threading.Lock()
        self._blocks: dict[int, np.ndarray] = {}
        self._rooms: deque[Array] = deque()

    def keeping(self, kept_bytes: float) -> "Workspace":
        """A workspace for other rows on the same device, which shares only this one's rooms."""
        other = Workspace(kept_bytes)
        other._rooms = self._rooms
        return other

    def blocks(self, gram: Gram, batch: int, rows: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """`gram.blocks` on the host, for the `batch` of small problems that starts at this one."""
        if (blocks := self._blocks.get(batch)) is None:
            size = int(sides @ sides) * gram.itemsize
            with self._lock:
                keep = size <= self._spare_bytes
                self._spare_bytes -= size * keep
            blocks = gram.backend.to_host(gram.blocks(rows, sides), brief=not keep)
            if keep:
                self._blocks[batch] = blocks
        return blocks

    def room(self, backend: Backend, size: int, dtype: type) -> Array:
        """Memory for a working set's block. Fresh pages cost as much as cheap kernel values."""
        with suppress(IndexError):
            room = self._rooms.pop()
            if room.dtype == dtype and room.size >= size:
                return room
            size = size if room.dtype != dtype else int(1.5 * size)  # It may go on growing.
            del room
        return backend.empty(size, dtype)

    def give_back(self, room: Array) -> None:
        """The device must have finished with it, because any thread may take it next."""
        self._rooms.append(room)

    def economise(self) -> None:
        self._rooms.clear()
        self._blocks.clear()
        self._spare_bytes = 0
