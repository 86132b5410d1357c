"""Starting from an earlier solution. Any guess is safe: it is made feasible, then solved."""

from typing import Any

import numpy as np

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.job import Job
from gpusvm.solver import Problems
from gpusvm.solver.start import restarted


def rescaling(problems: Problems, guess: np.ndarray, growth: float) -> np.ndarray | float:
    """The factors that best carry `guess` over to problems whose bounds grew by `growth`."""
    if problems.separable is not None:
        return growth
    if problems.start.any():  # ν fixes the sum, whatever C is.
        wanted, totals = (problems.sums(np.abs(coef)) for coef in (problems.start, guess))
        return problems.for_variables(wanted / np.where(totals > 0, totals, wanted))
    if not 1 <= growth < np.inf:
        return growth if 0 < growth < 1 else 1.0
    # Coefficients at their bound grow with it. Free ones, which fit their rows, hardly change.
    bounded = np.abs(guess) * (growth / (1 - 1e-9)) >= problems.upper - problems.lower
    scaled = 4 * problems.sums(bounded) > problems.sums(guess != 0)
    return problems.for_variables(np.where(scaled, growth, 1.0))


class EarlierFit:
    """What a fitted estimator knows that helps its next fit."""

    def __init__(self, svm: Any) -> None:
        self.expansion, self.support = svm._expansion, svm.support_
        self.classes, self.C = getattr(svm, "classes_", None), getattr(svm, "_fitted_C", None)

    def restart(self, svm: Any, job: Job, problems: Problems) -> Problems:
        """The problems, starting from the earlier coefficients of the same row numbers."""
        if self.classes is not None and not np.array_equal(self.classes, svm.classes_):
            return problems
        growth, guess = 1.0 if self.C is None else svm.C / self.C, np.empty(problems.rows.size)
        for number, function in enumerate(job.functions):
            span, earlier = problems.span(number), self._coef(function, job.data.count)
            guess[span] = job.sample.merge(earlier)[problems.rows[span]]
        # Clipping a regression's coefficient leaves each of its two variables its own part.
        guess *= np.where(guess > 0, problems.upper > 0, problems.lower < 0)
        return restarted(problems, guess * rescaling(problems, guess, growth))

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
