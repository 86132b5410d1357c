"""The host's side of a round: every running problem's steps on its working set."""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.choosing import EMPTY
from gpusvm.backends.cpu.costs import SMALL_BLOCK_BYTES, STEP_COST
from gpusvm.gram.active_set import Blocks
from gpusvm.host.jit import compiled, keep_compact, subroutine
from gpusvm.host.lanes import CACHE_LINE, prefetch
from gpusvm.host.pool import parallel_map, pieces
from gpusvm.solver.losses import Separable
from gpusvm.solver.newton import newton_step
from gpusvm.solver.optimality import Box
from gpusvm.solver.pacing import Outcome, Pacing, Rules, learn, plan_run
from gpusvm.solver.problem import HISTORY
from gpusvm.solver.shrinking import ActiveVariables, WorkingSets
from gpusvm.solver.smo.pair_steps import WorkingSet, take_pair_steps
from gpusvm.solver.smo.subproblem import scratch_for
from gpusvm.solver.state import State

_NO_TRACE = np.empty(0, HISTORY)


class Change(NamedTuple):
    """What a round's steps did."""

    #: The variables that moved, group by group, and their new coefficients.
    variables: np.ndarray
    coef: np.ndarray
    #: For each problem: its pair steps, its objective's fall, and how many variables moved.
    steps: np.ndarray
    fall: np.ndarray
    moved: np.ndarray


def pair_steps(
    state: State, chosen: WorkingSets, blocks: list[Blocks], pacing: Pacing, taken: np.ndarray
) -> Change:
    """Pair steps on each block, spread over the threads. The problems have `taken` some before."""
    count, slots, loss = taken.size, chosen.variables.size, state.problems.separable
    ends = chosen.slots.edges[:: state.terms.groups_each].copy()
    sides, moves = ends[1:] - ends[:-1], np.zeros(slots, bool)
    out = Change(
        chosen.variables,
        np.empty(slots),
        np.zeros(count, int),
        np.zeros(count),
        np.zeros(count, int),
    )
    pacers = pacing.paces, pacing.ages, pacing.rules, taken
    by_slot = loss and loss.take(chosen.variables)

    def run(some: Blocks) -> None:
        scratch = scratch_for(max(sides[some.numbers].tolist()), some.values.dtype)
        _step_each(chosen, ends, by_slot, some, *pacers, out, moves, _NO_TRACE, scratch)

    tasks = blocks if count == 1 else [task for each in blocks for task in _tasks(each, sides)]
    parallel_map(run, tasks)
    moves = moves.nonzero()[0]
    variables, coef = chosen.variables[moves], out.coef[moves]
    if loss is not None:
        values = loss.take(variables).values
        falls = values(state.coef[variables]) - values(coef)
        out.fall[:] += np.bincount(np.arange(count).repeat(out.moved), falls, count)
    return Change(variables, coef, *out[2:])


def _tasks(blocks: Blocks, sides: np.ndarray) -> list[Blocks]:
    numbers, values, starts = blocks
    parts = pieces(numbers.size, STEP_COST * float(sides[numbers] @ sides[numbers]))
    return [Blocks(numbers[part], values, starts[part]) for part in parts]


@compiled
def _step_each(
    chosen: WorkingSets,
    ends: np.ndarray,
    loss: Separable | None,
    blocks: Blocks,
    paces: np.ndarray,
    ages: np.ndarray,
    rules: Rules,
    taken: np.ndarray,
    out: Change,
    moves: np.ndarray,
    no_trace: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> None:
    """Fill in `out`, with a coefficient for every slot, and mark the slots that moved."""
    keep_compact()
    each = (chosen.slots.edges.size - 1) // paces.size
    for at in range(blocks.numbers.size):
        number, start = blocks.numbers[at], blocks.starts[at]
        pace, found = paces[number], chosen.found[number]
        if not pace.running or pace.newton:
            continue
        span, side = slice(ends[number], ends[number + 1]), ends[number + 1] - ends[number]
        kernel = blocks.values[start : start + side * side].reshape(side, side)
        if rules.remote and kernel.nbytes <= SMALL_BLOCK_BYTES:
            # It lies in main memory, where pair steps would wait for one row after another.
            for entry in range(0, kernel.size, CACHE_LINE // kernel.itemsize):
                prefetch(kernel, entry)
        box = Box(chosen.box.coef[span], chosen.box.lower[span], chosen.box.upper[span])
        first = chosen.slots.edges[number * each + 1] - ends[number]
        thresholds = found.thresholds[0], found.thresholds[1]
        working_set = WorkingSet(box, chosen.slots.errors[span], kernel, first, thresholds)
        variables, stepped, size = chosen.variables[span], out.coef[span], 0
        for k in variables:
            size += k != EMPTY
        run = plan_run(pace, rules, found, size, taken[number])
        if loss is None:
            steps, fall, _ = take_pair_steps(working_set, None, run, stepped, no_trace, scratch)
        else:
            own = Separable(loss.kind, loss.scale[span])
            steps, fall, _ = take_pair_steps(working_set, own, run, stepped, no_trace, scratch)
        counts = _count_moves(working_set, variables, ages, stepped, moves[span])
        out.steps[number], out.fall[number], out.moved[number] = steps, fall, counts[0]
        learn(pace, rules, Outcome(size, steps, fall, *counts))


@subroutine
def _count_moves(
    before: WorkingSet,
    variables: np.ndarray,
    ages: np.ndarray,
    stepped: np.ndarray,
    moves: np.ndarray,
) -> tuple[int, int, int, int, int]:
    """Mark the slots that moved, and return the last fields of an `Outcome`."""
    keep_compact()
    moved = freed = new = new_moved = new_violating = 0
    for slot in range(variables.size):
        coef, lower, upper = before.box.coef[slot], before.box.lower[slot], before.box.upper[slot]
        moves[slot] = stepped[slot] != coef
        moved += moves[slot]
        freed += int((lower < stepped[slot]) & (stepped[slot] < upper))
        freed -= int((lower < coef) & (coef < upper))
        is_new = (ages[variables[slot]] == 0) & (variables[slot] != EMPTY)
        above = before.errors[slot] - before.thresholds[0 if slot < before.first else 1]
        new, new_moved = new + is_new, new_moved + (is_new & moves[slot])
        new_violating += is_new & (((above > 0) & (coef > lower)) | ((above < 0) & (coef < upper)))
    return moved, freed, new, new_moved, new_violating


def newton_steps(
    active: ActiveVariables, chosen: WorkingSets, pacing: Pacing, turn: int
) -> Change | None:
    """The Newton steps that are due and succeed. Their problems take no pair steps this round."""
    state, paces = active.state, pacing.paces
    due = (paces["running"] & (paces["newton"] > 0)).nonzero()[0].tolist()
    if not due:
        return None
    errors, changes = active.device.errors(), []
    for number in due:
        part, first = state.part(number), state.problems.ends[number]
        free = part.free(slice(None)).nonzero()[0]
        size, thresholds = int(paces["newton"][number]), chosen.found["thresholds"][number]
        step = newton_step(
            part, free, errors[active.position_of[first + free]], size, thresholds, turn
        )
        pacing.after_newton(number, step)
        if step:
            lower, upper = part.problems.lower[step.variables], part.problems.upper[step.variables]
            paces["free"][number] -= np.count_nonzero((step.coef <= lower) | (step.coef >= upper))
            mine = np.arange(paces.size) == number
            counts = 0 * mine, step.fall * mine, step.variables.size * mine
            changes.append(Change(first + step.variables, step.coef, *counts))
    return joined(changes) if changes else None


def joined(changes: list[Change]) -> Change:
    """The changes of different problems, as one."""
    variables, coef, *counts = zip(*changes, strict=True)
    variables, coef = np.concatenate(variables), np.concatenate(coef)
    order = variables.argsort()
    return Change(variables[order], coef[order], *(np.sum(each, axis=0) for each in counts))
