"""Feasible starting points: given sums within bounds, or the nearest thing to an earlier β."""

import dataclasses

import numpy as np

from gpusvm.host.jit import brief
from gpusvm.host.ranking import pseudo_random
from gpusvm.solver.problem import Problems

#: Rounding must not leave a place within this share of the amount from being full or empty.
NEGLIGIBLE_SHARE = 1e-13


def fill(
    amounts: np.ndarray, capacity: np.ndarray, edges: np.ndarray, turns: np.ndarray | None = None
) -> np.ndarray:
    """Share out each group's amount, giving each place in turn all its `capacity`.

    So at most one place in a group is partly full. By default the turns are scattered.
    """
    groups = np.arange(amounts.size).repeat(np.diff(edges))
    if turns is None:
        turns = pseudo_random(np.arange(capacity.size) - edges[groups])
    order = (4 * groups + np.arctan(turns)).argsort()  # Many times faster than `lexsort`.
    shares = np.zeros(capacity.size)
    _fill(amounts, capacity, edges, order, shares)
    return shares


@brief
def _fill(
    amounts: np.ndarray,
    capacity: np.ndarray,
    edges: np.ndarray,
    order: np.ndarray,
    shares: np.ndarray,
) -> None:
    for group in range(amounts.size):
        left, negligible = amounts[group], NEGLIGIBLE_SHARE * amounts[group]
        for k in order[edges[group] : edges[group + 1]]:
            if left > negligible:
                shares[k] = capacity[k] if left >= capacity[k] - negligible else left
                left -= shares[k]


def restarted(problems: Problems, guess: np.ndarray, errors: np.ndarray | None = None) -> Problems:
    """The problems, starting from a feasible point near `guess`. `errors` are the guess's own."""
    coef, edges = guess.clip(problems.lower, problems.upper), problems.edges
    rounding = 1e-12 * np.abs(coef)
    for bound in (problems.lower, problems.upper):  # Scaling may have left it a rounding away.
        off = np.abs(coef - bound)
        near = ((off <= rounding) & (off > 0)).nonzero()
        coef[near] = bound[near]
    excess = np.add.reduceat(coef, edges[:-1]) - np.add.reduceat(problems.start, edges[:-1])
    excess[np.abs(excess) <= np.add.reduceat(rounding, edges[:-1]) / 100] = 0
    if excess.any():
        way = -np.sign(excess).repeat(np.diff(edges))
        end = np.where(way > 0, problems.upper, problems.lower)
        capacity = np.abs(coef - end)
        # First those that gain most by moving; without errors, those that move towards zero.
        priority = np.sign(coef) + pseudo_random(problems.rows) if errors is None else errors
        shares = fill(np.abs(excess), capacity, edges, np.nan_to_num(way * priority))
        coef = np.where(shares == capacity, end, coef + way * shares)
    known = None if errors is None else (guess, errors)
    return dataclasses.replace(problems, start=coef, known=known)
