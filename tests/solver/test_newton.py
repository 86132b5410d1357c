"""A Newton step on the free variables."""

import numpy as np
import pytest

from gpusvm.solver import Problems
from gpusvm.solver.newton import newton_step
from tests.solver.test_certificate import classification, state_at


def step_from_zero(bound, size):
    """A step on a problem whose 60 variables all start free, and the state and matrix."""
    problem, gram, K = classification(C=1, gamma=0.02, count=60)
    bounds = np.full(60, -bound), np.full(60, bound)
    problem = Problems(problem.rows, problem.linear, *bounds, problem.start, problem.edges)
    state = state_at(gram, problem, problem.start)
    step = newton_step(state, np.arange(60), state.errors.copy(), size, np.zeros(2), turn=0)
    coef = np.zeros(60)
    coef[step.variables] = step.coef
    assert abs(coef.sum()) < 1e-9
    assert step.fall == pytest.approx(-(coef @ K @ coef / 2 + problem.linear @ coef))
    return coef, K @ coef + problem.linear


def test_with_no_bound_in_the_way_it_makes_all_errors_equal():
    assert np.ptp(step_from_zero(1e6, size=60)[1]) < 1e-6


def test_it_fixes_variables_at_their_bounds_and_equalises_the_rest():
    coef, errors = step_from_zero(1.5, size=60)
    free = np.abs(coef) < 1.5
    assert np.abs(coef).max() == 1.5
    assert 1 < free.sum() < 60
    assert np.ptp(errors[free]) < 1e-6


def test_it_moves_no_more_variables_than_it_may():
    coef, errors = step_from_zero(1e6, size=20)
    assert np.count_nonzero(coef) == 20
    assert np.ptp(errors[coef != 0]) < 1e-6
