"""What a set of errors says about optimality: the gap, and the threshold, which is −b."""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.choosing import EMPTY
from gpusvm.host.jit import brief
from gpusvm.solver.problem import Problems

#: Of one problem. The pairs have an entry for its first group and its last, which may be the same.
OPTIMALITY = np.dtype(
    [
        ("lowest", "f8", 2),  # The least error among variables that can rise.
        ("highest", "f8", 2),  # The greatest among those that can fall.
        ("thresholds", "f8", 2),  # The free variables' mean error, or the middle of the two above.
        ("gap", "f8"),
        ("unit", "f8"),  # What the gap is measured in: the problem's unit, or ρ.
    ]
)
#: Added to an error, by whether its variable can move: a branch would often be mispredicted.
_BARRED = np.array([np.inf, 0.0])


class Terms(NamedTuple):
    """What compiled loops need to know of the problems' kind."""

    groups_each: int
    unit: float  # 0 for ρ
    repeats_rows: bool


class Box(NamedTuple):
    """Coefficients and their bounds, of all variables or of the slots of working sets."""

    coef: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def terms_of(problems: Problems) -> Terms:
    return Terms(problems.groups_each, float(problems.unit or 0), problems.repeats_rows)


@brief
def gather(box: Box, variables: np.ndarray, out: Box) -> None:
    """Copy the entries of `variables`. An EMPTY one gets zeros, and so cannot move."""
    for at in range(variables.size):
        k = variables[at]
        # Loading in any case leaves no branch, so many loads from memory are under way at once.
        coef, lower, upper = box.coef[k], box.lower[k], box.upper[k]
        out.coef[at] = 0.0 if k == EMPTY else coef
        out.lower[at] = 0.0 if k == EMPTY else lower
        out.upper[at] = 0.0 if k == EMPTY else upper


def optimality(
    terms: Terms, box: Box, edges: np.ndarray, errors: np.ndarray, margins: np.ndarray | None = None
) -> np.ndarray:
    """An OPTIMALITY for each problem, whose groups lie between these `edges`.

    Each of the `errors` is made worse by its margin, if those are given.
    """
    found = np.empty((edges.size - 1) // terms.groups_each, OPTIMALITY)
    rising, falling = (errors, errors) if margins is None else (errors - margins, errors + margins)
    scan(terms, box, edges, rising, falling, found)
    return found


@brief
def scan(
    terms: Terms,
    box: Box,
    edges: np.ndarray,
    rising: np.ndarray,
    falling: np.ndarray,
    out: np.ndarray,
) -> None:
    for number in range(out.size):
        found, gap = out[number], 0.0
        for group in range(terms.groups_each):
            first = number * terms.groups_each + group
            lowest, highest, total, free = np.inf, -np.inf, 0.0, 0
            for at in range(np.uint64(edges[first]), np.uint64(edges[first + 1])):
                can_rise, can_fall = box.coef[at] < box.upper[at], box.coef[at] > box.lower[at]
                lowest = min(lowest, rising[at] + _BARRED[int(can_rise)])
                highest = max(highest, falling[at] - _BARRED[int(can_fall)])
                total += (can_rise & can_fall) * (rising[at] + falling[at]) / 2
                free += can_rise & can_fall
            if free:
                threshold = total / free
            elif lowest == np.inf or highest == -np.inf:  # Every variable is at the same bound.
                threshold = highest if highest > -np.inf else lowest if lowest < np.inf else 0.0
            else:
                threshold = (lowest + highest) / 2
            for entry in range(group, 2):
                found.lowest[entry], found.highest[entry] = lowest, highest
                found.thresholds[entry] = threshold
            # Any error that is not finite has made the total NaN, and must make the gap so too.
            gap = (highest - lowest if highest - lowest > gap else gap) + 0 * total

        unit = (
            terms.unit
            if terms.unit
            else max(abs(found.thresholds[0] - found.thresholds[1]) / 2, 1e-300)
        )
        if terms.groups_each == 2 and terms.repeats_rows and found.highest[0] >= found.lowest[1]:
            unit /= 2  # ν regression with ε = 0: a row's net coefficient sees both groups' gaps.
        found.gap, found.unit = gap, unit


@brief
def fill_excess(
    box: Box,
    variables: np.ndarray,
    errors: np.ndarray,
    split: int,
    thresholds: tuple[float, float],
    out: np.ndarray,
) -> None:
    """For one problem, how far each error lies on the wrong side of its group's threshold."""
    for at in range(variables.size):
        k = variables[at]
        above = errors[at] - thresholds[int(k >= split)]
        rise = -above if box.coef[k] < box.upper[k] else -np.inf
        out[at] = np.maximum(rise, above if box.coef[k] > box.lower[k] else -np.inf)
