"""How large a round is, how far its pair steps go, and when to shrink or take a Newton step.

These choices change the speed, never the promise. They follow from counts and the backend's
cost model, not from a clock, so that a fit can be repeated bit for bit.
"""

import math
from typing import Any

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.solver.block import Change
from gpusvm.solver.newton import MOST_VARIABLES, newton_cost
from gpusvm.solver.pair_steps import Run
from gpusvm.solver.problem import Settings
from gpusvm.solver.state import State
from gpusvm.solver.subproblem import LARGEST_WORKING_SET
from gpusvm.solver.working_set import Shape, WorkingSet

#: Nanoseconds that a pair step spends on each variable of its working set, and how many
#: variables its fixed part is worth.
STEP_COST, STEP_OVERHEAD = 0.3, 130
#: Choosing looks at each active error for as long as this many reads of a stored value take.
READS_PER_CHOICE = 40
#: A problem is solved in one block if that costs no more than this many rounds' overhead.
ROUNDS_PER_WHOLE_BLOCK = 24
#: Smaller problems are solved in batches whose blocks cost this many rounds' overhead.
ROUNDS_PER_BATCH = 8
#: Larger blocks fall out of the processor's cache, which slows every pair step.
BLOCK_BYTES = 36_000_000
#: A round *creeps* if it takes more pair steps than this for each variable that it moves. The free
#: variables then depend on each other, and a working set holds as many as it can even if not all.
CREEPING_STEPS = 0.8
#: The most of a working set that the last one's free variables may take, and if it is to hold them.
KEPT_SHARE, HELD_SHARE = 0.5, 0.8
#: Free variables that no working set can hold must each be visited again and again. Few, large
#: rounds do that best, even with dear values: at least this share of the largest.
SWEEPING_SHARE = 0.5
#: A working set takes all the active variables if they are at most this many times its size.
STRETCH = 1.3
#: Pair steps stop when they have cut the gap to this share, or to the second if they hold the free
#: variables. Beyond it, the variables outside the working set matter more.
CUT, HELD_CUT = 0.2, 0.1
#: With no active variable outside, they stop to let more be shrunk away. With none at all, they
#: stop where their own float32 errors start to mislead.
WHOLE_CUT, DEEPEST_CUT = 0.03, 1e-4
#: On a resident block, which has every row, they stop sooner.
RESIDENT_CUT = 0.1
#: A step there costs this many times more a variable, because its rows come from main memory.
RESIDENT_SLOWDOWN = 2
#: If that many steps do not make the cut, smaller working sets take over.
RESIDENT_STEPS_PER_ROW, RESIDENT_STEPS_PER_FREE = 0.4, 2
#: The share of the tolerance that they aim for, so that the update's rounding does not undo it.
AIM = 0.9
#: Shrinking is worth its copies for this share of the active variables.
LEAST_SHRINK = 0.2
#: The worst violators of a smooth kernel lie close together, and a few steps satisfy them all. So
#: the search is spread out if fewer than this share of the newcomers moved, though nearly all
#: (the second share) were violators.
LEAST_MOVED, LEAST_VIOLATING = 0.5, 0.9
#: A working set that wants more pair steps than this, a variable and besides, is ill-conditioned.
STEPS_PER_VARIABLE, SPARE_STEPS = 10, 1000
#: So may be one whose variables moved this many times each.
STEPS_PER_MOVED = 4
#: The first Newton steps are small, which is enough to see whether they help.
FIRST_NEWTON_SIZE = 256
#: The time that Newton steps get, relative to ill-conditioned rounds: at first, least and most.
FIRST_TRUST, LEAST_TRUST, MOST_TRUST = 0.5, 0.1, 8


def value_cost(gram: Gram) -> float:
    """Nanoseconds for a value of a block to reach the host."""
    return gram.block_cost + gram.backend.copy_cost


def _affordable_values(gram: Gram, rounds: float) -> int:
    return int(
        min(rounds * gram.backend.round_cost / value_cost(gram), BLOCK_BYTES / gram.itemsize)
    )


def largest_single_block(gram: Gram) -> int:
    """The most variables of a problem that is solved in one block."""
    return min(math.isqrt(_affordable_values(gram, ROUNDS_PER_WHOLE_BLOCK)), LARGEST_WORKING_SET)


def batch_values(gram: Gram) -> int:
    return _affordable_values(gram, ROUNDS_PER_BATCH)


def most_steps(size: Any) -> Any:
    return STEPS_PER_VARIABLE * size + SPARE_STEPS


def _update_cost(state: State, moved: int) -> float:
    return state.backend.round_cost + state.active.size * moved * state.gram.times_cost


def _resident_steps(state: State, chosen: WorkingSet) -> int:
    rows = math.ceil(RESIDENT_STEPS_PER_ROW * chosen.variables.size)
    return rows + RESIDENT_STEPS_PER_FREE * state.free_count


class NewtonSchedule:
    """Rounds that creep earn time for Newton steps, and more of it while those do better."""

    def __init__(self) -> None:
        self.trust, self.largest = FIRST_TRUST, MOST_VARIABLES
        self._size, self._credit, self._pair_rate = FIRST_NEWTON_SIZE, 0.0, 0.0

    def size(self, state: State) -> int:
        """How many variables a Newton step should take now: 0 until one has been earned."""
        size = min(state.free_count, self._size, self.largest)
        return size if size > 1 and self._credit >= newton_cost(size) else 0

    def after_pair_steps(self, change: Change, cost: float) -> None:
        self._pair_rate = change.fall / cost
        if self.trust > 1 or change.steps > STEPS_PER_MOVED * change.variables.size:
            self._credit += self.trust * cost

    def after_newton(self, state: State, size: int, change: Change | None) -> None:
        """Compare the objective's fall for its cost with that of the last pair steps."""
        cost = newton_cost(size)
        better = change and change.fall / (cost + _update_cost(state, size)) > self._pair_rate
        left_some = size < state.free_count
        unfinished = left_some or state.problem.separable is not None
        self._credit = min(self._credit - cost, 4 * cost) if better and unfinished else 0.0
        if better:
            self.trust = min(max(4 * self.trust, 1), MOST_TRUST)
        else:
            self.trust = max(self.trust / 2, LEAST_TRUST)
            self._size = 2 * size if left_some else self._size


class Pacing:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.newton = settings, NewtonSchedule()
        self._block_bytes, self._stride = BLOCK_BYTES, 1
        self._creeping = self._holding = self._outstayed = False
        self._last_steps = 0

    def economise(self) -> bool:
        """Take smaller rounds, for want of memory. False if they can be no smaller."""
        self._block_bytes //= 16
        self.newton.largest //= 4
        return self._block_bytes >= 2**14

    def takes_every_row(self, state: State) -> bool:
        """Whether the next round should be on the resident block."""
        return bool(state.resident) and not (state.rung or state.shrunk or self._outstayed)

    def shape(self, state: State) -> Shape:
        """Room for the free variables, and as many more as make a block cost twice the choosing."""
        backend, active = state.backend, state.active.size
        overhead = backend.round_cost + READS_PER_CHOICE * backend.read_cost * active
        itemsize = np.dtype(state.gram.dtype(state.rung)).itemsize
        most, kept_share = math.sqrt(self._block_bytes / itemsize), KEPT_SHARE
        size = max(32, math.sqrt(2 * overhead / value_cost(state.gram)))
        # Under a separable term every variable is free, so that is no reason to keep it.
        free = state.free_count if state.problem.separable is None else math.inf
        self._holding = min(size + free, active) <= most or (self._creeping and free < math.inf)
        if self._holding:
            size, kept_share = size + free, HELD_SHARE
        elif free < math.inf:
            size = max(size, SWEEPING_SHARE * most)
        size = int(min(size, most))
        self._stride = max(1, min(self._stride, active // (2 * size)))
        return Shape(
            active if active <= STRETCH * size else size, int(kept_share * size), self._stride
        )

    def run(self, state: State, chosen: WorkingSet, steps_taken: int) -> Run:
        """Where a working set's pair steps stop."""
        settings, gap = self.settings, chosen.survey.gap
        tolerance, cut = settings.tol * chosen.survey.unit, HELD_CUT if self._holding else CUT
        if chosen.resident:
            target = max(AIM * tolerance, RESIDENT_CUT * gap)
        elif chosen.variables.size < state.active.size:
            target = max(tolerance / 2, cut * gap)
        else:
            target = max(AIM * tolerance, (WHOLE_CUT if state.shrunk else DEEPEST_CUT) * gap)
        # While Newton steps do the descending, pair steps only bring them new free variables.
        steps = math.ceil(most_steps(chosen.variables.size) / max(1, self.newton.trust))
        steps = min(steps, _resident_steps(state, chosen)) if chosen.resident else steps
        return Run(target, int(min(steps, settings.max_steps - steps_taken)), settings.second_order)

    def shrink(self, state: State, chosen: WorkingSet) -> bool:
        """Shrink, if that is allowed and worth it.

        A separable term lets nothing settle, and a warm start's first errors are far from its last.
        """
        if not (self.settings.shrinking and self._last_steps and state.problem.separable is None):
            return False
        most_left = (1 - LEAST_SHRINK) * state.active.size
        if state.holds_block or chosen.resident:
            # If twice the last round's steps are to come, a new block of x variables pays while
            # cost·x² + overhead < saving·(held − x).
            cost, saving = value_cost(state.gram), 2 * self._last_steps * STEP_COST
            saving *= RESIDENT_SLOWDOWN if chosen.resident else 1
            spare = max(0.0, saving * chosen.variables.size - state.backend.round_cost)
            most_left = min(
                most_left, (math.sqrt(saving**2 + 4 * cost * spare) - saving) / cost / 2
            )
        return most_left > state.free_count and state.shrink(chosen.survey, most_left)

    def learn(self, state: State, chosen: WorkingSet, change: Change) -> None:
        """Take note of a round of pair steps, before its change is applied."""
        size = chosen.variables.size
        cost = change.steps * (size + STEP_OVERHEAD) * STEP_COST + size**2 * value_cost(state.gram)
        cost += _update_cost(state, change.variables.size)
        self.newton.after_pair_steps(change, cost)
        self._last_steps = change.steps
        self._outstayed |= chosen.resident and change.steps >= _resident_steps(state, chosen)
        self._creeping = change.steps > CREEPING_STEPS * change.variables.size

        new = (chosen.ages == 0).nonzero()[0]
        if 2 * new.size < size:  # The free variables fill the set, and none must be passed over.
            self._stride = 1
            return
        moved = np.count_nonzero(chosen.ages[chosen.variables.searchsorted(change.variables)] == 0)
        excess = state.excess(chosen.variables, chosen.errors, chosen.survey.levels)[new]
        violating = np.count_nonzero(excess > 0) / new.size
        if moved < LEAST_MOVED * new.size and violating > LEAST_VIOLATING:
            self._stride = 2 * self._stride + 1  # Odd, so that alternating labels are both seen.
        elif moved > 1.3 * LEAST_MOVED * new.size or violating < 0.9 * LEAST_VIOLATING:
            self._stride //= 2
