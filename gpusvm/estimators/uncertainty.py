"""What `probability=True` means without classes, as LIBSVM's `-b 1` defines it.

A regression gets the scale of a Laplace distribution of its errors. A one-class model gets marks
that cut its training scores into bins, five on each side of 0.
"""

import math
from collections.abc import Callable

import numpy as np

from gpusvm.estimators.formulations import Formulation
from gpusvm.estimators.resolution import solve_to_scale
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, Solutions
from gpusvm.solver.start import restarted

#: Residuals beyond this many standard deviations are left out of the Laplace scale.
OUTLIER_DEVIATIONS = 5
#: The probability of being normal below the first mark, between each two, and above the last.
BIN_PROBABILITIES = np.array([0.001, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.999])
MARKS = BIN_PROBABILITIES.size - 1


def held_out_predictions(
    formulate: Callable[[np.ndarray], Formulation],
    gram: Gram,
    solved: Solutions,
    weights: np.ndarray,
    shares: np.ndarray,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """For each fold, every row's prediction by a fit without the fold's `shares` of the `weights`.

    `formulate` makes the regression for some weights. Also returns the fits' summary.
    """
    predictions, summaries = [], []
    for held in shares:
        formulation = formulate(weights if (held == 1).all() else weights * (1 - held))
        starts = restarted(formulation.problems, solved.coef, solved.errors)
        found = solve_to_scale(gram, formulation, starts, settings)
        products = (found.errors - starts.linear)[: weights.size]
        predictions.append(products + formulation.scaling(found)[1])
        summaries.append(found.summary)
    return np.array(predictions), np.concatenate(summaries)


def laplace_scale(residuals: np.ndarray, weights: np.ndarray) -> float:
    """The σ of the density exp(−|z|/σ)/2σ that fits the residuals, less their outliers."""
    sizes = np.abs(residuals)
    deviation = math.sqrt(2) * np.average(sizes, weights=weights)
    return float(np.average(sizes, weights=weights * (sizes <= OUTLIER_DEVIATIONS * deviation)))


def density_marks(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The middles of ten bins. Five share the negative scores' weight evenly, and five the rest."""
    steps, edges = np.linspace(0, 1, MARKS // 2 + 1), np.zeros(MARKS + 1)
    for side, levels, places in (
        (scores < 0, steps[:-1], slice(MARKS // 2)),
        (scores >= 0, steps[1:], slice(MARKS // 2 + 1, None)),
    ):
        if side.any():
            edges[places] = np.quantile(
                scores[side], levels, weights=weights[side], method="inverted_cdf"
            )
    return (edges[:-1] + edges[1:]) / 2


def normal_probability(scores: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The probability that a row with each of these scores is no outlier."""
    return BIN_PROBABILITIES[marks.searchsorted(scores, side="right")]
