"""Problems large enough for float32, stored values, shrinking and merging, all seen to run."""

import functools
from unittest import mock

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from gpusvm import SVC, SVR, NuSVR, OneClassSVM
from gpusvm.gram import plan
from gpusvm.gram.cached import CachedGram
from gpusvm.gram.computed import ComputedGram
from gpusvm.gram.stored import FullGram
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial
from gpusvm.solver.shrinking import ActiveVariables
from gpusvm.training import pilot
from tests import oracle
from tests.estimators.examples import FIVE, fit_right, labels, normal, scores, targets

pytestmark = pytest.mark.large

#: Wide, so that values are worth storing, but of low rank, so that there is something to learn.
ROWS = normal(1600, 6)
WIDE = ROWS @ normal(6, 256, seed=1) / 6**0.5


def record(monkeypatch, owner, name):
    """A list that gains what each call of `owner.name` returns."""
    results, original = [], getattr(owner, name)

    def spy(*args, **kwargs):
        results.append(original(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(owner, name, spy)
    return results


def hold_as(monkeypatch, how):
    """Make fits hold their matrix `how`. Returns the parameters and a list of the matrices."""
    if how is CachedGram:  # Whatever the cost model says, and with too little room for all.
        monkeypatch.setattr(
            plan, "hold", lambda gram, row_sets, *_: CachedGram(gram, row_sets, 600)
        )
    return {"kernel_matrix": "full" if how is FullGram else "blocked"}, record(
        monkeypatch, plan, "hold"
    )


@functools.cache
def expected_scores(kind):
    K = oracle.kernel_matrix(WIDE, WIDE, gamma=0.002, expand=True)
    theirs = getattr(sklearn.svm, kind.__name__)(kernel="precomputed", tol=1e-6)
    return scores(theirs.fit(K, targets(theirs, ROWS)), K[:200])


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("how", [FullGram, CachedGram, ComputedGram])
@pytest.mark.parametrize(("precision", "itemsize"), [("auto", 4), ("float64", 8)])
def test_every_way_of_holding_the_matrix(kind, how, precision, itemsize, device, monkeypatch):
    options, held = hold_as(monkeypatch, how)
    model = kind(gamma=0.002, tol=1e-4, precision=precision, device=device, **options)
    fit_right(model, WIDE, targets(model, ROWS), expand=True)
    assert [(type(gram), gram.itemsize) for gram in held] == [(how, itemsize)]
    assert_allclose(scores(model, WIDE[:200]), expected_scores(kind), atol=1e-3)


@pytest.mark.parametrize(
    "kernel",
    ["linear", "poly", "rbf", "sigmoid", "laplacian", Laplacian(metric="manhattan"),
     RBF() * Polynomial(2) + 0.1 * Linear()],
    ids=["linear", "poly", "rbf", "sigmoid", "laplacian", "manhattan", "composite"],
)  # fmt: skip
@pytest.mark.parametrize("how", [FullGram, CachedGram, ComputedGram])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_every_kernel_with_three_classes(kernel, how, layout, device, monkeypatch):
    options, held = hold_as(monkeypatch, how)
    X = WIDE[:1000, :40].clip(0)
    fit_right(SVC(kernel=kernel, device=device, **options), layout(X), labels(ROWS[:1000], 3))
    assert isinstance(held[0], how)


def test_dear_values_of_a_large_problem_are_cached_by_default(monkeypatch):
    held, rows = record(monkeypatch, plan, "hold"), normal(7000, 6)
    X = rows @ normal(6, 120, seed=1)
    fit_right(SVC(device="cpu"), X, labels(rows), expand=True)
    assert type(held[0]) is CachedGram


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("pairs", ["second_order", "max_error_gap"])
def test_shrinking_changes_no_answer(kind, pairs, device, monkeypatch, request):
    X, shrunk = normal(6000, 3), record(monkeypatch, ActiveVariables, "shrink")
    if device != "cpu":  # Its rounds are so cheap that it would shrink only far larger problems.
        request.getfixturevalue("small_rounds")
        monkeypatch.setattr("gpusvm.solver.pacing.SHRINK_PATIENCE", 0)
    model = kind(pair_selection=pairs, shrinking=False, device=device)
    y = targets(model, X)
    objective = model.fit(X, y).dual_objective_
    assert not any(shrunk)
    fit_right(model.set_params(shrinking=True), X, y)
    assert any(shrunk)
    assert_allclose(model.dual_objective_, objective, rtol=1e-3)


@pytest.mark.parametrize(
    "model",
    [*(kind() for kind in FIVE), SVC(loss="logistic"), SVC(loss="exponential")],
    ids=repr,
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_equal_rows_are_merged_and_shared_out_again(model, layout, device, monkeypatch):
    random, rows = np.random.default_rng(0), normal(200, 4)
    repeats, weights = random.integers(200, size=1000), random.choice([0, 0.3, 1, 2], 1000)
    X, y = layout(rows[repeats]), targets(model, rows, classes=3)
    monkeypatch.setattr(plan, "hold", mock.Mock(wraps=plan.hold))
    fit_right(model.set_params(device=device), X, None if y is None else y[repeats], weights)
    assert sum(row_set.size for row_set in plan.hold.call_args.args[1]) <= 200
    assert_array_equal(oracle.dense(model.support_vectors_), rows[repeats][model.support_])


def test_a_tolerance_beyond_float32_climbs_to_float64(device, monkeypatch):
    held = record(monkeypatch, plan, "hold")
    fit_right(SVC(tol=1e-9, device=device), WIDE[:, :40], labels(ROWS))
    assert held[0].itemsize == 4


@pytest.mark.parametrize(
    ("model", "X", "classes"),
    [
        (SVC(probability=True, random_state=0), WIDE, 3),
        (SVC(kernel_matrix="full"), WIDE, 2),
        (SVC(C=30), normal(5000, 8), 2),
        (SVC(kernel="linear", C=10), normal(3000, 30), 2),
        (SVC(loss="logistic"), ROWS, 3),
        (SVR(), sparse.csr_array(WIDE[:, :60].clip(1) - 1), None),
    ],
    ids=["cached", "full", "blocked", "linear", "logistic", "sparse"],
)
def test_the_thread_count_changes_no_bit(model, X, classes, device, monkeypatch):
    y, results = targets(model, oracle.dense(X), classes), []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("GPUSVM_NUM_THREADS", threads)
        model.set_params(cache_size=12, device=device).fit(X, y)
        parts = model.dual_coef_, model.intercept_, scores(model, X), getattr(model, "probA_", 0)
        results.append([oracle.dense(part).tobytes() for part in parts])
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("kernel", [RBF(), Laplacian(), Polynomial(coef0=1)], ids=repr)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("C", "offset"), [(1, 0), (1000, 30)])
def test_scores_are_within_tol_of_float64_even_for_outliers(kernel, layout, C, offset, device):
    X = WIDE[:, :40] / 3 + (0 if isinstance(kernel, Polynomial) else offset)
    X[::200, 0] = 99
    model = SVR(kernel=kernel, C=C, device=device).fit(layout(X[:600]), targets(SVR(), ROWS[:600]))
    X[1::200] *= 50
    exact = oracle.kernel_function(model.kernel_, X)(X, model.support_vectors_)
    exact = exact @ oracle.dense(model.dual_coef_)[0] + model.intercept_
    assert_allclose(model.predict(layout(X)), exact, atol=model.tol, rtol=1e-10)


def test_a_cached_kernel_function_gives_the_same_bits_on_any_threads(monkeypatch):
    def kernel(A, B):  # As with BLAS, the last digits depend on the shape of the call.
        return oracle.kernel_matrix(A, B, gamma=0.1) * (1 + len(A) % 7 * 1e-15)

    rows = normal(2000, 4)
    model, results = SVC(kernel=kernel, cache_size=10, device="cpu"), []
    for threads in ("1", "8"):
        monkeypatch.setenv("GPUSVM_NUM_THREADS", threads)
        results.append(model.fit(rows, labels(rows, 3)).dual_coef_)
    assert_array_equal(*results)


@pytest.mark.parametrize(("noisy", "storage"), [(False, CachedGram), (True, FullGram)])
@pytest.mark.parametrize("classes", [2, 4])
def test_few_support_vectors_get_a_cache_and_many_the_matrix(noisy, storage, classes, monkeypatch):
    monkeypatch.setattr(plan, "SMALLEST_ASKED", 0)
    monkeypatch.setattr(plan, "SHORTEST_ASKED_FILL", 0)
    held = record(monkeypatch, plan, "hold")
    y = labels(normal(len(ROWS), 6, seed=5), classes)
    fit_right(SVC(device="cpu"), WIDE if noisy else WIDE + 3 * normal(classes, 256, seed=2)[y], y)
    assert type(held[-1]) is storage


@pytest.fixture
def as_if_large(monkeypatch):
    """Make every fit ask its samples. Returns lists of the matrices held and the samples solved."""
    for name in ("SMALLEST_ASKED", "SHORTEST_ASKED_FILL", "LARGEST_SMALL_PROBLEM"):
        monkeypatch.setattr(plan, name, 0)
    monkeypatch.setattr(pilot, "ROWS", 100)
    return record(monkeypatch, plan, "hold"), record(monkeypatch, pilot, "train")


@pytest.mark.parametrize(
    ("model", "storage"),
    [
        (SVR(epsilon=2), CachedGram),
        (SVR(epsilon=0.001), FullGram),
        (NuSVR(nu=0.05), CachedGram),
        (NuSVR(nu=0.9), FullGram),
        (OneClassSVM(nu=0.05), CachedGram),
        (OneClassSVM(nu=0.6), FullGram),
    ],
    ids=str,
)
def test_a_large_problem_gets_the_matrix_if_two_samples_say_so(model, storage, as_if_large):
    held, samples = as_if_large
    fit_right(clone(model).set_params(device="cpu"), WIDE, targets(model, ROWS))
    assert type(held[-1]) is storage
    assert len(samples) == (2 if storage is FullGram else 1)


@pytest.mark.parametrize("limit", [{"max_iter": 10**6}, {"max_time": 600}], ids=str)
def test_a_fit_with_a_limit_does_no_long_work_before_its_rounds(limit, as_if_large):
    held, samples = as_if_large
    fit_right(OneClassSVM(nu=0.6, device="cpu", **limit), WIDE, None)
    assert [type(gram) for gram in held] == [CachedGram]
    assert not samples


def test_rare_classes_do_not_outvote_large_ones_with_few_support_vectors(as_if_large, monkeypatch):
    monkeypatch.setattr(plan, "MUCH_REUSE", np.inf)
    y = np.arange(len(WIDE)) % 2
    y[:18] = 2 + np.arange(18) // 3
    fit_right(SVC(device="cpu"), WIDE + 3 * normal(8, 256, seed=2)[y], y)
    assert type(as_if_large[0][-1]) is CachedGram
