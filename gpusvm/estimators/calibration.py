"""Calibrating probabilities on scores from models that were fitted without the scored rows."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from gpusvm.estimators.folds import FOLDS, Folds
from gpusvm.estimators.formulations import Formulation, Pairs
from gpusvm.estimators.job import Job
from gpusvm.estimators.probability import HeldOut
from gpusvm.estimators.resolution import solve_to_scale
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings
from gpusvm.solver.start import restarted

#: Pairs are calibrated this many of their rows at a time, which takes about 70 MB.
ROWS_AT_ONCE = 2**17
#: In Platt's targets, a row that is held out whole counts as at most this many copies. So huge
#: weights do not switch off the guard against overfitting.
MAX_COPIES = 4
#: The observations from which a class counts as large.
LARGE_CLASS = 10
#: Where a pair's classes have mean scores nearer than this, C limits the scores, and they grow with
#: the total weight. Its folds are then given the whole pair's weight, to score as it does.
SQUEEZED_DISTANCE = 1.0


def held_out_scores(
    job: Job,
    separate: Callable[[Pairs], Formulation],
    gram: Gram,
    coef: np.ndarray,
    products: np.ndarray,
    folds: Folds,
    class_weights: np.ndarray,
    settings: Settings,
) -> Iterator[tuple[HeldOut, np.ndarray]]:
    """Yield the held-out scores of some pairs after others, and the summary of their folds' fits.

    `separate` formulates pairs of classes, and the job's own solutions are β = `coef` and
    Kβ = `products`.
    """
    ends = np.append(0, job.sizes.cumsum())
    breaks = np.flatnonzero(np.diff(ends[:-1] // ROWS_AT_ONCE)) + 1
    for numbers in np.split(np.arange(job.functions.size), breaks):
        some = job._replace(functions=job.functions[numbers], parts=job.parts[numbers])
        span = slice(ends[numbers[0]], ends[numbers[-1] + 1])
        start = coef[span], products[span]
        yield _score_folds(some, separate, gram, start, folds, class_weights, settings)


def _score_folds(
    job: Job,
    separate: Callable[[Pairs], Formulation],
    gram: Gram,
    start: tuple[np.ndarray, np.ndarray],
    folds: Folds,
    class_weights: np.ndarray,
    settings: Settings,
) -> tuple[HeldOut, np.ndarray]:
    """Solve each pair without each fold's weight, from the `start` of its own β and Kβ."""
    (coef, products), pairs, sizes = start, job.pairs(FOLDS), job.sizes.repeat(FOLDS)
    owners = np.arange(sizes.size).repeat(sizes)
    shares = folds.shares[(np.arange(sizes.size) % FOLDS)[owners], pairs.rows]
    shifts = sizes.cumsum() - job.sizes.cumsum().repeat(FOLDS)
    origins = np.arange(owners.size) - shifts[owners]  # Where each variable is in `start`.

    # Class weights shape the boundary, but the probabilities are those of the data.
    rows = job.sample.rows
    weights, classes = np.zeros(job.data.count), job.targets[rows]
    weights[rows] = job.sample.weights[rows] / class_weights[classes]
    counts, totals = (
        np.bincount(classes, each[rows], class_weights.size)[job.parts]
        for each in (weights * folds.observations, weights)
    )
    # If a class cannot spare a row for each fold, its pairs are scored by their full models.
    too_few = counts.round() < FOLDS
    # Two single rows beside a large class are an exception: the full model would overfit them.
    too_few &= ~((counts.round() == 2) & (totals < FOLDS) & (counts[:, ::-1] >= LARGE_CLASS))
    emptied = (pairs.class_sums(shares < 1) == 0).reshape(-1, 2 * FOLDS)
    usable = ~(too_few.any(axis=1) | emptied.any(axis=1))
    counts = np.maximum(counts, np.where(too_few, totals, totals.clip(max=MAX_COPIES * counts)))

    means = pairs.class_sums(pairs.weights * products[origins]) / pairs.class_sums(pairs.weights)
    squeezed = (means[:, 0] - means[:, 1])[::FOLDS] < SQUEEZED_DISTANCE
    growth = np.where(usable & squeezed, FOLDS / (FOLDS - 1), 1).repeat(FOLDS)[owners]
    kept = growth * (1 - shares * usable.repeat(FOLDS)[owners])
    formulation = separate(pairs._replace(weights=pairs.weights * kept))
    # A fold may lack the margin that all rows have. That is no error, and its rows score 0.
    problems = dataclasses.replace(formulation.problems, variants=FOLDS, no_margin=None)
    errors = growth * products[origins] + problems.linear
    starts = restarted(problems, growth * coef[origins], errors)
    solutions = solve_to_scale(gram, formulation, starts, settings)

    factor, intercept = formulation.scaling(solutions)
    held = shares.nonzero()[0]
    rows, owners = pairs.rows[held], owners[held]
    found = HeldOut(
        rows=rows,
        scores=(solutions.errors[held] - problems.linear[held]) * factor[owners]
        + intercept[owners],
        positive=pairs.signs[held] > 0,
        weights=weights[rows] * shares[held],
        ends=held.searchsorted(pairs.edges[:: 2 * FOLDS]),
        counts=counts,
    )
    return found, solutions.summary
