"""The oracle accepts LIBSVM's tight solutions and catches spoiled ones."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from tests import oracle

TIGHT = 1e-5
NOISE = 1e-4  # LIBSVM keeps kernel values in float32.
FIVE = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4)) * (rng.random((120, 4)) < 0.8)
TARGET = X[:, 0] + np.sin(X[:, 1]) + 0.5 * rng.normal(size=120)
TWO = np.where(TARGET > 0, "yes", "no")
FOUR = np.digitize(TARGET, [-0.8, 0, 0.8])
WEIGHTS = rng.integers(1, 4, size=120).astype(float)


def labels(kind):
    return TARGET if kind in (SVR, NuSVR) else FOUR


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(oracle, "BLOCK", 50)


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_tight_solutions_have_no_gap(kind, kernel, layout):
    y = TWO if kind is NuSVC else labels(kind)
    model = kind(kernel=kernel, coef0=0.1, tol=TIGHT).fit(layout(X), y)
    gap = oracle.true_gap(model, layout(X), y)
    assert gap.shape == model.intercept_.shape
    assert gap.max() < NOISE
    np.testing.assert_allclose(oracle.true_gap(model, layout(X), y, expand=True), gap, atol=1e-9)


@pytest.mark.parametrize("kind", FIVE)
def test_weights_count(kind):
    model = kind(gamma=0.3, tol=TIGHT).fit(X, labels(kind), sample_weight=WEIGHTS)
    assert oracle.true_gap(model, X, labels(kind), WEIGHTS).max() < NOISE
    with pytest.raises(AssertionError):
        oracle.true_gap(model, X, labels(kind))


@pytest.mark.parametrize("kind", FIVE)
def test_a_row_of_weight_zero_is_absent(kind):
    y = labels(kind)
    model = kind(tol=TIGHT).fit(X[:100], y[:100])
    assert oracle.true_gap(model, X, y, np.arange(120) < 100).max() < NOISE


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(class_weight={"yes": 3}), TWO),
        (SVC(class_weight="balanced", gamma="auto"), FOUR),
        (NuSVR(nu=1.0, gamma=3, C=10), TARGET),
        (SVR(epsilon=100), TARGET),
        (OneClassSVM(nu=0.001), None),
    ],
    ids=repr,
)
def test_corners(model, y):
    assert oracle.true_gap(model.set_params(tol=TIGHT).fit(X, y), X, y).max() < NOISE


def test_hard_margin():
    model = SVC(C=1e9, gamma=5, tol=TIGHT).fit(X, X[:, 0] > 0).set_params(C=np.inf)
    assert oracle.true_gap(model, X, X[:, 0] > 0) < NOISE


def test_other_kernels():
    def laplacian(A, B):
        return np.exp(-0.5 * np.linalg.norm(A[:, None] - B, axis=2))

    model = SVC(kernel=laplacian, gamma=0.5, tol=TIGHT).fit(X, FOUR)
    assert oracle.true_gap(model, X, FOUR).max() < NOISE
    assert oracle.true_gap(model.set_params(kernel="laplacian"), X, FOUR).max() < NOISE
    assert oracle.true_gap(model.set_params(kernel="rbf"), X, FOUR, kernel=laplacian).max() < NOISE
    model.set_params(kernel="precomputed")
    assert oracle.true_gap(model, laplacian(X, X), FOUR).max() < NOISE
    with pytest.raises(ValueError, match="does not trust"):
        oracle.true_gap(model.set_params(kernel=partial(pairwise.rbf_kernel)), X, FOUR)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_scale_counts_a_weight_as_repeated_rows(layout):
    repeated = np.repeat(X, WEIGHTS.astype(int), axis=0)
    assert oracle.scale_gamma(layout(X), WEIGHTS) == pytest.approx(1 / (4 * repeated.var()))


def test_a_far_offset_adds_no_noise_to_the_linear_kernel():
    rows = np.round(X * 1024) / 1024  # So that adding the offset is exact.
    model = SVC(kernel="linear", tol=TIGHT).fit(rows, TWO)
    model.intercept_ = model.intercept_ - 1e8 * model.coef_.sum()
    assert oracle.true_gap(model, rows + 1e8, TWO) < NOISE


def test_gap_worked_on_paper():
    # Rows ±1 with c = ±0.25 give w = 0.5, so errors of ∓0.5 on two free rows.
    rows, y = np.array([[-1.0], [1.0]]), [0, 1]
    model = SVC(kernel="linear").fit(rows, y)
    model.dual_coef_ = np.array([[-0.25, 0.25]])
    assert oracle.true_gap(model, rows, y) == pytest.approx([1.0])


@pytest.mark.parametrize("kind", FIVE)
def test_an_early_stop_shows(kind):
    model = kind(tol=0.1).fit(X, labels(kind))
    assert oracle.true_gap(model, X, labels(kind)).max() > 0.02


@pytest.mark.parametrize("kind", FIVE)
def test_a_spoiled_model_is_caught(kind):
    y = labels(kind)
    model = kind(tol=TIGHT).fit(X, y)
    model.intercept_ = model.intercept_ + 0.01
    with pytest.raises(AssertionError, match="intercept"):
        oracle.true_gap(model, X, y)

    model = kind(tol=TIGHT).fit(X, y)
    model.dual_coef_[0, np.abs(model.dual_coef_[0]).argmax()] *= 0.99
    with pytest.raises(AssertionError, match="sum to"):
        oracle.true_gap(model, X, y)


def test_a_broken_bound_is_caught():
    model = SVC(C=1.001).fit(X, TWO).set_params(C=1)
    with pytest.raises(AssertionError, match="its bound"):
        oracle.true_gap(model, X, TWO)
