"""One worker or many give the same results, bit for bit."""

import os
import signal
from collections import Counter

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


def test_dask_cluster_that_loses_a_worker(tmp_path):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    X, y = make_classification(600, 20, random_state=0)
    grid = {"C": [1, 4], "gamma": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}

    class Scorer:
        """Travels with the data and notes each arrival. Kills the first worker that it reached."""

        def __init__(self):
            self.folder = tmp_path

        def __setstate__(self, state):
            vars(self).update(state, calls=0)
            with (self.folder / "arrivals").open("a") as file:
                print(os.getpid(), file=file)

        def __call__(self, model, X, y):
            self.calls += 1
            first = (self.folder / "arrivals").read_text().split()[0]
            if self.calls == 3 and first == str(os.getpid()):
                (self.folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return model.score(X, y)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False}  # Its port is still opened, so any free one.
    with (
        # By default Dask keeps calling a dead worker for 30 s.
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        distributed.LocalCluster(host="127.0.0.1", scheduler_port=0, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        found = SearchCV(SVC(), grid, cv=2, scoring=Scorer(), error_score="raise").fit(X, y)
    assert (tmp_path / "killed").exists()
    arrivals = Counter((tmp_path / "arrivals").read_text().split())
    assert len(arrivals) >= 2
    assert set(arrivals.values()) == {1}
    assert_identical(found, SearchCV(SVC(), grid, cv=2).fit(X, y))
