"""Signals, threads, forks and folders that cannot be written."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from gpusvm import SVC
from gpusvm.host.jit import compiled
from gpusvm.solver.shrinking import ActiveVariables
from tests.estimators.examples import fit_right, labels, normal

X = normal(3000, 8)
Y = labels(X, 3)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")

#: Saves after every round, and stands still in the fourth until it is killed.
KILLED_FIT = """
import itertools, sys
import numpy as np
from gpusvm import SVC
from gpusvm.backends.cpu import CpuBackend
from gpusvm.training import checkpoint
from gpusvm.solver.shrinking import ActiveVariables

checkpoint.SECONDS_BETWEEN_SAVES, CpuBackend.round_cost = 0, 10_000
rounds, update = itertools.count(), ActiveVariables.update

def pausing(*arguments):
    if next(rounds) == 3:
        print("paused", flush=True)
        sys.stdin.read()
    update(*arguments)

ActiveVariables.update = pausing
SVC(C=10, checkpoint="checkpoint", device="cpu").fit(**np.load("data.npz"))
"""


@posix_only
@pytest.mark.large
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.usefixtures("small_rounds")
def test_ctrl_c_ends_the_fit_within_a_round_and_saves_it(classes, device, tmp_path, monkeypatch):
    y, update, handled, late = labels(X, classes), ActiveVariables.update, threading.Event(), []

    def interrupt(*_):
        handled.set()
        raise KeyboardInterrupt

    def interrupting(state, *arguments):
        update(state, *arguments)
        if handled.is_set():
            late.append(state)
        elif once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            handled.wait(60)

    once, usual = threading.Lock(), signal.signal(signal.SIGINT, interrupt)
    model = SVC(C=10, checkpoint=tmp_path / "checkpoint", device=device)
    monkeypatch.setattr(ActiveVariables, "update", interrupting)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert len(late) <= 2 * len(set(late))
    assert not hasattr(model, "classes_")
    assert min(each["objective"][0] for each in fit_right(model, X, y).history_) < 0


@posix_only
@pytest.mark.large
def test_a_killed_fit_resumes_from_its_last_save(device, tmp_path):
    np.savez(tmp_path / "data.npz", X=X, y=labels(X))
    command, pipe = [sys.executable, "-c", KILLED_FIT], subprocess.PIPE
    with subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True) as child:
        assert child.stdout.readline() == "paused\n"
        child.kill()
    assert child.returncode == -signal.SIGKILL
    model = fit_right(SVC(C=10, checkpoint=tmp_path / "checkpoint", device=device), X, labels(X))
    assert model.history_[0]["objective"][0] < 0


def fitted_scores(device="cpu"):
    return SVC(cache_size=50, device=device).fit(X, Y).decision_function(X)


@pytest.mark.large
def test_fits_and_predictions_in_eight_threads(device):
    expected, shared = fitted_scores(device), SVC(cache_size=50, device=device).fit(X, Y)
    with ThreadPoolExecutor(8) as pool:
        fits = pool.map(fitted_scores, [device] * 8)
        for found in [*pool.map(shared.decision_function, [X] * 8), *fits]:
            assert_array_equal(found, expected)


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_children_that_were_forked_after_a_fit(monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "3")
    expected = fitted_scores()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        for found in pool.map_async(fitted_scores, ["cpu"] * 2).get(120):
            assert_array_equal(found, expected)


def test_a_grid_search_on_every_core():
    serial, parallel = (
        GridSearchCV(SVC(device="cpu"), {"C": [0.1, 1]}, cv=2, n_jobs=jobs).fit(X, Y).cv_results_
        for jobs in (1, -1)
    )
    assert_array_equal(parallel["mean_test_score"], serial["mean_test_score"])


def test_loops_compile_where_no_folder_can_hold_them():
    scope = {"__name__": __name__}
    exec("def double(x): return 2 * x", scope)  # With no source file, Numba finds no cache folder.
    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(scope["double"])
    assert compiled(scope["double"])(21) == 42
