"""Fits along a chain: what they keep from one another, and that each is still exact."""

import numpy as np
import pytest

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SearchCV
from gpusvm.gram.computed import ComputedGram
from gpusvm.solver.workspace import Workspace
from tests import oracle
from tests.estimators.examples import labels, normal, signal

X = normal(700, 4)
TRAIN, TEST = np.arange(131, 700), np.arange(131)
NOISY = signal(X) + np.random.default_rng(1).normal(0, 0.3, len(X))
TWO, THREE = labels(X), labels(X, 3)
C = {"C": [0.1, 1, 10, 100]}


def assert_keeps_the_promise(svm, grid, y):
    def judge(model, rows, _):
        exact = model.to_sklearn()
        method = "predict" if y is NOISY else "decision_function"
        error = np.abs(getattr(model, method)(rows) - getattr(exact, method)(rows)).max()
        return {"gap": np.max(oracle.true_gap(model, X[TRAIN], y[TRAIN])), "error": error}

    search = SearchCV(
        svm, grid, cv=[(TRAIN, TEST)], scoring=judge, refit=False, error_score="raise"
    )
    results = search.fit(X, y).cv_results_
    assert results["mean_test_gap"].max() <= 2 * svm.tol
    assert results["mean_test_error"].max() <= svm.tol


@pytest.mark.parametrize(
    ("svm", "grid", "y"),
    [
        (SVC(), C, TWO),
        (SVC(shrinking=False), C, TWO),
        (SVC(kernel="poly", coef0=1), C, TWO),
        (SVC(decision_function_shape="ovo"), C, THREE),
        (NuSVC(), {"nu": [0.4, 0.5, 0.6]}, TWO),
        (SVR(), C, NOISY),
        (SVR(epsilon=0), C, NOISY),
        (SVR(), {"epsilon": [0.01, 0.1, 0.5]}, NOISY),
        (NuSVR(), C, NOISY),
        (OneClassSVM(), {"nu": [0.5, 0.7]}, TWO),
    ],
    ids=lambda each: "" if isinstance(each, np.ndarray) else str(each),
)
@pytest.mark.usefixtures("small_rounds")
def test_fits_on_a_resident_block(svm, grid, y, device, spy):
    asked = spy(Workspace, "resident")
    assert_keeps_the_promise(svm.set_params(device=device), grid, y)
    assert bool(asked) == (device == "cpu")  # A GPU would have to copy it to the host.


@pytest.mark.usefixtures("small_rounds")
def test_a_resident_block_is_computed_once_and_spares_the_updates(spy):
    blocks, sums = spy(ComputedGram, "blocks"), spy(ComputedGram, "sums")
    products = spy(ComputedGram, "products")
    SearchCV(SVC(precision="float64"), C, cv=[(TRAIN, TEST)], refit=False).fit(X, TWO)
    assert sum(rows.items.size >= TRAIN.size for _, rows, *_ in blocks) == 1
    assert [rows.size for _, rows, *_ in sums] == [TEST.size] * 4
    assert not products


@pytest.mark.parametrize(
    ("svm", "grid", "y"),
    [
        (SVC(cache_size=10), C, TWO),
        (SVC(kernel_matrix="blocked"), C, TWO),
        (SVC(kernel="linear"), C, TWO),
        (SVC(), {"gamma": [0.1, 1]}, TWO),
        (SVC(), C, np.quantile(NOISY, 0.9) < NOISY),
    ],
    ids=["small budget", "blocked", "linear", "no chain", "a rare class"],
)
@pytest.mark.usefixtures("small_rounds")
def test_no_block_is_resident_where_it_may_not_be_or_cannot_pay(svm, grid, y, spy):
    asked = spy(Workspace, "resident")
    assert_keeps_the_promise(svm, grid, y)
    assert not asked


@pytest.mark.usefixtures("small_rounds")
def test_a_chain_goes_on_without_the_memory_for_its_block(monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(MemoryError())
        raise refusals[-1]

    monkeypatch.setattr(Workspace, "resident", refuse)
    assert_keeps_the_promise(SVC(), C, TWO)
    assert len(refusals) == 1


@pytest.mark.parametrize("values", [[1e-15, 10], np.logspace(-16, 1, 18)], ids=["leap", "steps"])
@pytest.mark.parametrize("in_rounds", [False, True])
def test_errors_carried_from_a_tiny_c_have_not_lost_their_digits(values, in_rounds, request):
    if in_rounds:
        request.getfixturevalue("small_rounds")
    assert_keeps_the_promise(SVC(precision="float64"), {"C": values}, TWO)
