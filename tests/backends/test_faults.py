"""A card that computes wrongly is found out: "cuda" raises, and "auto" gives the CPU's answer."""

import contextlib
import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

from gpusvm import SVC, SVR, NuSVC, OneClassSVM, SearchCV
from gpusvm.backends.base import DeviceFault
from gpusvm.backends.select import describe_devices, usable_gpus
from tests import oracle
from tests.backends.test_gpu_fits import make_data, scores

pytestmark = pytest.mark.usefixtures("small_rounds")

X, Y = make_data(900, classes=2)


@pytest.fixture
def card(standin, monkeypatch):
    """A stand-in that "auto" takes for any work, and whose new arrays do not give a fault away."""
    monkeypatch.setattr("gpusvm.backends.select.SHORTEST_GPU_WORK_NS", 0)
    standin.plausible = True
    return standin


def in_launches(names, spoil, when=lambda count: True):
    """Spoil those launches of some kernels whose count passes a test."""
    counts = itertools.count()
    return lambda launch: launch.name in names and when(next(counts)) and spoil(launch)


def lose_a_block(launch):
    launch.lost = launch.blocks // 2


def lose_the_first_block(launch):
    launch.lost = 0


def misstate_gamma(launch):
    constants = launch.arguments["constants"]
    constants["steps"][..., -1, 0] *= 1.05


def overwrite_values(value):
    def spoil(launch):
        rows, columns = (
            np.ptp(launch.memory(f"{side}_spans", int, 2)) for side in ("row", "column")
        )
        values = launch.memory(launch.memory("outs", np.uint64, 1)[0], np.float32, rows * columns)
        launch.afterwards.append(lambda: values[::3].fill(value))

    return spoil


def point_outside(launch):
    positions = launch.memory("out_positions", np.int64, 1)
    launch.afterwards.append(lambda: positions.fill(10**9))


def offer_nobody(launch):
    slots = launch.memory("slots", np.int64, int(launch.arguments["slot_count"]))
    positions = launch.memory("out_positions", np.int64, slots.size)
    launch.afterwards.append(lambda: np.copyto(positions, -1, where=slots < 0))


FAULTS = {
    "one tile of one update lost": lambda: in_launches(
        ["weigh"], lose_the_first_block, lambda n: n == 1
    ),
    "a tile of every product lost": lambda: in_launches(["weigh"], lose_a_block),
    "γ off everywhere": lambda: in_launches(["weigh", "blocks"], misstate_gamma),
    "γ off in products": lambda: in_launches(["weigh"], misstate_gamma),
    "one update half applied": lambda: in_launches(
        ["fill_buckets"], lose_the_first_block, lambda n: n == 2
    ),
    "spoiled blocks": lambda: in_launches(["blocks"], overwrite_values(0.9)),
    "blocks of NaN": lambda: in_launches(["blocks"], overwrite_values(np.nan), lambda n: n > 1),
    "positions out of range": lambda: in_launches(["fill_slots"], point_outside, lambda n: n == 3),
    "no violators chosen": lambda: in_launches(["fill_slots"], offer_nobody, lambda n: n > 1),
}


def spoiled_fit(card, model, sabotage, y=Y):
    """Fit on a card that passed its trials, and went wrong after them."""
    clone(model).set_params(device="cuda").fit(X, y)
    card.sabotage = sabotage
    return model.fit(X, y)


@pytest.mark.parametrize("model", [SVC(C=10), NuSVC(), SVR(), OneClassSVM()], ids=str)
@pytest.mark.parametrize("value", [0.0, 0.9, -3.0])
def test_a_fit_on_spoiled_blocks_ends_with_the_fault_or_the_right_answer(card, model, value):
    """A block only guides the steps, so wrong ones may still lead to the solution."""
    model = clone(model).set_params(device="cuda", kernel_matrix="blocked")
    try:
        spoiled_fit(card, model, in_launches(["blocks"], overwrite_values(value)))
    except DeviceFault:
        assert usable_gpus() == ["cuda:1"]
    else:
        assert oracle.true_gap(model, X, Y).max() <= 2 * model.tol


@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"spoiled blocks"}))
@pytest.mark.parametrize("model", [SVC(C=10), NuSVC(), SVR(), OneClassSVM()], ids=str)
def test_a_named_card_raises(card, model, fault):
    model = clone(model).set_params(device="cuda", kernel_matrix="blocked")
    model.set_params(gamma=1)  # Enough free rows that every fit takes many rounds.
    with pytest.raises(DeviceFault, match="cuda:0 gave wrong results"):
        spoiled_fit(card, model, FAULTS[fault]())
    assert not hasattr(model, "dual_coef_")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("classes", [2, 3])
def test_auto_warns_and_gives_the_answer_of_the_cpu(card, fault, classes):
    y = np.arange(len(X)) % classes
    with pytest.warns(RuntimeWarning, match="cuda:0 gave wrong results.*on the CPU instead"):
        model = spoiled_fit(card, SVC(C=10, kernel_matrix="blocked"), FAULTS[fault](), y)
    assert model.device_ == "cpu"
    assert_array_equal(model.dual_coef_, clone(model).set_params(device="cpu").fit(X, y).dual_coef_)


@pytest.mark.parametrize(
    ("parameters", "kernels"),
    [
        ({"kernel_matrix": "full"}, ["blocks"]),
        ({"kernel_matrix": "full"}, ["add_rows"]),
        ({"kernel": "linear"}, ["project"]),
        ({"kernel": "linear"}, ["combine"]),
        ({"precision": "float64"}, ["weigh"]),
    ],
    ids=str,
)
def test_a_block_of_threads_lost_once_in_other_ways_of_holding_the_matrix(
    card, parameters, kernels
):
    sabotage = in_launches(kernels, lose_the_first_block, lambda count: count == 0)
    with pytest.raises(DeviceFault):
        spoiled_fit(card, SVC(device="cuda", **parameters), sabotage)


@pytest.mark.parametrize("seed", range(25))
def test_no_fault_at_a_random_place_gives_a_wrong_model_in_silence(card, seed):
    random, launches = np.random.default_rng(seed), []
    model = SVC(C=10, device="cuda", kernel_matrix=["blocked", "full"][seed % 2]).fit(X, Y)
    card.sabotage = launches.append
    model.fit(X, Y)
    counts, chosen = itertools.count(), random.integers(len(launches))

    def sabotage(launch):
        if next(counts) == chosen:
            launch.lost = int(random.integers(launch.blocks))

    card.sabotage = sabotage
    try:
        model.fit(X, Y)
    except DeviceFault:
        assert usable_gpus() == ["cuda:1"]
    else:
        assert oracle.true_gap(model, X, Y).max() <= 2 * model.tol


@pytest.mark.parametrize(
    ("kernel", "parameters"),
    [
        *(
            (name, {})
            for name in ["lay_out", "blocks", "weigh", "add_up", "fill_buckets", "fill_slots"]
        ),
        *((name, {"kernel_matrix": "full"}) for name in ["pick", "add_rows"]),
        *((name, {"kernel": "linear"}) for name in ["combine", "project"]),
    ],
    ids=str,
)
def test_each_kernel_is_tried_at_its_first_use(card, kernel, parameters):
    card.sabotage = in_launches([kernel], lose_the_first_block)
    with pytest.raises(DeviceFault, match="in a trial"):
        SVC(device="cuda", **parameters).fit(X, Y)


def test_a_faulty_card_is_not_used_again(card):
    with pytest.raises(DeviceFault):
        spoiled_fit(card, SVC(device="cuda"), FAULTS["γ off everywhere"]())
    card.counts.clear()
    with pytest.warns(RuntimeWarning, match="gave wrong results"):
        assert SVC().fit(X, Y).device_ == "cpu"
    assert not card.counts["launches"]
    assert "gave wrong results" in describe_devices()[1]


@pytest.mark.parametrize("spoil", [lose_a_block, lose_the_first_block, misstate_gamma])
@pytest.mark.parametrize("method", ["predict", "decision_function"])
@pytest.mark.parametrize(("rows", "first"), [(300, True), (2000, False)])
@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_first_or_large_prediction_is_checked(card, spoil, method, rows, first, device):
    model, new = SVC(device="cpu").fit(X, Y), make_data(rows)[0] + 0.1
    expected = getattr(model, method)(new)
    model.set_params(device=device)
    scores(clone(model).fit(X, Y) if first else model, new)
    card.sabotage = in_launches(["weigh"], spoil)
    if device == "cuda":
        with pytest.raises(DeviceFault, match="scores differ from the host's"):
            getattr(model, method)(new)
    else:
        with pytest.warns(RuntimeWarning, match="scores differ from the host's"):
            assert_array_equal(getattr(model, method)(new), expected)


def test_rows_on_a_faulty_card_are_fitted_and_scored_on_the_cpu(card):
    import cupy

    given, expected = cupy.asarray(X), SVC(device="cpu").fit(X, Y).decision_function(X)
    SVC().fit(given, Y)
    card.sabotage = FAULTS["γ off everywhere"]()
    with pytest.warns(RuntimeWarning, match="gave wrong results"):
        found = SVC().fit(given, Y).decision_function(given)
    assert_allclose(found, expected, atol=5e-3)


def test_a_linear_model_checks_the_product_of_rows_on_the_card(card, monkeypatch):
    import cupy

    model, multiply = SVC(kernel="linear", device="cuda").fit(X, Y), cupy.ndarray.__matmul__
    monkeypatch.setattr(cupy.ndarray, "__matmul__", lambda a, b: multiply(a, b) * 1.001)
    with pytest.raises(DeviceFault, match="scores differ"):
        model.predict(cupy.asarray(X))


def test_a_search_on_a_faulty_card_gives_the_scores_of_the_cpu(card):
    def search(device):
        return SearchCV(SVC(device=device), {"C": [0.1, 10], "gamma": [0.05]}, cv=2).fit(X, Y)

    search("cuda")
    card.sabotage = FAULTS["γ off everywhere"]()
    with pytest.warns(RuntimeWarning, match="gave wrong results"):
        found = search("auto")
    assert_allclose(found.best_oof_scores_, search("cpu").best_oof_scores_, atol=5e-3)


def float32_gaussian(A, B):
    A, B = A.astype(np.float32), B.astype(np.float32)
    squared = np.square(A).sum(axis=1)[:, np.newaxis] + np.square(B).sum(axis=1) - 2 * A @ B.T
    return np.exp(-0.2 * np.maximum(squared, 0))


WHOLE = X[:300, :2].round()


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (SVC(C=1000, max_iter=8000), X),
        (SVC(kernel=float32_gaussian), 10 * make_data(200, 40)[0]),
        (NuSVC(nu=0.1, kernel="precomputed"), -cdist(WHOLE, WHOLE)),
        (SVR(C=1e4, tol=1e-9, kernel="precomputed"), -cdist(WHOLE, WHOLE)),
    ],
    ids=["stopped while shrunk", "float32 function", "zero diagonal", "zero diagonal, tiny tol"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_sound_card_is_not_blamed(card, monkeypatch, model, rows):
    monkeypatch.setattr("gpusvm.solver.pacing.SHRINK_PATIENCE", 0)
    with contextlib.suppress(ValueError):  # There may be no margin.
        clone(model).set_params(device="cuda").fit(rows, Y[: len(rows)])
    assert card.counts["launches"] > 10
    assert usable_gpus() == ["cuda:0", "cuda:1"]
