"""Scores and targets far smaller than `tol`, and what a fit says when it cannot be finished."""

import re

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SearchCV
from tests import oracle
from tests.estimators.examples import fit_right, labels, normal, signal

X, NEW = normal(400, 5), normal(1000, 5, seed=1)


@pytest.fixture
def float32(monkeypatch):
    """Start in float32, as larger problems do."""
    for module in ("training.fit", "gram.support_vectors"):
        monkeypatch.setattr(f"gpusvm.{module}.starts_in_float32", lambda *_: True)


def assert_same_scores(found, expected, share=0.01):
    assert np.abs(found - expected).max() <= share * np.ptp(expected)


@pytest.mark.parametrize("scale", [1e-2, 1e-3, 1e-8, 1e-30])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_the_scale_of_X_does_not_change_a_one_class_boundary(scale, kernel, device):
    model = OneClassSVM(kernel=kernel, degree=2, gamma=1, nu=0.1, device=device)
    expected = model.fit(X + 3).decision_function(NEW + 3)
    found = model.fit(scale * (X + 3)).decision_function(scale * (NEW + 3))
    assert_same_scores(found / scale ** (2 if kernel == "linear" else 4), expected)
    spread = np.ptp(model.decision_function(scale * (X + 3)))
    assert oracle.true_gap(model, scale * (X + 3)) <= 2 * model.tol * spread


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("rounds", [False, True])
@pytest.mark.parametrize("gamma", [1e-5, 1e-9])
@pytest.mark.parametrize(
    "model",
    [OneClassSVM(nu=0.2), SVC(), SVC(loss="logistic"), SVC(loss="exponential")],
    ids=repr,
)
def test_a_tiny_gamma_gives_a_multiple_of_a_small_gammas_scores(model, gamma, rounds, request):
    if rounds:
        request.getfixturevalue("small_rounds")
    y = labels(X)
    small = clone(model).set_params(gamma=1e-6, tol=1e-10).fit(X, y).decision_function(NEW)
    tiny = clone(model).set_params(gamma=gamma).fit(X, y)
    assert_same_scores(tiny.decision_function(NEW) * 1e-6 / gamma, small, share=0.02)
    assert ((tiny.predict(NEW) > 0) == (small > 0)).mean() > 0.99


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_every_pair_of_classes_is_solved_to_its_own_scale(loss):
    y, model = labels(X, 4), SVC(loss=loss, C=1e-6, decision_function_shape="ovo")
    expected = clone(model).set_params(tol=1e-11).fit(X, y).decision_function(NEW)
    assert_same_scores(model.fit(X, y).decision_function(NEW), expected)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("kind", [SVC, OneClassSVM])
def test_another_librarys_tiny_scores_are_predicted_to_their_scale(kind):
    theirs = getattr(sklearn.svm, kind.__name__)(gamma=1e-9).fit(X, labels(X))
    assert_same_scores(
        kind.from_sklearn(theirs).decision_function(NEW), theirs.decision_function(NEW)
    )


@pytest.mark.parametrize("model", [OneClassSVM(gamma=100), OneClassSVM(kernel="linear")], ids=repr)
def test_a_boundary_through_every_row_is_not_chased(model):
    assert fit_right(model, X).n_iter_ < 10 * len(X)


def test_a_search_solves_tiny_scores_as_a_fit_does():
    rows, model = 1e-3 * (X + 3), OneClassSVM(kernel="linear")

    def flagged(model, rows, y=None):
        return (model.predict(rows) < 0).mean()

    grid = {"nu": [0.1, 0.2, 0.4]}
    found = SearchCV(model, grid, scoring=flagged, cv=3).fit(rows).cv_results_
    expected = GridSearchCV(model, grid, scoring=flagged, cv=3).fit(X + 3).cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"], atol=0.006)


def test_solving_on_keeps_one_count_of_steps():
    rows, model = 1e-3 * (X + 3), OneClassSVM(kernel="linear", nu=0.1)
    (history,) = model.fit(rows).history_
    assert history["steps"][-1] == model.n_iter_ > 20
    with pytest.warns(ConvergenceWarning, match="max_iter=20"):
        assert model.set_params(max_iter=20).fit(rows).n_iter_ == 20


@pytest.mark.parametrize("model", [NuSVR(), NuSVR(kernel="linear"), SVR(epsilon=0)], ids=repr)
@pytest.mark.parametrize("values", [(0.3, 0.1 + 0.2), (1e9, np.nextafter(1e9, 0))])
def test_targets_that_differ_by_a_rounding_are_constant(model, values, device):
    model = clone(model).set_params(device=device).fit(X, np.take(values, labels(X)))
    assert model.n_iter_ == 0
    assert_allclose(model.predict(NEW), values[0], rtol=1e-14)


@pytest.mark.parametrize("model", [NuSVR(), SVR(epsilon=0)], ids=repr)
@pytest.mark.parametrize("scale", [1e-11, 1e-14, 1e-60])
def test_tiny_targets_are_fitted_to_their_range(model, scale):
    rows = normal(200, 8)
    y = scale * signal(rows)
    model = clone(model).set_params(max_iter=100_000).fit(rows, y)
    assert oracle.true_gap(model, rows, y) <= 2 * model.tol * np.ptp(y)
    assert_same_scores(model.predict(rows), y, share=2 * model.tol)


@pytest.mark.parametrize("model", [NuSVR(), SVR(epsilon=0)], ids=repr)
def test_a_C_beyond_float64_gives_the_limiting_line_and_a_warning(model):
    model, y = clone(model).set_params(kernel="linear"), signal(X)
    expected = clone(model).set_params(C=1e4).fit(X, y).predict(NEW)
    with pytest.warns(ConvergenceWarning, match="float64 resolves .* lower C"):
        model.fit(X, 1e-14 * y)
    assert_same_scores(1e14 * model.predict(NEW), expected)


@pytest.mark.parametrize("model", [SVC(C=10, tol=1e-20), OneClassSVM(tol=1e-20)], ids=repr)
def test_no_warning_reports_a_gap_of_zero(model):
    with pytest.warns(ConvergenceWarning, match="rounding of their scores could hide a gap above"):
        model.fit([[0], [1]], [0, 1])
    assert model.kkt_gap_ == 0


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("noise", [1, 3])
def test_the_nu_that_a_refusal_names_works(classes, noise):
    model, y = NuSVC(nu=0.05, kernel="linear"), labels(X, classes, noise)
    with pytest.raises(ValueError, match=r"nu=0\.05 is too small") as refusal:
        model.fit(X, y)
    advised = re.search(r"nu=([\d.]+) works", str(refusal.value))
    fit_right(model.set_params(nu=float(advised[1])), X, y)


def test_a_refusal_says_when_no_nu_works():
    y = np.arange(400) % 10 == 0
    with pytest.raises(ValueError, match=r"largest feasible nu, 0\.2, leaves none. Use SVC"):
        NuSVC(nu=0.05, kernel="linear").fit(X, y)
