"""Platt scaling, pairwise coupling, and the smooth losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from gpusvm import SVC, NuSVC
from gpusvm.model.probabilities import couple
from gpusvm.training import held_out
from gpusvm.training.folds import assign_folds
from gpusvm.training.sigmoids import HeldOut, fit_sigmoids
from tests import oracle
from tests.estimators.examples import fit_right, labels, normal
from tests.training.examples import trained

X = normal(120, 3)
LOSSES = {
    "logistic": lambda m: (np.logaddexp(0, -m), -expit(-m)),
    "exponential": lambda m: (np.exp(-m), -np.exp(-m)),
}


@pytest.mark.large
@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_near_the_true_ones(kind, classes, device):
    y = np.arange(1500) % classes
    rows = normal(1500, classes) + 1.5 * np.eye(classes)[y]
    model = kind(kernel="linear", probability=True, random_state=0, device=device).fit(rows, y)
    found = model.predict_proba(rows)
    assert np.abs(found - softmax(1.5 * rows, axis=1)).mean() < 0.03
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(model.predict_log_proba(rows), np.log(found))


def test_the_folds_are_held_out(device):
    y = np.random.default_rng(1).integers(2, size=120)
    model = SVC(C=100, gamma=30, probability=True, random_state=0, device=device).fit(X, y)
    assert model.score(X, y) == 1
    assert np.abs(model.predict_proba(normal(200, 3, seed=2)) - 0.5).mean() < 0.1


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=5),
        SVC(C=0.003),
        SVC(C=np.inf, gamma=3),
        NuSVC(nu=0.4),
        SVC(loss="logistic"),
        SVC(loss="exponential"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("rounds", [False, True])
def test_held_out_scores_are_those_of_fits_without_the_fold(model, classes, rounds, request):
    if rounds:
        request.getfixturevalue("small_rounds")
    rows = normal(480, 3)
    y, weights = labels(rows, classes), np.geomspace(1, 2, 480)
    model = clone(model).set_params(gamma=model.gamma if model.gamma == 3 else 0.5, tol=1e-6)
    solved, settings = trained(model, rows, y, weights)
    dataset = solved.task.dataset
    folds = assign_folds(rows, dataset.targets.values, weights, np.random.RandomState(0))
    ((found, _),) = held_out.pair_scores(solved, folds, settings)
    pairs, errors = dataset.functions.repeat(np.diff(found.ends)), []
    for growth in (1, 1.5):  # A pair whose scores C squeezes keeps its total weight.
        expected = np.empty((480, dataset.functions.size))
        for held in folds.shares > 0:
            model.set_params(decision_function_shape="ovo").fit(rows, y, growth * weights * ~held)
            expected[held] = model.decision_function(rows[held]).reshape(held.sum(), -1)
        off = np.abs(found.scores - expected[found.rows, pairs])
        errors.append(np.maximum.reduceat(off, found.ends[:-1]))
    assert (errors[1] if getattr(model, "C", 1) < 1 else np.min(errors, axis=0)).max() < 1e-3
    assert found.rows.size == dataset.sizes.sum()


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.01), SVC(loss="exponential")], ids=repr)
def test_classes_of_one_row_are_calibrated(model):
    y = np.append(np.arange(6), np.full(14, 6))
    found = clone(model).set_params(probability=True).fit(X[:20], y).predict_proba(X)
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(found[:20, :6].argmax(axis=0), np.arange(6))


def test_many_pairs_are_calibrated_some_at_a_time(monkeypatch):
    model, y = SVC(probability=True, random_state=0), labels(X, 6)
    expected = model.fit(X, y).predict_proba(X)
    monkeypatch.setattr(held_out, "ROWS_AT_ONCE", 100)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-3)
    solved, settings = trained(model, X, y)
    folds = assign_folds(
        X, solved.task.dataset.targets.values, np.ones(120), np.random.RandomState(0)
    )
    assert max(found.rows.size for found, _ in held_out.pair_scores(solved, folds, settings)) == 120


@pytest.mark.parametrize("count", [100, 300])
def test_copies_of_a_row_are_held_out_together(count):
    rows = normal(count, 10)
    model, y = SVC(C=100, tol=1e-7, probability=True, random_state=0), labels(rows)
    expected = model.fit(rows, y, np.full(count, 3)).predict_proba(rows)
    model.fit(rows.repeat(3, axis=0), y.repeat(3))
    assert_allclose(model.predict_proba(rows), expected, atol=1e-5)


def test_a_fold_with_no_margin_does_not_fail_the_fit():
    rows = normal(60, 3, seed=59)
    model = NuSVC(nu=0.6, kernel="linear", probability=True, random_state=0)
    y = labels(rows, noise=1)
    found = model.fit(rows, y).predict_proba(rows)
    assert log_loss(y, found) < np.log(2)


def test_probabilities_change_no_prediction_and_follow_the_seed(device):
    y = labels(X, 3)
    plain = SVC(device=device).fit(X, y)
    a, b, c = (SVC(probability=True, random_state=s, device=device).fit(X, y) for s in (0, 0, 1))
    assert_array_equal(a.decision_function(X), plain.decision_function(X))
    assert_array_equal(a.predict_proba(X), b.predict_proba(X))
    assert (a.probA_ != c.probA_).all()


def test_probabilities_must_be_asked_for_before_the_fit():
    model = SVC().fit(X, labels(X))
    assert not hasattr(model, "predict_proba")
    assert not hasattr(SVC(loss="exponential"), "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


def test_the_sigmoid_is_the_likeliest():
    order = (-labels(X)).argsort()
    values, signs = 1e6 * X[order, 0], 2.0 * labels(X)[order] - 1
    scores, ends, counts = np.append(-values, values), 120 * np.arange(3), np.full((2, 2), 60)
    held_out = HeldOut(np.tile(order, 2), scores, np.tile(signs > 0, 2), np.ones(240), ends, counts)
    wanted = np.where(signs > 0, 61 / 62, 1 / 62)
    (flat, A), (even, B) = fit_sigmoids(held_out)
    assert flat < 0
    assert_allclose(expit(flat * values + even), 0.5, atol=1e-3)
    residuals = expit(-A * values - B) - wanted
    assert_allclose([residuals.sum(), residuals @ X[order, 0]], 0, atol=1e-4)


def test_coupling_recovers_consistent_probabilities():
    truth, (first, second) = softmax(normal(10, 5), axis=1), np.triu_indices(5, 1)
    wins = truth[:, first] / (truth[:, first] + truth[:, second])
    assert_allclose(couple(wins, np.ones(5, bool)), truth)


def test_coupling_minimises_the_disagreement_of_inconsistent_pairs():
    wins, (first, second) = expit(3 * normal(4, 15)), np.triu_indices(6, 1)
    present = np.arange(6) != 2
    counted = present[first] & present[second]
    for r, found in zip(wins, couple(wins, present), strict=True):
        terms = ((1 - r) * np.eye(6)[:, first] - r * np.eye(6)[:, second])[present][:, counted]
        best = np.linalg.solve(terms @ terms.T, np.ones(5))
        assert_allclose(found, np.insert(best / best.sum(), 2, 0))


def test_coupling_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    wins, found = expit(normal(30, 120 * 119 // 2)), []
    for threads in (1, 4):
        monkeypatch.setenv("GPUSVM_NUM_THREADS", str(threads))
        with threadpool_limits(threads):
            found.append(couple(wins, np.ones(120, bool)))
    assert_array_equal(*found)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("C", [0.01, 30])
def test_a_smooth_loss_reaches_the_minimum_of_its_primal(loss, kernel, C, device):
    signs, weights = np.where(labels(X, 3) > 0, 1, -1), np.linspace(0.5, 2, 120)
    values, vectors = np.linalg.eigh(oracle.kernel_matrix(X, X, kernel, gamma=0.3))
    features = vectors * np.sqrt(values.clip(0))

    def primal(point):
        w, b = point[:-1], point[-1]
        losses, slopes = LOSSES[loss](signs * (features @ w + b))
        pull = C * weights * signs * slopes
        return w @ w / 2 + C * weights @ losses, np.append(w + pull @ features, pull.sum())

    options = {"ftol": 0, "gtol": 1e-9}
    best = minimize(primal, np.zeros(121), jac=True, method="L-BFGS-B", options=options)
    model = SVC(loss=loss, kernel=kernel, gamma=0.3, C=C, tol=1e-7, device=device)
    fit_right(model, X, signs, weights)
    assert_allclose(model.decision_function(X), features @ best.x[:-1] + best.x[-1], atol=1e-4)
    assert_allclose(model.dual_objective_, -best.fun, rtol=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_oracle_sees_a_smooth_fit_that_stopped_early(loss):
    model = SVC(loss=loss, C=10, tol=0.5).fit(X, labels(X))
    assert_allclose(oracle.true_gap(model, X, labels(X)), model.kkt_gap_, rtol=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("flipped", [0, 1])
def test_a_smooth_loss_with_huge_margins(loss, flipped, device):
    y = X[:, 0] > 0
    y[np.argsort(X[:, 0])[:flipped]] = True
    fit_right(SVC(loss=loss, kernel="linear", C=1e4, max_iter=10**6, device=device), 30 * X, y)


def test_the_logistic_loss_gives_the_probabilities_of_logistic_regression(device):
    model = SVC(loss="logistic", kernel="linear", tol=1e-8, device=device).fit(X, labels(X))
    theirs = LogisticRegression(tol=1e-10).fit(X, labels(X))
    assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    many = model.fit(X, labels(X, 3)).predict_proba(X)
    assert (many.argmax(axis=1) == model.predict(X)).mean() > 0.95


@pytest.mark.parametrize("loss", LOSSES)
def test_a_smooth_loss_needs_a_finite_C(loss):
    with pytest.raises(ValueError, match="needs a finite C"):
        SVC(loss=loss, C=np.inf).fit(X, labels(X))


@pytest.mark.parametrize("precomputed", [False, True])
def test_the_exponential_loss_says_when_an_indefinite_kernel_leaves_no_solution(precomputed):
    random = np.random.default_rng(0)
    rows = random.normal(size=(300, 5))
    y = rows[:, 0] + random.normal(size=300) > 0

    def fit(gamma):
        model = SVC(kernel="sigmoid", gamma=gamma, loss="exponential")
        if precomputed:
            return model.set_params(kernel="precomputed").fit(np.tanh(gamma * rows @ rows.T), y)
        return model.fit(rows, y)

    with pytest.raises(ValueError, match="not positive semi-definite"):
        fit(1.0)
    assert fit(0.001).converged_
