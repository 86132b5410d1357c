"""Counting the problems' progress, and deciding when each one's rounds should stop."""

import math
import time
from collections.abc import Callable
from enum import IntEnum, auto

import numpy as np

from gpusvm.backends.choosing import EMPTY
from gpusvm.gram.rounding import SIGMAS
from gpusvm.host.pool import stop_if_abandoned
from gpusvm.solver.problem import HISTORY, Round, Settings
from gpusvm.solver.shrinking import WorkingSets
from gpusvm.solver.state import State
from gpusvm.solver.steps import Change

#: The gap is compared with the rounding once in this many rounds.
ROUNDS_PER_CHECK = 8
#: Rounds that do not lower the gap, before we ask whether this precision ever will.
PATIENCE = 300
#: Hulls that are nearer than this, squared and relative to the rows' size, meet as far as float64
#: can tell: separating them would take coefficients whose rounding exceeds the tolerance.
NEGLIGIBLE_DISTANCE = 1e-12

#: Is told a problem's number, its latest round and its coefficients, on that problem's thread.
Observer = Callable[[int, Round, np.ndarray], None]


class Ending(IntEnum):
    """Why a problem's rounds stopped."""

    SMALL_GAP = auto()
    #: The gap is down to the precision's rounding, so the errors need a look.
    NOISE = auto()
    #: This precision can do no more.
    STUCK = auto()
    STEP_LIMIT = auto()
    TIME_LIMIT = auto()


class Progress:
    """Its arrays have an entry for each problem."""

    def __init__(self, settings: Settings, steps: np.ndarray, observer: Observer | None) -> None:
        self.settings, self.steps, self._observer = settings, steps, observer
        self.endings = np.zeros(steps.size, int)
        #: The problems that are taking rounds, and the rounds that they have shared.
        self.running, self.turn = np.empty(0, np.int64), 0
        #: The gap at which each was last seen, in the units of its errors.
        self.gaps = np.zeros(steps.size)
        self._log: list[tuple[np.ndarray, ...]] = []

    def begin(self, state: State, numbers: np.ndarray, errors_were_exact_at: np.ndarray) -> None:
        """Start a descent of these problems. The host's errors must be current."""
        self._objectives, self._exact_at = state.objectives(), errors_were_exact_at
        self._moved = np.ones(self.steps.size, bool)
        self._best_gaps, self._best_objectives = np.full((2, self.steps.size), math.inf)
        self._turn_of_best = np.full(self.steps.size, self.turn)
        self.resume(state, numbers)

    def resume(self, state: State, numbers: np.ndarray) -> None:
        """Run those of these problems that the host's errors give no reason to stop."""
        found = state.optimality()
        gaps = (found["gap"] / found["unit"])[numbers]
        ended = (gaps <= self.settings.tol) | (time.monotonic() >= self.settings.deadline)
        if ended.any():
            self.running = numbers[ended]
            self._end(self._record(state, found), np.zeros(self.running.size, int))
        self.running = numbers[~ended]

    def count(self, change: Change) -> None:
        self.steps += change.steps
        self._objectives -= change.fall
        self._moved = change.moved > 0

    def look(self, state: State, chosen: WorkingSets) -> None:
        """Record the state before a round, and end the problems that have a reason to stop."""
        stop_if_abandoned()
        self.turn += 1
        running, gaps = self.running, self._record(state, chosen.found)
        if self.turn % ROUNDS_PER_CHECK == 0:
            improved = gaps < 0.9 * self._best_gaps[running]
            better = running[improved]
            self._best_gaps[better], self._turn_of_best[better] = gaps[improved], self.turn
            self._best_objectives[better] = self._objectives[better]

        stuck = ~(self._moved[running] & np.isfinite(gaps + self._objectives[running]))
        if state.problems.needs_margin:
            stuck |= have_no_solution(state, self._objectives)[running]
        if self.turn > PATIENCE:
            for at in (self._turn_of_best[running] < self.turn - PATIENCE).nonzero()[0]:
                stuck[at] |= self._has_stalled(state, chosen, running[at])
        endings = stuck * int(Ending.STUCK)
        if self.turn % ROUNDS_PER_CHECK == 0:
            endings[~stuck & self._are_noise(state, chosen)] = Ending.NOISE
        self._end(gaps, endings)

    def _record(self, state: State, found: np.ndarray) -> np.ndarray:
        """Log the running problems, and return their gaps, each in its unit."""
        running = self.running
        self.gaps[running] = gaps = found["gap"][running]
        gaps = gaps / found["unit"][running]
        self._log.append((running, self.steps[running], gaps, self._objectives[running]))
        if self._observer:
            for number, *now in zip(*(each.tolist() for each in self._log[-1]), strict=True):
                self._observer(number, Round(*now), state.coef[state.problems.span(number)])
        return gaps

    def _end(self, gaps: np.ndarray, endings: np.ndarray) -> None:
        """Stop the running problems that have these `endings`, or a weightier reason."""
        settings, running = self.settings, self.running
        if time.monotonic() >= settings.deadline:
            endings[:] = Ending.TIME_LIMIT
        if settings.max_steps < math.inf:
            endings[self.steps[running] >= settings.max_steps] = Ending.STEP_LIMIT
        endings[gaps <= settings.tol] = Ending.SMALL_GAP
        if endings.any():
            self.endings[running], self.running = endings, running[endings == 0]

    def histories(self) -> list[np.ndarray]:
        """Each problem's rounds, as an array of HISTORY."""
        numbers, *columns = map(np.concatenate, zip(*self._log, strict=True))
        order, table = numbers.argsort(kind="stable"), np.empty(numbers.size, HISTORY)
        for name, column in zip(Round._fields, columns, strict=True):
            table[name] = column[order]
        ends = np.bincount(numbers, minlength=self.steps.size).cumsum().tolist()
        return list(map(table.__getitem__, map(slice, [0, *ends], ends)))

    def _are_noise(self, state: State, chosen: WorkingSets) -> np.ndarray:
        """Whether each running gap is within the rounding of a quarter of its set's errors."""
        problems, limits = state.problems, SIGMAS * chosen.found["gap"]
        change = state.coef - self._exact_at
        loud = (state.gram.worst_noise(change, problems.ends, state.precision) > limits)[
            self.running
        ]
        for at in loud.nonzero()[0]:
            number = self.running[at]
            members, span = _members(state, chosen, number), problems.span(number)
            noise = state.part(number).noise(members, change[span], state.precision)
            loud[at] = np.count_nonzero(noise > limits[number]) > noise.size / 4
        return loud

    def _has_stalled(self, state: State, chosen: WorkingSets, number: int) -> bool:
        """For a gap that has long stood still, whether a falling objective gives no hope either."""
        part, members, objective = (
            state.part(number),
            _members(state, chosen, number),
            self._objectives[number],
        )
        falling = objective < self._best_objectives[number] - 1e-12 * abs(objective)
        self._best_objectives[number], self._turn_of_best[number] = objective, self.turn
        noise = part.noise(members, part.coef, part.precision).max(initial=0)
        # A step smaller than a coefficient's last digit lowers the objective only on paper.
        grain = np.spacing(np.abs(part.coef)) * part.magnitudes() ** 2
        noise = max(noise, grain[members].max(initial=0))
        return not (falling and noise < SIGMAS * self.settings.tol * chosen.found["unit"][number])


def _members(state: State, chosen: WorkingSets, number: int) -> np.ndarray:
    """A problem's working set, as variables of its own `State.part`."""
    ends = chosen.slots.edges[:: state.problems.groups_each]
    variables = chosen.variables[ends[number] : ends[number + 1]]
    return variables[variables != EMPTY] - state.problems.ends[number]


def have_no_solution(state: State, objectives: np.ndarray) -> np.ndarray:
    """For problems that `needs_margin`, whether their `objectives` show that none will be found."""
    problems = state.problems
    if problems.separable is not None:
        # No stationary point lies under −e/2 of the scales. Only an indefinite kernel gets there.
        return objectives < -2 * problems.sums(np.abs(problems.separable.scale))
    # 2‖w‖/Σα is the distance between a point of each class's hull.
    sizes = problems.sums(np.abs(state.coef) * state.magnitudes())
    squared = 2 * (objectives - problems.sums(problems.linear * state.coef))
    if problems.unit is None:  # A ν problem is bounded, so even a negative βᵀKβ leaves an answer.
        squared = np.abs(squared)
    return (4 * squared <= NEGLIGIBLE_DISTANCE * sizes**2) & (problems.sums(state.coef != 0) > 0)
