"""A short cut for a problem that fits in one working set: one block, and nothing to choose.

With many classes there are thousands of these, and the bookkeeping of rounds would outlast
their pair steps. Whatever this cannot finish and certify is handed on to the rounds.
"""

import math

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.solver.block import Block
from gpusvm.solver.certificate import PROMISED_TOLS
from gpusvm.solver.pacing import AIM, DEEPEST_CUT, most_steps
from gpusvm.solver.problem import Problem, Round, Solution, Status
from gpusvm.solver.progress import Progress
from gpusvm.solver.survey import survey

#: Errors are recomputed between runs of pair steps, which track them only in the block's precision.
MOST_RUNS = 4


def solve_small(gram: Gram, problem: Problem, progress: Progress) -> Solution | np.ndarray:
    """The solution; or else the coefficients that were reached."""
    backend, settings, coef = gram.backend, progress.settings, problem.start.copy()
    block = Block(gram, problem, np.arange(coef.size), rung=0)
    real, budget = block.slots.real, min(most_steps(coef.size), settings.max_steps)
    for run in range(MOST_RUNS + 1):
        support, errors = coef.nonzero()[0], problem.linear.copy()
        weights, squared_norm = coef[support], 0.0
        if support.size:
            product = backend.xp.zeros(coef.size)
            slots, amounts, positions = map(backend.to_device, (real[support], weights, real))
            backend.add_rows(block.on_device, slots, amounts, positions, product)
            product = backend.to_host(product)
            errors += product
            squared_norm = float(np.einsum("i,i", coef, product))
        found = survey(problem, coef, block.variables, errors)
        objective = squared_norm / 2 + float(np.einsum("i,i", coef, problem.linear))
        progress.record(Round(progress.steps, found.gap / found.unit, objective), coef)
        tolerance = settings.tol * found.unit
        if not tolerance < found.gap < math.inf or run == MOST_RUNS or progress.steps >= budget:
            break
        target = max(AIM * tolerance, DEEPEST_CUT * found.gap)
        steps = int(budget - progress.steps)
        change = block.step(coef, errors, found.levels, target, steps, settings.second_order)
        coef[change.variables] = change.coef
        progress.steps += change.steps

    room = (PROMISED_TOLS - 1) * tolerance / 2
    if not (found.gap <= tolerance and gram.worst_noise(weights) <= room):
        return coef
    return Solution(
        coef,
        errors,
        found.levels,
        found.gap / found.unit,
        objective,
        squared_norm,
        progress.steps,
        Status.CONVERGED,
        progress.history,
    )
