"""How large a round is, how far its pair steps go, and when to shrink or take a Newton step.

These choices change the speed, never the answer. They follow from the backend's cost model and
from counts, not from a clock, so that a fit can be repeated bit for bit.
"""

import math

import numpy as np

from gpusvm.solver.newton import newton_cost
from gpusvm.solver.pair_steps import LARGEST_WORKING_SET
from gpusvm.solver.problem import Extremes, Settings
from gpusvm.solver.state import State
from gpusvm.solver.working_set import Change, WorkingSet, E

#: Nanoseconds that a pair step spends on each variable of its working set.
STEP_COST = 0.3
#: Pair steps stop once they have cut the gap to this share: beyond it, the variables outside the
#: working set matter more.
REDUCTION = E("RED", 0.1)
STEPS_PER_VARIABLE = E("SPV", 10)
SHRINK_SHARE = E("SHARE", 0.2)
REACH = E("REACH", 1)
NEWTON = E("NEWTON", 2)


class Pacing:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.largest = LARGEST_WORKING_SET
        self._rounds = 0
        self._spent = 0.0

    def economise(self) -> bool:
        """Take smaller rounds, for want of memory. False if they can be no smaller."""
        self.largest //= 4
        return self.largest >= 64

    def size(self, state: State) -> int:
        """The next working set's size."""
        return int(min(E("Q", 512), self.largest))

    def target(self, state: State, chosen: WorkingSet) -> float:
        """The gap within the working set at which pair steps stop."""
        tolerance = self.settings.tol * chosen.extremes.unit(state.problem)
        whole = chosen.variables.size == state.active.size
        return max(
            tolerance * (0.9 if whole else 0.5),
            (1e-4 if whole else REDUCTION) * chosen.extremes.gap,
        )

    def most_steps(self, chosen: WorkingSet) -> int:
        return int(STEPS_PER_VARIABLE * chosen.variables.size + 1000)

    def shrink(self, state: State, chosen: WorkingSet) -> bool:
        """Shrink, if that is due and worth it."""
        due = (
            self.settings.shrinking
            and state.active.size > 2 * chosen.variables.size
            and self._rounds % 2 == 1
        )
        return due and state.shrink(chosen.extremes, SHRINK_SHARE, REACH)

    def newton_due(self, state: State) -> bool:
        if self._spent < NEWTON * newton_cost(0):
            return False
        due = self._spent > NEWTON * newton_cost(np.count_nonzero(state.free(state.active)))
        if due:
            self._spent = 0.0
        return due

    def count(self, state: State, chosen: WorkingSet, change: Change) -> None:
        self._rounds += 1
        size = chosen.variables.size
        if change.steps > size or True:
            self._spent += change.steps * size * STEP_COST
