"""What every backend promises, checked against naive float64."""

import functools

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from gpusvm.backends.base import Lists, Points
from gpusvm.backends.rows import Rows
from gpusvm.backends.select import CPU, choose_backend
from gpusvm.formula import DOT, lower
from gpusvm.host.jit import read_only
from tests.backends.formulas import EVERYTHING, FORMULAS
from tests.standin.cupy import machine

#: Widths and densities that lead the CUDA backend along each of its ways through the features.
LAYOUTS = {"dense": (37, None), "sparse": (37, 0.3), "wide": (4100, 0.004)}
PRECISION = {np.float32: 2e-5, np.float64: 1e-13}
COUNT = 150
EMPTY = np.empty(0, np.int64)


@pytest.fixture
def backend(device):
    backend = choose_backend(device, 0)
    with backend.active():
        yield backend


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class Case:
    """Two sets of rows on a backend, and a formula's true values between them."""

    def __init__(self, backend, name, layout, dtype, direct=True, same=False):
        rng, (width, density) = np.random.default_rng(1), LAYOUTS[layout]
        self.backend, self.dtype, self.precision = backend, dtype, PRECISION[dtype]
        X = rng.normal(size=(2 * COUNT, width)).astype(np.float32).astype(float) / 4
        if density:
            X *= rng.random(X.shape) < density
            X[::3, [0, -1]], X[::17] = 0.5, 0  # The first and last feature; empty rows.
        factors = rng.uniform(0.5, 2, (2, 2 * COUNT))
        parts = [np.s_[:COUNT], np.s_[:COUNT] if same else np.s_[COUNT:]]
        self.left, self.right = (
            Rows(backend, sparse.csr_array(X[at]) if density else X[at], factors[:, at].copy())
            for at in parts
        )
        self.right = self.left if same else self.right
        formula, truth = FORMULAS[name]
        self.program, (x, z) = lower(formula, direct), (X[at] for at in parts)
        scales = np.outer(factors[1, parts[0]], factors[1, parts[1]])
        self.truth = truth(x @ z.T, cdist(x, z, "sqeuclidean"), cdist(x, z, "cityblock"), scales)

    def sides(self, rows, columns):
        left, right = self.left.points(self.dtype), self.right.points(self.dtype)
        return left, Lists.of(rows), right, Lists.of(columns)

    def block(self, rows, columns):
        out = self.backend.xp.empty((rows.size, columns.size), self.dtype)
        self.backend.blocks(self.program, *self.sides(rows, columns), [out])
        return self.backend.to_host(out)

    def times(self, rows, columns, weights, edges):
        left, _, right, _ = self.sides(rows, columns)
        sums = self.backend.sums(self.program, left, rows, right, columns, weights, np.array(edges))
        return self.backend.to_host(sums)

    def linear_products(self, rows, columns, weights):
        parts = self.backend.linear_products(self.left.points(self.dtype), rows, columns, weights)
        return self.backend.to_host(parts).sum(axis=0)


def pick(backend, matrix, rows, columns):
    out = backend.xp.empty((rows.size, columns.size), matrix.dtype)
    backend.pick(matrix, None, Lists.of(rows), Lists.of(columns), [out])
    return backend.to_host(out)


def add_rows(backend, matrix, slots, weights, positions, exact=False):
    parts = backend.stored_products([matrix], Lists.of(positions), Lists.of(slots), weights, exact)
    return backend.to_host(parts).sum(axis=0)


@pytest.mark.parametrize(
    ("name", "layout", "dtype", "direct"),
    [
        *((name, "dense", np.float32, True) for name in FORMULAS),
        *((EVERYTHING, layout, np.float64, True) for layout in LAYOUTS),
        *(("rbf", layout, np.float32, False) for layout in LAYOUTS),
        ("rbf", "wide", np.float64, False),
    ],
)
def test_values_are_right_symmetric_and_the_same_in_every_call(
    backend, rng, name, layout, dtype, direct
):
    case, everyone = Case(backend, name, layout, dtype, direct), np.arange(COUNT)
    rows, columns = rng.integers(COUNT, size=131), rng.integers(COUNT, size=70)
    values = case.block(rows, columns)
    truth = case.truth[np.ix_(rows, columns)]
    np.testing.assert_allclose(values, truth, rtol=case.precision, atol=case.precision)
    np.testing.assert_array_equal(case.block(rows[5:8], columns[::-1].copy()), values[5:8, ::-1])
    np.testing.assert_array_equal(case.times(rows, columns, np.eye(70), [0, 70])[:, 0], values)
    square = Case(backend, name, layout, dtype, direct, same=True).block(everyone, everyone)
    np.testing.assert_array_equal(square, square.T)


@pytest.mark.parametrize("count", [1, 128, 129, 193, 421])
def test_one_triangle_gives_the_whole_block(backend, rng, count):
    case, rows = (
        Case(backend, "rbf", "dense", np.float32, same=True),
        rng.integers(COUNT, size=count),
    )
    np.testing.assert_array_equal(case.block(rows, rows), case.block(rows, rows.copy()))


def test_float32_values_are_summed_to_44_bits_whatever_each_lists_weights(backend, rng):
    case, sizes = Case(backend, "rbf", "dense", np.float32), np.array([1e-60, 1, 1e60])
    rows = Lists.of(np.arange(COUNT), np.arange(4) * COUNT // 3)
    columns = Lists.of(rng.integers(COUNT, size=900), np.arange(4) * 300)
    weights, values = (
        sizes.repeat(300) * rng.normal(size=900),
        case.block(rows.items, columns.items),
    )
    left, _, right, _ = case.sides(EMPTY, EMPTY)
    stored, slots = backend.to_device(values.T.copy()), columns._replace(items=np.arange(900))
    values = values * (np.arange(COUNT)[:, np.newaxis] // (COUNT // 3) == np.arange(900) // 300)
    for parts in (
        backend.products(case.program, left, rows, right, columns, weights),
        backend.stored_products([stored], rows, slots, weights, exact=False),
    ):
        off = np.abs(backend.to_host(parts).sum(axis=0) - values @ weights)
        assert (off < 2.0**-44 * (values @ np.abs(weights))).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("count", "edges"),
    [(1, [0, 700]), (1100, [0, 129]), (130, [0, 0, 1, 65, 65, 300]), (3, [2, 200, 330])],
)
@pytest.mark.parametrize("sums", [3, 21])
def test_sums_are_float64_by_segment_and_repeatable(backend, rng, layout, count, edges, sums):
    case = Case(backend, "rbf", layout, np.float32, direct=False)
    rows, columns = rng.integers(COUNT, size=count), rng.integers(COUNT, size=edges[-1])
    weights, values = rng.normal(size=(sums, columns.size)), case.block(rows, columns).astype(float)
    spans = map(slice, edges, edges[1:])
    expected = np.stack([values[:, span] @ weights[:, span].T for span in spans], axis=1)
    sums = case.times(rows, columns, weights, edges)
    np.testing.assert_allclose(sums, expected, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(sums, case.times(rows, columns, weights, edges))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nothing_in_gives_nothing_or_zeros_out(backend, layout):
    case, some = Case(backend, "rbf", layout, np.float64, direct=False), np.arange(3)
    assert case.block(EMPTY, some).shape == (0, 3)
    assert case.block(some, EMPTY).shape == (3, 0)
    assert case.times(EMPTY, some, np.ones((1, 3)), [0, 3]).shape == (0, 1, 1)
    assert case.times(some, EMPTY, np.ones((1, 0)), [0]).shape == (3, 0, 1)
    assert case.times(some, EMPTY, np.ones((1, 0)), [0, 0]).tolist() == [[[0]]] * 3
    none, three = Lists.of(EMPTY), Lists.of(some)
    assert case.linear_products(three, none, np.ones(0)).tolist() == [0, 0, 0]
    assert case.linear_products(none, three, np.ones(3)).shape == (0,)


def test_sparse_rows_without_any_entry(backend):
    points = Rows(backend, sparse.csr_array((2, 50)), np.empty((0, 2))).points(np.float64)
    rows, out = Lists.of(np.arange(2)), backend.empty(4, np.float64)
    backend.blocks(lower(DOT, True), points, rows, points, rows, out)
    assert not backend.to_host(out).any()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("count", [1, 400])
@pytest.mark.parametrize("workspace", [2**23, 1])
def test_linear_products(backend, rng, layout, count, workspace, monkeypatch):
    monkeypatch.setattr("gpusvm.backends.cuda.WORKSPACE_ENTRIES", workspace)
    case = Case(backend, "linear", layout, np.float64, same=True)
    rows = Lists.of(rng.integers(COUNT, size=99), np.array([0, 90, 99]))
    columns = Lists.of(rng.integers(COUNT, size=count + 3), np.array([0, 3, count + 3]))
    weights = rng.normal(size=count + 3)
    expected = [
        case.truth[np.ix_(rows.items[down], columns.items[across])] @ weights[across]
        for down, across in zip(rows.slices(), columns.slices(), strict=True)
    ]
    found = case.linear_products(rows, columns, weights)
    np.testing.assert_allclose(found, np.concatenate(expected), rtol=0, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_picking_and_adding_stored_rows(backend, rng, dtype):
    matrix = rng.normal(size=(40, 700)).astype(dtype)
    slots, positions = rng.integers(40, size=21), np.flatnonzero(rng.random(700) < 0.6)
    stored, weights = backend.to_device(matrix), rng.normal(size=21)
    picked = pick(backend, stored, slots, positions)
    np.testing.assert_array_equal(picked, matrix[slots][:, positions], strict=True)
    assert pick(backend, stored, slots, EMPTY).shape == (21, 0)
    found = add_rows(backend, stored, slots, weights, positions, exact=True)
    np.testing.assert_allclose(found, weights @ picked, rtol=0, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 7, 32, 33, 64, 95, 700])
def test_a_sum_of_rows_does_not_depend_on_the_other_positions(backend, rng, dtype, width):
    matrix, every = rng.normal(size=(9, width)).astype(dtype), np.arange(width)
    slots, weights = np.array([8, 0, 3, 3, 1, 8]), rng.normal(size=6)
    add = functools.partial(add_rows, backend, backend.to_device(matrix), slots, weights)
    whole = add(every)
    np.testing.assert_allclose(whole, weights @ matrix[slots], rtol=0, atol=1e-13)
    for some in (every[1:], every[:-1], every[-3:], every[::3], every[::20], every[width // 2 :]):
        np.testing.assert_array_equal(add(some.copy()), whole[some])


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("dtype", PRECISION)
def test_many_blocks_are_each_block_alone(backend, rng, layout, dtype):
    case, sides = Case(backend, "rbf", layout, dtype, False, same=True), np.array([1, 70, 16, 130])
    rows = np.concatenate([rng.integers(COUNT, size=100), np.arange(117)])
    whole, points = case.block(*[np.arange(COUNT)] * 2), case.left.points(dtype)
    expected = [whole[np.ix_(run, run)].ravel() for run in np.split(rows, sides.cumsum()[:-1])]
    computed, picked = (backend.empty(int(sides @ sides), dtype) for _ in range(2))
    lists, places = Lists.of(rows, np.append(0, sides.cumsum())), np.arange(COUNT)[::-1].copy()
    backend.blocks(case.program, points, lists, points, lists, computed)
    backend.pick(backend.to_device(whole[::-1, ::-1]), places, lists, lists, picked)
    for found in (computed, picked):
        np.testing.assert_array_equal(backend.to_host(found), np.concatenate(expected))


@pytest.mark.parametrize("dtype", PRECISION)
@pytest.mark.parametrize("shape", ["symmetric", "tall", "thin", "unaligned"])
def test_a_block_written_past_the_caches_is_the_same(rng, dtype, shape, monkeypatch):
    case, some = Case(CPU, "rbf", "dense", dtype, False, same=True), rng.integers(COUNT, size=432)
    rows = {"tall": some[:301].copy(), "thin": some[:37].copy()}.get(shape, some)
    columns = some[:-3] if shape == "unaligned" else some
    expected, (points, *_) = case.block(rows, columns), case.sides(rows, columns)
    monkeypatch.setattr("gpusvm.backends.cpu.STREAMED_BYTES", 0)
    room = CPU.empty(expected.size + 64, dtype)
    room[:] = -1
    out = room[: expected.size].reshape(expected.shape)
    CPU.blocks(case.program, points, Lists.of(rows), points, Lists.of(columns), [out])
    np.testing.assert_array_equal(out, expected)
    assert (room[expected.size :] == -1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pick_into_part_of_a_block(rng, dtype):
    matrix = rng.normal(size=(40, 300)).astype(dtype)
    # Runs, shuffled runs whose ends look like those of one, and strays.
    columns = np.concatenate([np.arange(7, 199), rng.integers(300, size=37)])
    columns[[66, 69]] = columns[[69, 66]]
    rows, targets = rng.integers(40, size=7), np.array([0, 1, 3, 4, 5, 8, 10])
    out, expected = np.zeros((12, 240), dtype), np.zeros((12, 240), dtype)
    expected[targets, 5:234] = matrix[rows][:, columns]
    CPU.pick_into(matrix, rows, columns, out, 240 * targets + 5)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("given", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("centred", [False, True])
def test_dense_rows_subtract_before_rounding(backend, rng, given, dtype, centred):
    X = (1e4 + rng.normal(size=(70, 11))).astype(given)
    centre = X.mean(axis=0, dtype=float) if centred else None
    expected = (X - centre if centred else X).astype(dtype)
    for source in (X, backend.to_device(X)):
        values, on_device, norms = backend.dense_rows(source, dtype, centre)
        np.testing.assert_array_equal(backend.to_host(on_device), norms.astype(dtype), strict=True)
        np.testing.assert_array_equal(backend.to_host(values), expected, strict=True)
        np.testing.assert_allclose(norms, np.square(expected, dtype=float).sum(axis=1), 1e-14)
    assert backend.dense_rows(X[:0], dtype, centre)[2].shape == (0,)


def test_results_on_the_host_stay_as_they_were(backend):
    blocks = [backend.to_host(backend.xp.full((200, 200), float(k)), brief=True) for k in range(3)]
    assert [np.unique(block).tolist() for block in blocks] == [[0], [1], [2]]


def test_offsets_beyond_32_bits(backend, monkeypatch):
    monkeypatch.setattr(machine, "limit", 2**34)  # On the host, pages never touched take no room.
    try:
        matrix = backend.xp.zeros((2**15 + 1, 2**16), np.float32)
    except MemoryError:
        pytest.skip("no room for 8 GB")
    matrix[-1, 5] = 3
    last, fifth = np.array([2**15]), np.array([5])
    assert add_rows(backend, matrix, last, np.ones(1), fifth) == 3
    assert pick(backend, matrix, last, fifth) == 3

    none, norms = backend.to_device(EMPTY), backend.xp.zeros(len(matrix), np.float32)
    values, factors = read_only(matrix.reshape(-1)), backend.xp.empty((0, len(matrix)))
    points = Points(values, read_only(none.astype("i4")), read_only(none), 2**16, norms, factors)
    value = backend.xp.empty((1, 1), np.float32)
    backend.blocks(lower(DOT, True), points, Lists.of(last), points, Lists.of(last), [value])
    assert backend.to_host(value) == 9
