"""The solver on problems that are stated by hand, against a general optimiser."""

import dataclasses
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, minimize

from gpusvm.backends.base import Lists
from gpusvm.backends.select import choose_backend
from gpusvm.gram.given import PrecomputedGram
from gpusvm.host.lanes import PADDING
from gpusvm.solver import Problems, Round, Settings, Status, solve
from gpusvm.solver.start import fill, restarted
from gpusvm.solver.workspace import Workspace
from tests import oracle
from tests.estimators.examples import normal, signal

X = normal(40, 2)
K = oracle.kernel_matrix(X, X)
ROWS, ZEROS, ONES = np.arange(40), np.zeros(40), np.ones(40)
ORDER, SIGNS = (-signal(X)).argsort(), np.repeat([1.0, -1.0], 20)
BOX = np.minimum(SIGNS, 0), np.maximum(SIGNS, 0)


def problem(rows, linear, lower, upper, start, split=None, **named):
    edges = np.array([0, rows.size] if split is None else [0, split, rows.size])
    return Problems(rows, linear, lower, upper, start, edges, groups_each=edges.size - 1, **named)


def joined(problems):
    parts = zip(*((p.rows, p.linear, p.lower, p.upper, p.start) for p in problems), strict=True)
    edges = np.cumsum([0, *np.concatenate([np.diff(each.edges) for each in problems])])
    names = "rows", "linear", "lower", "upper", "start"
    arrays = dict(zip(names, map(np.concatenate, parts), strict=True))
    return dataclasses.replace(problems[0], edges=edges, **arrays)


PROBLEMS = {
    "classification": problem(ORDER, -SIGNS, *BOX, ZEROS),
    "some rows": problem(ORDER[::3], -SIGNS[::3], *(9 * end[::3] for end in BOX), ZEROS[::3]),
    "regression": problem(
        np.tile(ROWS, 2),
        linear=np.concatenate([0.1 - signal(X), -0.1 - signal(X)]),
        lower=np.concatenate([ZEROS, -ONES]),
        upper=np.concatenate([ONES, ZEROS]),
        start=np.zeros(80),
        repeats_rows=True,
    ),
    "nu": problem(ORDER, ZEROS, *BOX, 0.5 * SIGNS, split=20, unit=None),
    "other nu": problem(
        ORDER[3:-3], ZEROS[6:], *(end[3:-3] for end in BOX), 0.7 * SIGNS[3:-3], split=17, unit=None
    ),
    "one class": problem(ROWS, ZEROS, ZEROS, ONES, 0.3 * ONES),
    "some fixed at zero": problem(ORDER, -SIGNS, *(end * (ROWS % 3 > 0) for end in BOX), ZEROS),
}


@pytest.fixture
def gram(device):
    backend = choose_backend(device, 0)
    with backend.active():
        return PrecomputedGram(backend, K)


def groups(problem):
    return [slice(*ends) for ends in itertools.pairwise(problem.edges)]


def group_sums(problem, coef):
    return [coef[group].sum() for group in groups(problem)]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("second_order", [True, False])
def test_the_minimum_is_that_of_a_general_optimiser(name, second_order, gram):
    problem = PROBLEMS[name]
    Q, sums = K[np.ix_(problem.rows, problem.rows)], group_sums(problem, problem.start)
    members = [np.eye(len(Q))[group].sum(axis=0) for group in groups(problem)]
    best = minimize(
        lambda coef: (coef @ Q @ coef / 2 + problem.linear @ coef, Q @ coef + problem.linear),
        problem.start,
        jac=True,
        method="SLSQP",
        bounds=Bounds(problem.lower, problem.upper),
        constraints=LinearConstraint(members, sums, sums),
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    found = solve(gram, problem, Settings(tol=1e-8, second_order=second_order))
    (summary,) = found.summary
    assert summary["status"] == Status.CONVERGED
    assert summary["objective"] == pytest.approx(best.fun, rel=1e-8)
    assert_array_equal(found.coef, found.coef.clip(problem.lower, problem.upper))
    assert_allclose(group_sums(problem, found.coef), sums, atol=1e-12)
    assert_allclose(found.errors, Q @ found.coef + problem.linear, atol=1e-10)
    assert_allclose(found.errors, Q @ best.x + problem.linear, atol=1e-4)
    free = (problem.lower < found.coef) & (found.coef < problem.upper)
    for group, threshold in zip(groups(problem), summary["thresholds"], strict=False):
        assert_allclose(found.errors[group][free[group]], threshold, atol=1e-7)


@pytest.mark.parametrize(
    "names", [("classification", "some rows", "one class"), ("nu", "other nu")]
)
@pytest.mark.parametrize("largest_small", [0, 35, 40])
@pytest.mark.parametrize("batch", [1, 2000, 10**6])
def test_a_list_gives_the_bits_of_each_problem_alone(
    names, largest_small, batch, gram, monkeypatch
):
    solver = sys.modules[solve.__module__]
    monkeypatch.setattr(solver, "largest_single_block", lambda *_: largest_small)
    monkeypatch.setattr(solver, "batch_values", lambda _: batch)
    each, seen = [PROBLEMS[name] for name in names * 2], {}
    problems = joined(each)
    together = solve(gram, problems, Settings(), lambda at, latest, _: seen.update({at: latest}))
    for at, one in enumerate(each):
        alone = solve(gram, one, Settings())
        assert_array_equal(together.coef[problems.span(at)], alone.coef)
        assert together.summary[at] == alone.summary[0]
        assert seen[at] == Round(*together.history[at][-1].tolist())


def test_variants_and_later_calls_share_their_blocks(monkeypatch):
    gram = PrecomputedGram(choose_backend("cpu", 0), K)
    names = ["classification", "some fixed at zero", "some rows", "some rows"]
    problems, kept = (
        joined([PROBLEMS[name] for name in names]),
        Workspace(kept_bytes=8 * sum((n + -n % PADDING) ** 2 for n in (40, 14))),
    )
    plain = solve(gram, problems, Settings())
    problems = dataclasses.replace(problems, variants=2)
    assert_array_equal(solve(gram, problems, Settings(), workspace=kept).coef, plain.coef)
    monkeypatch.setattr(gram, "blocks", None)
    assert_array_equal(solve(gram, problems, Settings(), workspace=kept).coef, plain.coef)


def test_a_kept_batch_is_not_taken_for_a_longer_one():
    gram, kept = PrecomputedGram(choose_backend("cpu", 0), K), Workspace(kept_bytes=10**6)
    kept.blocks(gram, slice(0, 1), Lists.of(ROWS[:10]))
    both = kept.blocks(gram, slice(0, 2), Lists.of(ROWS, np.array([0, 10, 40])))
    assert_array_equal(both, np.append(K[:10, :10], K[10:, 10:]))


def test_kept_memory_goes_to_the_next_chain_only_if_it_is_of_about_that_size():
    gram, shared = PrecomputedGram(choose_backend("cpu", 0), K), Workspace()

    def kept(side):
        with shared.keeping(10**6) as workspace:
            return workspace.blocks(gram, slice(0, 1), Lists.of(np.arange(side)))

    first, second, small = kept(40), kept(40), kept(10)
    assert np.shares_memory(first, second)
    assert not np.shares_memory(first, small)
    assert_array_equal(second, K.ravel())


def test_one_pair_step_worked_on_paper(device):
    # η = 1 + 9 − 2·3 = 4 and the errors differ by 2, so β moves by ½, unless a bound is nearer.
    backend, signs = choose_backend(device, 0), np.array([-1.0, 1.0])
    with backend.active():
        gram = PrecomputedGram(backend, np.array([[1.0, 3], [3, 9]]))
    for C, moved in [(1, 0.5), (0.2, 0.2)]:
        box = np.minimum(C * signs, 0), np.maximum(C * signs, 0)
        found = solve(gram, problem(np.arange(2), -signs, *box, np.zeros(2)), Settings())
        assert (found.summary["steps"][0], found.coef.tolist()) == (1, [-moved, moved])


def test_a_problem_that_cannot_move_is_solved(gram):
    found = solve(gram, dataclasses.replace(PROBLEMS["one class"], start=ONES), Settings())
    assert found.summary[["status", "steps", "gap"]].item() == (Status.CONVERGED, 0, 0)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("size", [0, 0.1, 100])
def test_any_guess_is_made_feasible(name, size):
    problem = PROBLEMS[name]
    start = restarted(problem, size * normal(problem.rows.size, 1).ravel()).start
    assert_array_equal(start, start.clip(problem.lower, problem.upper))
    assert_allclose(group_sums(problem, start), group_sums(problem, problem.start), atol=1e-12)


@pytest.mark.parametrize("amount", [1e-9, 0.3, 1.25, 4])
def test_filling_leaves_at_most_one_place_partly_full(amount):
    shares = fill(np.array([1, amount]), np.full(60, 0.1), np.array([0, 20, 60]))[20:]
    assert shares.sum() == pytest.approx(amount, rel=1e-12)
    assert np.count_nonzero((shares != 0) & (shares != 0.1)) <= 1
