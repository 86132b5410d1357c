"""The solver on problems that are stated by hand, against a general optimiser."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, LinearConstraint, minimize

from gpusvm.backends.select import choose_backend
from gpusvm.gram.given import PrecomputedGram
from gpusvm.solver import Problem, Settings, Status, solve
from gpusvm.solver.start import fill, restarted
from tests import oracle
from tests.estimators.examples import normal, signal

X = normal(40, 2)
K = oracle.kernel_matrix(X, X)
ROWS, ZEROS, ONES = np.arange(40), np.zeros(40), np.ones(40)
ORDER, SIGNS = (-signal(X)).argsort(), np.repeat([1.0, -1.0], 20)
BOX = np.minimum(SIGNS, 0), np.maximum(SIGNS, 0)

PROBLEMS = {
    "classification": Problem(ORDER, -SIGNS, *BOX, ZEROS),
    "some rows": Problem(ORDER[::3], -SIGNS[::3], *(9 * end[::3] for end in BOX), ZEROS[::3]),
    "regression": Problem(
        np.tile(ROWS, 2),
        linear=np.concatenate([0.1 - signal(X), -0.1 - signal(X)]),
        lower=np.concatenate([ZEROS, -ONES]),
        upper=np.concatenate([ONES, ZEROS]),
        start=np.zeros(80),
        repeats_rows=True,
    ),
    "nu": Problem(ORDER, ZEROS, *BOX, 0.5 * SIGNS, split=20, unit=None),
    "one class": Problem(ROWS, ZEROS, ZEROS, ONES, 0.3 * ONES),
}


@pytest.fixture
def gram(device):
    backend = choose_backend(device, 0)
    with backend.active():
        return PrecomputedGram(backend, K)


def group_sums(problem, coef):
    return [coef[group].sum() for group in problem.groups]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("second_order", [True, False])
def test_the_minimum_is_that_of_a_general_optimiser(name, second_order, gram):
    problem = PROBLEMS[name]
    Q, sums = K[np.ix_(problem.rows, problem.rows)], group_sums(problem, problem.start)
    members = [np.eye(len(Q))[group].sum(axis=0) for group in problem.groups]
    best = minimize(
        lambda coef: (coef @ Q @ coef / 2 + problem.linear @ coef, Q @ coef + problem.linear),
        problem.start,
        jac=True,
        method="SLSQP",
        bounds=Bounds(problem.lower, problem.upper),
        constraints=LinearConstraint(members, sums, sums),
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    (found,) = solve(gram, [problem], Settings(tol=1e-8, second_order=second_order))
    assert found.status is Status.CONVERGED
    assert found.objective == pytest.approx(best.fun, rel=1e-8)
    assert_array_equal(found.coef, found.coef.clip(problem.lower, problem.upper))
    assert_allclose(group_sums(problem, found.coef), sums, atol=1e-12)
    assert_allclose(found.errors, Q @ found.coef + problem.linear, atol=1e-10)
    assert_allclose(found.errors, Q @ best.x + problem.linear, atol=1e-4)
    free = (problem.lower < found.coef) & (found.coef < problem.upper)
    for group, level in zip(problem.groups, found.levels, strict=True):
        assert_allclose(found.errors[group][free[group]], level, atol=1e-7)


def test_a_list_gives_the_bits_of_each_problem_alone(gram):
    problems, seen = list(PROBLEMS.values()), {}
    together = solve(gram, problems, Settings(), lambda at, latest, _: seen.update({at: latest}))
    for at, (problem, found) in enumerate(zip(problems, together, strict=True)):
        assert_array_equal(found.coef, solve(gram, [problem], Settings())[0].coef)
        assert seen[at] == found.history[-1]


def test_one_pair_step_worked_on_paper(device):
    # η = 1 + 9 − 2·3 = 4 and the errors differ by 2, so β moves by ½, unless a bound is nearer.
    backend, signs = choose_backend(device, 0), np.array([-1.0, 1.0])
    with backend.active():
        gram = PrecomputedGram(backend, np.array([[1.0, 3], [3, 9]]))
    for C, moved in [(1, 0.5), (0.2, 0.2)]:
        box = np.minimum(C * signs, 0), np.maximum(C * signs, 0)
        (found,) = solve(gram, [Problem(np.arange(2), -signs, *box, np.zeros(2))], Settings())
        assert (found.steps, found.coef.tolist()) == (1, [-moved, moved])


def test_a_problem_that_cannot_move_is_solved(gram):
    (found,) = solve(gram, [dataclasses.replace(PROBLEMS["one class"], start=ONES)], Settings())
    assert (found.status, found.steps, found.gap) == (Status.CONVERGED, 0, 0)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("size", [0, 0.1, 100])
def test_any_guess_is_made_feasible(name, size):
    problem = PROBLEMS[name]
    start = restarted(problem, size * normal(problem.rows.size, 1).ravel()).start
    assert_array_equal(start, start.clip(problem.lower, problem.upper))
    assert_allclose(group_sums(problem, start), group_sums(problem, problem.start), atol=1e-12)


@pytest.mark.parametrize("amount", [1e-9, 0.3, 1.25, 4])
def test_filling_leaves_at_most_one_place_partly_full(amount):
    shares = fill(amount, np.full(40, 0.1))
    assert shares.sum() == pytest.approx(amount, rel=1e-12)
    assert np.count_nonzero((shares != 0) & (shares != 0.1)) <= 1
