"""Probabilities from scores: Platt's sigmoid on held-out folds, and pairwise coupling."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.formulations import Formulation
from gpusvm.gram.base import Gram
from gpusvm.gram.scores import accurate_sums
from gpusvm.solver import Settings, Solution, solve
from gpusvm.solver.pacing import fits_one_block
from gpusvm.solver.solve import for_each_problem
from gpusvm.solver.start import restarted

#: On five data sets, three folds gave the test log-loss of five to within 3%, and cost less.
FOLDS = 3
#: As in LIBSVM, no pair is surer than this, so that coupling has a unique answer.
LEAST_PAIR_PROBABILITY = 1e-7


def assign_folds(bands: list[np.ndarray], count: int, random: np.random.RandomState) -> np.ndarray:
    """A fold for each of `count` rows. Every class is dealt evenly, once for all its pairs."""
    rows = np.concatenate([random.permutation(band) for band in bands])
    folds = np.zeros(count, np.int8)
    folds[rows] = np.arange(rows.size) % FOLDS
    return folds


def held_out_scores(
    gram: Gram,
    formulate: Callable[[np.ndarray], Formulation],
    whole: Formulation,
    solution: Solution,
    signs: np.ndarray,
    folds: np.ndarray,
    settings: Settings,
) -> tuple[np.ndarray, list[Solution]]:
    """Each row's score from a model that never saw it, and those models' solutions.

    `formulate` makes the problem of a mask over `whole`'s rows. Each fold starts from the
    `solution` of all rows, with the held-out rows' part taken out of its errors.
    """
    rows, scores = whole.problem.rows, np.zeros(signs.size)

    def solve_fold(fold: int) -> list[Solution]:
        held, kept = folds == fold, folds != fold
        if not held.any() or np.ptp(signs[kept]) == 0:
            scores[held] = signs[kept].mean()
            return []
        with gram.backend.active():
            part, errors = formulate(kept), None
            if not fits_one_block(gram, part.problem.rows.size):  # One block has them for nothing.
                gone = np.flatnonzero(held & (solution.coef != 0))
                lost = gram.times(gram.select(rows[kept]), rows[gone], solution.coef[gone], 0)
                errors = solution.errors[kept] - gram.backend.to_host(lost)
            problem = restarted(part.problem, solution.coef[kept], errors)
            try:
                (result,) = solve(gram, [problem], settings)
                machine = part.machine(result)
            except ValueError as error:
                if error.args != (problem.no_margin,):
                    raise
                return []  # A fold may lack the margin that all rows have. Its scores stay 0.
            edges, weights = np.array([0, machine.rows.size]), machine.coef[np.newaxis]
            sums = accurate_sums(gram, rows[held], machine.rows, weights, edges, settings.tol)
        scores[held] = sums.ravel() + machine.intercept
        return [result]

    results = for_each_problem(solve_fold, gram, [rows.size] * FOLDS)
    return scores, [result for some in results for result in some]


def fit_sigmoid(scores: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """A and B of P(positive) = 1/(1 + exp(A·score + B)), by Newton's method.

    The targets are Platt's: drawn in from 0 and 1 as by Laplace's rule, against overfitting.
    """
    positive, negative = weights[signs > 0].sum(), weights[signs < 0].sum()
    targets = np.where(signs > 0, (positive + 1) / (positive + 2), 1 / (negative + 2))
    unit = float(np.abs(scores).max()) or 1.0
    design, shares = np.array([scores / unit, np.ones(scores.size)]), weights / weights.sum()

    def loss(point: np.ndarray) -> float:
        z = point[0] * design[0] + point[1]
        return float((shares * (np.logaddexp(0, z) - (1 - targets) * z)).sum())

    point = np.array([0, np.log((negative + 1) / (positive + 1))])
    value = loss(point)
    for _ in range(100):
        p = expit(-point[0] * design[0] - point[1])
        gradient = (design * shares * (targets - p)).sum(axis=1)
        hessian = np.einsum("in,jn->ij", design * (shares * p * (1 - p)), design)
        step = np.linalg.solve(hessian + 1e-12 * np.eye(2), gradient)
        if step @ gradient < 1e-14:
            break
        while not (trial := loss(point - step)) <= value:
            step /= 2
        point, value = point - step, trial
    return float(point[0] / unit), float(point[1])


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
