"""What a set of errors says about optimality: the gap, and the level that gives the intercept."""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.host.jit import compiled
from gpusvm.solver.problem import Problem


class Survey(NamedTuple):
    """Each list has an entry for each group."""

    #: The least error among variables that can rise, and the most among those that can fall.
    lowest: list[float]
    highest: list[float]
    #: The mean error of the free variables; if there are none, the middle of the two above.
    levels: list[float]
    gap: float
    #: What the gap is measured in: the problem's unit, or ρ.
    unit: float


def survey(
    problem: Problem,
    coef: np.ndarray,
    variables: np.ndarray,
    errors: np.ndarray,
    margins: np.ndarray | None = None,
) -> Survey:
    """Survey the `errors` of `variables`, each made worse by its margin if those are given."""
    found = np.empty((3, 1 if problem.split is None else 2))
    rising, falling = (errors, errors) if margins is None else (errors - margins, errors + margins)
    split = coef.size if problem.split is None else problem.split
    _scan(coef, problem.lower, problem.upper, split, variables, rising, falling, found)
    lowest, highest, levels = found.tolist()
    gaps = [high - low for low, high in zip(lowest, highest, strict=True)]
    gap = math.nan if math.isnan(sum(levels)) else max(0.0, *gaps)
    unit = problem.unit or max(abs(levels[0] - levels[1]) / 2, 1e-300)
    if problem.repeats_rows and highest[0] >= lowest[-1] and len(levels) == 2:
        unit /= 2  # ν regression with ε = 0: a row's net coefficient sees both groups' gaps.
    return Survey(lowest, highest, levels, gap, unit)


@compiled
def _scan(
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    split: int,
    variables: np.ndarray,
    rising: np.ndarray,
    falling: np.ndarray,
    found: np.ndarray,
) -> None:
    for group in range(found.shape[1]):
        lowest, highest, total, free = np.inf, -np.inf, 0.0, 0
        for at in range(variables.size):
            k = variables[at]
            if (k >= split) == group:
                can_rise, can_fall = coef[k] < upper[k], coef[k] > lower[k]
                lowest = min(lowest, rising[at] if can_rise else np.inf)
                highest = max(highest, falling[at] if can_fall else -np.inf)
                # Zero times an error that is not finite is NaN, which spoils the level on purpose.
                total += (can_rise & can_fall) * (rising[at] + falling[at]) / 2
                free += can_rise & can_fall
        if free:
            level = total / free
        elif lowest == np.inf or highest == -np.inf:  # Every variable is at the same bound.
            level = total + (highest if highest > -np.inf else lowest if lowest < np.inf else 0.0)
        else:
            level = total + (lowest + highest) / 2
        found[0, group], found[1, group], found[2, group] = lowest, highest, level
