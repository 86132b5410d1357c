"""Calibrating probabilities on scores from models that never saw the scored row."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpusvm.estimators import diagnosis
from gpusvm.estimators.job import Job
from gpusvm.estimators.probability import fit_sigmoids
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, Solutions, solve
from gpusvm.solver.start import restarted

#: On five data sets, three folds gave the test log-loss of five to within 3%, and cost less.
FOLDS = 3
#: Pairs are calibrated this many of their rows at a time, which takes about 70 MB.
ROWS_AT_ONCE = 2**17


def calibrate(svm: Any, job: Job, gram: Gram, solved: Solutions, settings: Settings) -> np.ndarray:
    """`fit_sigmoids` for the job's pairs of classes, whose solutions are `solved`."""
    folds = _assign_folds(job, check_random_state(svm.random_state))
    ends, sigmoids, summaries = np.append(0, job.sizes.cumsum()), [], []
    breaks = np.flatnonzero(np.diff(ends[:-1] // ROWS_AT_ONCE)) + 1
    for numbers in np.split(np.arange(job.functions.size), breaks):
        some = job._replace(functions=job.functions[numbers], parts=job.parts[numbers])
        span = slice(ends[numbers[0]], ends[numbers[-1] + 1])
        start = solved.coef[span], solved.errors[span]
        scores, summary = held_out_scores(svm, some, gram, start, folds, settings)
        pairs = some.pairs()
        # Class weights shape the boundary, but the probabilities are those of the data.
        weights = pairs.weights / svm.class_weight_[job.targets[pairs.rows]]
        sigmoids.append(fit_sigmoids(scores, pairs._replace(weights=weights)))
        summaries.append(summary)
    diagnosis.warn_if_unfinished(svm, np.concatenate(summaries), "Calibration")
    return np.hstack(sigmoids)


def _assign_folds(job: Job, random: np.random.RandomState) -> np.ndarray:
    """A fold for each row. Every class is dealt evenly, once for all its pairs."""
    # A row is not held out while a copy of it stays in, and few rows have not been merged.
    first = job.data.first_equal(job.targets, fewest=0)
    first = np.arange(job.data.count) if first is None else first
    rows = np.concatenate([random.permutation(np.unique(first[band])) for band in job.bands])
    folds = np.zeros(job.data.count, np.int8)
    folds[rows] = np.arange(rows.size) % FOLDS
    return folds[first]


def held_out_scores(
    svm: Any,
    job: Job,
    gram: Gram,
    start: tuple[np.ndarray, np.ndarray],
    folds: np.ndarray,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve each pair without each fold's weight, from the `start` of coefficients and errors.

    Returns the scores that the held-out rows' errors give, and the solutions' summary.
    """
    (coef, errors), pairs, sizes = start, job.pairs(FOLDS), job.sizes.repeat(FOLDS)
    owners = np.arange(sizes.size).repeat(sizes)
    held = folds[pairs.rows] == np.tile(np.arange(FOLDS, dtype=np.int8), job.functions.size)[owners]
    shifts = sizes.cumsum() - job.sizes.cumsum().repeat(FOLDS)
    origins = np.arange(owners.size) - shifts[owners]  # Where each variable is in `start`.
    # A fold that takes a whole class is not solved, and its rows score as the other class.
    kept = pairs.class_sums(~held) > 0
    usable = kept[:, 0] & kept[:, 1]

    weights = np.where(held & usable[owners], 0, pairs.weights)
    formulation = svm._separate(pairs._replace(weights=weights), gram)
    # A fold may lack the margin that all rows have. That is no error, and its rows score 0.
    problems = dataclasses.replace(formulation.problems, variants=FOLDS, no_margin=None)
    solutions = solve(gram, restarted(problems, coef[origins], errors[origins]), settings)

    factor, intercept = formulation.scaling(solutions)
    factor, intercept = factor * usable, np.where(usable, intercept, kept @ [1, -1])
    owners, scores = owners[held], np.empty(coef.size)
    products = (solutions.errors - problems.linear)[held]
    scores[origins[held]] = products * factor[owners] + intercept[owners]
    return scores, solutions.summary
