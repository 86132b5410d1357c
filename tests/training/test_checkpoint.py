"""Saving a fit, and resuming it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from gpusvm import SVC, NuSVC
from gpusvm.kernels import RBF, Linear
from tests.estimators.examples import FIVE, fit_right, labels, normal, targets

X = normal(200, 4)
Y = labels(X)
# The data of the stored checkpoint, which is the same whatever NumPy's generators do.
GRID = np.array([[row % 7, row % 5] for row in range(35)], float)
SIDES = np.arange(35) % 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.mark.parametrize(
    "model",
    [*(kind() for kind in FIVE), SVC(loss="logistic"), SVC(kernel=RBF() + 2 * Linear())],
    ids=repr,
)
def test_a_fit_resumes_where_it_stopped_on_any_device(model, path, device):
    model = clone(model).set_params(checkpoint=path, max_iter=15, device="cpu")
    y = targets(model, X, classes=3)
    with pytest.warns(ConvergenceWarning):
        stopped = [each["objective"][-1] for each in model.fit(X, y).history_]
    resumed = fit_right(clone(model).set_params(max_iter=-1, device=device), X, y)
    assert [each["objective"][0] for each in resumed.history_] == pytest.approx(stopped, rel=1e-4)
    assert np.sum(clone(resumed).fit(X, y).n_iter_) <= np.sum(resumed.n_iter_) / 10
    assert list(path.parent.iterdir()) == [path]


def test_a_file_of_format_1_is_still_read(path):
    shutil.copy(Path(__file__).with_name("checkpoint-format-1.npz"), path)
    model = fit_right(SVC(gamma=0.5, checkpoint=path), GRID, SIDES)
    assert not model.n_iter_.any()


@pytest.mark.parametrize(
    ("model", "arguments", "words"),
    [
        (SVC(), (X + 1e-9, Y), "other data"),
        (SVC(), (X[:-1], Y[:-1]), "other data"),
        (SVC(), (X, 1 - Y), "other data"),
        (SVC(), (X, Y, 1 + Y), "other data"),
        (SVC(class_weight={0: 2}), (X, Y), "weights"),
        (SVC(C=2), (X, Y), "its C is 1, not 2"),
        (SVC(gamma=3), (X, Y), "its kernel is"),
        (SVC(loss="logistic"), (X, Y), "its loss is hinge"),
        (NuSVC(), (X, Y), "other parameters"),
    ],
)
def test_a_checkpoint_of_something_else_is_refused_and_kept(model, arguments, words, path):
    SVC(checkpoint=path).fit(X, Y)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{path.name} .*{words}"):
        clone(model).set_params(checkpoint=path).fit(*arguments)
    assert path.read_bytes() == before


def test_a_damaged_checkpoint_is_refused_and_kept_or_does_no_harm(path):
    rows, y = sparse.csr_array(X[:20]), Y[:20]
    SVC(checkpoint=path).fit(rows, y)
    whole = path.read_bytes()
    cut = [b"", b"my notes", whole[:100], whole[:-1]]
    flipped = [
        whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :]
        for bits in (1, 0xFF)
        for at in range(0, len(whole), 5)
    ]
    refused = []
    for damaged in cut + flipped:
        path.write_bytes(damaged)
        try:
            assert not SVC(checkpoint=path).fit(rows, y).n_iter_.any()
        except ValueError as error:
            refused.append((path.name in str(error), path.read_bytes() == damaged))
    assert set(refused) == {(True, True)}
    assert len(refused) > len(flipped) / 2


def test_a_later_format_is_refused(path):
    with path.open("wb") as file:
        np.savez(file, format=2)
    with pytest.raises(ValueError, match="format 2, from a newer gpusvm"):
        SVC(checkpoint=path).fit(X, Y)


def test_a_path_that_cannot_be_written_fails_by_name(path):
    with pytest.raises(FileNotFoundError, match="absent"):
        SVC(checkpoint=path / "absent").fit(X, Y)
