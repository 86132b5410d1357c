"""Probabilities from scores: Platt's sigmoid for a pair of classes, and pairwise coupling."""

import math

import numpy as np

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.formulations import Pairs
from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.pool import pieces, spread

#: As in LIBSVM, no pair is surer than this, so that coupling has a unique answer.
LEAST_PAIR_PROBABILITY = 1e-7
#: Nanoseconds for a row's part in fitting a sigmoid.
SIGMOID_COST = 150


def fit_sigmoids(scores: np.ndarray, pairs: Pairs) -> np.ndarray:
    """Each pair's A, and B, of P(positive) = 1/(1 + exp(A·score + B)).

    The targets are Platt's: drawn in from 0 and 1 as by Laplace's rule, against overfitting.
    """
    totals, ends = pairs.class_sums(pairs.weights), pairs.edges[::2].copy()
    targets = ((totals * [1, 0] + 1) / (totals + 2)).repeat(np.diff(pairs.edges))
    shares = pairs.weights / totals.sum(axis=1).repeat(np.diff(ends))
    out = np.zeros((len(totals), 2))
    out[:, 1] = np.log((totals[:, 1] + 1) / (totals[:, 0] + 1))
    spread(
        lambda part: _fit_each(scores, targets, shares, ends[part.start :], out[part]),
        pieces(len(out), SIGMOID_COST * scores.size),
    )
    return out.T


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
    """The log-loss at (a, b), the step to take from each, and twice the fall that it promises."""
    loss = by_a = by_b = by_ab = 0.0
    by_aa = by_bb = 1e-12
    for k in range(scores.size):
        x = scores[k] / unit
        z = a * x + b
        odds = math.exp(-abs(z))
        p = (odds if z > 0 else 1.0) / (1 + odds)
        loss += shares[k] * (max(z, 0.0) + math.log(1 + odds) - (1 - targets[k]) * z)
        slope, bend = shares[k] * (targets[k] - p), shares[k] * p * (1 - p)
        by_a, by_b = by_a + slope * x, by_b + slope
        by_aa, by_ab, by_bb = by_aa + bend * x * x, by_ab + bend * x, by_bb + bend
    determinant = by_aa * by_bb - by_ab * by_ab
    step_a = (by_bb * by_a - by_ab * by_b) / determinant
    step_b = (by_aa * by_b - by_ab * by_a) / determinant
    return loss, step_a, step_b, step_a * by_a + step_b * by_b


def couple(first_wins: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Class probabilities from those of each pair's first class. Absent classes get 0.

    Minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² with Σp = 1: the second method of Wu, Lin and Weng (2004).
    """
    count, classes = len(first_wins), present.size
    first, second = class_pairs(classes)
    wins = np.zeros((count, classes, classes))
    wins[:, first, second] = first_wins.clip(LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    wins = wins[:, present][:, :, present]
    # Adding 1 to every entry adds (Σp)², which is constant, and makes the matrix invertible.
    system, diagonal = 1 - wins * wins.transpose(0, 2, 1), np.arange(wins.shape[1])
    system[:, diagonal, diagonal] += np.square(wins).sum(axis=1)
    solved = np.linalg.solve(system, np.ones((count, diagonal.size, 1)))[..., 0].clip(min=1e-300)
    out = np.zeros((count, classes))
    out[:, present] = solved / solved.sum(axis=1, keepdims=True)
    return out
