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


def calibrate(svm: Any, job: Job, gram: Gram, solved: Solutions, settings: Settings) -> np.ndarray:
    """`fit_sigmoids` for the job's pairs of classes, whose solutions are `solved`."""
    folds = assign_folds(job, check_random_state(svm.random_state))
    scores = held_out_scores(svm, job, gram, solved, folds, settings)
    pairs = job.pairs()
    # Class weights shape the boundary, but the probabilities are those of the data.
    weights = pairs.weights / svm.class_weight_[job.targets[pairs.rows]]
    return fit_sigmoids(scores, pairs._replace(weights=weights))


def assign_folds(job: Job, random: np.random.RandomState) -> np.ndarray:
    """A fold for each row. Every class is dealt evenly, once for all its pairs."""
    # A row is not held out while a copy of it stays in, and few rows have not been merged.
    first = job.data.first_equal(job.targets, fewest=0)
    first = np.arange(job.data.count) if first is None else first
    rows = np.concatenate([random.permutation(np.unique(first[band])) for band in job.bands])
    folds = np.zeros(job.data.count, np.int8)
    folds[rows] = np.arange(rows.size) % FOLDS
    return folds[first]


def held_out_scores(
    svm: Any, job: Job, gram: Gram, solved: Solutions, folds: np.ndarray, settings: Settings
) -> np.ndarray:
    """Solve each pair again without each fold's weight. Those rows' errors give their scores."""
    pairs, sizes = job.pairs(FOLDS), job.sizes.repeat(FOLDS)
    owners = np.arange(sizes.size).repeat(sizes)
    held = folds[pairs.rows] == np.tile(np.arange(FOLDS, dtype=np.int8), job.functions.size)[owners]
    # Where each variable is in `solved`.
    shifts = sizes.cumsum() - job.sizes.cumsum().repeat(FOLDS)
    origins = np.arange(owners.size) - shifts[owners]
    # A fold that takes a whole class is not solved, and its rows score as the other class.
    kept = pairs.class_sums(~held) > 0
    usable = kept[:, 0] & kept[:, 1]

    weights = np.where(held & usable[owners], 0, pairs.weights)
    formulation = svm._separate(pairs._replace(weights=weights), gram)
    problems = dataclasses.replace(formulation.problems, variants=FOLDS)
    solutions = solve(
        gram, restarted(problems, solved.coef[origins], solved.errors[origins]), settings
    )
    diagnosis.warn_if_unfinished(svm, solutions.summary, "Calibration")

    factor, intercept = formulation.scaling(solutions)  # A fold without a margin scores 0.
    factor, intercept = factor * usable, np.where(usable, intercept, kept @ [1, -1])
    owners, scores = owners[held], np.empty(solved.coef.size)
    products = (solutions.errors - problems.linear)[held]
    scores[origins[held]] = products * factor[owners] + intercept[owners]
    return scores
