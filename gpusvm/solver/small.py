"""A short cut for a problem that is a single working set: one block, and nothing to choose.

With many classes there are thousands of these, and the bookkeeping of rounds would outlast
their pair steps. Whatever this cannot finish and certify is handed on to the rounds.
"""

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment
from gpusvm.gram.scores import sums_noise
from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.lanes import count, load, load_like, multiply_add, store, widen
from gpusvm.solver.block import Block, Slots
from gpusvm.solver.certificate import PROMISED_TOLS
from gpusvm.solver.pacing import AIM, DEEPEST_CUT, most_steps
from gpusvm.solver.pair_steps import take_pair_steps
from gpusvm.solver.problem import Problem, Round, Solution, Status
from gpusvm.solver.progress import Progress
from gpusvm.solver.survey import GAP_AND_UNIT, LEVELS, Terms, read_survey, scan, terms_of

#: Errors are recomputed between runs of pair steps, which track them only in the block's precision.
MOST_RUNS = 4


def solve_small(gram: Gram, problem: Problem, progress: Progress) -> Solution | np.ndarray:
    """The solution; or else the coefficients that were reached."""
    settings, coef = progress.settings, problem.start.copy()
    block = Block(gram, problem, np.arange(coef.size), rung=0)
    size, budget = len(block.kernel), int(min(most_steps(coef.size), settings.max_steps))
    errors, found, history = np.empty(coef.size), np.zeros((4, 2)), np.empty((MOST_RUNS + 1, 3))
    runs, squared_norm = _run(
        block.kernel,
        block.slots,
        (terms_of(problem), problem.linear, block.variables),
        (settings.tol, budget, settings.second_order),
        (coef, errors, found, history),
        (np.empty((4, size)), np.empty(4 * size, block.kernel.dtype)),
    )
    for steps, gap, objective in history[: runs + 1].tolist():
        progress.steps = int(steps)
        progress.record(Round(progress.steps, gap, objective), coef)

    last = read_survey(problem, found)
    allowed_noise = (PROMISED_TOLS - 1) * settings.tol * last.unit / 2
    if not (gap <= settings.tol and _is_quiet(gram, problem, coef, allowed_noise)):
        return coef
    steps, status = progress.steps, Status.CONVERGED
    return Solution(
        coef, errors, last.levels, gap, objective, squared_norm, steps, status, progress.history
    )


def _is_quiet(gram: Gram, problem: Problem, coef: np.ndarray, allowed: float) -> bool:
    """Whether rounding leaves every error within `allowed` of the truth."""
    noise, support = gram.worst_noise(coef), coef.nonzero()[0]
    if gram.rungs > 1 and noise <= allowed < noise * alignment(support.size):
        product = problem.rows[support], coef[np.newaxis, support], np.array([0, support.size])
        noise = sums_noise(gram, np.unique(problem.rows), *product, allowed, 0).max()
    return noise <= allowed


@compiled
def _run(
    kernel: np.ndarray,
    slots: Slots,
    problem: tuple[Terms, np.ndarray, np.ndarray],
    settings: tuple[float, int, bool],
    results: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[int, float]:
    """Take runs of pair steps, noting a `Round` before each. Return their number, and βᵀKβ."""
    (terms, linear, everyone), (tol, budget, second_order) = problem, settings
    (coef, errors, found, history), (wide, narrow) = results, scratch
    product, stepped, lower, upper = wide[0], wide[1], wide[2], wide[3]
    size, steps = product.size, 0
    for run in range(MOST_RUNS + 1):
        _multiply(kernel, slots.real, coef, product)
        squared_norm = objective = 0.0
        for k in range(coef.size):
            errors[k] = linear[k] + product[slots.real[k]]
            squared_norm += coef[k] * product[slots.real[k]]
            objective += coef[k] * linear[k]
        scan(terms, coef, everyone, errors, errors, found)
        gap, unit = found[GAP_AND_UNIT, 0], found[GAP_AND_UNIT, 1]
        history[run, 0], history[run, 1], history[run, 2] = (
            steps,
            gap / unit,
            objective + squared_norm / 2,
        )
        if not tol < gap / unit < np.inf or run == MOST_RUNS or steps >= budget:
            break

        for slot in range(size):
            k = slots.members[slot]
            real = slots.real[k] == slot
            stepped[slot], narrow[slot] = coef[k], errors[k] - found[LEVELS, slots.groups[slot]]
            lower[slot] = terms.lower[k] if real else coef[k]
            upper[slot] = terms.upper[k] if real else coef[k]
        target = max(AIM * tol * unit, DEEPEST_CUT * gap)
        limits = second_order, target, budget - steps
        steps += take_pair_steps(
            kernel, narrow[:size], stepped, lower, upper, slots.edges, None, *limits, narrow[size:]
        )[0]
        for k in range(coef.size):
            coef[k] = stepped[slots.real[k]]
    return run, squared_norm


@subroutine
def _multiply(kernel: np.ndarray, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for at in range(out.size):
        out[at] = 0
    for k in range(rows.size):
        if weights[k]:
            for at in range(0, out.size, count(load(kernel, 0))):
                values = widen(load(kernel, rows[k] * out.size + at))
                store(out, at, multiply_add(values, weights[k], load_like(out, at, values)))
