"""What one solution leaves for the next over the same Gram matrix."""

from collections import deque
from contextlib import suppress

import numpy as np

from gpusvm.backends.base import Array, Backend


class Workspace:
    """With `keep_blocks`, all calls that share it must be for problems of the same rows."""

    def __init__(self, keep_blocks: bool = False) -> None:
        #: The blocks of each batch of small problems, by its first problem's number.
        self.blocks: dict[int, np.ndarray] | None = {} if keep_blocks else None
        self._rooms: deque[Array] = deque()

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
        self.blocks = None
