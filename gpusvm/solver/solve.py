"""Working-set SMO for a list of problems over one Gram matrix.

Each problem descends in rounds on the fastest rung, and is then certified. If the true gap is
too wide, it goes on from the corrected errors, and one rung up when that stops helping.
"""

import logging
import math
from collections.abc import Callable, Sequence

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.host.pool import spread
from gpusvm.solver import working_set
from gpusvm.solver.certificate import PROMISED_TOLS, certify
from gpusvm.solver.newton import newton_step
from gpusvm.solver.pacing import Pacing
from gpusvm.solver.problem import Problem, Round, Settings, Solution, Status
from gpusvm.solver.progress import Ending, Progress, hulls_meet, objective, squared_norm
from gpusvm.solver.state import State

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
            return _solve(gram, problems[number], settings, Progress(settings, report))

    return spread(solve_one, range(len(problems)))


def descend(state: State, progress: Progress, pacing: Pacing) -> Ending:
    """Take rounds on one rung until there is a reason to stop."""
    previous, settings = state.active[:0], progress.settings
    while True:
        chosen = working_set.choose(state, previous, pacing.size(state))
        ending = progress.look(state, chosen)
        if ending is Ending.SMALL_GAP and state.shrunk:
            state.restore()
            state.activate_all()
        elif ending:
            state.restore()
            return ending
        elif not pacing.shrink(state, chosen):
            change = newton_step(state) if pacing.newton_due(state) else None
            if change is None:
                steps = int(min(pacing.most_steps(chosen), settings.max_steps - progress.steps))
                target = pacing.target(state, chosen)
                change = working_set.step(state, chosen, target, steps, settings.second_order)
                previous = chosen.variables
            progress.count(state, change)
            pacing.count(state, chosen, change)
            state.update(change.variables, change.coef)


def _solve(gram: Gram, problem: Problem, settings: Settings, progress: Progress) -> Solution:
    state, pacing, known = State(gram, problem, settings.tol), Pacing(settings), problem.known
    while True:
        try:
            state.compute_errors(known)
            status = _climb(state, progress, pacing)
            return _solution(state, progress, status)
        except MemoryError:
            if not pacing.economise():
                raise
        logger.info("%s ran out of memory; going on with less.", gram.backend.name)
        gram.economise()
        gram.backend.release()
        known = None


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
    problem, errors = state.problem, state.errors
    extremes, free = state.extremes(errors), state.free(np.s_[:])
    levels = [
        float(errors[group][free[group]].mean()) if free[group].any() else middle
        for group, middle in zip(problem.groups, extremes.middles, strict=True)
    ]
    return Solution(
        coef=state.coef,
        errors=errors - state.slopes(),
        levels=levels,
        gap=extremes.gap / extremes.unit(problem),
        objective=objective(state),
        squared_norm=squared_norm(state),
        steps=progress.steps,
        status=status,
        history=progress.history,
    )
