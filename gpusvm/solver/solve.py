"""Working-set SMO for a list of problems over one Gram matrix.

Each problem descends in rounds on the fastest rung, and is then certified. If the true gap is
too wide, it goes on from the corrected errors, and one rung up when that stops helping.
"""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.host.pool import SHORTEST_TASK_NS, Result, spread
from gpusvm.solver.block import Change
from gpusvm.solver.certificate import PROMISED_TOLS, certify
from gpusvm.solver.newton import newton_step
from gpusvm.solver.pacing import Pacing, fits_one_block
from gpusvm.solver.problem import Problem, Round, Settings, Solution, Status
from gpusvm.solver.progress import Ending, Progress, hulls_meet, objective, squared_norm
from gpusvm.solver.small import solve_small
from gpusvm.solver.state import State
from gpusvm.solver.working_set import WorkingSet, choose

logger = logging.getLogger("gpusvm")

#: Is told a problem's number, its latest round and its coefficients, on that problem's thread.
Observer = Callable[[int, Round, np.ndarray], None]

_LIMITS = {Ending.STEP_LIMIT: Status.STEP_LIMIT, Ending.TIME_LIMIT: Status.TIME_LIMIT}
#: A rung is kept while each descent on it cuts the true gap to this share.
USEFUL_CUT = 0.5
#: Fruitless descents on the top rung before the fit ends with a warning.
LAST_TRIES = 4


def solve(
    gram: Gram, problems: Sequence[Problem], settings: Settings, observer: Observer | None = None
) -> list[Solution]:
    """Solve the problems, as many at a time as there are threads."""

    def solve_one(number: int) -> Solution:
        def report(latest: Round, coef: np.ndarray) -> None:
            if observer:
                observer(number, latest, coef)

        with gram.backend.active():
            return _solve(gram, problems[number], Progress(settings, report))

    return for_each_problem(solve_one, gram, [problem.rows.size for problem in problems])


def for_each_problem(
    work: Callable[[int], Result], gram: Gram, sizes: Sequence[int]
) -> list[Result]:
    """`work(number)` for problems of these sizes: on threads, unless they are tiny.

    Tiny problems spend their time in Python, where threads would only wait for each other. Values
    that are not repeatable must be asked for in a fixed order.
    """
    cost = sum(size * size for size in sizes) * (gram.block_cost + 1)
    if cost < len(sizes) * SHORTEST_TASK_NS or not gram.repeatable:
        return [work(number) for number in range(len(sizes))]
    return spread(work, range(len(sizes)))


def descend(state: State, progress: Progress, pacing: Pacing) -> Ending:
    """Take rounds on one rung until there is a reason to stop."""
    previous = None
    while True:
        chosen = choose(state, previous, pacing.shape(state), turn=len(progress.history))
        if ending := progress.look(state, chosen):
            was_shrunk = state.shrunk
            state.restore()
            if not (was_shrunk and ending is Ending.SMALL_GAP):
                return ending
            state.activate_all()
        elif not pacing.shrink(state, chosen):
            change = _newton_step(state, chosen, progress, pacing)
            if change is None:
                change, previous = _pair_steps(state, chosen, progress, pacing), chosen
            progress.count(change)
            state.update(change.variables, change.coef)


def _newton_step(
    state: State, chosen: WorkingSet, progress: Progress, pacing: Pacing
) -> Change | None:
    if not (size := pacing.newton.size(state)):
        return None
    change = newton_step(state, size, chosen.survey.levels, turn=len(progress.history))
    pacing.newton.after_newton(state, size, change)
    return change


def _pair_steps(state: State, chosen: WorkingSet, progress: Progress, pacing: Pacing) -> Change:
    settings, target = progress.settings, pacing.target(state, chosen)
    steps = int(min(pacing.most_steps(chosen), settings.max_steps - progress.steps))
    block, levels = state.block(chosen.variables), chosen.survey.levels
    change = block.step(state.coef, chosen.errors, levels, target, steps, settings.second_order)
    pacing.learn(state, chosen, change)
    return change


def _solve(gram: Gram, problem: Problem, progress: Progress) -> Solution:
    settings, known, state = progress.settings, problem.known, None
    pacing = Pacing(settings)
    small = problem.separable is None and fits_one_block(gram, problem.rows.size)
    while True:
        try:
            if small and time.monotonic() < settings.deadline:
                result = solve_small(gram, problem, progress)
                if isinstance(result, Solution):
                    return result
                problem, known = dataclasses.replace(problem, start=result), None
            state = state or State(gram, problem, settings.tol)
            state.compute_errors(known)
            return _solution(state, progress, _climb(state, progress, pacing))
        except MemoryError:
            if not pacing.economise():
                raise
        logger.info("%s ran out of memory; going on with less.", gram.backend.name)
        gram.economise()
        gram.backend.release()
        known, small = None, False


def _climb(state: State, progress: Progress, pacing: Pacing) -> Status:
    """Descend and certify, on higher rungs as needed, until the promise is kept or cannot be."""
    problem, tol, top = state.problem, progress.settings.tol, state.gram.rungs - 1
    exact_at, best, fruitless = np.zeros(state.coef.size), math.inf, 0
    while True:
        progress.begin(state, exact_at)
        ending = descend(state, progress, pacing)
        if ending in _LIMITS:
            return _LIMITS[ending]
        gap, bound = certify(state, tol)
        if problem.no_margin and hulls_meet(state, objective(state)):
            if state.rung == top:
                raise ValueError(problem.no_margin)
            ending = Ending.STUCK
        elif bound <= PROMISED_TOLS * tol:
            return Status.CONVERGED

        useful, best = gap < USEFUL_CUT * best and ending is not Ending.STUCK, min(best, gap)
        if not useful and state.rung < top:
            logger.debug("The true gap is %.3g; going on at rung %d.", gap, state.rung + 1)
            state.rung, best = state.rung + 1, math.inf
            state.compute_errors()
        else:
            fruitless += not useful
            if fruitless == LAST_TRIES:
                return Status.PRECISION_LIMIT
            state.activate_all()
        exact_at = state.coef.copy()


def _solution(state: State, progress: Progress, status: Status) -> Solution:
    found = state.survey()
    return Solution(
        coef=state.coef,
        errors=state.errors - state.slopes(),
        levels=found.levels,
        gap=found.gap / found.unit,
        objective=objective(state),
        squared_norm=squared_norm(state),
        steps=progress.steps,
        status=status,
        history=progress.history,
    )
