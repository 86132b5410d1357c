"""Compiled passes over a problem's variables on the host.

NumPy would take a dozen calls for each, and hold up the threads of other problems meanwhile.
"""

import numpy as np

from gpusvm.host.jit import compiled
from gpusvm.solver.start import scatter
from gpusvm.solver.survey import Terms


@compiled
def set_coef(terms: Terms, coef: np.ndarray, variables: np.ndarray, new: np.ndarray) -> int:
    """Give `variables` their `new` coefficients. Return how many more are free."""
    freed = 0
    for at in range(variables.size):
        k = variables[at]
        freed += int(terms.lower[k] < new[at] < terms.upper[k])
        freed -= int(terms.lower[k] < coef[k] < terms.upper[k])
        coef[k] = new[at]
    return freed


@compiled
def fill_penalties(
    terms: Terms, coef: np.ndarray, variables: np.ndarray, tie_break: float, out: np.ndarray
) -> None:
    """Two rows, for rising and falling: up to `tie_break` if a variable can, and else infinity."""
    for at in range(variables.size):
        k = variables[at]
        tie = tie_break * scatter(k)
        out[0, at] = tie if coef[k] < terms.upper[k] else np.inf
        out[1, at] = tie if coef[k] > terms.lower[k] else np.inf


@compiled
def fill_excess(
    terms: Terms,
    coef: np.ndarray,
    variables: np.ndarray,
    errors: np.ndarray,
    levels: tuple[float, float],
    out: np.ndarray,
) -> None:
    """How far each error lies on the wrong side of its group's level."""
    for at in range(variables.size):
        k = variables[at]
        above = errors[at] - levels[int(k >= terms.split)]
        rise = -above if coef[k] < terms.upper[k] else -np.inf
        out[at] = np.maximum(rise, above if coef[k] > terms.lower[k] else -np.inf)


@compiled
def merge_halves(variables: np.ndarray, half: int, firsts: np.ndarray, which: np.ndarray) -> int:
    """List the distinct `variables % half` in `firsts`, and count them. `variables` is in order.

    `which` gets each variable's place in that list.
    """
    middle = 0
    for k in variables:
        middle += k < half
    a, b, found = 0, middle, 0
    while a < middle or b < variables.size:
        from_a = variables[a] if a < middle else half
        from_b = variables[b] - half if b < variables.size else half
        firsts[found] = min(from_a, from_b)
        if from_a <= from_b:
            which[a], a = found, a + 1
        if from_b <= from_a:
            which[b], b = found, b + 1
        found += 1
    return found
