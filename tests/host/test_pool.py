"""The pool of threads."""

import threading

import pytest

from gpusvm.host.pool import parallel_map, pieces, stop_if_abandoned


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "3")


def assert_three_threads_work_at_once():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_nested_work_keeps_its_order():
    table = parallel_map(lambda row: parallel_map(lambda column: (row, column), range(9)), range(9))
    assert table == [[(row, column) for column in range(9)] for row in range(9)]
    assert parallel_map(str, []) == []
    assert_three_threads_work_at_once()


def test_one_thread_means_the_callers(monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "1")
    assert set(parallel_map(lambda _: threading.get_ident(), range(50))) == {threading.get_ident()}


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_other_tasks_and_frees_their_threads(failure):
    barrier, started = threading.Barrier(3, timeout=60), []

    def work(number):
        started.append(number)
        barrier.wait()
        if number == 1:
            raise failure
        while True:
            stop_if_abandoned()

    with pytest.raises(failure):
        parallel_map(work, range(100))
    assert sorted(started) == [0, 1, 2]
    assert_three_threads_work_at_once()


@pytest.mark.parametrize("count", [0, 1, 47, 1000])
@pytest.mark.parametrize("nanoseconds", [0, 1e6, 1e12])
def test_pieces_cover_everything_once(count, nanoseconds):
    parts = pieces(count, nanoseconds, multiple=8)
    assert [item for part in parts for item in range(count)[part]] == list(range(count))
    assert all(part.start % 8 == 0 for part in parts)
