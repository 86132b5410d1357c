"""Scores from models that were fitted without the scored rows, which calibration needs."""

from collections.abc import Iterator

import numpy as np

from gpusvm.solver import Settings
from gpusvm.solver.start import restarted
from gpusvm.training.dataset import Dataset
from gpusvm.training.folds import FOLDS, Folds
from gpusvm.training.results import Trained
from gpusvm.training.sigmoids import HeldOut
from gpusvm.training.task import pose, pose_pairs
from gpusvm.training.train import train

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


def pair_scores(
    trained: Trained, folds: Folds, settings: Settings
) -> Iterator[tuple[HeldOut, np.ndarray]]:
    """Yield, for one batch of class pairs after another, held-out scores and the fits' summary."""
    (dataset, _, formulation), solved = trained.task, trained.solutions
    products = solved.errors - formulation.problems.linear
    ends = np.append(0, dataset.sizes.cumsum())
    breaks = np.flatnonzero(np.diff(ends[:-1] // ROWS_AT_ONCE)) + 1
    for numbers in np.split(np.arange(dataset.functions.size), breaks):
        some = dataset._replace(
            functions=dataset.functions[numbers], problem_sets=dataset.problem_sets[numbers]
        )
        span = slice(ends[numbers[0]], ends[numbers[-1] + 1])
        yield _score_folds(trained, some, (solved.coef[span], products[span]), folds, settings)


def _score_folds(
    trained: Trained,
    dataset: Dataset,
    start: tuple[np.ndarray, np.ndarray],
    folds: Folds,
    settings: Settings,
) -> tuple[HeldOut, np.ndarray]:
    """Solve each pair without each fold's weight, from the `start` of its own β and Kβ."""
    (coef, products), pairs, sizes = start, dataset.pairs(FOLDS), dataset.sizes.repeat(FOLDS)
    owners = np.arange(sizes.size).repeat(sizes)
    shares = folds.shares[(np.arange(sizes.size) % FOLDS)[owners], pairs.rows]
    shifts = sizes.cumsum() - dataset.sizes.cumsum().repeat(FOLDS)
    origins = np.arange(owners.size) - shifts[owners]  # Where each variable is in `start`.

    # Class weights shape the boundary, but the probabilities are those of the data.
    rows, class_weights = dataset.sample.rows, dataset.targets.class_weights
    weights, classes = np.zeros(dataset.data.count), dataset.targets.values[rows]
    weights[rows] = dataset.sample.weights[rows] / class_weights[classes]
    counts, totals = (
        np.bincount(classes, each[rows], class_weights.size)[dataset.problem_sets]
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
    pairs = pairs._replace(weights=pairs.weights * kept)
    # A fold may lack the margin that all rows have. That is no error, and its rows score 0.
    task = pose_pairs(dataset, trained.task.parameters, trained.source.gram, pairs).tolerant(FOLDS)
    problems = task.formulation.problems
    errors = growth * products[origins] + problems.linear
    starts = restarted(problems, growth * coef[origins], errors)
    solutions = train(task, trained.source, settings, starts).solutions

    factor, intercept = task.formulation.scaling(solutions)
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


def predictions(
    trained: Trained, weights: np.ndarray, shares: np.ndarray, settings: Settings
) -> tuple[np.ndarray, np.ndarray]:
    """For each fold, every row's value by a regression without the fold's `shares` of `weights`.

    Also returns the fits' summary.
    """
    (dataset, parameters, _), source, solved = trained.task, trained.source, trained.solutions
    values, summaries = [], []
    for held in shares:
        kept = weights if (held == 1).all() else weights * (1 - held)
        task = pose(dataset, parameters, source.gram, kept)
        starts = restarted(task.formulation.problems, solved.coef, solved.errors)
        found = train(task, source, settings, starts).solutions
        products = (found.errors - starts.linear)[: weights.size]
        values.append(products + task.formulation.scaling(found)[1])
        summaries.append(found.summary)
    return np.array(values), np.concatenate(summaries)
