"""The part of `cupy.cuda` that the backend uses."""

from types import SimpleNamespace

from ._machine import CARDS, machine


class Device:
    compute_capability = "00"

    def __init__(self, device=None):
        self.id = machine.thread.card if device is None else device

    def __enter__(self):
        machine.thread.entered.append(machine.thread.card)
        machine.thread.card = self.id
        return self

    def __exit__(self, *error):
        machine.thread.card = machine.thread.entered.pop()

    def synchronize(self):
        machine.wait(self.id, "all")

    @property
    def attributes(self):
        return machine.attributes

    @property
    def mem_info(self):
        return machine.card_bytes - machine.used[self.id] - machine.pooled[
            self.id
        ], machine.card_bytes


class Stream:
    """Only the per-thread stream. Outside it, work is on a user's stream that waits for none."""

    def __enter__(self):
        machine.thread.entered.append(machine.thread.own_stream)
        machine.thread.own_stream = True
        return self

    def __exit__(self, *error):
        machine.thread.own_stream = machine.thread.entered.pop()

    def synchronize(self):
        with self:
            machine.wait(*machine.stream)

    @property
    def done(self):
        with self:
            return machine.is_idle()


Stream.ptds = Stream()


class MemoryPool:
    def free_all_blocks(self):
        machine.pooled[machine.thread.card] = 0

    def free_bytes(self):
        return machine.pooled[machine.thread.card]

    def used_bytes(self):
        return machine.used[machine.thread.card]

    def total_bytes(self):
        return self.used_bytes() + self.free_bytes()

    def get_limit(self):
        return machine.limit

    def set_limit(self, size):
        machine.limit = size


class PinnedMemoryPool:
    def free_all_blocks(self):
        """Python has freed them already."""


@machine.timed()
def alloc_pinned_memory(size):
    machine.count(pinned=size)
    return machine.zeros(1 << size.bit_length(), "u1")


runtime = SimpleNamespace(
    CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
    getDeviceCount=lambda: CARDS,
    getDevice=lambda: machine.thread.card,
    getDeviceProperties=lambda card: {"name": b"Stand-in"},
    pointerGetAttributes=lambda at: SimpleNamespace(device=machine.holding(at).stream[0]),
)
