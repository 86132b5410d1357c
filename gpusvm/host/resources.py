"""How many threads and how much memory this process may use."""

import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import joblib
from threadpoolctl import ThreadpoolController

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
#: By default a Dask worker pauses at this share of its limit, and is killed at 0.95.
DASK_USABLE_SHARE = 0.8


class _Controller(NamedTuple):
    """The files in which one version of Linux's cgroups reports memory."""

    folder: str
    limits: tuple[str, ...]
    usage: str
    #: The entries of memory.stat that count as used, but that the kernel frees on demand.
    reclaimable: tuple[str, ...]


_V1 = _Controller(
    "memory",
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Controller(
    "",
    ("memory.max", "memory.high"),
    "memory.current",
    ("active_file", "inactive_file", "slab_reclaimable"),
)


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
    """Bytes that this process can still allocate."""
    workers = _dask_workers()
    return min(_free_on_machine(), _free_in(workers)) if workers else _free_on_machine()


def fair_share_of_memory() -> int:
    """The part of the free memory that leaves as much for each fit that may run beside this one.

    A process that is held to a quarter of the cores is taken for one of four workers.
    """
    share = int(_free_on_machine() * min(1, thread_count() / core_count()))
    if workers := _dask_workers():
        return min(share, _free_in(workers) // sum(worker.state.nthreads for worker in workers))
    return share


def _free_on_machine() -> int:
    import psutil

    machine = psutil.virtual_memory()
    free = machine.available
    for group, controller in _enclosing_cgroups():
        for name in controller.limits:
            with suppress(OSError, ValueError):  # No such file, or the limit is "max".
                if (limit := int((group / name).read_text())) < machine.total:
                    free = min(free, limit - _used_in(group, controller))
    return max(free, 0)


def _enclosing_cgroups() -> Iterator[tuple[Path, _Controller]]:
    """This process's cgroup and all above it, since the limit of each one holds."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:  # Not Linux.
        return
    for line in lines:
        _, names, path = line.split(":", 2)
        if not names or "memory" in names.split(","):
            controller, own = _V1 if names else _V2, PurePosixPath(path.lstrip("/"))
            for group in (own, *own.parents):
                yield _CGROUPS / controller.folder / group, controller


def _used_in(group: Path, controller: _Controller) -> int:
    used = int((group / controller.usage).read_text())
    with suppress(OSError):
        entries = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(entries.get(name, 0)) for name in controller.reclaimable)
    return max(used, 0)


def _dask_workers() -> list[Any]:
    """The Dask workers that run in this process under a memory limit."""
    if (module := sys.modules.get("distributed.worker")) is None:
        return []
    # `get_worker` answers only in a task's own thread, and fits also run on our pool's threads.
    return [
        worker
        for worker in list(module.Worker._instances)
        if worker.status in module.WORKER_ANY_RUNNING and worker.memory_manager.memory_limit
    ]


def _free_in(workers: list[Any]) -> int:
    import psutil

    limit = sum(worker.memory_manager.memory_limit for worker in workers)
    return max(int(DASK_USABLE_SHARE * limit) - psutil.Process().memory_info().rss, 0)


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
