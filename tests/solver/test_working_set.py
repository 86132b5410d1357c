"""What the working sets of a descent hold, and how large its pacing makes them."""

from collections import deque

import numpy as np
import pytest

from gpusvm.gram.local_set import BlockMemory
from gpusvm.solver import Settings
from gpusvm.solver.pacing import Pacing
from gpusvm.solver.shrinking import ActiveVariables
from gpusvm.solver.steps import pair_steps
from gpusvm.solver.working_set import choose
from tests.solver.test_certificate import classification, state_at

ONLY = np.array([0])


class Descent:
    def __init__(self, count):
        problem, gram, self.K = classification(C=1, gamma=0.02, count=count)
        self.state = state_at(gram, problem, problem.start)
        self.pacing, self.chosen = Pacing(self.state, Settings()), None
        self.pacing.begin(self.state, ONLY)
        self.active = ActiveVariables(self.state, ONLY, 1e-3, BlockMemory(deque()))

    def choose(self, turn):
        self.chosen = choose(self.active, self.chosen, self.pacing, turn)
        return self.chosen.variables[self.chosen.variables >= 0]

    def step(self):
        blocks = self.active.blocks(self.chosen)
        change = pair_steps(self.state, self.chosen, blocks, self.pacing, np.zeros(1, int))
        self.active.update(change.variables, change.coef)


def test_a_set_has_the_worst_violators_and_the_free_variables_of_the_last():
    descent, last = Descent(3000), ONLY[:0]
    state, problem = descent.state, descent.state.problems
    for turn in range(4):
        variables, errors = descent.choose(turn), descent.K @ state.coef + problem.linear
        assert np.unique(variables).size == variables.size < 3000
        assert np.isin(last[state.free(last)], variables).all()
        gap = errors[state.coef > problem.lower].max() - errors[state.coef < problem.upper].min()
        assert descent.chosen.found["gap"][0] == pytest.approx(gap, abs=1e-4)
        assert descent.pacing.paces["free"][0] == state.free(slice(None)).sum()
        descent.step()
        last = variables


def test_a_small_problem_is_one_set_until_memory_is_short():
    descent, sizes = Descent(500), []
    while not sizes or descent.pacing.economise():
        sizes.append(descent.choose(0).size)
    assert sizes[0] == 500 > sizes[-1] >= 32
    assert sizes == sorted(sizes, reverse=True)


def test_shrinking_keeps_every_violator_and_restoring_updates_the_rest():
    descent = Descent(3000)
    state, problem, active = descent.state, descent.state.problems, descent.active
    for turn in range(5):
        descent.choose(turn)
        descent.step()
    descent.choose(5)
    assert active.shrink(descent.chosen.found, most_left=3000)
    errors = descent.K @ state.coef + problem.linear
    rising, falling = state.coef < problem.upper, state.coef > problem.lower
    violates = rising & (errors < errors[falling].max() - 1e-4)
    violates |= falling & (errors > errors[rising].min() + 1e-4)
    assert np.isin(violates.nonzero()[0], active.variables).all()

    descent.choose(6)
    descent.step()
    descent.choose(7)
    active.restore()
    np.testing.assert_allclose(state.errors, descent.K @ state.coef + problem.linear, atol=1e-4)
