"""Prediction that starts in int16."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpusvm import SVC
from gpusvm.backends.select import CPU
from gpusvm.gram import screening
from gpusvm.gram.rounding import noise
from gpusvm.kernels import RBF, Polynomial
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
    """The screens that were used, on any processor and however noisy."""
    used, make = [], screening.ScreenedGram
    monkeypatch.setattr(screening, "FAST_INTEGERS", True)
    monkeypatch.setattr(screening, "LOUDEST", np.inf)
    monkeypatch.setattr(screening, "ScreenedGram", lambda gram: used.append(make(gram)) or used[-1])
    return used


def fitted(name, kernel, classes):
    X = ROWS[name] - (1000 if name == "far" and kernel is KERNELS[1] else 0)
    model = SVC(kernel=kernel, tol=1e-5, device="cpu")
    return model.fit(X[:900], labels(HIDDEN[:900], classes, noise=2)), X[900:]


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_estimate_covers_the_rounding(name, kernel, screens):
    model, X = fitted(name, kernel, 2)
    model.predict(X)
    (screen,), weights = screens, model.dual_coef_[0]
    rows, columns = screen.select(np.arange(500)), np.arange(weights.size)
    rough, fine = (screen.times(rows, columns, weights, rung) for rung in (0, screen.rungs - 1))
    assert screen.backend is CPU
    assert 0.01 < (np.abs(rough - fine) / (1e-300 + noise(*screen.rounding(0), weights))).max() < 1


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
