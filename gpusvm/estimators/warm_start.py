"""Starting from an earlier solution. Any guess is safe: it is made feasible, then solved."""

from typing import Any

import numpy as np

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.job import Job
from gpusvm.solver import Problem
from gpusvm.solver.start import restarted


def rescaling(problem: Problem, guess: np.ndarray, growth: float) -> float:
    """The factor that best carries `guess` over to a problem whose bounds grew by `growth`."""
    if problem.separable is not None:
        return growth
    if problem.split is not None or problem.start.any():  # ν fixes the sum, whatever C is.
        total = np.abs(guess).sum()
        return float(np.abs(problem.start).sum() / total) if total else 1.0
    if not 0 < growth < np.inf:
        return 1.0
    # Coefficients at their bound grow with it. Free ones, which fit their rows, hardly change.
    bounded = np.abs(guess) * growth >= (problem.upper - problem.lower) * (1 - 1e-9)
    return growth if growth < 1 or 2 * np.count_nonzero(bounded) > np.count_nonzero(guess) else 1.0


class EarlierFit:
    """What a fitted estimator knows that helps its next fit."""

    def __init__(self, svm: Any) -> None:
        self.expansion, self.support = svm._expansion, svm.support_
        self.classes, self.C = getattr(svm, "classes_", None), getattr(svm, "_fitted_C", None)

    def restart(self, svm: Any, job: Job, problems: list[Problem]) -> list[Problem]:
        """The problems, starting from the earlier coefficients of the same row numbers."""
        problems = problems.copy()
        if self.classes is not None and not np.array_equal(self.classes, svm.classes_):
            return problems
        growth = 1.0 if self.C is None else svm.C / self.C
        for number, (function, problem) in enumerate(zip(job.parts, problems, strict=True)):
            guess = job.sample.merge(self._coef(function, job.data.count))[problem.rows]
            # Clipping a regression's coefficient leaves each of its two variables its own part.
            guess = np.where(guess > 0, problem.upper > 0, problem.lower < 0) * guess
            problems[number] = restarted(problem, guess * rescaling(problem, guess, growth))
        return problems

    def _coef(self, function: int, count: int) -> np.ndarray:
        """One decision function's coefficient for each of `count` rows."""
        coef, edges = self.expansion.coef, self.expansion.edges
        out = np.zeros(max(count, self.support.max(initial=0) + 1))
        blocks = [(0, 0)]
        if len(coef) > 1:
            first, second = (side[function] for side in class_pairs(edges.size - 1))
            blocks = [(first, second - 1), (second, first)]
        for segment, against in blocks:
            span = slice(edges[segment], edges[segment + 1])
            out[self.support[span]] = coef[against, span]
        return out[:count]
