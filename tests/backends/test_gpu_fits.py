"""Whole fits on a GPU, held against the oracle and the CPU."""

import gc
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, free_gpu_memory
from gpusvm.backends import cuda
from gpusvm.backends.select import choose_backend
from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import RBF, Laplacian, Linear, Rescaled
from gpusvm.solver.shrinking import ActiveVariables
from tests import oracle, standin


def make_data(rows=300, features=6, classes=2):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, features)) + y[:, np.newaxis] * 1.5 / features**0.5, y


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def check(model, X, y, kernel=None):
    """The model keeps the promise, and scores as the CPU's does."""
    assert model.device_ == "cuda:0"
    assert oracle.true_gap(model, X, y, kernel=kernel).max() <= 2 * model.tol
    expected = scores(pickle.loads(pickle.dumps(model)).set_params(device="cpu"), X)
    np.testing.assert_allclose(scores(model, X), expected, atol=2 * model.tol)


def gaussian(A, B):
    return np.exp(-0.2 * cdist(A, B, "sqeuclidean"))


def shrinkage(X):
    return 1 / (1 + np.linalg.norm(X, axis=1))


def composite(A, B):
    rescaled = np.outer(shrinkage(A), shrinkage(B)) * (A @ B.T)
    return 2 * gaussian(A, B) + rescaled * np.exp(-0.1 * cdist(A, B, "cityblock"))


COMPOSITE = 2 * RBF(gamma=0.2) + Rescaled(Linear(), shrinkage) * Laplacian(
    gamma=0.1, metric="manhattan"
)


@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.parametrize("in_rounds", [False, True])
def test_every_estimator(gpu, estimator, in_rounds, request):
    if in_rounds:
        request.getfixturevalue("small_rounds")
    X, y = make_data(700)
    check(estimator(device=gpu).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "laplacian", gaussian, COMPOSITE])
def test_every_kernel(gpu, kernel):
    X, y = make_data(classes=3)
    model = SVC(kernel=kernel, gamma=0.05, device=gpu).fit(X, y)
    check(model, X, y, composite if kernel is COMPOSITE else None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("on_card", [False, True])
def test_a_precomputed_kernel(gpu, dtype, on_card):
    import cupy

    (X, y), model = make_data(classes=3), SVC(kernel="precomputed", device=gpu)
    K, place = gaussian(X, X).astype(dtype), cupy.asarray if on_card else np.asarray
    check(model.fit(place(K), y), K, y)
    np.testing.assert_allclose(scores(model, place(K)), scores(model, K), atol=1e-12)
    K[7, 290] += 0.01
    with pytest.raises(ValueError, match=r"not symmetric: K\[(7, 290|290, 7)\]"):
        model.fit(place(K), y)


def test_sparse_rows_on_the_gpu(gpu, request):
    X, y = make_data(features=60)
    X = sparse.csr_array(X.clip(1) - 1)
    if "standin" in request.fixturenames:
        given = standin.SparseMatrix(X)
    else:
        given = pytest.importorskip("cupyx.scipy.sparse").csr_matrix(X)
    model, expected = (SVC(device=gpu).fit(each, y) for each in (given, X))
    check(model, X, y)
    np.testing.assert_array_equal(scores(model, given), scores(expected, X))


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
@pytest.mark.usefixtures("small_rounds")
def test_shrinking(gpu, kind, monkeypatch):
    (X, y), shrink, shrunk = make_data(900, 3, classes=3), ActiveVariables.shrink, []
    monkeypatch.setattr("gpusvm.solver.pacing.SHRINK_PATIENCE", 0)
    monkeypatch.setattr(
        ActiveVariables, "shrink", lambda *a: shrunk.append(shrink(*a)) or shrunk[-1]
    )
    check(kind(device=gpu).fit(X, y), X, y)
    assert any(shrunk)


@pytest.mark.parametrize(
    "message",
    [
        "CUBLAS_STATUS_ALLOC_FAILED",
        "CUSOLVER_STATUS_ALLOC_FAILED",
        "CUDA_ERROR_OUT_OF_MEMORY: out of memory",
    ],
)
def test_a_library_without_memory_makes_the_fit_go_on_with_less(
    standin, caplog, monkeypatch, message
):
    import cupy

    (X, y), invert, failures = make_data(200, 3), cupy.linalg.inv, [RuntimeError(message)]
    choose_backend("cuda", 0)

    def failing(matrix):
        if failures:
            raise failures.pop()
        return invert(matrix)

    monkeypatch.setattr(cupy.linalg, "inv", failing)
    with caplog.at_level(logging.INFO, "gpusvm"):
        check(SVC(kernel="linear", C=1e4, device="cuda").fit(X, y), X, y)
    assert "out of memory" in caplog.text


def test_narrow_sparse_rows_are_priced_like_dense_ones(standin):
    backend, (X, _) = choose_backend("cuda", 0), make_data(features=120)
    with backend.active():
        costs = [
            TrainingRows(rows, RBF(0.1)).source(backend, RBF(0.1), True, True).gram.block_cost
            for rows in (X, sparse.csr_array(X.clip(1) - 1), sparse.eye_array(300, 10**5).tocsr())
        ]
    assert costs[0] == costs[1] > costs[2]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
@pytest.mark.parametrize(("features", "density"), [(60, 0.2), (3000, 0.003)])
def test_sparse_rows(gpu, kernel, features, density):
    X, y = make_data(features=features)
    X = sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < density))
    check(SVC(kernel=kernel, gamma=0.1, device=gpu).fit(X, y), X, y)


@pytest.mark.parametrize(
    ("storage", "message"),
    [({"kernel_matrix": "full"}, "Holding"), ({"cache_size": 4}, "Caching"), ({}, "Caching")],
)
@pytest.mark.usefixtures("small_rounds")
def test_stored_values_give_the_same_bits_in_every_fit(gpu, caplog, monkeypatch, storage, message):
    X, y = make_data(1300, 40)
    monkeypatch.setattr(choose_backend(gpu, 0), "read_cost", 1e-6)  # So that storing pays.
    monkeypatch.setattr("gpusvm.gram.plan.LARGEST_SMALL_PROBLEM", 1000)
    with caplog.at_level(logging.DEBUG, "gpusvm"):
        first, second = (SVC(device=gpu, **storage).fit(X, y) for _ in range(2))
    assert message in caplog.text
    check(first, X, y)
    np.testing.assert_array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize(
    "parameters", [{"probability": True, "random_state": 0}, {"loss": "logistic"}, {"C": 1e4}]
)
def test_features_of_the_solver(gpu, parameters):
    X, y = make_data(classes=3)
    on_gpu, on_cpu = (SVC(device=each, tol=1e-5, **parameters).fit(X, y) for each in (gpu, "cpu"))
    np.testing.assert_allclose(on_gpu.dual_objective_, on_cpu.dual_objective_, rtol=1e-6)
    if on_gpu.probability:
        np.testing.assert_allclose(on_gpu.predict_proba(X), on_cpu.predict_proba(X), atol=1e-3)


def test_fits_in_several_threads(gpu):
    X, y = make_data(classes=3)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: SVC(device=gpu).fit(X, y).dual_coef_, range(4)))
    assert all(np.array_equal(fits[0], other) for other in fits[1:])


def test_long_launches_are_cut_without_changing_a_value(gpu, monkeypatch):
    X, y = make_data(600)
    model = SVC(device=gpu).fit(X, y)
    whole = model.decision_function(X)
    monkeypatch.setattr(cuda, "LONGEST_LAUNCH_NS", 1)
    monkeypatch.setattr(cuda, "WORKSPACE_ENTRIES", 1000)
    np.testing.assert_allclose(model.decision_function(X), whole, rtol=0, atol=1e-12)
    check(clone(model).fit(X, y), X, y)


INPUTS = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.astype(np.int32),
    "by columns": lambda X: X.T.copy().T,
    "tensor": standin.Tensor,
    "tensor with a gradient": lambda X: standin.Tensor(X.T.copy().T, requires_grad=True),
}


@pytest.mark.parametrize("form", INPUTS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_inputs_on_the_gpu(gpu, form, kernel):
    import cupy

    X, y = make_data()
    X, weights = (4 * X).round() + 100, 1.0 + np.arange(len(X)) % 3
    expected = SVC(kernel=kernel, device=gpu).fit(X, y, weights).decision_function(X)
    given = INPUTS[form](cupy.asarray(X))
    model = SVC(kernel=kernel).fit(given, cupy.asarray(y), cupy.asarray(weights))
    assert model.device_ == "cuda:0"
    np.testing.assert_allclose(model.decision_function(given), expected, atol=5 * model.tol)


@pytest.mark.parametrize("device", ["auto", "cpu", "cuda:0"])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", gaussian, COMPOSITE])
def test_inputs_on_another_card(standin, device, kernel):
    import cupy

    X, y = make_data(100)
    X = gaussian(X, X) if kernel == "precomputed" else X
    with cupy.cuda.Device(1):
        given = cupy.asarray(X.T.copy()).T
    model = SVC(kernel=kernel, device=device).fit(given, y)
    assert model.device_ == ("cuda:1" if device == "auto" else device)
    expected = SVC(kernel=kernel, device="cpu").fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(given), expected, atol=5 * model.tol)


def test_a_nan_on_the_gpu_is_named(gpu):
    import cupy

    X, y = make_data()
    X[7, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7, column 2"):
        SVC().fit(cupy.asarray(X), y)


def test_rows_on_the_gpu_stay_there(standin):
    import cupy

    X, y = make_data(3000, 300)
    X += y[:, np.newaxis]
    given = cupy.asarray(X)
    standin.counts.clear()
    model = SVC().fit(given, y)
    blocks = standin.counts["pinned"]
    assert standin.counts["uploaded"] < X.nbytes / 4
    # The host's two checks need the support vectors too.
    assert standin.counts["downloaded"] - blocks - 3 * model.support_vectors_.nbytes < X.nbytes / 4
    assert model.support_vectors_.flags.owndata  # A forked child has no pinned memory.


@pytest.mark.parametrize("kernel_matrix", ["full", "blocked"])
@pytest.mark.usefixtures("small_rounds")
def test_running_out_of_memory_at_any_point_of_the_descent(standin, caplog, kernel_matrix):
    X, y = make_data(700)
    model, sizes = SVC(device="cuda", kernel_matrix=kernel_matrix), []
    model.fit(X, y)  # Its kernels' trials allocate too.
    standin.refuse = sizes.append
    model.fit(X, y)
    for failing in np.linspace(15, len(sizes) - 1, 12).astype(int):
        turns = iter(range(10**9))
        standin.refuse = lambda size, failing=failing, turns=turns: next(turns) == failing
        caplog.clear()
        with caplog.at_level(logging.INFO, "gpusvm"):
            assert oracle.true_gap(model.fit(X, y), X, y).max() <= 2 * model.tol
        assert "out of memory" in caplog.text


def test_a_fit_goes_on_within_a_limit_on_the_pool(gpu):
    import cupy

    (X, y), pool = make_data(1300), cupy.get_default_memory_pool()
    choose_backend(gpu, 0).release()
    earlier = pool.get_limit()
    pool.set_limit(size=pool.total_bytes() + 600_000)  # Less than one block of 512 × 512.
    try:
        model = SVC(device=gpu).fit(X, y)
    finally:
        pool.set_limit(size=earlier)
    check(model, X, y)


def test_memory_goes_back_to_the_pool_without_the_cycle_collector_and_stays_there(gpu):
    import cupy

    (X, y), pool = make_data(classes=3), cupy.get_default_memory_pool()
    gc.collect()
    choose_backend(gpu, 0)
    free_gpu_memory()
    before = pool.used_bytes(), pool.total_bytes()
    gc.disable()
    try:
        for parameters in ({}, {"kernel_matrix": "full"}, {"probability": True}):
            model = SVC(device=gpu, **parameters).fit(X, y)
            assert pool.used_bytes() == before[0]
            labels = model.predict(X)
            assert pool.used_bytes() > before[0]  # Its support vectors stay, as long as it does.
        SVC().fit(cupy.asarray(X), y).predict(cupy.asarray(X))
        assert pool.free_bytes() > 0
        free_gpu_memory()
        assert (pool.used_bytes(), pool.total_bytes()) == before
        np.testing.assert_array_equal(model.predict(X), labels)
    finally:
        gc.enable()


def test_a_model_from_a_gpu_predicts_where_cupy_is_absent(gpu):
    X, y = make_data(classes=3)
    model = SVC(device=gpu).fit(X, y)
    expected, saved = model.predict(X), pickle.dumps(model)
    assert b"cupy" not in saved
    with standin.installed(None):
        np.testing.assert_array_equal(pickle.loads(saved).predict(X), expected)
