"""Prediction that starts in int16."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusvm import SVC
from gpusvm.gram import screening
from gpusvm.kernels import RBF, Polynomial
from gpusvm.model import expansion
from tests.estimators.examples import labels, normal

HIDDEN = normal(1400, 6)
MIXED = (HIDDEN @ normal(6, 101, seed=1) + 2 * normal(1400, 101, seed=2)) / 3
ROWS = {
    "normal": MIXED,
    "far": MIXED + 1000,
    "binary": 1.0 * (MIXED > -0.3),
    "few values, and zero rows": np.sign(MIXED) * (np.arange(1400) % 50 > 0)[:, np.newaxis],
    "one feature outweighs the rest": MIXED * [30, *[1] * 100],
    "unequal lengths": MIXED * np.exp(normal(1400, 1, seed=3)),
}
KERNELS = [RBF(), Polynomial(degree=2, coef0=1), 2 * RBF() + RBF(0.01)]


@pytest.fixture(autouse=True)
def screens(monkeypatch):
    """The rough sums that were taken, and their noise: on any processor, and however noisy."""
    used = []

    def screen(*arguments):
        found = screening.screen(*arguments)
        used.extend([found] if found else [])
        return found and (found[0].copy(), found[1])

    monkeypatch.setattr(screening, "FAST_INTEGERS", True)
    monkeypatch.setattr(screening, "MAX_NOISE", 1e300)
    monkeypatch.setattr(expansion, "screen", screen)
    return used


def share_of_noise(model, X, screens):
    """The most that a rough score is off, relative to its estimate."""
    model.predict(X)
    ((rough, noise),) = screens
    exact = model.set_params(precision="float64").decision_function(X) - model.intercept_
    return (np.abs(rough.ravel() - exact) / noise).max()


def fitted(name, kernel, classes):
    X = ROWS[name] - (1000 if name == "far" and kernel is KERNELS[1] else 0)
    model = SVC(kernel=kernel, tol=1e-5, device="cpu")
    return model.fit(X[:900], labels(HIDDEN[:900], classes, noise=2)), X[900:]


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_estimate_covers_the_rounding(name, kernel, screens):
    assert 0.005 < share_of_noise(*fitted(name, kernel, 2), screens) < 1


@pytest.mark.large
def test_the_estimate_covers_a_far_cluster_under_a_small_c(screens):
    """All coefficients are equal, so the terms of a row's own rounding do not cancel."""
    X = normal(9000, 64) * [0.5, *[0.01] * 63] + 25 * (np.arange(9000) % 3 == 0)[:, np.newaxis] * [
        0,
        *[1] * 63,
    ]
    y, X = X[:, 0] > 0, X @ np.linalg.qr(normal(64, 64, seed=1))[0]
    model = SVC(C=2e-3, gamma=1, device="cpu").fit(X[:8000], y[:8000])
    assert share_of_noise(model, X[8000:], screens) < 1


def test_a_model_whose_margin_is_unknown_is_not_screened(screens):
    model, X = fitted("normal", "rbf", 2)
    imported = SVC.from_sklearn(model.to_sklearn()).set_params(device="cpu")
    found = imported.predict(X)
    assert not screens
    assert_array_equal(found, model.predict(X))


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("classes", [2, 5])
def test_rows_next_to_a_boundary_get_the_class_of_float64(name, classes, screens):
    model, X = fitted(name, KERNELS[0], classes)
    model.set_params(precision="float64")
    near, far, own = X, X[::-1], model.predict(X)
    for _ in range(12):
        middle = (near + far) / 2
        same = (model.predict(middle) == own)[:, np.newaxis]
        near, far = np.where(same, middle, near), np.where(same, far, middle)
    X = np.concatenate([X, near, far])
    X = X[
        np.abs(model.set_params(decision_function_shape="ovo").decision_function(X))
        .reshape(1500, -1)
        .min(axis=1)
        > 1e-5
    ]
    expected = model.predict(X)
    assert not screens
    assert_array_equal(model.set_params(precision="auto").predict(X), expected)
    assert screens


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_a_row_outside_the_range_of_float32_is_not_rounded(size, screens):
    model, X = fitted("normal", KERNELS[1], 2)
    X = np.vstack([X, size * X[:1]])
    assert_array_equal(model.predict(X), model.set_params(precision="float64").predict(X))
    assert size < 1 or not screens


def test_scores_are_never_screened(screens):
    model, X = fitted("normal", KERNELS[0], 3)
    model.decision_function(X)
    model.set_params(break_ties=True).predict(X)
    assert not screens
