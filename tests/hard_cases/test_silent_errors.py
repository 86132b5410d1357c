"""Inputs on which SVM libraries have returned a wrong model without a warning."""

import copy

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from gpusvm import SVC, SVR, NuSVR, OneClassSVM
from gpusvm.gram.computed import ComputedGram
from tests import oracle
from tests.estimators.examples import fit_right, labels, normal


@pytest.mark.large
@pytest.mark.parametrize(("C", "jitter"), [(1, 0), (10, 0.5)])
def test_columns_of_very_different_scales_with_duplicate_rows(C, jitter, device):
    rows = normal(3000, 10)
    X = rows * np.logspace(0, 7, 10)
    X[:150] = X[-150:] + jitter * normal(150, 10, seed=1)
    fit_right(SVC(C=C, gamma=0.1, device=device), X, labels(rows))


@pytest.mark.large
@pytest.mark.parametrize("width", [10, 60])
def test_a_few_rows_that_hold_999(width, device):
    X = normal(6000, width)
    y = labels(X)
    X[500::1000, 3] = 999
    fit_right(SVC(gamma=1 / width, device=device), X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [5, 40])
def test_blobs_far_from_the_origin(dtype, kernel, width, device):
    X = normal(1500 if device == "cpu" else 200, width)
    y, moved = labels(X), (X + 1e4).astype(dtype)
    # The gap pins a linear model's scores less tightly, wherever the rows lie.
    tol = 1e-5 if kernel == "linear" else 1e-3
    model = fit_right(SVC(kernel=kernel, gamma=1 / width, tol=tol, device=device), moved, y)
    if dtype is np.float64:
        unmoved = clone(model).fit(X, y)
        assert_allclose(model.decision_function(moved), unmoved.decision_function(X), atol=5e-3)


@pytest.mark.large
def test_unscaled_measurements_with_a_narrow_kernel(device):
    """Skewed features, from tenths to hundreds, so that most kernel values vanish."""
    rows = normal(4000, 4)
    X, y = np.exp(0.8 * rows) * [25, 80, 0.1, 90], labels(rows)
    model = fit_right(SVC(gamma=0.25, device=device), X[:3000], y[:3000])
    reference = sklearn.svm.SVC(gamma=0.25, tol=1e-5).fit(X[:3000], y[:3000])
    expected = reference.decision_function(X[3000:])
    assert_allclose(model.decision_function(X[3000:]), expected, atol=5e-3)


@pytest.mark.large
@pytest.mark.parametrize(("count", "C", "gamma"), [(2000, 1e5, 1e-3), (1000, 1e8, 1e-9)])
def test_a_huge_price_with_a_flat_kernel(count, C, gamma, device):
    X = normal(count, 10)
    y = labels(X, noise=0) ^ (np.random.default_rng(1).random(count) < 0.15)
    fit_right(SVC(C=C, gamma=gamma, max_iter=5_000_000, device=device), X, y)


@pytest.mark.large
def test_a_flat_gap_is_not_convergence(device):
    X, y = normal(20_000, 20), np.random.default_rng(1).integers(2, size=20_000)
    model = SVC(gamma=100, device=device).fit(X, y)
    assert model.support_.size == 20_000
    # No two rows are within reach of each other, so K is the identity.
    identity = oracle.true_gap(model, np.arange(20_000)[:, None], y, kernel=lambda a, b: a == b.T)
    assert identity <= 2 * model.tol


def test_with_no_free_row_the_intercept_is_the_middle_of_its_interval(device):
    X = normal(100, 3)
    y, X = labels(X), X + 1000
    model = SVC(kernel="linear", C=1e-5, device=device).fit(X, y)
    assert_allclose(np.abs(model.dual_coef_), np.full((1, 100), 1e-5))
    sums = X @ (1e-5 * (2 * y - 1) @ X)
    assert_allclose(model.intercept_, -(sums[y == 1].max() + sums[y == 0].min()) / 2, atol=1e-9)


def test_either_class_may_come_first(device):
    X = normal(100, 3)
    y = np.array(["a", "b"])[labels(X)]
    first, second = (
        SVC(tol=1e-8, device=device).fit(X[order], y[order])
        for order in (y.argsort(), y.argsort()[::-1])
    )
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-6)
    assert_array_equal(first.predict(X) == "b", first.decision_function(X) > 0)
    assert first.score(X, y) > 0.8


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "X", [normal(40, 3).clip(0), np.full((40, 3), 2.0), np.zeros((40, 3))], ids=["some", "2", "0"]
)
def test_scale_is_the_gamma_of_scikit_learn_with_weights_as_repeated_rows(X, layout):
    y, weights = np.arange(40) % 2, np.arange(40) % 3
    for counts in (np.ones(40, int), weights):
        expected = sklearn.svm.SVC().fit(X.repeat(counts, axis=0), y.repeat(counts))._gamma
        assert SVC().fit(layout(X), y, counts).kernel_.gamma == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "names",
    [
        np.array(["no", "yes"]),
        np.array(["no", "yes"], object),
        np.array([False, True]),
        np.array([2**24, 2**24 + 1]),
        np.array([2**24, 2**24 + 1], float),
        np.array([2**63, 2**63 + 1], np.uint64),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_come_back_exactly(names, device):
    X, y = np.array([[0], [1], [5], [6]], np.float32), names[[1, 1, 0, 0]]
    assert_array_equal(SVC(device=device).fit(X, y).predict(X), y, strict=True)


def test_continuous_labels_are_refused():
    with pytest.raises(ValueError, match=r"continuous.*use SVR"):
        SVC().fit(normal(4, 2), [0.5, 1.5, 0.5, 1.5])


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_tiny_targets_are_fitted_like_large_ones(kind, device):
    X = normal(60, 2)
    y, scores = np.sin(X[:, 0]), []
    for unit in (1, 1e-5):
        tube = {"epsilon": 0.01 * unit} if kind is SVR else {}
        scores.append(kind(C=unit, device=device, **tube).fit(X, unit * y).predict(X) / unit)
    np.testing.assert_allclose(*scores, atol=0.02)


@pytest.mark.large
def test_labels_next_to_the_boundary_are_those_of_float64(device):
    X = normal(1500, 3)
    model = SVC(C=1e6, gamma=0.01, device=device).fit(X, labels(X))
    exact = copy.deepcopy(model).set_params(precision="float64")
    rows = normal(100_000, 3, seed=1)
    truth = exact.decision_function(rows)
    near = np.flatnonzero(np.abs(truth) > model.tol)
    near = near[np.abs(truth[near]).argsort()[:5000]]
    np.testing.assert_array_equal(model.predict(rows[near]), exact.predict(rows[near]))


def test_roundings_that_all_go_one_way_are_found_in_a_single_block(monkeypatch):
    X, blocks = normal(1500, 3), ComputedGram.blocks
    y = labels(X, noise=9)
    signs = np.float32(2 * y - 1)

    def biased(gram, rows, columns, precision, out):
        blocks(gram, rows, columns, precision, out)
        if precision == 0:  # Each is small beside the tolerance, but their sum is not.
            out += np.float32(2**-21) * np.outer(signs[rows.items], signs[columns.items]).ravel()

    monkeypatch.setattr(ComputedGram, "blocks", biased)
    fit_right(SVC(C=10, device="cpu"), X, y)


def test_a_far_row_inside_the_boundary_does_not_move_it():
    X, far = np.abs(normal(200, 3)) + 1, np.full((1, 3), 1e5)
    model = OneClassSVM(kernel="poly", gamma=1, nu=20.5 / 200, tol=1e-6, device="cpu")
    expected = model.fit(X).decision_function(X)
    found = model.set_params(nu=20.5 / 201).fit(np.vstack([X, far])).decision_function(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)
