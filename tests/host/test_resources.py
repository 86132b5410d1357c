"""Threads and memory, within the limits that others set."""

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


def test_overlapping_blas_limits_end_with_the_last():
    def threads():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), resources.serial_blas(), resources.serial_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() == [1] * len(before)
        assert threads() == before
