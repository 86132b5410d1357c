"""Problems that are a single block: what their history shows, and their deadline."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from gpusvm import SVC, SVR
from tests.estimators.examples import labels, normal, signal

X = normal(300, 4)


@pytest.mark.parametrize(("kind", "y"), [(SVC, labels(X)), (SVR, signal(X))], ids=["SVC", "SVR"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_history_shows_where_a_fit_was_after_some_of_its_steps(kind, y):
    (history,) = kind(C=10, device="cpu").fit(X, y).history_
    assert len(history) > 20
    assert (np.diff(history["steps"]) > 0).all()
    for steps, gap, objective in history[1:-1:3].tolist():
        stopped = kind(C=10, max_iter=steps, device="cpu").fit(X, y)
        assert_allclose([gap, objective], [*stopped.kkt_gap_, *stopped.dual_objective_], rtol=1e-6)


def test_a_deadline_is_seen_within_what_would_be_one_batch(monkeypatch):
    ticks = itertools.count()  # The clock moves on whenever it is read.
    monkeypatch.setattr("time.monotonic", lambda: next(ticks))
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "1")
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=1.5, device="cpu").fit(X, np.arange(300) % 30)
    assert 0 < model.converged_.mean() < 0.2
    assert not model.n_iter_[~model.converged_].any()
