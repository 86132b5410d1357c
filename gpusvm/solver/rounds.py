"""Working-set SMO, for problems that share their rounds.

They descend in the fastest precision, and are then certified. A problem whose true gap is too wide
goes on from its corrected errors, and in the next higher precision when that stops helping.
"""

import logging
import math

import numpy as np

from gpusvm.gram.checking import sample_of
from gpusvm.gram.local_set import BlockMemory
from gpusvm.solver import audit
from gpusvm.solver.certificate import PROMISED_TOLS, certify, certify_easy
from gpusvm.solver.pacing import Pacing
from gpusvm.solver.problem import Status
from gpusvm.solver.progress import Ending, Progress, have_no_solution
from gpusvm.solver.shrinking import ActiveVariables, WorkingSets
from gpusvm.solver.state import State
from gpusvm.solver.steps import Change, joined, newton_steps, pair_steps
from gpusvm.solver.working_set import choose
from gpusvm.solver.workspace import Workspace

logger = logging.getLogger("gpusvm")

_LIMITS = {Ending.STEP_LIMIT: Status.STEP_LIMIT, Ending.TIME_LIMIT: Status.TIME_LIMIT}
#: A precision is kept while each descent in it cuts the true gap to this share.
USEFUL_CUT = 0.5
#: Fruitless descents in the highest precision before the fit ends with a warning.
LAST_TRIES = 4

#: What the descents of one problem have come to.
_ATTEMPT = np.dtype(
    [
        ("status", "i8"),
        ("precision", "i8"),
        ("stale", "?"),  # Whether its errors must be computed anew.
        ("best", "f8"),  # The least true gap in this precision.
        ("fruitless", "i8"),
    ]
)


def descend(active: ActiveVariables, progress: Progress, pacing: Pacing) -> None:
    """Take rounds until every problem has a reason to stop."""
    chosen = None
    while True:
        chosen = choose(active, chosen, pacing, progress.turn)
        progress.look(active.state, chosen)
        if not progress.running.size:
            return
        pacing.run_only(progress.running)
        if not pacing.shrink(active, chosen):
            change = _take_steps(active, chosen, progress, pacing)
            progress.count(change)
            active.update(change.variables, change.coef)


def _take_steps(
    active: ActiveVariables, chosen: WorkingSets, progress: Progress, pacing: Pacing
) -> Change:
    """A Newton step for each problem that has earned one, and pair steps for the others."""
    state, running = active.state, progress.running
    newton = newton_steps(active, chosen, pacing, progress.turn)
    if newton and pacing.paces["newton"][running].all():
        return newton
    blocks = active.blocks(chosen)
    change = pair_steps(state, chosen, blocks, pacing, progress.steps)
    change = joined([change, newton]) if newton else change
    if state.backend.remote:
        suspects = running[(change.moved[running] == 0) | ~np.isfinite(change.fall[running])]
        if progress.turn in audit.CHECKED_TURNS:
            suspects = np.append(suspects, running[sample_of(running.size, 2)])
        if suspects.size:
            audit.check_round(state, chosen, blocks, suspects, progress.settings.tol)
    return change


def solve_in_rounds(
    state: State, progress: Progress, workspace: Workspace, number: int
) -> np.ndarray:
    """Each problem's status, with current errors in `state`. If memory runs out, it takes less.

    `number` is the first problem's, by which the workspace knows what it has kept for it.
    """
    gram, pacing = state.gram, Pacing(state, progress.settings)
    attempts = np.zeros(len(state.problems), _ATTEMPT)
    attempts["best"] = math.inf
    while True:
        try:
            with gram.backend.active():
                memory = workspace.memory(gram, state.problems, number)
                state.quickest = memory.resident or gram
                if not attempts["stale"].any():
                    state.start()
                _keep_promise(state, progress, pacing, memory, attempts)
            memory.release()
            return attempts["status"]
        except MemoryError:
            if not pacing.economise():
                raise
        logger.info("%s ran out of memory; going on with less.", gram.backend.name)
        memory = None  # type: ignore[assignment]
        state.quickest, attempts["stale"] = gram, True
        workspace.economise()
        gram.economise()
        gram.backend.release()


def _keep_promise(
    state: State, progress: Progress, pacing: Pacing, memory: BlockMemory, attempts: np.ndarray
) -> None:
    """Descend and certify, in ever higher precision, until the promise is kept or cannot be."""
    tol, exact_at = progress.settings.tol, np.zeros(state.coef.size)
    while (unsolved := attempts["status"] == Status.UNSOLVED).any():
        state.precision = int(attempts["precision"][unsolved].min())
        numbers = (unsolved & (attempts["precision"] == state.precision)).nonzero()[0]
        if (stale := numbers[attempts["stale"][numbers]]).size:
            variables = state.variables_of(stale)
            state.replace_errors(variables, state.fresh_errors(variables, state.precision))
            attempts["stale"][stale] = False

        progress.begin(state, numbers, exact_at)
        while (running := progress.running).size:
            pacing.begin(state, running)
            active = ActiveVariables(state, running, tol, memory)
            descend(active, progress, pacing)
            active.restore()
            if active.shrunk:  # Variables that were set aside may have become violators.
                progress.gaps[running] = math.inf
                progress.resume(state, running[progress.endings[running] == Ending.SMALL_GAP])
            del active

        if state.backend.remote:
            audit.check_descent(state, numbers, progress.gaps[numbers], tol)
        small = np.zeros(attempts.size, bool)
        small[numbers] = progress.endings[numbers] == Ending.SMALL_GAP
        if state.problems.needs_margin:
            small &= ~have_no_solution(state, state.objectives())
        attempts["status"][certify_easy(state, small, tol)] = Status.CONVERGED
        for ending, status in _LIMITS.items():
            attempts["status"][numbers[progress.endings[numbers] == ending]] = status
        for number in numbers[attempts["status"][numbers] == Status.UNSOLVED].tolist():
            ending, span = Ending(progress.endings[number]), state.problems.span(number)
            _judge(state.part(number), ending, attempts[number], tol)
            exact_at[span] = state.coef[span]


def _judge(state: State, ending: Ending, attempt: np.void, tol: float) -> None:
    """After one problem's descent, give its `attempt` a status or prepare it for the next."""
    (gap, bound), at_top = certify(state, tol), state.precision == state.gram.precisions - 1
    if state.problems.needs_margin and have_no_solution(state, state.objectives())[0]:
        if at_top:
            attempt["status"] = Status.NO_MARGIN
            return
        ending = Ending.STUCK
    elif bound <= PROMISED_TOLS * tol:
        attempt["status"] = Status.CONVERGED
        return

    useful = gap < USEFUL_CUT * attempt["best"] and ending is not Ending.STUCK
    attempt["best"] = min(attempt["best"], gap)
    if not (useful or at_top):
        logger.debug("The true gap is %.3g; going on in precision %d.", gap, state.precision + 1)
        attempt["precision"], attempt["best"], attempt["stale"] = (
            state.precision + 1,
            math.inf,
            True,
        )
    elif not useful:
        attempt["fruitless"] += 1
        if attempt["fruitless"] == LAST_TRIES:
            attempt["status"] = Status.PRECISION_LIMIT
