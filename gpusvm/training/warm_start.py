"""Starting from an earlier solution. Any guess is safe: it is made feasible, then solved."""

import numpy as np

from gpusvm.model import Model
from gpusvm.model.votes import class_pairs
from gpusvm.solver import Problems
from gpusvm.solver.start import restarted
from gpusvm.training.task import Task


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


def start_from(earlier: Model, task: Task) -> Problems:
    """The task's problems, starting from the earlier coefficients of the same row numbers."""
    dataset, problems = task.dataset, task.formulation.problems
    if earlier.classes is not None and not np.array_equal(earlier.classes, dataset.targets.classes):
        return problems
    growth = 1.0 if earlier.C is None else task.parameters.C / earlier.C
    guess = np.empty(problems.rows.size)
    for number, function in enumerate(dataset.functions):
        span, coef = problems.span(number), _coef(earlier, function, dataset.data.count)
        guess[span] = dataset.sample.merge(coef)[problems.rows[span]]
    # A regression has two variables for each row. Only the one of the right sign keeps the guess.
    guess *= np.where(guess > 0, problems.upper > 0, problems.lower < 0)
    return restarted(problems, guess * rescaling(problems, guess, growth))


def _coef(model: Model, function: int, count: int) -> np.ndarray:
    """One decision function's coefficient for each of `count` rows."""
    coef, edges = model.expansion.coef, model.expansion.edges
    out = np.zeros(max(count, model.support.max(initial=0) + 1))
    blocks = [(0, 0)]
    if len(coef) > 1:
        first, second = (side[function] for side in class_pairs(edges.size - 1))
        blocks = [(first, second - 1), (second, first)]
    for segment, against in blocks:
        span = slice(edges[segment], edges[segment + 1])
        out[model.support[span]] = coef[against, span]
    return out[:count]
