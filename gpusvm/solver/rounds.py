"""Working-set SMO for one problem.

It descends in rounds on the fastest rung, and is then certified. If the true gap is too wide, it
goes on from the corrected errors, and one rung up when that stops helping.
"""

import logging
import math

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.solver.block import Block, Change
from gpusvm.solver.certificate import PROMISED_TOLS, certify
from gpusvm.solver.newton import newton_step
from gpusvm.solver.pacing import Pacing
from gpusvm.solver.problem import Problem, Status
from gpusvm.solver.progress import Ending, Progress, has_no_solution, objective
from gpusvm.solver.state import State
from gpusvm.solver.working_set import WorkingSet, choose, choose_every_row
from gpusvm.solver.workspace import Workspace

logger = logging.getLogger("gpusvm")

_LIMITS = {Ending.STEP_LIMIT: Status.STEP_LIMIT, Ending.TIME_LIMIT: Status.TIME_LIMIT}
#: A rung is kept while each descent on it cuts the true gap to this share.
USEFUL_CUT = 0.5
#: Fruitless descents on the top rung before the fit ends with a warning.
LAST_TRIES = 4


def descend(state: State, progress: Progress, pacing: Pacing) -> Ending:
    """Take rounds on one rung until there is a reason to stop."""
    previous = None
    while True:
        chosen = choose_every_row(state) if pacing.takes_every_row(state) else None
        chosen = chosen or choose(state, previous, pacing.shape(state), len(progress.history))
        ending = progress.look(state, chosen)
        if state.shrunk and ending is Ending.SMALL_GAP:
            state.restore()
            state.activate_all()
        elif ending:
            state.restore()
            return ending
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
    if chosen.resident and state.resident:
        block = Block(state.problem, chosen.variables, state.resident.on_host)
    else:
        block = state.block(chosen.variables)
    run = pacing.run(state, chosen, progress.steps)
    change = block.step(state.coef, chosen.errors, chosen.survey.levels, run)
    pacing.learn(state, chosen, change)
    return change


def solve_in_rounds(
    gram: Gram, problem: Problem, progress: Progress, workspace: Workspace, resident_as: int | None
) -> tuple[State, Status]:
    """The final state, with current errors on the host. Goes on with less if memory runs out.

    `resident_as` is the number under which the workspace is to keep the problem's whole block.
    """
    state, known = State(gram, problem, progress.settings.tol, workspace), problem.known
    pacing = Pacing(progress.settings)
    while True:
        try:
            if resident_as is not None:
                state.resident = workspace.resident(gram, resident_as, problem)
            state.compute_errors(known)
            status = _climb(state, progress, pacing)
            state.drop_block()
            return state, status
        except MemoryError:
            if not pacing.economise():
                raise
        logger.info("%s ran out of memory; going on with less.", gram.backend.name)
        state.drop_block()
        state.resident = resident_as = None
        workspace.economise()
        gram.economise()
        gram.backend.release()
        known = None


def _climb(state: State, progress: Progress, pacing: Pacing) -> Status:
    """Descend and certify, on higher rungs as needed, until the promise is kept or cannot be."""
    tol, top = progress.settings.tol, state.gram.rungs - 1
    exact_at, best, fruitless = np.zeros(state.coef.size), math.inf, 0
    while True:
        progress.begin(state, exact_at)
        ending = descend(state, progress, pacing)
        if ending in _LIMITS:
            return _LIMITS[ending]
        gap, bound = certify(state, tol)
        if state.problem.needs_margin and has_no_solution(state, objective(state)):
            if state.rung == top:
                return Status.NO_MARGIN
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
