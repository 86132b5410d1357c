"""Large inputs and small budgets. Memory is counted by tracemalloc, which sees NumPy's arrays."""

import gc
import itertools
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpusvm import SVC
from gpusvm.backends.base import Lists
from gpusvm.backends.select import choose_backend
from gpusvm.gram.computed import ComputedGram
from gpusvm.gram.stored import FullGram
from gpusvm.solver.shrinking import ActiveVariables
from tests import oracle
from tests.estimators.examples import fit_right, labels, normal

MB = 2**20
#: Blocks, tiles and working sets, which no budget counts.
WORKSPACE = 100 * MB


@contextmanager
def memory(peak=np.inf, kept=np.inf):
    """Assert how many bytes the block allocates at once, and leaves behind with no collector."""
    gc.disable()
    tracemalloc.start()
    try:
        yield
        at_end, most = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert most < peak
    assert at_end < kept


def separable(count, features):
    X = normal(count, features)
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 2, -2)
    return X, y


@pytest.mark.large
def test_millions_of_rows_take_the_data_and_a_few_vectors(device):
    X, y = separable(2_200_000, 2)
    model = SVC(gamma=0.02, C=10, cache_size=200, device=device)
    model.fit(X[:5000], y[:5000])  # Compiling takes memory too.
    with memory(peak=X.nbytes + 40 * 8 * len(X), kept=MB):
        model.fit(X, y)
    assert oracle.true_gap(model, X, y) <= 2 * model.tol


@pytest.mark.large
def test_half_a_million_rows_train_in_blocks(device):
    X, y = separable(500_000, 20)
    model = SVC(gamma=0.002, C=10, cache_size=200, device=device).fit(X[:5000], y[:5000])
    with memory(peak=X.nbytes + 200 * MB + WORKSPACE):
        assert model.fit(X, y).score(X, y) == 1


def test_a_full_matrix_is_indexed_beyond_32_bits(tmp_path):
    """The matrix is a file of holes, so only the rows that are written take any room."""
    count, backend = 50_000, choose_backend("cpu", 0)
    matrix = np.memmap(tmp_path / "matrix", np.float32, "w+", shape=(count, count))
    matrix[-2:] = normal(2, count)
    source = SimpleNamespace(backend=backend, precisions=1, itemsize=4, block_cost=1, variation=0)
    gram, rows = FullGram(source, np.arange(count), np.asarray(matrix)), np.arange(count)
    assert_array_equal(gram.block(rows[-2:], rows[-9:], 0), matrix[-2:, -9:])
    weights = np.array([1.0, 2.0])
    assert_allclose(
        gram.times(Lists.of(rows), Lists.of(rows[-2:]), weights, 0), weights @ matrix[-2:]
    )


@pytest.mark.gpu
def test_a_full_matrix_of_over_two_billion_values(card):
    if choose_backend("cuda", 0).free_memory() < 12_000 * MB:
        pytest.skip("The GPU has too little memory.")
    X, y = separable(47_000, 2)
    fit_right(SVC(kernel_matrix="full", cache_size=9000, device="cuda"), X, y)


def test_a_full_matrix_that_cannot_fit_is_refused_with_the_sizes(monkeypatch):
    monkeypatch.delattr(ComputedGram, "blocks")
    with pytest.raises(ValueError, match=r"needs 3,814,\d+\.\d MB for 1,000,000 rows.*budget is"):
        SVC(kernel_matrix="full", device="cpu").fit(*separable(10**6, 2))


def wide_rows(count, width, seed):
    random = np.random.default_rng(seed)
    columns = random.integers(width, size=(count, 20))
    columns[:, :2] = 0, 1
    starts = 20 * np.arange(count + 1)
    X = sparse.csr_array((random.normal(size=20 * count), columns.ravel(), starts), (count, width))
    return X, labels(X.data.reshape(count, 20).copy())


@pytest.mark.large
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("width", [2_000_000, 2**40])
def test_very_wide_sparse_rows_are_never_made_dense(kernel, width, device):
    (X, y), (new, _) = wide_rows(2000, width, 0), wide_rows(100_000, width, 1)
    model = SVC(kernel=kernel, gamma=0.05, cache_size=20, device=device).fit(X, y)
    with memory(peak=20 * MB + 2 * WORKSPACE):
        found = model.fit(X, y).decision_function(new)
    both = sparse.vstack([X, new[-50:]], format="csr")
    both = sparse.csr_array(
        (both.data, np.unique(both.indices, return_inverse=True)[1], both.indptr)
    )
    assert oracle.true_gap(model, both[:2000], y, expand=True) <= 2 * model.tol
    values = oracle.kernel_matrix(both[2000:], both[model.support_], kernel, 0.05, expand=True)
    assert_allclose(
        found[-50:], values @ model.dual_coef_.toarray()[0] + model.intercept_, atol=1e-3
    )


@pytest.mark.large
@pytest.mark.parametrize("options", [{}, {"probability": True}, {"max_iter": 5}], ids=str)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fits_leave_nothing_behind_with_the_collector_off(options, device):
    X, count = normal(100, 300), 10 if options else 200
    model, y = SVC(device=device, **options), labels(X, 3)
    model.fit(X, y).predict(X)
    with memory(kept=2 * X.nbytes):
        for _ in range(count):
            model.fit(X, y).predict(X)


@pytest.mark.large
def test_hundreds_of_classes(device):
    y = np.arange(1200) // 4
    X = 10 * normal(300, 10)[y] + normal(1200, 10, seed=1)
    model = SVC(device=device).fit(X, y)
    assert model.converged_.sum() == 300 * 299 // 2
    assert model.score(X[::10], y[::10]) == 1


def test_a_label_for_each_row_is_refused():
    with pytest.raises(ValueError, match="Is this a regression"):
        SVC().fit(normal(47_000, 2), np.arange(47_000))


@pytest.mark.large
@pytest.mark.parametrize("cache_size", [0.01, 12, 34, 1e6])
def test_any_budget_is_right_and_little_more_work_than_recomputing(cache_size, monkeypatch):
    rows, values = normal(3000, 6), []
    X, y = rows @ normal(6, 300, seed=1), labels(rows)
    for name, original in [("blocks", ComputedGram.blocks), ("products", ComputedGram.products)]:

        def counted(gram, rows, columns, *rest, compute=original):
            values.append(getattr(rows, "rows", rows).sizes @ columns.sizes)
            return compute(gram, rows, columns, *rest)

        monkeypatch.setattr(ComputedGram, name, counted)
    SVC(kernel_matrix="blocked", device="cpu").fit(X, y)
    recomputing, full = sum(values), 3000**2 * 4
    values.clear()
    with memory(peak=min(cache_size * MB, full) + X.nbytes + WORKSPACE / 2):
        model = SVC(cache_size=cache_size, device="cpu").fit(X, y)
    assert sum(values) <= 1.5 * recomputing
    assert oracle.true_gap(model, X, y, expand=True) <= 2 * model.tol


@pytest.mark.large
def test_a_callable_is_called_in_blocks(device):
    (X, y), sizes = separable(20_000, 3), []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return oracle.kernel_matrix(A, B, gamma=0.1)

    model = SVC(kernel=kernel, cache_size=200, device=device).fit(X[:99], y[:99])
    with memory(peak=200 * MB + WORKSPACE):
        assert model.fit(X, y).score(X, y) == 1
    assert max(sizes) * 8 <= 32 * MB
    assert oracle.true_gap(model, X, y) <= 2 * model.tol


@pytest.mark.large
@pytest.mark.parametrize("kernel_matrix", ["full", "auto", "blocked"])
@pytest.mark.usefixtures("small_rounds")
def test_a_fit_that_runs_out_of_memory_goes_on_with_less(kernel_matrix, device, monkeypatch):
    rows, updates, update = normal(1500, 6), itertools.count(), ActiveVariables.update

    def failing(*arguments):
        if next(updates) == 1:
            raise MemoryError
        update(*arguments)

    monkeypatch.setattr(ActiveVariables, "update", failing)
    X = rows @ normal(6, 300, seed=1)
    fit_right(SVC(kernel_matrix=kernel_matrix, device=device), X, labels(rows), expand=True)
    assert next(updates) > 2
