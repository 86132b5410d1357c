"""The imaginary cards: their memory, their streams, and counts of what they are asked to do."""

import itertools
import threading
import weakref
from collections import Counter

CARDS, CARD_BYTES = 2, 4 * 2**30


class OutOfMemoryError(MemoryError):
    pass


class _Thread(threading.local):
    card = 0
    own_stream = False

    def __init__(self):
        self.entered = []


class Machine:
    def __init__(self):
        self.thread, self._clock, self._lock = _Thread(), itertools.count(1), threading.RLock()
        self.allocations, self._waited = weakref.WeakSet(), {}
        self.reset()

    def reset(self):
        #: "launches", "operations" (CuPy's own), "waits", "uploads", "downloads", and their bytes.
        self.counts = Counter()
        #: Bytes in live arrays and, for dropped ones, in the pool; for each card.
        self.used, self.pooled, self.peak, self.limit = Counter(), Counter(), 0, 0
        #: Called with each request's bytes; the allocation fails if it returns true.
        self.refuse = lambda size: False

    def count(self, **amounts):
        with self._lock:
            self.counts.update(amounts)

    @property
    def stream(self):
        return self.thread.card, threading.get_ident() if self.thread.own_stream else None

    def wait(self, card, thread):
        """Wait for a thread's stream, for the users' stream (None) or for "all"."""
        self.count(waits=1)
        self._waited[card, thread] = next(self._clock)

    def allocate(self, address, size):
        card = self.thread.card
        with self._lock:
            if self.refuse(size) or self.used[card] + size > (self.limit or CARD_BYTES):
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
