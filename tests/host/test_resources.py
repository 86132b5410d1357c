"""Threads and memory, within the limits that others set."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpusvm.backends.select import CPU
from gpusvm.gram.plan import budget_bytes
from gpusvm.host import resources

GB = 2**30


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"), [("5", "3", 5), ("", "3", 3), ("0", "many", None)]
)
def test_the_thread_count_follows_the_environment(ours, openmp, expected, monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert resources.thread_count() == (expected or resources.core_count())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Describe the cgroups of a machine with 64 cores and 100 GB, of which 50 GB are free."""
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "core_count", lambda: 64)
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * GB, available=50 * GB)
    )
    monkeypatch.delenv("GPUSVM_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def describe(membership, groups):
        (tmp_path / "membership").write_text(membership)
        for group, files in groups.items():
            (tmp_path / group).mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                (tmp_path / group / f"memory.{name}").write_text(f"{text}\n")

    return describe


def v2(limit, used, cached=0, high="max"):
    """Files in memory (`shmem`) count as `file` too, but cannot be reclaimed."""
    stat = f"file {cached + GB}\nshmem {GB}\nactive_file {cached // 2}\ninactive_file {cached // 2}"
    return {"max": limit, "high": high, "current": used, "stat": stat}


def v1(limit, used, cached=0):
    stat = f"inactive_file 0\ntotal_active_file {cached // 2}\ntotal_inactive_file {cached // 2}"
    return {"limit_in_bytes": limit, "usage_in_bytes": used, "stat": stat}


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        ("0::/\n", {"": v2("max", GB)}, 50),
        ("0::/\n", {"": v2(80 * GB, GB)}, 50),
        ("0::/\n", {"": v2(8 * GB, 8 * GB, cached=6 * GB)}, 6),
        ("0::/\n", {"": v2(8 * GB, GB, high=4 * GB)}, 3),
        ("0::/\n", {"": v2(8 * GB, 5 * GB, high=4 * GB)}, 0),
        ("0::/job/step\n", {"job": v2(9 * GB, 7 * GB), "job/step": v2(8 * GB, GB)}, 2),
        ("0::/job/step\n", {"job": v2("max", GB), "job/step": v2(8 * GB, GB)}, 7),
        ("0::/job\n", {"job": v2("max", GB), "other": v2(2 * GB, GB)}, 50),
        ("4:memory:/docker/1\n0::/\n", {"memory": v1(8 * GB, 8 * GB, cached=6 * GB)}, 6),
        ("4:memory:/a/b\n1:cpu:/\n", {"memory": v1(2**63, GB), "memory/a": v1(4 * GB, GB)}, 3),
    ],
)
def test_free_memory_is_the_least_that_any_enclosing_cgroup_leaves(
    membership, groups, free, machine
):
    machine(membership, groups)
    assert resources.free_memory() == free * GB


def test_only_the_default_budget_is_shared_between_workers(machine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert budget_bytes(CPU, None) == 0.4 * 50 * GB / 64
    assert budget_bytes(CPU, 4000) == 4000 * 2**20
    assert budget_bytes(CPU, 1e6) == 0.8 * 50 * GB


def test_a_dask_workers_limit_holds_in_every_thread(machine, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.LocalCluster(processes=False, memory_limit=10 * GB, **options),
        monkeypatch.context() as patch,
    ):
        used = psutil.Process().memory_info()._replace(rss=2 * GB)
        patch.setattr(psutil.Process, "memory_info", lambda _: used)
        assert (resources.free_memory(), resources.fair_share_of_memory()) == (6 * GB, 3 * GB)
    assert resources.free_memory() == 50 * GB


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
