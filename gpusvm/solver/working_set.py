"""Planning a round's working sets: which variables are kept, and how many violators are wanted."""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.choosing import EMPTY, GROUP, VACANT, Request
from gpusvm.gram.active_set import Slots
from gpusvm.host.jit import brief, keep_compact, subroutine
from gpusvm.host.lanes import PADDING
from gpusvm.host.ranking import cut_off, pseudo_random
from gpusvm.solver.optimality import Box, optimality
from gpusvm.solver.pacing import Pacing
from gpusvm.solver.shrinking import ActiveVariables, WorkingSets
from gpusvm.solver.smo.subproblem import padded

#: Buckets for each violator that is wanted. With this many, 94% of the worst are found.
BUCKETS_PER_VIOLATOR = 8
#: A large working set keeps its slots while it has at most this many times the size that is wanted,
#: and at least the second share of the vacancies.
MOST_OVERSIZE, LEAST_VACANCIES = 1.3, 0.5


class _Active(NamedTuple):
    """What the plan needs of `ActiveVariables`."""

    edges: np.ndarray
    position_of: np.ndarray
    stable_from: int


def choose(
    active: ActiveVariables, previous: WorkingSets | None, pacing: Pacing, turn: int
) -> WorkingSets:
    """The youngest free variables of the `previous` sets, and each end's worst violators."""
    state, edges = active.state, active.edges
    groups = np.zeros(edges.size - 1, GROUP)
    slots, vacancies = np.empty(
        (2, int(MOST_OVERSIZE * pacing.shape(active)) + 3 * PADDING * groups.size), int
    )
    last, last_edges = (
        (previous.variables, previous.slots.edges) if previous else (slots[:0], 0 * edges)
    )
    where = _Active(edges, active.position_of, active.device.stable_from)
    draft, scratch = Request(groups, slots, vacancies, 0.0), np.empty((2, last.size))
    used = _plan(
        state.box, where, last, last_edges, pacing.paces, pacing.ages, turn, draft, scratch
    )
    request = Request(groups, slots[: used[0]], vacancies[: used[1]], active.tie_break)
    if pacing.resident and state.problems.repeats_rows:
        errors = active.device.choose(request).errors[: state.coef.size]
        found = optimality(state.terms, state.box, edges, errors)
        return active.described(_one_for_each_row(state.coef, errors, found[0]), found)
    return active.choose(request)


def _one_for_each_row(coef: np.ndarray, errors: np.ndarray, found: np.void) -> Slots:
    """Of each row's two variables, the one in use, or else the one that is nearer to it.

    That halves the pair steps' work on a resident block, and leaves out no worst violator.
    """
    (first, second), count = (coef != 0).reshape(2, -1), coef.size // 2
    high = errors[:count] + errors[count:] > found["lowest"][0] + found["highest"][0]
    positions = np.full(padded(count), EMPTY)
    positions[:count] = np.arange(count) + count * (second | high & ~first)
    return Slots(positions, errors[positions], np.array([0, positions.size]))


@brief
def _plan(
    box: Box,
    active: _Active,
    last: np.ndarray,
    last_edges: np.ndarray,
    paces: np.ndarray,
    ages: np.ndarray,
    turn: int,
    out: Request,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Fill in the request, given the `last` sets' variables. Return its slots and vacancies."""
    keep_compact()
    each, slot, vacancy, bucket = out.groups.size // paces.size, 0, 0, 0
    for number in range(paces.size):
        pace = paces[number]
        edges = last_edges[number * each : number * each + each + 1]
        whole, kept = pace.slots >= pace.active, 0
        if pace.slots and not whole:
            kept = _age(box, last[edges[0] : edges[-1]], pace.most_kept, ages, scratch)
        wanted = max(1, (pace.slots - kept) // (2 * each) - 1)
        in_place = (
            pace.holding
            and not whole
            and _stays_in_place(last, edges, ages, pace.slots, wanted, active.stable_from)
        )
        for at in range(each):
            group = out.groups[number * each + at]
            group.start, group.stop = active.edges[number * each + at : number * each + at + 2]
            group.first_slot, group.first_vacancy, group.first_bucket = slot, vacancy, bucket
            group.stride, members, slots = 1, group.stop - group.start, out.slots[slot:]
            if not (pace.slots and members):
                size = 0
            elif whole:
                size, group.buckets = padded(members), members
                for k in range(size):
                    slots[k] = group.start + k if k < members else EMPTY
            else:
                old = last[edges[at] : edges[at + 1]]
                taken = _keep(old, ages, active.position_of, in_place, slots)
                size = old.size if in_place else padded(taken + 2 * wanted)
                for k in range(old.size if in_place else taken, size):
                    slots[k] = EMPTY
                most = (edges[-1] - edges[0]) // (4 * each) if in_place else size
                group.wanted = min((size - taken) // 2, most)
                end = vacancy + 2 * group.wanted
                for k in range(0 if in_place else taken, size):
                    if slots[k] == EMPTY and vacancy < end:
                        slots[k], out.vacancies[vacancy], vacancy = VACANT, slot + k, vacancy + 1
                ranked = min(BUCKETS_PER_VIOLATOR * group.wanted, -(-members // pace.stride))
                group.stride, group.phase = pace.stride, turn % pace.stride
                group.buckets = pace.stride * max(ranked, group.wanted)
            slot, bucket = slot + size, bucket + group.buckets
            group.end_slot = slot
    return slot, vacancy


@subroutine
def _age(box: Box, last: np.ndarray, most: int, ages: np.ndarray, scratch: np.ndarray) -> int:
    """Add a round to the ages of the `most` youngest free variables, and zero the others'."""
    keep_compact()
    keys, free_keys, free, kept = scratch[0], scratch[1], 0, 0
    for at in range(last.size):  # With no branch, many loads from memory are under way at once.
        k = last[at]
        is_free = (box.lower[k] < box.coef[k]) & (box.coef[k] < box.upper[k]) & (k != EMPTY)
        free_keys[free] = ages[k] + pseudo_random(k)
        keys[at], free = free_keys[free] + (not is_free) * 2.0**32, free + is_free
    limit = min(cut_off(free_keys, free, most)[0], 2.0**31)
    for at in range(last.size):
        if last[at] != EMPTY:
            ages[last[at]] = (ages[last[at]] + 1) * (keys[at] <= limit)
            kept += keys[at] <= limit
    return kept


@subroutine
def _stays_in_place(
    last: np.ndarray, edges: np.ndarray, ages: np.ndarray, size: int, wanted: int, stable_from: int
) -> bool:
    """Whether a problem's kept variables should stay in their slots, and so its block too."""
    keep_compact()
    if not stable_from <= edges[-1] - edges[0] <= MOST_OVERSIZE * size:
        return False
    for group in range(edges.size - 1):
        spare = 0
        for k in last[edges[group] : edges[group + 1]]:
            spare += k == EMPTY or not ages[k]
        if spare < max(2, LEAST_VACANCIES * 2 * wanted):
            return False
    return True


@subroutine
def _keep(
    last: np.ndarray, ages: np.ndarray, position_of: np.ndarray, in_place: bool, slots: np.ndarray
) -> int:
    """Give a group's kept variables their old slots, or else the first ones. Count them."""
    keep_compact()
    taken = 0
    for at in range(last.size):
        stays, position = (last[at] != EMPTY) & (ages[last[at]] > 0), position_of[last[at]]
        slots[at if in_place else taken] = position if stays else EMPTY
        taken += stays
    return taken
