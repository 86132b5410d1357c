"""The imaginary cards: their memory, their streams, and counts of what they are asked to do."""

import itertools
import threading
import time
import weakref
from collections import Counter
from contextlib import contextmanager

import numpy as np

CARDS, CARD_BYTES = 2, 4 * 2**30


class OutOfMemoryError(MemoryError):
    pass


class _Thread(threading.local):
    card = 0
    own_stream = timing = False

    def __init__(self):
        self.entered = []


class Machine:
    def __init__(self):
        self.thread, self._clock, self._lock = _Thread(), itertools.count(1), threading.RLock()
        self.allocations, self._waited, self._busy = weakref.WeakSet(), {}, set()
        self._dropped = []
        self.reset()

    def reset(self):
        #: "launches", "operations" (CuPy's own), "waits", "uploads", "downloads", and their bytes.
        self.counts = Counter()
        #: Time spent on standing in for a card.
        self.seconds = 0.0
        #: Bytes in live arrays and, for dropped ones, in the pool; for each card.
        self.used, self.pooled, self.peak, self.limit = Counter(), Counter(), 0, 0
        #: Called with each request's bytes; the allocation fails if it returns true.
        self.refuse = lambda size: False
        #: Called with each `Launch` before it runs.
        self.sabotage = lambda launch: None
        #: Whether new arrays hold zeros, as a real card's often do, instead of what is noticed.
        self.plausible = False
        self.card_bytes = CARD_BYTES
        #: So few multiprocessors that small tests see launches both with and without splits.
        self.attributes = {"MultiProcessorCount": 2, "SingleToDoublePrecisionPerfRatio": 2}

    def count(self, **amounts):
        with self._lock:
            self.counts.update(amounts)
            if amounts.keys() & {"launches", "operations", "uploads"}:
                self._busy.add(self.stream)

    @contextmanager
    def timed(self):
        """Around work that a real card would do. Also a decorator."""
        outer, self.thread.timing, began = self.thread.timing, True, time.perf_counter()
        try:
            yield
        finally:
            self._dropped.clear()
            self.seconds += 0 if outer else time.perf_counter() - began
            self.thread.timing = outer

    def zeros(self, shape, dtype):
        """Memory that is freed within `timed`, since a real pool takes it back at once."""
        memory = np.zeros(shape, dtype)
        values = np.asarray(memory.data)
        weakref.finalize(values, self._dropped.append, memory)
        return values

    def is_idle(self):
        """Whether this thread's stream has been given no work since it was last waited for."""
        if idle := self.stream not in self._busy:
            self._waited[self.stream] = next(self._clock)
        return idle

    @property
    def stream(self):
        return self.thread.card, threading.get_ident() if self.thread.own_stream else None

    def wait(self, card, thread):
        """Wait for a thread's stream, for the users' stream (None) or for "all"."""
        self.count(waits=1)
        self._waited[card, thread] = next(self._clock)
        self._busy.discard((card, thread))

    def allocate(self, address, size):
        card = self.thread.card
        with self._lock:
            if self.refuse(size) or self.used[card] + size > (self.limit or self.card_bytes):
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
            allocation = Allocation(address, size, self.stream, next(self._clock))
            self.used[card] += size
            self.pooled[card] -= min(size, self.pooled[card])
            self.peak = max(self.peak, self.used[card])
            self.allocations.add(allocation)
        weakref.finalize(allocation, self._free, self.used, self.pooled, card, size)
        return allocation

    def _free(self, used, pooled, card, size):
        with self._lock:
            used[card] -= size
            pooled[card] += size

    def holding(self, address):
        with self._lock:
            return next(a for a in self.allocations if 0 <= address - a.address < max(a.size, 1))

    def use(self, allocation, across=False):
        """Refuse an array of another card, or one that another stream may still be filling."""
        card, stream = allocation.stream[0], allocation.stream
        if card != self.thread.card and not across:
            raise ValueError(f"An array of card {card} was used on card {self.thread.card}.")
        waited = max(self._waited.get(stream, 0), self._waited.get((card, "all"), 0))
        if stream != self.stream and waited < allocation.time:
            raise RuntimeError("An array was used before a wait for the stream that made it.")


class Allocation:
    def __init__(self, address, size, stream, time):
        self.address, self.size, self.stream, self.time = address, size, stream, time


machine = Machine()
