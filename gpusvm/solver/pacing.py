"""How large a round is, how far its pair steps go, and when to shrink or take a Newton step.

These choices change the speed, never the promise. They follow from counts and the backend's
cost model, not from a clock, so that a fit can be repeated bit for bit. What is decided for each
problem in each round is compiled, because thousands of problems may share a round.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.cpu.costs import (
    BLOCK_BYTES,
    SHRINK_COST,
    STEP_COST,
    STEP_OVERHEAD,
    newton_cost,
)
from gpusvm.gram.base import Gram
from gpusvm.host.jit import brief, keep_compact, subroutine
from gpusvm.solver.newton import MOST_VARIABLES, NewtonStep
from gpusvm.solver.problem import Settings
from gpusvm.solver.shrinking import ActiveVariables, WorkingSets
from gpusvm.solver.smo.pair_steps import Run
from gpusvm.solver.smo.subproblem import LARGEST_WORKING_SET
from gpusvm.solver.state import State

#: Choosing looks at each active error for as long as this many reads of a stored value take.
READS_PER_CHOICE = 40
#: A problem is solved in one block if that costs no more than this many rounds' overhead.
ROUNDS_PER_WHOLE_BLOCK = 38
#: Smaller problems are solved in batches whose blocks cost this many rounds' overhead.
ROUNDS_PER_BATCH = 8
#: The blocks of all problems that share a round take no more than this many times BLOCK_BYTES.
BLOCKS_PER_ROUND = 3.5
#: A problem is *hard* if a round takes more pair steps than this for each variable that it moves.
#: Its free variables then depend on each other, so a working set holds as many as it can.
HARD_STEPS = 0.8
#: The most of a working set that the last one's free variables may take, and if it is to hold them.
KEPT_SHARE, HELD_SHARE = 0.5, 0.8
#: Smallest working set, as a share of the largest, when the free variables do not all fit in one.
#: They then need many passes, and large sets take fewer.
OVERFULL_SHARE = 0.5
#: A working set takes all the active variables if they are at most this many times its size.
STRETCH = 1.3
#: Pair steps stop when they have cut the gap to this share, because the variables outside the
#: working set then matter more. They go on to the second share if it holds all the free variables.
CUT, HELD_CUT = 0.2, 0.1
#: On a GPU an update costs the host nothing, whereas each slot costs it copies and pair steps. So a
#: set holds all the free variables only up to this size, or if the problem is harder than this.
GPU_HELD_SIZE, GPU_HARD_STEPS = 1000, 2
#: A GPU's set that holds the free variables has a slot for each violator that the last one brought
#: in, and this many besides.
SPARE_SLOTS = 32
#: CUT and HELD_CUT on a GPU, whose rounds are slow beside their pair steps.
GPU_CUT, GPU_HELD_CUT = 0.15, 0.03
#: The same for a working set of all the active variables. If some variables have been shrunk away,
#: pair steps stop early so that more can be. If none has, they stop only where their own float32
#: errors start to mislead.
WHOLE_CUT, DEEPEST_CUT = 0.03, 1e-4
#: The same on a resident block. Its steps are slow, so shrinking should start soon.
RESIDENT_CUT = 0.1
#: A pair step on a resident block is this many times slower, since its rows lie in main memory.
RESIDENT_SLOWDOWN = 2
#: Problems with a resident block belong to a search, whose threads wait for each other's Python.
#: That makes a round this many times slower.
SEARCH_SLOWDOWN = 1.6
#: Smaller working sets take over if a resident block needs more steps than this for each row, plus
#: this for each free variable.
RESIDENT_STEPS_PER_ROW, RESIDENT_STEPS_PER_FREE = 0.4, 2
#: Pair steps aim for this share of the tolerance, so that the update's rounding does not undo it.
AIM = 0.9
#: Shrinking is worth its copies for this share of the active variables.
LEAST_SHRINK = 0.2
#: Shrinking costs this many rounds. With a GPU even trying costs that, besides SHRINK_COST, so it
#: is tried once the work that it could cut has cost the second number times as much.
SHRINK_ROUNDS, SHRINK_PATIENCE = 2, 2
#: The worst violators of a smooth kernel lie close together, and a few steps satisfy them all. So
#: the search is spread out if fewer than this share of the newcomers moved, though nearly all
#: (the second share) were violators.
LEAST_MOVED, LEAST_VIOLATING = 0.5, 0.9
#: A working set that wants more pair steps than this, a variable and besides, is ill-conditioned.
STEPS_PER_VARIABLE, SPARE_STEPS = 10, 1000
#: A round counts as ill-conditioned if its variables moved this many times each.
STEPS_PER_MOVED = 4
#: The first Newton steps are small, which is enough to see whether they help.
FIRST_NEWTON_SIZE = 256
#: The time that Newton steps get, relative to ill-conditioned rounds: at first, least and most.
FIRST_TRUST, LEAST_TRUST, MOST_TRUST = 0.5, 0.1, 8

#: What is known of one problem, and decided for its next round.
PACE = np.dtype(
    [
        ("running", "?"),
        ("active", "i8"),  # Its active variables, and its free ones.
        ("free", "i8"),
        ("slots", "i8"),  # The size of its working set: 0 if it is not running.
        ("most_kept", "i8"),
        ("stride", "i8"),  # See `choosing.GROUP`.
        ("holding", "?"),  # Whether the set has room for all the free variables.
        ("hard", "?"),
        ("left_resident", "?"),  # Whether pair steps on the resident block have proved slow.
        ("last_steps", "i8"),
        ("violators", "i8"),  # Among the last working set's newcomers.
        ("shrinkable", "f8"),  # Nanoseconds of work that grows with the active variables.
        # Ill-conditioned rounds earn time for Newton steps, and more of it while those do better.
        ("credit", "f8"),
        ("trust", "f8"),
        ("pair_rate", "f8"),  # The last pair steps' fall of the objective, a nanosecond.
        ("newton_limit", "i8"),
        ("newton", "i8"),  # The variables of the Newton step that is due, or 0.
    ],
    align=True,
)


class Rules(NamedTuple):
    """What holds for all problems of a round. Costs are in nanoseconds."""

    tol: float
    max_steps: float
    second_order: bool
    separable: bool
    shrunk: bool
    resident: bool
    remote: bool
    #: One problem's share of the round's overhead.
    round_cost: float
    #: For a stored value, a value of a block, and a value of an update.
    read_cost: float
    value_cost: float
    times_cost: float
    largest_set: float
    largest_whole: int
    largest_newton: int


class Outcome(NamedTuple):
    """Counts of one problem's round of pair steps."""

    size: int
    steps: int
    fall: float
    #: The variables that moved, and how many more are free.
    moved: int
    freed: int
    #: The variables that were not in the last working set; those that moved; those that violated.
    new: int
    new_moved: int
    new_violating: int


def value_cost(gram: Gram) -> float:
    """Nanoseconds for a value of a block to reach the host."""
    return gram.block_cost + gram.backend.copy_cost


def _affordable_values(gram: Gram, nanoseconds: float) -> int:
    return int(min(nanoseconds / value_cost(gram), BLOCK_BYTES / gram.itemsize))


def largest_single_block(gram: Gram, round_cost: float) -> int:
    """The most variables of a problem that is solved in one block."""
    values = _affordable_values(gram, ROUNDS_PER_WHOLE_BLOCK * round_cost)
    return min(math.isqrt(values), LARGEST_WORKING_SET)


def batch_values(gram: Gram) -> int:
    return _affordable_values(gram, ROUNDS_PER_BATCH * gram.backend.round_cost)


@subroutine
def most_steps(size: Any) -> Any:
    return STEPS_PER_VARIABLE * size + SPARE_STEPS


class Pacing:
    def __init__(self, state: State, settings: Settings) -> None:
        self.settings, self.paces = settings, np.zeros(len(state.problems), PACE)
        self.paces["stride"], self.paces["trust"] = 1, FIRST_TRUST
        self.paces["newton_limit"] = FIRST_NEWTON_SIZE
        #: For each variable, how many rounds it has been kept in the working set.
        self.ages = np.zeros(state.coef.size, np.int32)
        self._block_bytes, self._largest_newton = float(BLOCK_BYTES), MOST_VARIABLES
        #: Whether the round is on the resident block.
        self.resident = False
        self._running = np.empty(0, np.int64)
        self._circumstances: tuple[Any, ...] = ()

    def economise(self) -> bool:
        """Take smaller rounds, for want of memory. False if they can be no smaller."""
        self._block_bytes /= 16
        self._largest_newton //= 4
        return self._block_bytes >= 2**14

    def run_only(self, numbers: np.ndarray) -> None:
        if numbers is not self._running:
            self._running, self.paces["running"] = numbers, False
            self.paces["running"][numbers] = True

    def begin(self, state: State, numbers: np.ndarray) -> None:
        """Start a descent of these problems."""
        self.run_only(numbers)
        self.paces["free"] = state.problems.sums(state.free(slice(None)))
        self.ages[:] = 0

    def shape(self, active: ActiveVariables) -> int:
        """Size the working set of each problem that is `running`. Return the sum of the sizes."""
        self.resident = self._suits_resident_block(active)
        now = (
            self._running.size,
            self._block_bytes,
            active.state.precision,
            active.shrunk,
            self.resident,
        )
        if now != self._circumstances:
            self.rules, self._circumstances = self._make_rules(active), now
        return _shape(self.paces, active.edges, self.rules)

    def _make_rules(self, active: ActiveVariables) -> Rules:
        state, settings, backend = active.state, self.settings, active.state.backend
        gram, running = state.gram, self._running.size
        round_cost = backend.round_cost / running + backend.problem_cost
        round_cost *= SEARCH_SLOWDOWN if active.memory.resident else 1
        block_bytes = self._block_bytes * min(1, BLOCKS_PER_ROUND / running)
        return Rules(
            float(settings.tol),
            float(settings.max_steps),
            settings.second_order,
            separable=state.problems.separable is not None,
            shrunk=active.shrunk,
            resident=self.resident,
            remote=backend.remote,
            round_cost=round_cost,
            read_cost=backend.read_cost,
            value_cost=value_cost(gram),
            times_cost=gram.times_cost,
            largest_set=math.sqrt(block_bytes / np.dtype(gram.dtype(state.precision)).itemsize),
            largest_whole=largest_single_block(gram, round_cost) if backend.remote else 0,
            largest_newton=self._largest_newton,
        )

    def _suits_resident_block(self, active: ActiveVariables) -> bool:
        state, problems = active.state, active.state.problems
        if (
            not active.memory.resident
            or state.precision
            or active.shrunk
            or self.paces["left_resident"][0]
        ):
            return False
        if not problems.repeats_rows:
            return True
        # The block has one slot for a row's two variables.
        return problems.groups_each == 1 and not (state.coef != 0).reshape(2, -1).all(axis=0).any()

    def shrink(self, active: ActiveVariables, chosen: WorkingSets) -> bool:
        """Shrink, if that is allowed and worth it.

        A separable term lets nothing settle, and a warm start's first errors are far from its last.
        """
        paces, rules, count = self.paces, self.rules, active.variables.size
        last_steps = int(paces["last_steps"].max())
        if not (self.settings.shrinking and last_steps) or rules.separable:
            return False
        if rules.remote:
            cost = SHRINK_ROUNDS * active.state.backend.round_cost + SHRINK_COST * count
            if paces["shrinkable"].sum() < SHRINK_PATIENCE * cost:
                return False
            paces["shrinkable"] = 0
        most_left = (1 - LEAST_SHRINK) * count
        if paces.size == 1 and (rules.resident or active.device.holds_whole_block):
            # If twice the last round's steps are to come, a new block of x variables pays while
            # cost·x² + overhead < saving·(held − x).
            cost, saving = rules.value_cost, 2 * last_steps * STEP_COST
            saving *= RESIDENT_SLOWDOWN if rules.resident else 1
            spare = max(0.0, saving * chosen.variables.size - SHRINK_ROUNDS * rules.round_cost)
            most_left = min(
                most_left, (math.sqrt(saving**2 + 4 * cost * spare) - saving) / cost / 2
            )
        return most_left > paces["free"].sum() and active.shrink(chosen.found, most_left)

    def after_newton(self, number: int, step: NewtonStep | None) -> None:
        """Compare the objective's fall for its cost with that of the last pair steps."""
        pace = self.paces.view(np.recarray)[number]
        size, cost = int(pace.newton), newton_cost(int(pace.newton))
        total = cost + self.rules.round_cost + pace.active * size * self.rules.times_cost
        better, left_some = step and step.fall / total > pace.pair_rate, size < pace.free
        unfinished = left_some or self.rules.separable
        pace.credit = min(pace.credit - cost, 4 * cost) if better and unfinished else 0.0
        if better:
            pace.trust = min(max(4 * pace.trust, 1), MOST_TRUST)
        else:
            pace.trust = max(pace.trust / 2, LEAST_TRUST)
            pace.newton_limit = 2 * size if left_some else pace.newton_limit
        pace.newton = size if step else 0  # Pair steps take the place of one that failed.


@brief
def _shape(paces: np.ndarray, edges: np.ndarray, rules: Rules) -> int:
    keep_compact()
    each, total = (edges.size - 1) // paces.size, 0
    for number in range(paces.size):
        pace = paces[number]
        pace.active = edges[number * each + each] - edges[number * each]
        pace.slots = pace.most_kept = pace.newton = 0
        if pace.running:
            _size_working_set(pace, rules)
            size = min(pace.free, pace.newton_limit, rules.largest_newton)
            pace.newton = size if size > 1 and pace.credit >= newton_cost(size) else 0
            total += pace.slots
    return total


@subroutine
def _size_working_set(pace: Any, rules: Rules) -> None:
    """Room for the free variables, and as many more as make a block cost twice the choosing."""
    active, most, kept_share = pace.active, rules.largest_set, KEPT_SHARE
    overhead = rules.round_cost + READS_PER_CHOICE * rules.read_cost * active
    value_cost = rules.value_cost + (STEP_COST if rules.remote else 0.0)
    size = max(32.0, math.sqrt(2 * overhead / value_cost))
    if rules.separable:  # Every variable is free, so that is no reason to keep it.
        pace.holding = active <= (size if rules.remote else most)
    elif rules.remote:
        pace.holding = pace.hard or size + pace.free <= GPU_HELD_SIZE
    else:
        pace.holding = pace.hard or min(size + pace.free, active) <= most
    if not pace.holding:
        size = size if rules.separable or rules.remote else max(size, OVERFULL_SHARE * most)
    elif rules.remote:  # Its slots cost the same whether or not there are violators for them.
        size = pace.free + (min(size, pace.violators + SPARE_SLOTS) if pace.last_steps else size)
        kept_share = 1.0 if size < most else HELD_SHARE
    else:
        size, kept_share = size + (active if rules.separable else pace.free), HELD_SHARE
    size = min(size, most)
    whole = rules.resident or active <= max(STRETCH * size, min(rules.largest_whole, most))
    pace.slots, pace.most_kept = active if whole else int(size), int(kept_share * size)
    pace.stride = max(1, min(pace.stride, active // (2 * int(size))))


@subroutine
def _resident_steps(pace: Any, size: int) -> int:
    return math.ceil(RESIDENT_STEPS_PER_ROW * size) + RESIDENT_STEPS_PER_FREE * pace.free


@subroutine
def plan_run(pace: Any, rules: Rules, found: Any, size: int, steps_taken: int) -> Run:
    """Where the pair steps stop on a working set of `size` variables, given what was `found`."""
    tolerance, cut = rules.tol * found.unit, HELD_CUT if pace.holding else CUT
    if rules.remote:
        cut = GPU_HELD_CUT if pace.holding else GPU_CUT
    # While Newton steps do the descending, pair steps only bring them new free variables.
    steps = math.ceil(most_steps(size) / max(1.0, pace.trust))
    if rules.resident:
        target = max(AIM * tolerance, RESIDENT_CUT * found.gap)
        steps = min(steps, _resident_steps(pace, size))
    elif size < pace.active:
        target = max(tolerance / 2, cut * found.gap)
    else:
        target = max(AIM * tolerance, (WHOLE_CUT if rules.shrunk else DEEPEST_CUT) * found.gap)
    return Run(target, int(min(steps, rules.max_steps - steps_taken)), rules.second_order)


@subroutine
def learn(pace: Any, rules: Rules, outcome: Outcome) -> None:
    """Take note of a round of pair steps."""
    size, steps, fall, moved, freed, new, new_moved, new_violating = outcome
    stepping, updating = (
        steps * (size + STEP_OVERHEAD) * STEP_COST,
        pace.active * moved * rules.times_cost,
    )
    cost = rules.round_cost + size * size * rules.value_cost + stepping + updating
    pace.shrinkable += updating + (stepping if size == pace.active else 0.0)
    pace.pair_rate, pace.last_steps = fall / cost, steps
    if pace.trust > 1 or steps > STEPS_PER_MOVED * moved:
        pace.credit += pace.trust * cost
    pace.left_resident |= rules.resident and steps >= _resident_steps(pace, size)
    pace.free += freed
    pace.violators = new_violating
    pace.hard = steps > (GPU_HARD_STEPS if rules.remote else HARD_STEPS) * moved
    if 2 * new < size or pace.slots == pace.active:
        pace.stride = 1  # The free variables fill the set, and none must be passed over.
    elif new_moved < LEAST_MOVED * new and new_violating > LEAST_VIOLATING * new:
        pace.stride = 2 * pace.stride + 1  # Odd, so that alternating labels are both seen.
    elif new_moved > 1.3 * LEAST_MOVED * new or new_violating < 0.9 * LEAST_VIOLATING * new:
        pace.stride = max(1, pace.stride // 2)
