"""How often a fit or a prediction launches, copies and waits, as counted by the stand-in GPU."""

import pickle
from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from benchmarks import dry_run
from gpusvm import SVC, SVR, NuSVC, NuSVR
from gpusvm.gram import plan
from gpusvm.gram.cached import CachedGram
from gpusvm.gram.remote_set import RemoteActiveSet
from gpusvm.solver import rounds
from tests import oracle
from tests.backends.test_gpu_fits import gaussian, make_data


@pytest.fixture
def each_round(standin, monkeypatch):
    """A list that gains the counts from each choice of working sets to the next."""
    found, choose, last = [], rounds.choose, Counter()

    def counting(active, previous, *rest):
        chosen = choose(active, previous, *rest)
        if previous:
            found.append(standin.counts - last + Counter(slots=chosen.variables.size))
        last.clear()
        last.update(standin.counts)
        return chosen

    monkeypatch.setattr(rounds, "choose", counting)
    # These are counted apart.
    monkeypatch.setattr("gpusvm.solver.audit.CHECKED_TURNS", ())
    monkeypatch.setattr("gpusvm.solver.pacing.MOST_VARIABLES", 0)
    return found


@pytest.mark.parametrize(
    ("model", "classes"),
    [(SVC(), 2), (SVC(), 4), (NuSVC(), 3), (SVR(), 2), (SVC(loss="logistic"), 3)],
    ids=str,
)
@pytest.mark.parametrize("way", ["computed", "sparse", "full", "cached", "linear", "precomputed"])
@pytest.mark.usefixtures("small_rounds")
def test_a_round_is_five_launches_and_one_exchange(each_round, monkeypatch, model, classes, way):
    X, y = make_data(700, classes=classes)
    X = {"sparse": sparse.csr_array(X), "precomputed": gaussian(X, X)}.get(way, X)
    if way == "cached":
        monkeypatch.setattr(
            plan, "hold", lambda gram, row_sets, *_: CachedGram(gram, row_sets, 400)
        )
    model.set_params(
        kernel=way if way in ("linear", "precomputed") else "rbf",
        kernel_matrix="full" if way == "full" else "blocked",
        shrinking=False,
        device="cuda",
    )
    if way == "linear" and isinstance(model, NuSVC):
        model.set_params(nu=0.8)
    model.fit(X, y)  # Its kernels' trials are launches too.
    each_round.clear()
    assert model.fit(X, y).converged_.all()
    assert 3 <= len(each_round) <= max(map(len, model.history_))
    most = Counter(launches=5, uploads=1, downloads=1, waits=1)
    for counts in each_round:
        assert Counter({name: counts[name] for name in [*most, "operations"]}) <= most


@pytest.mark.parametrize("model", [SVC(C=100, gamma=1), NuSVR(C=30, gamma=1)], ids=str)
@pytest.mark.usefixtures("small_rounds")
def test_of_a_large_working_set_only_the_new_rows_are_copied(each_round, monkeypatch, model):
    monkeypatch.setattr(RemoteActiveSet, "stable_from", 320)
    X, y = make_data(1500, 4)
    model.set_params(device="cuda", shrinking=False).fit(X, y)
    assert oracle.true_gap(model, X, y).max() <= 2 * model.tol
    slots, downloaded = np.array([(each["slots"], each["downloaded"]) for each in each_round]).T
    copied_rows = (downloaded / slots - 16) / 4
    # A set that changes its size is copied whole, so it must do that seldom.
    large, resized = slots >= 320, np.diff(slots, prepend=0) != 0
    assert (large & ~resized).sum() > (large & resized).sum() > 0
    assert (copied_rows <= slots / 2)[large & ~resized].all()


def test_hundreds_of_pairs_share_their_rounds():
    """Rows shaped like the letter set's, on a card with an H100's pacing."""
    random = np.random.default_rng(0)
    clusters = random.integers(26 * 5, size=18_000)
    X = 0.75 * random.normal(size=(26 * 5, 16))[clusters] + 0.6 * random.normal(size=(18_000, 16))
    with dry_run.imaginary_h100() as machine, dry_run.computing():
        machine.counts.clear()
        model = SVC(C=16, gamma=0.1, device="cuda").fit(X, clusters % 26)
    counts = machine.counts
    assert counts["launches"] + counts["operations"] + counts["uploads"] <= 250
    assert counts["waits"] <= 50
    assert counts["downloaded"] <= 700e6
    on_cpu = SVC(C=16, gamma=0.1, device="cpu").fit(X, clusters % 26)
    np.testing.assert_allclose(model.dual_objective_, on_cpu.dual_objective_, rtol=1e-4)


@pytest.mark.parametrize(("model", "classes"), [(SVC(), 2), (SVC(), 5), (SVR(), 2)], ids=str)
@pytest.mark.parametrize("rows", [1, 1100])
@pytest.mark.parametrize("form", ["dense", "far from the origin", "mostly zeros", "sparse"])
def test_a_repeated_prediction_uploads_only_its_rows(standin, model, classes, rows, form):
    X, y = make_data(1100, 60, classes)
    X = {"dense": X, "far from the origin": X + 100}.get(form, X.clip(1) - 1)
    X = sparse.csr_array(X) if form == "sparse" else X
    new = X[:rows]
    model.set_params(device="cpu").fit(X, y)
    pickled, expected = len(pickle.dumps(model)), model.predict(new)
    for _ in range(2):  # What the model keeps may take the memory that its first rows gave back.
        model.set_params(device="cuda").predict(new)
    memory = standin.used[0], standin.used[0] + standin.pooled[0]
    standin.counts.clear()
    np.testing.assert_allclose(model.predict(new), expected, atol=2 * model.tol)
    counts = standin.counts
    assert counts["uploaded"] <= (
        12 * new.nnz + 16 * (rows + 1) if form == "sparse" else new.nbytes
    )
    assert counts["launches"] + counts["operations"] <= 3
    assert counts["waits"] <= 2
    assert (standin.used[0], standin.used[0] + standin.pooled[0]) == memory
    assert len(pickle.dumps(model)) <= pickled + 10
