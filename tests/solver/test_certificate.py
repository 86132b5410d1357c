"""The certificate bounds the true gap, whatever the rounding did to the errors."""

import numpy as np
import pytest

from gpusvm.backends.cpu import CPU
from gpusvm.backends.rows import Rows
from gpusvm.gram.computed import ComputedGram
from gpusvm.kernels import RBF
from gpusvm.solver import Problems, Settings, solve
from gpusvm.solver.certificate import PROMISED_TOLS, certify, certify_easy
from gpusvm.solver.state import State
from tests import oracle

TOL = 1e-3


def classification(C, gamma, offset=0.0, count=400):
    """A problem, its Gram matrix starting in float32, and that matrix in float64."""
    random = np.random.default_rng(0)
    X = random.normal(size=(count, 40))
    signs = np.where(X[:, 0] + random.normal(size=count) > 0, 1.0, -1.0)
    rows = Rows(CPU, X + offset, np.empty((0, count)))
    gram = ComputedGram(RBF(gamma).formula([]), rows, rows, single=True)
    bounds = np.minimum(C * signs, 0), np.maximum(C * signs, 0)
    problem = Problems(np.arange(count), -signs, *bounds, np.zeros(count), np.array([0, count]))
    return problem, gram, oracle.kernel_matrix(X, X, gamma=gamma)


def state_at(gram, problem, coef):
    state = State(gram, problem, coef.copy(), np.empty(coef.size))
    state.start()
    return state


def true_gap(problem, K, coef):
    errors = K @ coef + problem.linear
    return errors[coef > problem.lower].max() - errors[coef < problem.upper].min()


def test_a_solution_is_certified_though_its_float32_errors_show_a_wide_gap():
    problem, gram, K = classification(C=100, gamma=0.02, offset=30)
    state = state_at(gram, problem, solve(gram, problem, Settings(TOL / 10)).coef)
    assert state.optimality()["gap"][0] > 5 * TOL
    assert not certify_easy(state, np.array([True]), TOL)[0]
    assert true_gap(problem, K, state.coef) <= certify(state, TOL).bound <= PROMISED_TOLS * TOL


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("reached", [0.5, 0.02, 0.003])
def test_an_unfinished_solution_is_not(offset, reached):
    problem, gram, K = classification(C=100, gamma=0.02, offset=offset)
    state = state_at(gram, problem, solve(gram, problem, Settings(reached)).coef)
    assert not certify_easy(state, np.array([True]), TOL)[0]
    gap, bound = certify(state, TOL)
    assert gap == pytest.approx(true_gap(problem, K, state.coef), abs=TOL / 2)
    assert bound >= true_gap(problem, K, state.coef) > PROMISED_TOLS * TOL


def test_a_quiet_solution_needs_no_more():
    problem, gram, _ = classification(C=0.1, gamma=0.02)
    state = state_at(gram, problem, solve(gram, problem, Settings(TOL / 2)).coef)
    assert certify_easy(state, np.array([True]), TOL)[0]
