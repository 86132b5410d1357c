"""How many threads and how much memory this process may use."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
from threadpoolctl import ThreadpoolController

_CGROUP = Path("/sys/fs/cgroup")
_CGROUP_LIMIT_AND_USE = [
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
]


@functools.cache
def core_count() -> int:
    """The cores that affinity and a container's quota leave us."""
    return joblib.cpu_count()


def thread_count() -> int:
    """GPUSVM_NUM_THREADS, else OMP_NUM_THREADS (joblib and Dask set it), else every core."""
    for name in ("GPUSVM_NUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdigit() and int(value) > 0:
            return int(value)
    return core_count()


def free_memory() -> int:
    """Bytes free for this process: a worker with a share of the cores gets that share."""
    import psutil

    free = psutil.virtual_memory().available
    for limit, use in _CGROUP_LIMIT_AND_USE:
        with suppress(OSError, ValueError):  # No such file, or the limit is "max".
            free = min(free, int((_CGROUP / limit).read_text()) - int((_CGROUP / use).read_text()))
    return int(max(free, 0) * min(1, thread_count() / core_count()))


_blas_lock = threading.RLock()
_controller = functools.cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, where its results do not depend on the thread count.

    Callers take turns: the limit is process-wide, and only the thread that set it can lift it.
    """
    with _blas_lock, _controller().limit(limits=1, user_api="blas"):
        yield


def _renew_lock() -> None:
    global _blas_lock
    _blas_lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # The thread that holds the lock is not forked.
    os.register_at_fork(after_in_child=_renew_lock)
