"""Inputs on which SVM libraries have hung or crashed. `max_iter` turns a hang into a failure."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from gpusvm import SVC, SVR, NuSVC, OneClassSVM
from gpusvm.gram.sources import TrainingRows
from tests.estimators.examples import fit_right, labels, normal

STEPS = 2_000_000


@pytest.mark.large
def test_a_steep_polynomial_on_iris(device):
    model = SVC(kernel="poly", degree=7, gamma=4000, max_iter=STEPS, device=device)
    fit_right(model, *load_iris(return_X_y=True))


@pytest.mark.large
def test_linear_with_a_few_long_rows(device):
    X = normal(5000, 50)
    y = labels(X)
    X[::100] *= 30
    fit_right(SVC(kernel="linear", C=25, max_iter=STEPS, device=device), X, y)


@pytest.mark.large
def test_a_polynomial_of_degree_30_has_tiny_coefficients(device):
    X = normal(500, 380)
    model = SVC(kernel="poly", degree=30, gamma=1, max_iter=STEPS, device=device)
    assert 0 < np.abs(fit_right(model, X, labels(X)).dual_coef_).max() < 1e-70
    with pytest.raises(ValueError, match="overflows"):
        model.set_params(degree=300).fit(X, labels(X))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_hard_margin_on_separable_rows(scale, device):
    X = normal(300, 5)
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.05, -0.05)
    model = SVC(kernel="linear", C=np.inf, max_iter=STEPS, device=device)
    margins = np.where(y, 1, -1) * fit_right(model, scale * X, y).decision_function(scale * X)
    assert margins.min() == pytest.approx(1, abs=2e-3)
    assert model.margin_ >= 0.099 * scale


@pytest.mark.parametrize("count", [30, pytest.param(3000, marks=pytest.mark.large)])
def test_overlapping_classes_have_no_hard_margin(count, device):
    X = normal(count, 3)
    with pytest.raises(ValueError, match="No hard margin exists"):
        SVC(kernel="linear", C=np.inf, max_iter=STEPS, device=device).fit(X, labels(X, noise=2))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "sigmoid"])
@pytest.mark.parametrize("pairs", ["second_order", "max_error_gap"])
def test_equal_rows_with_opposite_labels(kernel, pairs, device):
    X = normal(100, 3)
    X, y = np.vstack([X, X[:40]]), np.concatenate([labels(X), 1 - labels(X)[:40]])
    model = SVC(kernel=kernel, C=10, gamma=1, pair_selection=pairs, max_iter=STEPS, device=device)
    fit_right(model, X, y)
    with pytest.raises(ValueError, match="No hard margin exists"):
        model.set_params(C=np.inf).fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "y", [np.full(50, 3.5), np.linspace(0, 1, 50) ** 4], ids=["flat", "narrow"]
)
def test_a_regression_with_no_support_vector(kernel, y, device):
    X = normal(50, 3)
    model = fit_right(SVR(kernel=kernel, epsilon=2, device=device), X, y)
    assert model.support_vectors_.shape == (0, 3)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), (y.min() + y.max()) / 2)


@pytest.mark.parametrize("nu", [1e-6, 1e-3, 1])
@pytest.mark.parametrize("count", [200, pytest.param(3000, marks=pytest.mark.large)])
def test_one_class_at_the_ends_of_nu(nu, count, device):
    X = normal(count, 5)
    model = fit_right(OneClassSVM(nu=nu, max_iter=STEPS, device=device), X)
    found = model.decision_function(X)
    assert np.isfinite(found).all()
    assert (found < -2 * model.tol * min(1, nu * count)).mean() <= nu <= model.support_.size / count


def test_an_infeasible_nu_is_refused_before_any_kernel_value(monkeypatch):
    monkeypatch.delattr(TrainingRows, "source")
    with pytest.raises(ValueError, match=r"nu must be below 0\.2\b"):
        NuSVC(nu=0.5).fit(normal(100, 3), np.arange(100) < 10)


@pytest.mark.parametrize("count", [200, pytest.param(3000, marks=pytest.mark.large)])
def test_a_nu_that_leaves_no_margin(count, device):
    X = normal(count, 5)
    with pytest.raises(ValueError, match=r"nu=0\.1 is too small"):
        NuSVC(nu=0.1, kernel="linear", max_iter=STEPS, device=device).fit(X, labels(X, noise=3))


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.02)], ids=repr)
@pytest.mark.parametrize("rare", [[1], [1, 1], [1, 2, 2]], ids=str)
def test_probabilities_with_a_class_of_one_or_two_rows(model, rare, device):
    X, y = normal(40, 3), np.pad(rare, (0, 40 - len(rare)))
    model.set_params(probability=True, random_state=0, device=device)
    first, second = (model.fit(X, y).predict_proba(X) for _ in range(2))
    assert_allclose(first.sum(axis=1), 1)
    assert first.min() >= 0
    assert_array_equal(first, second)
