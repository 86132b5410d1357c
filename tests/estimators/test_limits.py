"""Watching a fit, limiting it, and going on from it."""

import logging
import re
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from gpusvm import SVC, NuSVC
from gpusvm.gram.computed import ComputedGram
from gpusvm.solver.pacing import BLOCK_BYTES
from tests import oracle
from tests.estimators.examples import FIVE, fit_right, labels, normal, scores, targets

X = normal(300, 4)
Y = labels(X)
MODELS = [*(kind() for kind in FIVE), SVC(loss="logistic"), SVC(loss="exponential")]


def test_a_quiet_fit_prints_nothing(capsys, device):
    SVC(device=device).fit(X, Y)
    assert capsys.readouterr() == ("", "")


def test_a_pipe_gets_plain_lines(capsys, device):
    model = SVC(verbose=True, device=device).fit(X, labels(X, 3))
    out, err = capsys.readouterr()
    assert not out
    assert "\r" not in err
    last = rf"SVC on {model.device_} 100%, [\d.]+ s, gap \S+, {model.support_.size} support vectors"
    assert re.fullmatch(last, err.splitlines()[-1])


@pytest.mark.filterwarnings("ignore:IProgress")
@pytest.mark.parametrize("where", ["terminal", "notebook"])
def test_a_terminal_or_notebook_gets_a_bar(where, capsys, monkeypatch):
    if where == "terminal":
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    else:
        monkeypatch.setitem(sys.modules, "ipykernel", object())
    SVC(verbose=True).fit(X, Y)
    assert re.search(r"\rSVC on \S+ 100%\|.*gap .* support vectors", capsys.readouterr().err)


def test_diagnostics_go_to_logging(caplog):
    with caplog.at_level(logging.DEBUG, "gpusvm"):
        SVC(kernel_matrix="full").fit(X, Y)
    assert "full Gram matrix" in caplog.text


@pytest.mark.parametrize("model", [each for each in MODELS if type(each) is not NuSVC], ids=repr)
def test_the_history_descends_to_the_result(model, device):
    model = clone(model).set_params(tol=1e-6, precision="float64", device=device)
    (history,) = model.fit(X, targets(model, X)).history_
    assert (history["steps"][0], history["steps"][-1]) == (0, np.max(model.n_iter_))
    assert history["gap"][-1] <= 1e-6 < history["gap"][0]
    assert np.diff(history["objective"]).max() <= 1e-9
    assert_allclose(history["objective"][-1], model.dual_objective_, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("limit", "value"), [("max_iter", 0), ("max_iter", 20), ("max_time", 1e-9)]
)
def test_a_limit_leaves_a_usable_model_and_a_warning(model, limit, value, device):
    model = clone(model).set_params(device=device, **{limit: value})
    y = targets(model, X)
    with pytest.warns(ConvergenceWarning, match=f"{limit}={value}") as caught:
        model.fit(X, y)
    assert f"gap of {model.kkt_gap_[0]:.3g}" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert (model.converged_.tolist(), model.fit_status_) == ([False], 1)
    assert np.max(model.n_iter_) == int(value)
    expected = model.kernel_(X)[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(scores(model, X), expected, atol=model.tol)
    if model.get_params().get("loss", "hinge") == "hinge" and not hasattr(model, "nu"):
        assert_allclose(model.kkt_gap_, oracle.true_gap(model, X, y), rtol=1e-5)
    fit_right(model.set_params(max_iter=-1, max_time=None, warm_start=True), X, y)


@pytest.mark.parametrize("steps", [1, 5, 20, 50])
@pytest.mark.parametrize("nu", [0.1, 0.3])
def test_an_unfinished_nu_is_not_mistaken_for_one_that_is_too_small(nu, steps):
    with pytest.warns(ConvergenceWarning):
        model = NuSVC(nu=nu, max_iter=steps, probability=True).fit(X, Y)
    assert log_loss(Y, model.predict_proba(X)) < 1.05 * np.log(2)


def test_a_tolerance_below_float64_ends_with_a_warning(device):
    with pytest.warns(ConvergenceWarning, match="float64"):
        model = SVC(tol=1e-300, max_iter=10**7, device=device).fit(X[:60], Y[:60])
    assert oracle.true_gap(model, X[:60], Y[:60]) < 1e-10


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_warm_start_from_the_answer_takes_next_to_no_steps(model, device):
    model = clone(model).set_params(warm_start=True, device=device)
    y = targets(model, X, classes=3)
    cold = np.sum(model.fit(X, y).n_iter_)
    assert np.sum(fit_right(model, X, y).n_iter_) <= cold / 20


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("change", ["more", "less", "kernel", "appended", "fewer", "targets"])
def test_a_warm_start_reaches_the_cold_answer_after_any_change(model, change, device):
    model = clone(model).set_params(warm_start=True, tol=1e-6, gamma=0.3, device=device)
    y, count = targets(model, X, classes=3), {"appended": 200, "fewer": 100}.get(change, 150)
    model.fit(X[:150], None if y is None else y[:150])
    if change in ("more", "less"):
        name, factor = ("C", 5) if hasattr(model, "C") else ("nu", 1.2)
        model.set_params(**{name: getattr(model, name) * factor ** (1 if change == "more" else -1)})
    elif change == "kernel":
        model.set_params(kernel="laplacian")
    if y is not None:
        y = (y[::-1] if change == "targets" else y)[:count]
    fit_right(model, X[:count], y)
    assert_allclose(model.intercept_, clone(model).fit(X[:count], y).intercept_, atol=1e-3)


def test_a_warm_start_after_appended_rows_saves_steps(device):
    warm = SVC(warm_start=True, gamma=0.3, device=device).fit(X[:297], Y[:297]).fit(X, Y)
    cold = clone(warm).fit(X, Y)
    assert warm.n_iter_ < cold.n_iter_
    assert warm.history_[0]["objective"][0] < 0.9 * cold.dual_objective_


def test_a_warm_start_survives_other_classes_losses_and_features():
    model = SVC(warm_start=True).fit(X, Y)
    fit_right(model, X, labels(X, 4))
    for change in ({"loss": "logistic"}, {"loss": "hinge"}, {"loss": "exponential", "C": 9}):
        fit_right(model.set_params(**change), X[:, :2], labels(X, 4))
    fit_right(model.set_params(loss="hinge", C=np.inf, gamma=5), X, labels(X, 4))
    fit_right(model.set_params(loss="logistic", C=1), X, labels(X, 4))


def test_without_a_warm_start_a_fit_forgets_the_last():
    assert_array_equal(SVC().fit(X, 1 - Y).fit(X, Y).dual_coef_, SVC().fit(X, Y).dual_coef_)


@pytest.mark.parametrize("model", [SVC(C=np.inf), NuSVC(nu=0.05)], ids=repr)
def test_the_first_pair_without_a_margin_ends_the_fit(model, monkeypatch):
    solver, calls = sys.modules["gpusvm.solver.solve"], []
    original = solver.solve_in_rounds
    monkeypatch.setattr(solver, "solve_in_rounds", lambda *a: calls.append(a) or original(*a))
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "1")
    with pytest.raises(ValueError, match="margin"):
        model.set_params(kernel="linear", device="cpu").fit(normal(400, 2), np.arange(400) % 10)
    assert len(calls) == 1 + isinstance(model, NuSVC)  # Which tries a larger ν, for its advice.


def test_the_blocks_of_tiny_pairs_are_budgeted_with_their_padding(monkeypatch):
    sizes, original = [], ComputedGram.blocks
    monkeypatch.setattr(ComputedGram, "blocks", lambda *a: sizes.append(a[4].size) or original(*a))
    NuSVC(device="cpu").fit(normal(400, 5), np.arange(400) // 2)
    assert 8 * max(sizes) <= BLOCK_BYTES < 8 * sum(sizes)
