"""Counting a problem's progress, and deciding when its rounds should stop."""

import math
import time
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from gpusvm.gram.rounding import SIGMAS
from gpusvm.host.pool import stop_if_abandoned
from gpusvm.solver.block import Change
from gpusvm.solver.problem import Round, Settings
from gpusvm.solver.state import State
from gpusvm.solver.working_set import WorkingSet

#: The gap is compared with the rounding once in this many rounds.
ROUNDS_PER_CHECK = 8
#: Rounds that do not lower the gap, before we ask whether this rung ever will.
PATIENCE = 300
#: Hulls that are nearer than this, squared and relative to the rows' size, meet as far as float64
#: can tell: separating them would take coefficients whose rounding exceeds the tolerance.
NEGLIGIBLE_DISTANCE = 1e-12


class Ending(Enum):
    """Why rounds stopped."""

    SMALL_GAP = auto()
    #: The gap is down to the rung's rounding, so the errors need a look.
    NOISE = auto()
    #: This rung can do no more.
    STUCK = auto()
    STEP_LIMIT = auto()
    TIME_LIMIT = auto()


class Progress:
    def __init__(
        self, settings: Settings, report: Callable[[Round, np.ndarray], None], history: list[Round]
    ) -> None:
        self.settings, self.report, self.history = settings, report, history
        self.steps = history[-1].steps if history else 0

    def begin(self, state: State, errors_were_exact_at: np.ndarray) -> None:
        """Start a descent. The host's errors must be current."""
        self.objective = objective(state)
        self._exact_at, self._moved = errors_were_exact_at, True
        self._best, self._rounds_at_best = Round(0, math.inf, math.inf), len(self.history)

    def count(self, change: Change) -> None:
        self.steps += change.steps
        self.objective -= change.fall
        self._moved = change.variables.size > 0

    def look(self, state: State, chosen: WorkingSet) -> Ending | None:
        """Record the state before a round, and say why to stop, if at all."""
        gap, settings = chosen.survey.gap, self.settings
        now = Round(self.steps, gap / chosen.survey.unit, self.objective)
        stop_if_abandoned()
        self.history.append(now)
        self.report(now, state.coef)
        if now.gap <= settings.tol:
            return Ending.SMALL_GAP
        if self.steps >= settings.max_steps:
            return Ending.STEP_LIMIT
        if time.monotonic() >= settings.deadline:
            return Ending.TIME_LIMIT
        if not (self._moved and math.isfinite(gap + now.objective)) or self._stalled(
            state, chosen, now
        ):
            return Ending.STUCK
        if state.problem.needs_margin and has_no_solution(state, self.objective):
            return Ending.STUCK
        if len(self.history) % ROUNDS_PER_CHECK == 0 and self._is_noise(state, chosen):
            return Ending.NOISE
        return None

    def _is_noise(self, state: State, chosen: WorkingSet) -> bool:
        """Whether the gap is within the rounding of a quarter of the working set's errors."""
        noise = state.noise(chosen.variables, state.coef - self._exact_at, state.rung)
        return bool((noise > SIGMAS * chosen.survey.gap).mean() > 0.25)

    def _stalled(self, state: State, chosen: WorkingSet, now: Round) -> bool:
        """Whether the gap has long stood still, and a falling objective gives no hope either."""
        if now.gap < 0.9 * self._best.gap:
            self._best, self._rounds_at_best = now, len(self.history)
        if len(self.history) - self._rounds_at_best <= PATIENCE:
            return False
        falling = now.objective < self._best.objective - 1e-12 * abs(now.objective)
        self._best, self._rounds_at_best = now._replace(gap=self._best.gap), len(self.history)
        noise = state.noise(chosen.variables, state.coef, state.rung).max()
        # A step smaller than a coefficient's last digit lowers the objective only on paper.
        grain = np.spacing(np.abs(state.coef)) * state.magnitudes() ** 2
        noise = max(noise, grain[chosen.variables].max())
        return not (falling and noise < SIGMAS * self.settings.tol * chosen.survey.unit)


def squared_norm(state: State) -> float:
    """βᵀKβ, from the host's errors."""
    return float((state.coef * (state.errors - state.slopes() - state.problem.linear)).sum())


def objective(state: State) -> float:
    """The objective, from the host's errors."""
    problem = state.problem
    value = squared_norm(state) / 2 + float((problem.linear * state.coef).sum())
    return value + (problem.separable.value(state.coef) if problem.separable else 0.0)


def has_no_solution(state: State, objective: float) -> bool:
    """For a problem that `needs_margin`, whether its `objective` shows that none will be found."""
    problem = state.problem
    if problem.separable is not None:
        # No stationary point lies under −e/2 of the scales. Only an indefinite kernel gets there.
        return bool(objective < -2 * np.abs(problem.separable.scale).sum())
    return _hulls_meet(state, objective)


def _hulls_meet(state: State, objective: float) -> bool:
    """Whether 2‖w‖/Σα, the distance between a point of each class's hull, is negligible."""
    problem, alpha = state.problem, np.abs(state.coef)
    if not alpha.any():
        return False
    squared = 2 * (objective - (problem.linear * state.coef).sum())
    if problem.unit is None:  # A ν problem is bounded, so even a negative βᵀKβ leaves an answer.
        squared = abs(squared)
    return bool(4 * squared <= NEGLIGIBLE_DISTANCE * (alpha * state.magnitudes()).sum() ** 2)
