"""`probability=True` for regressions and one-class models."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from gpusvm import SVR, NuSVR, OneClassSVM
from tests.estimators.examples import normal

X, NEW = normal(600, 3), normal(4000, 3, seed=1)
NOISE = np.random.default_rng(2).laplace(scale=0.5, size=600)


@pytest.mark.large
@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_the_laplace_scale_is_that_of_the_noise_without_its_outliers(kind, device):
    y = X[:, 0] + NOISE + 100 * (np.arange(600) < 3)
    model = kind(kernel="linear", probability=True, device=device).fit(X, y)
    assert model.laplace_scale_ == pytest.approx(np.abs(NOISE).mean(), rel=0.03)
    assert_array_equal(model.predict(X), model.set_params(probability=False).fit(X, y).predict(X))
    assert not hasattr(model, "laplace_scale_")


@pytest.mark.parametrize("model", [SVR(C=100), SVR(C=np.inf), NuSVR(C=100)], ids=repr)
def test_residuals_are_held_out_with_their_copies(model):
    model, rows, y = clone(model).set_params(gamma=50, probability=True), X[:200], NOISE[:200]
    expected = model.fit(rows, y, np.full(200, 3)).laplace_scale_
    assert np.abs(model.predict(rows) - y).max() < 0.11
    assert expected == pytest.approx(np.abs(y).mean(), rel=0.1)
    model.fit(rows.repeat(3, axis=0), y.repeat(3))
    assert model.laplace_scale_ == pytest.approx(expected, rel=0.01)


def test_a_single_row_has_no_residual():
    assert SVR(probability=True).fit([[1]], [2]).laplace_scale_ == 0


def test_one_class_probabilities_rank_new_rows_on_each_side_of_the_boundary():
    model = OneClassSVM(gamma=0.1, nu=0.3, probability=True).fit(X)
    scores, found = model.decision_function(NEW), model.predict_proba(NEW)
    assert_allclose(found.sum(axis=1), 1)
    for side, lowest in ((scores < 0, 0), (scores >= 0, 0.5)):
        ranks = scores[side].argsort().argsort() / side.sum()
        assert np.abs(found[side, 1] - (lowest + ranks / 2)).mean() < 0.04


def test_one_class_weights_equal_copies():
    model, weights = OneClassSVM(gamma=0.1, tol=1e-8, probability=True), np.arange(600) % 3
    expected = model.fit(X.repeat(weights, axis=0)).density_marks_
    assert_allclose(model.fit(X, sample_weight=weights).density_marks_, expected, atol=1e-5)


def test_one_class_probabilities_must_be_asked_for_before_the_fit():
    model = OneClassSVM().fit(X)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
