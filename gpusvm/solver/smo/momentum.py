"""Momentum for pair steps.

Free variables that depend on each other make pair steps zigzag along a valley. So now and then the
coefficients are *extrapolated*: moved on in the direction that they have taken since the last time,
whose coefficients are kept as the *anchor*. The errors are linear in the coefficients, so they are
extrapolated alike, and no kernel value is read. With a large C this saves up to five steps in six.
"""

import math

from gpusvm.host.jit import keep_compact, subroutine
from gpusvm.host.lanes import (
    count,
    largest,
    load,
    load_like,
    maximum,
    multiply_add,
    repeated,
    store,
    total,
    widen,
)
from gpusvm.solver.smo.subproblem import Subproblem, curvature_of, nearest_free, place, update

#: An extrapolation goes at most this share of the distance from the anchor. It magnifies the
#: errors' rounding by up to 1/(1 − share).
LONGEST_EXTRAPOLATION = 0.95
#: Pair steps between extrapolations: this many, plus this share of the number of free variables.
FEWEST_STEPS, STEPS_PER_FREE = 16, 0.08


@subroutine
def steps_until_next(sub: Subproblem) -> int:
    free = 0
    for k in range(sub.size):
        free += sub.no_rise[k] + sub.no_fall[k] == 0
    return FEWEST_STEPS + int(STEPS_PER_FREE * free)


@subroutine
def extrapolate(sub: Subproblem, steady: bool) -> float:
    """Extrapolate if the steps were `steady`, and move the anchor. Return the objective's fall."""
    keep_compact()
    share = fall = 0.0
    if steady:
        slope, curvature = _along_the_way(sub)
        if slope < 0:
            share = (
                -slope / curvature
                if -slope < LONGEST_EXTRAPOLATION * curvature
                else LONGEST_EXTRAPOLATION
            )
            fall = -share * (slope + share * curvature / 2)
    if _extend(sub, share) <= 0:
        return fall
    fall += _return_to_bounds(sub)
    if fall > 0:
        return fall
    for k in range(sub.size):  # Returning to the bounds cost more than was gained: undo it.
        sub.errors[k] = sub.anchor_errors[k]
        place(sub, k, sub.anchor[k])
    return 0.0


@subroutine
def _along_the_way(sub: Subproblem) -> tuple[float, float]:
    """The objective's slope and curvature in the direction from the anchor."""
    slope = curvature = repeated(0, widen(load(sub.errors, 0)))
    for k in range(0, sub.size, count(slope)):
        way = load_like(sub.coef, k, slope) - load_like(sub.anchor, k, slope)
        errors = load(sub.errors, k)
        slope = multiply_add(way, widen(errors), slope)
        curvature = multiply_add(way, widen(errors - load(sub.anchor_errors, k)), curvature)
    return total(slope), total(curvature)


@subroutine
def _extend(sub: Subproblem, share: float) -> float:
    """Anchor here and go on by `share` of the way. Return the most that a bound is passed by."""
    size, beyond = sub.size, repeated(0, load(sub.coef, 0))
    for k in range(0, size, count(load(sub.errors, 0))):
        errors, way = load(sub.errors, k), load(sub.errors, k) - load(sub.anchor_errors, k)
        store(sub.anchor_errors, k, errors)
        store(sub.errors, k, multiply_add(way, share, errors))
    for k in range(0, size, count(beyond)):
        coef = load(sub.coef, k)
        further = multiply_add(coef - load(sub.anchor, k), share, coef)
        store(sub.anchor, k, coef)
        store(sub.coef, k, further)
        beyond = maximum(
            maximum(further - load(sub.upper, k), load(sub.lower, k) - further), beyond
        )
    return largest(beyond)


@subroutine
def _return_to_bounds(sub: Subproblem) -> float:
    """By a pair step, hand each excess to the nearest free variable, which it disturbs least.

    Returns the objective's fall: minus infinity if no free variable is left.
    """
    keep_compact()
    fall = 0.0
    for k in range(sub.size):
        i, group = k, 1 if k >= sub.edges[1] else 0
        while sub.coef[i] > sub.upper[i] or sub.coef[i] < sub.lower[i]:
            bound = sub.upper[i] if sub.coef[i] > sub.upper[i] else sub.lower[i]
            move = bound - sub.coef[i]
            place(sub, i, bound)
            j = nearest_free(sub, group, i)
            if j < 0:
                return -math.inf
            fall += move * (sub.errors[j] - sub.errors[i] - curvature_of(sub, i, j) * move / 2)
            place(sub, j, sub.coef[j] - move)
            for each in range(2):
                update(sub, each, i, j, move)
            i = j
    return fall
