"""What every Gram matrix must do, however it holds its values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpusvm import SVC
from gpusvm.backends.base import Lists
from gpusvm.backends.select import choose_backend
from gpusvm.gram import plan
from gpusvm.gram.cached import CachedGram
from gpusvm.gram.rounding import noise
from gpusvm.gram.scores import Sums
from gpusvm.gram.sources import TrainingRows
from gpusvm.gram.stored import FullGram
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid
from tests import oracle
from tests.estimators.examples import labels, normal

X = normal(130, 40).clip(0)
K = oracle.kernel_matrix(X, X, gamma=0.05)
ALL = np.arange(130)
BANDS = [ALL[1::2], ALL[::2]]


@pytest.fixture
def backend(device):
    backend = choose_backend(device, 0)
    with backend.active():
        yield backend


def computed(backend, rows=X, kernel=None):
    kernel = RBF(0.05) if kernel is None else kernel
    return TrainingRows(rows, kernel).source(backend, kernel, single=True, balanced=False).gram


def times(gram, rows, columns, weights, precision=0):
    return gram.times(Lists.of(rows), Lists.of(columns), weights, precision)


WAYS = {
    "dense": computed,
    "sparse": lambda backend: computed(backend, sparse.csr_array(X)),
    "full": lambda backend: FullGram(computed(backend), np.concatenate(BANDS)),
    "cached": lambda backend: CachedGram(computed(backend), BANDS, 130),
    "cramped": lambda backend: CachedGram(computed(backend), BANDS, 7),
    "precomputed": lambda backend: computed(backend, K, "precomputed"),
    "callable": lambda backend: computed(backend, ALL, lambda i, j: K[np.ix_(i, j)]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", [(130, 130), (1, 97), (97, 1), (50, 23), (9, 0)], ids=str)
def test_blocks_and_products(way, shape, backend):
    gram, random = WAYS[way](backend), np.random.default_rng(0)
    rows, columns = (random.permutation(130)[:size] for size in shape)
    weights, expected = random.normal(size=(2, shape[1])), K[np.ix_(rows, columns)]
    for precision in [*range(gram.precisions), "economised"]:
        if precision == "economised":
            gram.economise()
            precision = 0
        atol = 1e-5 if precision == 0 and gram.itemsize == 4 else 1e-13
        assert_allclose(backend.to_host(gram.block(rows, columns, precision)), expected, atol=atol)
        assert_allclose(gram.host_block(rows, columns, precision), expected, atol=1e-13)
        product = times(gram, rows, columns, weights[0], precision)
        assert_allclose(product, expected @ weights[0], atol=atol, strict=True)
    cut = shape[1] // 3
    sums = gram.sums(rows, columns, weights, np.array([0, cut, shape[1]]), 0)
    parts = [expected[:, span] @ weights[:, span].T for span in (np.s_[:cut], np.s_[cut:])]
    assert_allclose(backend.to_host(sums), np.stack(parts, axis=1), atol=1e-5)


def test_a_cache_computes_each_value_once_and_changes_no_bit(backend, monkeypatch):
    source, asked = computed(backend), []
    blocks, weights = source.blocks, normal(130, 1).ravel()
    spy = lambda i, j, *rest: (asked.append(i.sizes @ j.sizes), blocks(i, j, *rest))  # noqa: E731
    monkeypatch.setattr(source, "blocks", spy)
    gram, rows = CachedGram(source, BANDS, 130), np.concatenate(BANDS)
    times(gram, rows, ALL[:40], weights[:40])
    first, second = (times(gram, rows, ALL, weights) for _ in range(2))
    assert sum(asked) == 130 * 130
    assert_array_equal(first, second)
    assert_array_equal(first, times(CachedGram(source, BANDS, 130), rows, ALL, weights))

    cramped = CachedGram(source, BANDS, 50)
    for some in (ALL[:40], ALL[30:70], ALL[:40]):  # Each replaces the pages of the last.
        assert_array_equal(*(times(each, rows, some, weights[some]) for each in (cramped, gram)))


@pytest.mark.parametrize("way", WAYS)
def test_several_problems_in_one_call(way, backend):
    gram, random = WAYS[way](backend), np.random.default_rng(0)
    rows = [np.concatenate(BANDS), ALL[:0], BANDS[1], random.permutation(130)[:20]]
    columns = [ALL[:5], ALL[:3], ALL[:0], ALL[3:7]]
    lists = [
        Lists.of(np.concatenate(each), np.cumsum([0, *map(len, each)])) for each in (rows, columns)
    ]
    blocks, weights = (
        [K[np.ix_(*pair)] for pair in zip(rows, columns, strict=True)],
        normal(12, 1)[:, 0],
    )
    expected = [
        block @ weights[span] for block, span in zip(blocks, lists[1].slices(), strict=True)
    ]
    assert_allclose(gram.times(*lists, weights, 0), np.concatenate(expected), atol=1e-5)
    out = backend.empty(sum(block.size for block in blocks), gram.dtype(0))
    gram.blocks(*lists, 0, out)
    assert_allclose(backend.to_host(out), np.concatenate(blocks, axis=None), atol=1e-5)


@pytest.mark.parametrize(
    "kernel",
    [RBF(0.05), Laplacian(0.2), Laplacian(0.05, metric="manhattan"), Polynomial(3, 0.1, 1),
     Sigmoid(0.05), RBF(0.05) * Polynomial(2, 0.1) + Linear()],
    ids=["rbf", "laplacian", "manhattan", "polynomial", "sigmoid", "composite"],
)  # fmt: skip
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 100])
def test_the_rounding_estimate_covers_every_row(kernel, layout, offset, backend):
    rows, weights = X + offset, 1000 * normal(130, 1, seed=1).ravel()
    rows[:3, 0] = 999
    gram = computed(backend, layout(rows), kernel)
    K = oracle.kernel_function(kernel, rows)(rows, rows)
    exact, slack = K @ weights, 1e-14 * np.abs(K) @ np.abs(weights)
    for precision in range(gram.precisions):
        errors = np.abs(times(gram, ALL, ALL, weights, precision) - exact)
        assert (errors <= noise(*gram.rounding(precision), weights) + slack).all()
    sums = Sums(gram, ALL, weights[np.newaxis], np.array([0, 130]), 0.01, checked=16).accurate(ALL)
    assert (np.abs(sums.ravel() - exact) <= 0.01 + slack).all()


def test_cheap_values_are_not_stored_unless_that_is_asked_for():
    source = computed(choose_backend("cpu", 0), normal(5000, 2))
    row_sets = [np.arange(5000)]
    assert plan.hold(source, row_sets, np.array([5000]), "auto", None) is source
    assert isinstance(plan.hold(source, [ALL], np.array([130]), "full", None), FullGram)


def test_dear_values_are_stored_as_the_budget_allows():
    source, row_sets = computed(choose_backend("cpu", 0), normal(4000, 500)), [np.arange(4000)]
    assert isinstance(plan.hold(source, [ALL], np.array([130]), "auto", None), FullGram)
    assert (
        0
        < plan.hold(source, row_sets, np.array([4000]), "auto", 30).capacity * 4000 * 4
        <= 30 * 2**20
    )
    assert plan.hold(source, row_sets, np.array([4000]), "auto", 0.01) is source
    assert plan.hold(source, row_sets, np.array([4000]), "blocked", None) is source


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("entry", [1e13, 1e15, -1e20, 1e40])
def test_a_row_that_overflows_only_float32_is_predicted_in_float64(classes, entry, device):
    rows = normal(1500, 8)
    model = SVC(kernel="poly", device=device).fit(rows[:700], labels(rows[:700], classes))
    rows[5, 2] = entry
    found = model.predict(rows)
    assert_array_equal(found, model.set_params(precision="float64").predict(rows))
