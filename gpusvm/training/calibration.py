"""What `probability=True` adds to a model, as LIBSVM's `-b 1` defines it.

A classifier gets a sigmoid for each pair of classes, and a regression the scale of a Laplace
distribution of its errors. A one-class model gets marks that cut its training scores into bins.
"""

import dataclasses
import math

import numpy as np
from sklearn.utils import check_random_state

from gpusvm.model import Model
from gpusvm.model.probabilities import MARKS
from gpusvm.solver import Settings
from gpusvm.training import held_out
from gpusvm.training.folds import assign_folds
from gpusvm.training.results import Record, Trained
from gpusvm.training.sigmoids import fit_sigmoids

#: Residuals beyond this many standard deviations are left out of the Laplace scale.
OUTLIER_DEVIATIONS = 5


def calibrated(trained: Trained, settings: Settings) -> tuple[Model, Record]:
    """The model and its record, with a calibration if the parameters ask for one."""
    model, record, dataset = trained.model, trained.record, trained.task.dataset
    if not trained.task.parameters.probability:
        return model, record
    if model.svm_type == "one_class":
        scores = trained.solutions.errors + model.intercept
        marks = density_marks(scores, dataset.sample.weights[dataset.row_sets[0]])
        return dataclasses.replace(model, density_marks=marks), record
    calibrate = _with_laplace_scale if model.classes is None else _with_sigmoids
    model, summary = calibrate(trained, settings)
    return model, record._replace(calibration_summary=summary)


def _with_sigmoids(trained: Trained, settings: Settings) -> tuple[Model, np.ndarray]:
    (dataset, parameters, _), model = trained.task, trained.model
    (labels, classes, class_weights), weights = dataset.targets, dataset.sample.unmerged_weights
    weights = weights / np.where(weights > 0, class_weights[labels], 1)
    random = check_random_state(parameters.random_state)
    folds, sigmoids, summaries = assign_folds(dataset.data.compact, labels, weights, random), [], []
    for scores, summary in held_out.pair_scores(trained, folds, settings):
        sigmoids.append(fit_sigmoids(scores))
        summaries.append(summary)
    (A, B), probA, probB = np.hstack(sigmoids), model.probA.copy(), model.probB.copy()
    # With two classes the positive one is the second, which turns the score round too.
    probA[dataset.functions], probB[dataset.functions] = A, B if classes.size > 2 else -B
    return dataclasses.replace(model, probA=probA, probB=probB), np.concatenate(summaries)


def _with_laplace_scale(trained: Trained, settings: Settings) -> tuple[Model, np.ndarray]:
    dataset, random = trained.task.dataset, np.random.RandomState(0)
    (rows,), sample, y = dataset.row_sets, dataset.sample, dataset.targets.values
    folds = assign_folds(dataset.data.compact, y, sample.unmerged_weights, random, stratify=False)
    weights, shares = sample.weights[rows], folds.shares[:, rows]
    predictions, summary = held_out.predictions(trained, weights, shares, settings)
    scale = laplace_scale(y[rows] - predictions, weights * shares)
    return dataclasses.replace(trained.model, laplace_scale=scale), summary


def laplace_scale(residuals: np.ndarray, weights: np.ndarray) -> float:
    """The σ of the density exp(−|z|/σ)/2σ that fits the residuals, less their outliers."""
    sizes = np.abs(residuals)
    deviation = math.sqrt(2) * np.average(sizes, weights=weights)
    return float(np.average(sizes, weights=weights * (sizes <= OUTLIER_DEVIATIONS * deviation)))


def density_marks(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The middles of ten bins. Five share the negative scores' weight evenly, and five the rest."""
    steps, edges = np.linspace(0, 1, MARKS // 2 + 1), np.zeros(MARKS + 1)
    for side, quantiles, places in (
        (scores < 0, steps[:-1], slice(MARKS // 2)),
        (scores >= 0, steps[1:], slice(MARKS // 2 + 1, None)),
    ):
        if side.any():
            edges[places] = np.quantile(
                scores[side], quantiles, weights=weights[side], method="inverted_cdf"
            )
    return (edges[:-1] + edges[1:]) / 2
