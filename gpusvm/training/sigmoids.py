"""Fitting Platt's sigmoid, which turns the score of a pair of classes into a probability."""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.pool import parallel_map, pieces

#: Where held-out scores tell nothing, the log-odds rise by this much across them: too little to
#: change a probability, but enough to rank rows as their scores do.
LEAST_SLOPE = 1e-3
#: Nanoseconds for a row's part in fitting a sigmoid.
SIGMOID_COST = 150


class HeldOut(NamedTuple):
    """Scores that models gave to rows which they were fitted without. Pairs lie end to end.

    A row whose copies were dealt to several folds has an entry for each of them.
    """

    rows: np.ndarray
    scores: np.ndarray
    #: Whether the row is of its pair's positive class.
    positive: np.ndarray
    weights: np.ndarray
    #: Where each pair starts, and the last one ends.
    ends: np.ndarray
    #: A row for each pair: the independent observations of its positive, and its negative class.
    counts: np.ndarray


def fit_sigmoids(held_out: HeldOut) -> np.ndarray:
    """Each pair's A, and B, of P(positive) = 1/(1 + exp(A·score + B)). A is negative.

    The targets are Platt's: drawn in from 0 and 1 as by Laplace's rule, against overfitting.
    """
    _, scores, positive, weights, ends, counts = held_out
    starts, sizes = ends[:-1], np.diff(ends)
    high, low = ((counts * [1, 0] + 1) / (counts + 2)).T
    targets = np.where(positive, high.repeat(sizes), low.repeat(sizes))
    shares = weights / np.add.reduceat(weights, starts).repeat(sizes)
    prior = np.add.reduceat(shares * targets, starts)
    flat = np.log((1 - prior) / prior)
    out = np.column_stack([np.zeros(flat.size), flat])
    parallel_map(
        lambda part: _fit_each(scores, targets, shares, ends[part.start :], out[part]),
        pieces(len(out), SIGMOID_COST * scores.size),
    )
    # The loss is convex, so if the best sigmoid falls, the best that does not is flat.
    gentlest = -LEAST_SLOPE / np.maximum.reduceat(np.abs(scores), starts).clip(min=1)
    return np.where(out[:, 0] < 0, out.T, [gentlest, flat])


@compiled
def _fit_each(
    scores: np.ndarray, targets: np.ndarray, shares: np.ndarray, ends: np.ndarray, out: np.ndarray
) -> None:
    """Newton's method from each row of `out`, halving a step until the loss falls."""
    for number in range(len(out)):
        span, unit = slice(ends[number], ends[number + 1]), 1e-300
        for score in scores[span]:
            unit = max(unit, abs(score))
        a = b = best = math.inf
        next_a, next_b = out[number]
        for _ in range(200):
            loss, step_a, step_b, fall = _newton_step(
                scores[span], unit, targets[span], shares[span], next_a, next_b
            )
            if not loss <= best:
                next_a, next_b = (a + next_a) / 2, (b + next_b) / 2
                continue
            a, b, best = next_a, next_b, loss
            if fall < 1e-14:
                break
            next_a, next_b = a - step_a, b - step_b
        out[number, 0], out[number, 1] = a / unit, b


@subroutine
def _newton_step(
    scores: np.ndarray, unit: float, targets: np.ndarray, shares: np.ndarray, a: float, b: float
) -> tuple[float, float, float, float]:
    """The log-loss at (a, b), the step to take from each, and twice the predicted decrease."""
    loss = by_a = by_b = by_ab = 0.0
    by_aa = by_bb = 1e-12
    for k in range(scores.size):
        x = scores[k] / unit
        z = a * x + b
        odds = math.exp(-abs(z))
        p = (odds if z > 0 else 1.0) / (1 + odds)
        loss += shares[k] * (max(z, 0.0) + math.log(1 + odds) - (1 - targets[k]) * z)
        slope, curvature = shares[k] * (targets[k] - p), shares[k] * p * (1 - p)
        by_a, by_b = by_a + slope * x, by_b + slope
        by_aa, by_ab, by_bb = by_aa + curvature * x * x, by_ab + curvature * x, by_bb + curvature
    determinant = by_aa * by_bb - by_ab * by_ab
    step_a = (by_bb * by_a - by_ab * by_b) / determinant
    step_b = (by_aa * by_b - by_ab * by_a) / determinant
    return loss, step_a, step_b, step_a * by_a + step_b * by_b
