"""Every estimator's answer, against scikit-learn, the oracle, and paper."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Rescaled
from tests import oracle
from tests.estimators.examples import FIVE, fit_right, labels, normal, scores, targets

X, NEW = normal(150, 4) + 0.5, normal(40, 4, seed=1)


def reference(model, **changes):
    """scikit-learn's estimator with the same parameters."""
    theirs = getattr(sklearn.svm, type(model).__name__)()
    names = theirs.get_params().keys() - {"cache_size", "probability"}
    return theirs.set_params(**{name: getattr(model, name) for name in names} | changes)


def dual_objective(model, X, y, K):
    """The minimised dual of a model with one decision function."""
    coef = np.zeros(len(X))
    coef[model.support_] = oracle.dense(model.dual_coef_)[0]
    linear = 0.0
    if type(model).__name__ == "SVC":
        linear = -np.abs(coef).sum()
    elif type(model).__name__.endswith("SVR"):
        linear = model.epsilon * np.abs(coef).sum() if "nu" not in model.get_params() else 0.0
        linear -= y @ coef
    return coef @ K @ coef / 2 + linear


def test_a_problem_worked_on_paper(device):
    # The nearest points of the hulls are (1, 1) and (3, 3), so w = (½, ½), b = −2 and α = ¼.
    rows, y = [[0, 0], [1, 1], [0, 1], [3, 3], [4, 3], [5, 6]], [0, 0, 0, 1, 1, 1]
    for C in (1, np.inf):
        model = SVC(kernel="linear", C=C, tol=1e-10, device=device).fit(rows, y)
        assert_allclose(model.coef_, [[0.5, 0.5]])
        assert_allclose(model.intercept_, [-2])
        assert_allclose(model.margin_, [8**0.5])
        assert_allclose(model.dual_objective_, [-0.25])
        assert_allclose(model.dual_coef_, [[-0.25, 0.25]])
        assert_array_equal(model.support_, [1, 3])


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("kernel_matrix", ["full", "blocked"])
def test_objective_and_scores_are_those_of_scikit_learn(kind, kernel, kernel_matrix, device):
    model = kind(kernel=kernel, gamma=0.3, coef0=1, degree=2, tol=1e-7, kernel_matrix=kernel_matrix)
    if kind is NuSVC:
        model.nu = 0.7
    rows = X + 1 if kind is OneClassSVM else X
    y, K = targets(model, rows), oracle.kernel_matrix(rows, rows, kernel, 0.3, 2, 1)
    ours, theirs = (
        fit_right(model.set_params(device=device), rows, y),
        reference(model).fit(rows, y),
    )
    expected = scores(theirs, NEW)
    assert_allclose(scores(ours, NEW), expected, atol=1e-4 * np.abs(expected).max())
    assert_allclose(ours.dual_objective_, dual_objective(theirs, rows, y, K), rtol=1e-5)
    coef, block = ours.dual_coef_[0], K[np.ix_(ours.support_, ours.support_)]
    assert_allclose(ours.margin_, 2 / np.sqrt(coef @ block @ coef), rtol=1e-8)
    assert_allclose(ours.kkt_gap_, oracle.true_gap(ours, rows, y), atol=1e-9)
    assert ours.device_.startswith(device[:3])


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_many_classes_have_the_attributes_of_scikit_learn(kind, kernel, layout, device):
    rows, y = layout(X), np.array(["d", "b", "c", "a"])[labels(X, 4)]
    ours = kind(kernel=kernel, tol=1e-8, device=device, **{"nu": 0.95} if kind is NuSVC else {})
    theirs = reference(fit_right(ours, rows, y)).fit(rows, y)
    for name in ("classes_", "support_", "n_support_", "class_weight_", "shape_fit_"):
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in ["dual_coef_", "intercept_", "support_vectors_"] + ["coef_"] * (kernel == "linear"):
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
        assert_allclose(*(oracle.dense(getattr(each, name)) for each in (ours, theirs)), atol=1e-3)
    for name in ("margin_", "kkt_gap_", "dual_objective_", "converged_", "n_iter_", "history_"):
        assert len(getattr(ours, name)) == 6
    for shape, break_ties in [("ovo", False), ("ovr", False), ("ovr", True)]:
        for each in (ours, theirs):
            each.set_params(decision_function_shape=shape, break_ties=break_ties)
        assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=1e-3)
        assert_array_equal(ours.predict(NEW), theirs.predict(NEW))


@pytest.mark.parametrize("kind", FIVE)
def test_sample_weights_are_those_of_scikit_learn(kind, device):
    model, weights = kind(gamma=0.3, tol=1e-7), np.random.default_rng(0).uniform(0.2, 3, 150)
    y = targets(model, X)
    expected = scores(reference(model).fit(X, y, weights), NEW)
    fit_right(model.set_params(device=device), X, y, weights)
    assert_allclose(scores(model, NEW), expected, atol=1e-4)


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize(
    "kernel",
    [
        "sigmoid",
        "laplacian",
        Laplacian(metric="manhattan"),
        2 * RBF(sigma=1) + Linear(),
        RBF() * Polynomial(2, coef0=1),
        Rescaled(RBF(), lambda X: 1 + np.abs(X[:, 0])),
    ],
    ids=["sigmoid", "laplacian", "manhattan", "sum", "product", "rescaled"],
)
def test_other_kernels_by_their_gap(kind, kernel, device):
    model = kind(kernel=kernel, tol=1e-6, device=device)
    fit_right(model, X, targets(model, X))


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("given", ["precomputed", "callable"])
def test_given_values_make_the_same_model(kind, given, device):
    def kernel(A, B):
        return oracle.kernel_matrix(A, B, gamma=0.3)

    model = kind(gamma=0.3, tol=1e-8, device=device)
    y = targets(model, X, classes=3)
    expected = scores(model.fit(X, y), NEW)
    rows, new = (X, NEW) if given == "callable" else (kernel(X, X), kernel(NEW, X))
    fit_right(model.set_params(kernel=kernel if given == "callable" else given), rows, y)
    assert_allclose(scores(model, new), expected, atol=1e-6)


def test_a_callable_may_take_strings():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert_array_equal(model.predict(["yx", "ba"]), [1, 0])


@pytest.mark.parametrize("kind", [NuSVC, NuSVR, OneClassSVM])
def test_nu_is_the_least_share_of_support_vectors(kind):
    model = kind(nu=0.6).fit(X, targets(kind(), X))
    at_bound = np.isclose(np.abs(model.dual_coef_), np.abs(model.dual_coef_).max()).sum()
    assert at_bound <= 0.6 * 150 <= model.support_.size


def test_a_regression_far_from_zero_loses_no_digits(device):
    y = np.round(targets(SVR(), X) * 1024) / 1024
    near, far = (SVR(tol=1e-6, device=device).fit(X, y + offset) for offset in (0, 2.0**40))
    assert_array_equal(far.dual_coef_, near.dual_coef_)


@pytest.mark.parametrize("nu", [0.01, 0.05, 0.3])
def test_one_class_leaves_at_most_nu_of_its_rows_outside(nu, device):
    assert (OneClassSVM(nu=nu, gamma=1, device=device).fit_predict(X) < 0).mean() <= nu


def test_one_class_methods_agree():
    ours = OneClassSVM(nu=0.2, tol=1e-8).fit(X)
    theirs = reference(ours).fit(X)
    assert_allclose(ours.score_samples(NEW), theirs.score_samples(NEW), atol=1e-5)
    assert_allclose(ours.offset_, theirs.offset_, atol=1e-5)
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))


@pytest.mark.parametrize(("count", "C"), [(2800, 45), (6000, 45)], ids=["one block", "rounds"])
@pytest.mark.parametrize("share", np.linspace(0.6, 0.98, 8)[[2, 5, 6]])
def test_roundings_that_all_go_one_way_keep_the_promise(count, C, share):
    y = np.arange(count) % 2
    rows = y[:, np.newaxis] + 1e-9 * normal(count, 1)  # Two points, as float32 sees them.
    model = SVC(C=C, gamma=2 / (count * C * share), device="cpu").fit(rows, y)
    assert oracle.true_gap(model, rows, y) <= 2 * model.tol
    K = oracle.kernel_matrix(rows[:2], model.support_vectors_, gamma=model.gamma)
    exact = K @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(rows), exact[y], rtol=0, atol=model.tol)
