"""SMO's pair steps on one working set: the only part of a round that runs on the host."""

from typing import NamedTuple

import numpy as np

from gpusvm.host.jit import compiled, keep_compact, subroutine
from gpusvm.solver.losses import Separable, derivatives
from gpusvm.solver.optimality import Box
from gpusvm.solver.smo.momentum import FEWEST_STEPS, extrapolate, steps_until_next
from gpusvm.solver.smo.subproblem import (
    Subproblem,
    best_partner,
    curvature_of,
    lay_out,
    own_value,
    place,
    update,
)

#: A variable that ends this near to its bound, relative to the move, differs from it by rounding.
SNAP = 1e-14
#: Recent steps are worth extrapolating if at most one in this many of them met a bound.
STEPS_PER_BOUND = 4
#: A gap that grows this much shows an unbounded problem, to be left before anything overflows.
RUNAWAY = 1e6
#: Newton steps for one curved move. A coefficient grows about 30 times in each.
MOST_CURVED_STEPS = 50
#: Each step that is traced is this many times as late as the last.
TRACE_GROWTH = 1.2


class Run(NamedTuple):
    """Pair steps go on until no group's gap is above `target`, or for `most_steps`."""

    target: float
    most_steps: int
    second_order: bool


class WorkingSet(NamedTuple):
    """For each slot: its coefficient and bounds, its error, and its row of the kernel block."""

    box: Box
    errors: np.ndarray
    kernel: np.ndarray
    #: The slots of the first group, and each group's threshold (see `OPTIMALITY`).
    first: int
    thresholds: tuple[float, float]


@compiled
def take_pair_steps(
    chosen: WorkingSet,
    loss: Separable | None,
    run: Run,
    stepped: np.ndarray,
    trace: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray],
) -> tuple[int, float, int]:
    """Find a better coefficient for each slot, in `stepped`. `loss` has a scale for each slot.

    Returns the steps taken, the fall of the objective without its separable term, and how many rows
    of `trace`, an array of HISTORY, now have the gap and the objective's change along the way.
    """
    keep_compact()
    (coef, lower, upper), kernel, largest_value = chosen.box, chosen.kernel, 0.0
    sub = lay_out(kernel, chosen.first, scratch)
    for slot in range(len(kernel)):
        threshold = chosen.thresholds[0 if slot < chosen.first else 1]
        sub.lower[slot], sub.upper[slot] = lower[slot], upper[slot]
        sub.errors[slot] = sub.anchor_errors[slot] = chosen.errors[slot] - threshold
        sub.anchor[slot], sub.diagonal[slot] = coef[slot], kernel[slot, slot]
        place(sub, slot, coef[slot])
        largest_value = max(largest_value, abs(kernel[slot, slot]))
        if loss is not None:
            sub.scale[slot] = loss.scale[slot]
            bend = derivatives(loss.kind, loss.scale[slot], coef[slot])[1]
            sub.diagonal[slot] += bend if lower[slot] < upper[slot] else 0.0
    result = _step(sub, loss, run, trace, largest_value, np.finfo(kernel.dtype).eps)
    for slot in range(len(kernel)):
        stepped[slot] = sub.coef[slot]
    return result


@subroutine
def _step(
    sub: Subproblem,
    loss: Separable | None,
    run: Run,
    trace: np.ndarray,
    largest_value: float,
    epsilon: float,
) -> tuple[int, float, int]:
    keep_compact()
    coef, lower, upper, errors = sub.coef, sub.lower, sub.upper, sub.errors
    step = i = j = 0  # No step has been taken yet, so any rows will do.
    move = fall = runaway = 0.0
    anchored_at, at_bounds, interval = 0, 0, FEWEST_STEPS
    traced, next_traced = 0, 1 if trace.size else -1
    while step < run.most_steps:
        group, (worst, gap) = 0, update(sub, 0, i, j, move)
        if sub.edges[1] < sub.edges[2]:
            other, other_gap = update(sub, 1, i, j, move)
            if other_gap > gap:
                group, worst, gap = 1, other, other_gap
        if step == 0:
            runaway = RUNAWAY * gap
        if not run.target < gap <= runaway:
            break
        if step == next_traced and traced < trace.size:
            trace[traced].steps, trace[traced].gap, trace[traced].objective = step, gap, -fall
            traced, next_traced = traced + 1, int(TRACE_GROWTH * step) + 1
        if loss is None and step - anchored_at - at_bounds >= interval:
            fall += extrapolate(sub, step - anchored_at >= STEPS_PER_BOUND * at_bounds)
            anchored_at, at_bounds, interval, move = step, 0, steps_until_next(sub), 0.0
            continue

        # η is 0 for equal rows, and may be negative for the sigmoid: such a step goes as far as
        # the bounds allow. Its floor is relative, because kernel values can be of any size.
        i, size = worst, abs(own_value(sub, worst)) + 1e-6 * largest_value
        flat = epsilon * (size if largest_value else 1.0)
        # A tiny α has such a curvature that the second-order rule alone would never choose it.
        j = best_partner(sub, group, i, run.second_order and (loss is None or step % 8 > 0), flat)
        gain, curvature = np.float64(errors[j]) - errors[i], curvature_of(sub, i, j)
        longest = min(upper[i] - coef[i], coef[j] - lower[j])
        if not (gain > 0 and longest > 0):
            break

        if loss is None:
            move = min(gain / max(curvature, flat), longest)
            near = move + SNAP * max(move, min(abs(coef[i]), abs(coef[j])))
        else:
            gain += _add_slope(sub, loss.kind, i, -1) - _add_slope(sub, loss.kind, j, -1)
            move = near = _curved_move(sub, loss.kind, i, j, gain, curvature, longest)
        fall += move * (gain - 0.5 * curvature * move)
        place(sub, i, upper[i] if upper[i] - coef[i] <= near else coef[i] + move)
        place(sub, j, lower[j] if coef[j] - lower[j] <= near else coef[j] - move)
        if loss is not None:
            for k in (i, j):
                _add_slope(sub, loss.kind, k, 1)
                sub.diagonal[k] = (
                    own_value(sub, k) + derivatives(loss.kind, sub.scale[k], coef[k])[1]
                )
        step, at_bounds = step + 1, at_bounds + (move >= longest)
    return step, fall, traced


@subroutine
def _add_slope(sub: Subproblem, kind: int, k: int, sign: int) -> float:
    slope = derivatives(kind, sub.scale[k], sub.coef[k])[0]
    sub.errors[k] += sign * slope
    return slope


@subroutine
def _curved_move(
    sub: Subproblem, kind: int, i: int, j: int, gain: float, curvature: float, longest: float
) -> float:
    """Solve η·t − gain + gᵢ′(βᵢ + t) − gⱼ′(βⱼ − t) = 0 by Newton steps within a bracket."""
    low, high, move, enough = 0.0, longest, 0.0, -1.0
    for _ in range(MOST_CURVED_STEPS):
        slope_i, bend_i = derivatives(kind, sub.scale[i], sub.coef[i] + move)
        slope_j, bend_j = derivatives(kind, sub.scale[j], sub.coef[j] - move)
        slope = curvature * move - gain + slope_i - slope_j
        if abs(slope) <= enough:
            break
        if enough < 0:
            enough = 1e-3 * abs(slope)
        low, high = (move, high) if slope < 0 else (low, move)
        step = slope / (max(curvature, 0.0) + bend_i + bend_j)
        if abs(step) <= SNAP * move:
            break
        move -= step
        if not low < move < high:
            # Next to either end the root may be many halvings away, so go most of the way there.
            move = high - 0.1 * (high - low) if slope < 0 else low + 0.1 * (high - low)
            if move >= longest * (1 - SNAP):
                return longest
    else:
        return low
    return move
