"""One pool of threads for all parallel work.

The caller always works too and only borrows threads that are idle, so calls may nest (problems
outside, tiles inside) or come from many threads without waiting on each other.
"""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from typing import Any

from gpusvm.host.resources import thread_count

MOST_THREADS = 1024
#: Waking a thread takes about 50 µs, so a shorter task is not worth handing over.
SHORTEST_TASK_NS = 150_000
#: Ctrl-C is seen between tasks.
LONGEST_TASK_NS = 80_000_000
#: Enough tasks to even out threads that start late or run slowly.
TASKS_PER_THREAD = 3
#: Entries that NumPy works on at once: its temporary arrays then stay in the cache. An operation
#: on a GPU needs far more to repay its launch.
STRIP_ENTRIES, DEVICE_STRIP_ENTRIES = 2**17, 2**24

#: The failures of each enclosing `parallel_map`: any entry stops all the work within it.
_enclosing: ContextVar[tuple[list[BaseException], ...]] = ContextVar("enclosing", default=())


class _Abandoned(Exception):
    """Another task has failed or was interrupted."""


class _Pool:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(max_workers=MOST_THREADS, thread_name_prefix="gpusvm")
        self.lock = threading.Lock()
        self.lent = 0

    def borrow(self, wanted: int) -> int:
        with self.lock:
            granted = max(0, min(wanted, thread_count() - 1 - self.lent))
            self.lent += granted
        return granted

    def give_back(self, _: Any = None) -> None:
        with self.lock:
            self.lent -= 1


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # Threads do not survive a fork.
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def stop_if_abandoned() -> None:
    """Leave a long task whose result nobody wants any more."""
    if any(_enclosing.get()):
        raise _Abandoned


def parallel_map[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], most: int = MOST_THREADS
) -> list[Result]:
    """Return `[work(item) for item in items]`, computed on the idle threads, up to `most`."""
    if len(items) == 1:
        return [work(items[0])]
    results: list[Any] = [None] * len(items)
    failures: list[BaseException] = []
    remaining = iter(range(len(items)))

    def take_tasks() -> None:
        _enclosing.set((*_enclosing.get(), failures))
        try:
            for index in remaining:
                stop_if_abandoned()
                results[index] = work(items[index])
        except BaseException as failure:
            failures.append(failure)

    def help_out() -> None:
        take_tasks()
        _pool.give_back()

    helpers = [
        _pool.executor.submit(copy_context().run, help_out)
        for _ in range(_pool.borrow(min(len(items), most) - 1))
    ]
    try:
        copy_context().run(take_tasks)
        for helper in helpers:
            if helper.cancel():
                _pool.give_back()
            else:
                helper.result()
    except BaseException as interruption:
        failures.append(interruption)
        wait([helper for helper in helpers if not helper.cancelled()])
    if failures:
        try:
            raise failures[0]
        finally:
            failures.clear()  # Its traceback holds this frame, which would hold it in a cycle.
    return results


def pieces(count: int, nanoseconds: float, multiple: int = 1) -> list[slice]:
    """Cut `count` items, which take `nanoseconds` in all, into tasks for `parallel_map`."""
    if nanoseconds < 2 * SHORTEST_TASK_NS or count <= multiple:
        return [slice(0, count)]
    threads = max(1, thread_count() - _pool.lent)  # This one, and those that it could borrow.
    tasks = min(nanoseconds // SHORTEST_TASK_NS, TASKS_PER_THREAD * threads) if threads > 1 else 1
    tasks = threads * math.ceil(max(tasks, nanoseconds / LONGEST_TASK_NS) / threads)
    length = multiple * math.ceil(count / tasks / multiple)
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def strips(rows: int, width: int, entries: int = STRIP_ENTRIES) -> list[slice]:
    """Cut the rows of a matrix into tasks for `parallel_map`, of about `entries` each."""
    step = max(1, entries // max(width, 1))
    return [slice(start, start + step) for start in range(0, rows, step)]
