"""`Backend.choose` on the CPU. gpusvm.backends.choosing explains its terms."""

from typing import Any

import numpy as np

from gpusvm.backends.choosing import (
    CAN_FALL,
    CAN_RISE,
    EMPTY,
    KEPT,
    VACANT,
    Choice,
    Request,
    Update,
    Variables,
)
from gpusvm.host.jit import brief, compiled, keep_compact, subroutine
from gpusvm.host.ranking import cut_off, pseudo_random


@compiled
def choose(
    variables: Variables,
    update: Update,
    request: Request,
    skip_kept: bool,
    out: Choice,
    keys: np.ndarray,
    winners: np.ndarray,
) -> None:
    """`keys` has two rows and `winners` one, each with an entry for every bucket of a group."""
    keep_compact()
    errors, status, slots = variables.errors, variables.status, request.slots
    apply_update(variables, update)
    for group in request.groups:
        for slot in range(group.first_slot, group.end_slot):
            out.positions[slot] = EMPTY if slots[slot] == VACANT else slots[slot]
            if slots[slot] >= 0 and skip_kept:
                status[slots[slot]] |= KEPT
        for side in range(2 if group.wanted else 0):
            _fill_buckets(variables, group, side, request.tie_break, keys[0], winners)
            first = group.first_vacancy + side * group.wanted
            _rank(group, keys[0], winners, keys[1], request.vacancies[first:], out.positions)
        for slot in range(group.first_slot, group.end_slot):
            position = out.positions[slot]
            if position == EMPTY:
                position = min(group.start, errors.size - 1)
            status[position] &= ~KEPT
            out.errors[slot], out.rows[slot] = errors[position], variables.rows[position]
    for at in range(request.vacancies.size):
        out.rows[slots.size + at] = out.rows[request.vacancies[at]]


@brief
def apply_update(variables: Variables, update: Update) -> None:
    errors, entries = variables.errors, update.entries
    for at in range(update.moved.size):
        variables.status[update.moved[at]] = update.status[at]
        errors[update.moved[at]] += update.slopes[at] if update.slopes.size else 0.0
    for part in update.product:
        if entries.size:
            for at in range(errors.size):
                errors[at] += part[np.uint64(entries[at])]
        else:
            for at in range(errors.size):
                errors[at] += part[at]


@subroutine
def _fill_buckets(
    variables: Variables,
    group: Any,
    side: int,
    tie_break: float,
    keys: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Find each bucket's lowest error that can rise or, on `side` 1, its highest that can fall."""
    way, sign = (CAN_FALL, -1.0) if side else (CAN_RISE, 1.0)
    for bucket in range(group.buckets):
        keys[bucket], winners[bucket] = np.inf, EMPTY
    for first in range(group.start, group.stop, group.buckets):
        stop, dealt = min(first + group.buckets, group.stop), first - group.start
        errors, status = variables.errors[first:stop], variables.status[first:stop]
        for bucket in range(errors.size):
            key = sign * errors[bucket] + tie_break * pseudo_random(dealt + bucket)
            best, winner = keys[bucket], winners[bucket]
            wins = (status[bucket] & (way | KEPT) == way) & (key < best)
            keys[bucket], winners[bucket] = (
                key if wins else best,
                first + bucket if wins else winner,
            )


@subroutine
def _rank(
    group: Any,
    keys: np.ndarray,
    winners: np.ndarray,
    scratch: np.ndarray,
    vacancies: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Put the winners with the smallest keys into the first `group.wanted` vacancies."""
    keep_compact()
    taken = size = 0
    if group.stride > 1:
        best = 0
        for bucket in range(group.buckets):
            best = bucket if keys[bucket] < keys[best] else best
        positions[vacancies[0]], taken = winners[best], 1
    for bucket in range(group.phase, group.buckets, group.stride):
        scratch[size] = keys[bucket]
        size += keys[bucket] < np.inf
    limit, equal = cut_off(scratch, size, group.wanted - taken)
    for bucket in range(group.phase, group.buckets, group.stride):
        if keys[bucket] < limit or (keys[bucket] == limit and equal > 0):
            positions[vacancies[taken]] = winners[bucket]
            taken, equal = taken + 1, equal - (keys[bucket] == limit)
