"""What a set of errors says about optimality: the gap, and the level that gives the intercept."""

from typing import NamedTuple

import numpy as np

from gpusvm.host.jit import compiled
from gpusvm.solver.problem import Problem

#: The rows of what `scan` finds. Each has an entry for each of up to two groups, but the last.
LOWEST, HIGHEST, LEVELS, GAP_AND_UNIT = range(4)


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


class Terms(NamedTuple):
    """What a survey needs of a problem, in the form that compiled loops take."""

    lower: np.ndarray
    upper: np.ndarray
    split: int  # 0 for one group
    unit: float  # 0 for ρ
    repeats_rows: bool


def terms_of(problem: Problem) -> Terms:
    unit = float(problem.unit or 0)
    return Terms(problem.lower, problem.upper, problem.split, unit, problem.repeats_rows)


def survey(
    problem: Problem,
    coef: np.ndarray,
    variables: np.ndarray,
    errors: np.ndarray,
    margins: np.ndarray | None = None,
) -> Survey:
    """Survey the `errors` of `variables`, each made worse by its margin if those are given."""
    found = np.zeros((4, 2))
    rising, falling = (errors, errors) if margins is None else (errors - margins, errors + margins)
    scan(terms_of(problem), coef, variables, rising, falling, found)
    groups, (lowest, highest, levels, (gap, unit)) = problem.edges.size - 1, found.tolist()
    return Survey(lowest[:groups], highest[:groups], levels[:groups], gap, unit)


@compiled
def scan(
    terms: Terms,
    coef: np.ndarray,
    variables: np.ndarray,
    rising: np.ndarray,
    falling: np.ndarray,
    found: np.ndarray,
) -> None:
    gap = 0.0
    for group in range(2 if terms.split else 1):
        lowest, highest, total, free = np.inf, -np.inf, 0.0, 0
        for at in range(variables.size):
            k = variables[at]
            if (0 < terms.split <= k) == group:
                can_rise, can_fall = coef[k] < terms.upper[k], coef[k] > terms.lower[k]
                lowest = min(lowest, rising[at] if can_rise else np.inf)
                highest = max(highest, falling[at] if can_fall else -np.inf)
                total += (can_rise & can_fall) * (rising[at] + falling[at]) / 2
                free += can_rise & can_fall
        if free:
            level = total / free
        elif lowest == np.inf or highest == -np.inf:  # Every variable is at the same bound.
            level = highest if highest > -np.inf else lowest if lowest < np.inf else 0.0
        else:
            level = (lowest + highest) / 2
        found[LOWEST, group], found[HIGHEST, group], found[LEVELS, group] = lowest, highest, level
        # Any error that is not finite has made the total NaN, and must make the gap so too.
        gap = (highest - lowest if highest - lowest > gap else gap) + 0 * total

    unit = terms.unit if terms.unit else max(abs(found[LEVELS, 0] - found[LEVELS, 1]) / 2, 1e-300)
    if terms.split and terms.repeats_rows and found[HIGHEST, 0] >= found[LOWEST, 1]:
        unit /= 2  # ν regression with ε = 0: a row's net coefficient sees both groups' gaps.
    found[GAP_AND_UNIT, 0], found[GAP_AND_UNIT, 1] = gap, unit
