"""One worker or many give the same results, bit for bit."""

import os
import signal
import time

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SearchCV

GRID = {"C": [1, 4, 16], "gamma": [0.001, 0.003, "scale"]}


@pytest.fixture(params=[10, 300], ids=["narrow", "wide"])
def data(request):
    return make_classification(700, request.param, n_informative=6, n_classes=3, random_state=0)


def assert_identical(found, expected):
    for name, values in expected.cv_results_.items():
        if "_test_" in name:
            assert_array_equal(found.cv_results_[name], values)
    assert_array_equal(found.best_oof_scores_, expected.best_oof_scores_)


@pytest.mark.parametrize("piped", [False, True])
def test_threads_and_cuts(data, piped, monkeypatch, tmp_path):
    model, grid = SVC(), GRID
    if piped:
        model = make_pipeline(StandardScaler(), model)
        grid = {f"svc__{name}": values for name, values in GRID.items()}
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "1")
    alone = SearchCV(model, grid, cv=2).fit(*data)
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "4")
    assert_identical(SearchCV(model, grid, cv=2).fit(*data), alone)
    with joblib.parallel_config(backend="threading", n_jobs=5):
        assert_identical(SearchCV(model, grid, cv=2, checkpoint=tmp_path / "db").fit(*data), alone)


def test_processes(data):
    def scoring(model, X, y):
        return {"score": model.score(X, y), "process": os.getpid()}

    search = SearchCV(SVC(), GRID, cv=2, scoring=scoring, refit="score", n_jobs=2).fit(*data)
    assert os.getpid() not in search.cv_results_["split0_test_process"]
    assert_identical(search, SearchCV(SVC(), GRID, cv=2).fit(*data))


def test_several_cards_in_one_machine(binary, standin):
    used = set()

    def search(device):
        used.clear()
        return SearchCV(SVC(device=device), GRID, cv=2, scoring=scoring).fit(*binary)

    def scoring(model, X, y):
        used.add(model.device_)
        return model.score(X, y)

    both = search("cuda")
    assert used == {"cuda:0", "cuda:1"}
    assert_identical(both, search("cuda:1"))
    assert used == {"cuda:1"}


@pytest.fixture
def search_on_cluster():
    """Searches on two Dask workers, and checks the result. The scorer travels with the data.

    It calls `arrive` each time it reaches a worker, and `score` with a count before each score.
    """
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    X, y = make_classification(600, 20, random_state=0)
    grid = {"C": [1, 4], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}

    def search(arrive, score):
        class Scorer:
            def __init__(self):
                self.calls = 0

            def __setstate__(self, state):
                vars(self).update(state, calls=0)
                arrive()

            def __call__(self, model, X, y):
                self.calls += 1
                score(self.calls)
                return model.score(X, y)

        found = SearchCV(SVC(), grid, cv=2, scoring=Scorer(), error_score="raise").fit(X, y)
        with joblib.parallel_config(backend="sequential"):
            assert_identical(found, SearchCV(SVC(), grid, cv=2).fit(X, y))

    settings = {
        "distributed.comm.timeouts.connect": "5s",  # Else a dead worker is called for 30 s.
        # On a timer, this takes the data from a worker that happens to be idle.
        "distributed.scheduler.active-memory-manager.start": False,
        "distributed.scheduler.allowed-failures": 1,
    }
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False}  # Its port is still opened, so any free one.
    with (
        dask.config.set(settings),
        distributed.LocalCluster(host="127.0.0.1", scheduler_port=0, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        yield search


def register(path):
    """A list of processes that all workers share. Its class is local, so that it can be sent."""

    class Register:
        def sign(self):
            with path.open("a") as file:
                print(os.getpid(), file=file)

        def names(self):
            return [int(name) for name in path.read_text().split()] if path.exists() else []

        def wait_for(self, count):
            deadline = time.monotonic() + 120
            while len(self.names()) < count:
                assert time.monotonic() < deadline, f"{path.name} has only {self.names()}"
                time.sleep(0.02)

    return Register()


def test_the_data_reaches_each_dask_worker_once(search_on_cluster, tmp_path):
    reached, scoring = register(tmp_path / "reached"), register(tmp_path / "scoring")

    def score(calls):
        if calls == 1:
            scoring.sign()
            scoring.wait_for(2)  # Neither may finish the search alone.

    search_on_cluster(reached.sign, score)
    assert len(reached.names()) == len(set(reached.names())) == 2


def test_a_dask_worker_dies_with_the_only_copy_of_the_data(search_on_cluster, tmp_path):
    reached, killed = register(tmp_path / "reached"), register(tmp_path / "killed")

    def arrive():
        reached.sign()
        if reached.names()[0] != os.getpid():
            killed.wait_for(1)

    def score(calls):
        if calls == 3 and reached.names()[0] == os.getpid():
            killed.sign()
            os.kill(os.getpid(), signal.SIGKILL)

    search_on_cluster(arrive, score)
    assert len(killed.names()) == 1


def test_a_task_that_kills_every_worker_ends_the_search(search_on_cluster):
    with pytest.raises(RuntimeError, match="killed every Dask worker that ran it"):
        search_on_cluster(lambda: None, lambda calls: os.kill(os.getpid(), signal.SIGKILL))


def test_a_cluster_that_loses_all_its_workers_ends_the_search(binary, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("gpusvm.search.cluster.SECONDS_WITHOUT_WORKERS", 0)
    monkeypatch.setattr("gpusvm.search.cluster.SECONDS_BETWEEN_CHECKS", 0.05)

    def leave(model, X, y):
        worker = distributed.get_worker()
        worker.loop.add_callback(worker.close, executor_wait=False)
        while worker.status.name != "closed":
            time.sleep(0.01)
        return 0

    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.Client(processes=False, **options),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.2),
        pytest.raises(RuntimeError, match="Every Dask worker has died or left"),
    ):
        SearchCV(SVC(), GRID, cv=2, scoring=leave).fit(*binary)
