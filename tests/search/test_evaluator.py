"""The work that a search shares, counted."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SVR, SearchCV
from gpusvm.gram.computed import ComputedGram
from gpusvm.gram.sources import TrainingRows
from gpusvm.model import Expansion
from gpusvm.training import held_out
from tests import oracle

GRID = {"C": [0.5, 2, 8], "gamma": [0.0005, 0.001, 0.002]}


def wide(rows=600, classes=3):
    return make_classification(rows, 400, n_informative=30, n_classes=classes, random_state=0)


def test_each_distance_is_computed_once(spy):
    X, y = wide()
    blocks, sums = spy(ComputedGram, "block"), spy(ComputedGram, "sums")
    SearchCV(SVC(precision="float64"), GRID, cv=3, refit=False, error_score="raise").fit(X, y)
    computed = sum(rows.size * columns.size for _, rows, columns, *_ in blocks)
    computed += sum(rows.host.size * columns.size for _, rows, columns, *_ in sums)
    assert 600**2 / 2 < computed <= 600**2


@pytest.mark.parametrize(("gamma", "matrices"), [(0.1, 1), ("auto", 1), ("scale", 3)])
def test_folds_share_a_matrix_only_if_gamma_is_equal(gamma, matrices, regression, spy):
    sources = spy(TrainingRows, "source")
    model = TransformedTargetRegressor(SVR(gamma=gamma), transformer=StandardScaler())
    SearchCV(model, {"regressor__C": [1, 2]}, cv=3, refit=False).fit(*regression)
    assert len(sources) == matrices


def test_earlier_steps_are_fitted_once_for_each_fold_and_setting(binary, spy):
    fits, predictions = spy(StandardScaler, "fit"), spy(Expansion, "scores")
    grid = {"standardscaler__with_mean": [True, False], "svc__C": [1, 2], "svc__gamma": [0.1, 1]}
    SearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=3, refit=False).fit(*binary)
    assert len(fits) == 2 * 3
    assert not predictions


def test_warm_starts_save_steps(binary):
    def steps(search):
        grid = {"C": [1, 1.2, 1.1, 1.05]}
        found = search(SVC(), grid, cv=2, scoring=lambda model, X, y: model.n_iter_[0])
        return found.fit(*binary).cv_results_["mean_test_score"]

    warm, cold = steps(SearchCV), steps(GridSearchCV)
    assert warm[1:].sum() < 0.8 * cold[1:].sum()


@pytest.mark.parametrize(
    ("scoring", "calibrations"),
    [(None, 0), (["roc_auc", "f1"], 0), (["f1", "neg_log_loss"], 2), (lambda *_: 0, 2)],
)
def test_calibrates_only_if_a_scorer_may_need_it(scoring, calibrations, binary, spy):
    calls = spy(held_out, "pair_scores")
    SearchCV(SVC(probability=True), {"C": [1]}, cv=2, scoring=scoring, refit=False).fit(*binary)
    assert len(calls) == calibrations


@pytest.mark.parametrize("offset", [0, 300])
def test_every_fit_keeps_the_promise(offset, device):
    """In float32, from mapped distances, along a chain that ends at a large C."""
    X, y = wide(800, classes=2)
    X[::100] += offset
    train, test = next(StratifiedKFold(4).split(X, y))

    def judge(model, rows, _):
        values = oracle.kernel_matrix(rows, model.support_vectors_, "rbf", model.gamma)
        exact = values @ model.dual_coef_[0] + model.intercept_
        error = np.abs(model.decision_function(rows) - exact).max()
        return {"gap": np.max(oracle.true_gap(model, X[train], y[train])), "error": error}

    grid = {"C": [1, 100, 1e4], "gamma": [1e-6, 1e-3]}
    options = {"cv": [(train, test)], "scoring": judge, "refit": False, "error_score": "raise"}
    results = SearchCV(SVC(device=device), grid, **options).fit(X, y).cv_results_
    assert results["mean_test_gap"].max() <= 2e-3
    assert results["mean_test_error"].max() <= 1e-3


def test_goes_on_within_a_small_budget(small_rounds, monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "1")  # Each thread has a workspace of its own.
    X, y = wide(2000, classes=2)
    X, matrix = X[:, :150].astype(np.float32), 4 * 2000**2

    def search(cache_size):
        grid = {"C": [1], "gamma": [0.001, 0.002, 0.004, 0.008]}
        found = SearchCV(SVC(cache_size=cache_size), grid, cv=2, scoring="roc_auc", refit=False)
        tracemalloc.start()
        try:
            return found.fit(X, y).cv_results_["mean_test_score"], tracemalloc.get_traced_memory()[
                1
            ]
        finally:
            tracemalloc.stop()

    (roomy, _), (tight, least), (fitting, peak) = search(1000), search(1), search(32)
    assert_allclose([tight, fitting], [roomy, roomy], atol=1e-3)
    assert least < matrix
    assert 2 * matrix < peak < 3 * matrix
