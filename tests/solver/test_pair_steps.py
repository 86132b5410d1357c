"""Pair steps and their leaps, on one block."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal

from gpusvm import SVC
from gpusvm.backends.choosing import EMPTY
from gpusvm.solver import HISTORY
from gpusvm.solver.optimality import Box, gather
from gpusvm.solver.smo.pair_steps import Run, WorkingSet, take_pair_steps
from gpusvm.solver.smo.subproblem import padded_rows, scratch_for
from gpusvm.training import formulations
from tests import oracle
from tests.estimators.examples import fit_right, labels, normal

X = normal(301, 4)
ORDER = (-labels(X, noise=1)).argsort()
SIGNS = 2.0 * labels(X, noise=1)[ORDER] - 1
PAIR = formulations.Pairs(ORDER, SIGNS, np.ones(301), np.array([0, (SIGNS > 0).sum(), 301]))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "sigmoid"])
@pytest.mark.parametrize(
    "formulation",
    [formulations.c_classification(PAIR, 300), formulations.nu_classification(PAIR, 0.5)],
    ids=["C", "nu"],
)
def test_every_further_step_is_feasible_and_falls_by_what_it_says(kernel, formulation):
    problem, K = formulation.problems, oracle.kernel_matrix(X, X, kernel, 0.2)
    start, Q = problem.start, K[np.ix_(ORDER, ORDER)]
    errors, falls = Q @ start + problem.linear, []
    variables, edges = padded_rows(np.arange(301), problem.edges)
    filled = np.diff(variables, prepend=-1) > 0
    box, stepped = Box(*np.empty((3, variables.size))), np.empty(variables.size)
    gather(Box(start, problem.lower, problem.upper), np.where(filled, variables, EMPTY), box)
    block = Q[np.ix_(variables, variables)].copy()
    chosen, scratch = (
        WorkingSet(box, errors[variables], block, edges[1], (0.0, 0.0)),
        scratch_for(len(block), float),
    )
    for steps in range(1, 3000, 7):
        fall = take_pair_steps(
            chosen, None, Run(1e-9, steps, True), stepped, np.empty(0, HISTORY), scratch
        )[1]
        coef = stepped[filled]
        assert not stepped[~filled].any()
        assert_array_equal(coef, coef.clip(problem.lower, problem.upper))
        assert np.abs(np.add.reduceat(coef - start, problem.edges[:-1])).max() < 1e-9
        assert fall == pytest.approx((start - coef) @ (errors + Q @ (coef - start) / 2))
        falls.append(fall)
    assert np.diff(falls).min() >= 0


def test_leaps_save_most_steps_of_a_large_c():
    rows = normal(1000, 6)
    y, parameters = labels(rows, noise=1), {"C": 300, "gamma": 0.1}
    model = SVC(device="cpu", **parameters)
    fit_right(model, rows, y)
    assert 3 * model.n_iter_[0] < sklearn.svm.SVC(**parameters).fit(rows, y).n_iter_[0]
