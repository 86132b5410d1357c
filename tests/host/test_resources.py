"""Threads and memory, within the limits that others set."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpusvm.host import resources


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("5", "3", 5), ("", "3", 3), ("0", "many", None)]
)
def test_the_thread_count_follows_the_environment(ours, openmp, expected, monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert resources.thread_count() == (expected or resources.core_count())


def test_free_memory_is_a_workers_share_of_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_CGROUP", tmp_path)
    monkeypatch.setattr(resources, "core_count", lambda: 8)
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "2")
    (tmp_path / "memory.current").write_text("1000\n")
    (tmp_path / "memory.max").write_text("5000\n")
    assert resources.free_memory() == 1000
    (tmp_path / "memory.max").write_text("max\n")
    assert resources.free_memory() > 2**20


def test_blas_limits_from_many_threads_hold_and_are_lifted():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def limited(_):
        with resources.serial_blas():
            time.sleep(0.002)
            return threads()

    resources._controller.cache_clear()  # It must know every BLAS that the tests have loaded.
    before = threads()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(limited, range(12))) == [{1}] * 12
        assert threads() == before
        with threadpool_limits(2, "blas"):  # No thread of the pool has kept control.
            assert threads() == {2}
