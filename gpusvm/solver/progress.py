"""Counting the problems' progress, and deciding when each one's rounds should stop."""

import itertools
import math
import time
from collections.abc import Callable
from enum import IntEnum, auto

import numpy as np

from gpusvm.backends.choosing import EMPTY
from gpusvm.gram.rounding import SIGMAS
from gpusvm.host.jit import brief
from gpusvm.host.pool import stop_if_abandoned
from gpusvm.solver.problem import HISTORY, Round, Settings
from gpusvm.solver.shrinking import WorkingSets
from gpusvm.solver.state import State
from gpusvm.solver.steps import Change

#: The slower reasons to stop, such as that the gap is down to the rounding, are looked for once
#: in this many rounds.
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
        #: The gap at which each was last seen, in the units of its errors; infinite if not known.
        self.gaps = np.zeros(steps.size)
        self._log: list[tuple[np.ndarray, np.ndarray]] = []

    def begin(self, state: State, numbers: np.ndarray, errors_were_exact_at: np.ndarray) -> None:
        """Start a descent of these problems. The host's errors must be current."""
        self._objectives, self._exact_at = state.objectives(), errors_were_exact_at
        self._best_gaps, self._best_objectives = np.full((2, self.steps.size), math.inf)
        self._turn_of_best = np.full(self.steps.size, self.turn)
        self.resume(state, numbers)

    def resume(self, state: State, numbers: np.ndarray) -> None:
        """Run those of these problems that the host's errors give no reason to stop."""
        self._moved, found = np.ones(self.steps.size, int), state.optimality()
        rounds, endings, _ = self._measure(found, numbers)
        ended = (endings == Ending.SMALL_GAP) | (endings == Ending.TIME_LIMIT)
        if ended.any():
            self._record(state, numbers[ended], rounds[ended])
            self.endings[numbers[ended]] = endings[ended]
        self.running = numbers[~ended]

    def count(self, change: Change) -> None:
        self.steps += change.steps
        self._objectives -= change.fall
        self._moved = change.moved

    def look(self, state: State, chosen: WorkingSets) -> None:
        """Record the state before a round, and end the problems that have a reason to stop."""
        stop_if_abandoned()
        self.turn, running, problems = self.turn + 1, self.running, state.problems
        rounds, endings, some_end = self._measure(chosen.found, running)
        self._record(state, running, rounds)
        is_check = self.turn % ROUNDS_PER_CHECK == 0
        # Without a solution the coefficients grow fast, unless ν bounds them.
        if problems.needs_margin and (is_check or problems.unit is not None):
            hopeless = have_no_solution(state, self._objectives)[running]
            endings[hopeless & (endings == 0)], some_end = Ending.STUCK, True
        if is_check:
            endings[self._have_stalled(state, chosen, rounds) & (endings == 0)] = Ending.STUCK
            endings[self._are_noise(state, chosen) & (endings == 0)] = Ending.NOISE
        if (some_end or is_check) and endings.any():
            self.endings[running], self.running = endings, running[endings == 0]

    def _measure(
        self, found: np.ndarray, numbers: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """These problems' next rows of HISTORY, their endings or 0, and whether any has one."""
        settings, counts = self.settings, (self.steps, self._objectives, self._moved, self.gaps)
        rounds, endings = np.empty(numbers.size, HISTORY), np.empty(numbers.size, int)
        limits = (
            float(settings.tol),
            float(settings.max_steps),
            time.monotonic() >= settings.deadline,
        )
        return rounds, endings, _find_endings(found, numbers, *counts, *limits, rounds, endings)

    def _record(self, state: State, numbers: np.ndarray, rounds: np.ndarray) -> None:
        self._log.append((numbers, rounds))
        if self._observer:
            for number, now in zip(numbers.tolist(), rounds.tolist(), strict=True):
                self._observer(number, Round(*now), state.coef[state.problems.span(number)])

    def histories(self) -> list[np.ndarray]:
        """Each problem's rounds, as an array of HISTORY."""
        numbers = np.concatenate([numbers for numbers, _ in self._log])
        table = np.frombuffer(b"".join(rounds.tobytes() for _, rounds in self._log), HISTORY)
        table = table[numbers.argsort(kind="stable")]
        ends = np.bincount(numbers, minlength=self.steps.size).cumsum().tolist()
        return [table[start:stop] for start, stop in itertools.pairwise([0, *ends])]

    def _have_stalled(self, state: State, chosen: WorkingSets, rounds: np.ndarray) -> np.ndarray:
        """Whether each running gap has long stood still, with no hope that it will fall."""
        running = self.running
        improved = rounds["gap"] < 0.9 * self._best_gaps[running]
        better = running[improved]
        self._best_gaps[better], self._turn_of_best[better] = rounds["gap"][improved], self.turn
        self._best_objectives[better] = self._objectives[better]
        stalled = self._turn_of_best[running] < self.turn - PATIENCE
        for at in stalled.nonzero()[0]:
            stalled[at] = self._is_hopeless(state, chosen, running[at])
        return stalled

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

    def _is_hopeless(self, state: State, chosen: WorkingSets, number: int) -> bool:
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


@brief
def _find_endings(
    found: np.ndarray,
    numbers: np.ndarray,
    steps: np.ndarray,
    objectives: np.ndarray,
    moved: np.ndarray,
    gaps: np.ndarray,
    tol: float,
    max_steps: float,
    is_late: bool,
    rounds: np.ndarray,
    endings: np.ndarray,
) -> bool:
    """Fill in `gaps`, `rounds` and `endings`: see `Progress._measure`."""
    some_end = False
    for at, number in enumerate(numbers):
        now, gaps[number] = rounds[at], found[number].gap
        now.steps, now.objective = steps[number], objectives[number]
        now.gap = found[number].gap / found[number].unit
        if now.gap <= tol:
            endings[at] = Ending.SMALL_GAP.value
        elif is_late:
            endings[at] = Ending.TIME_LIMIT.value
        elif now.steps >= max_steps:
            endings[at] = Ending.STEP_LIMIT.value
        elif not (moved[number] and math.isfinite(now.gap + now.objective)):
            endings[at] = Ending.STUCK.value
        else:
            endings[at] = 0
        some_end |= endings[at] != 0
    return some_end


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
