"""Feasible starting points: a given sum within bounds, or the nearest thing to an earlier β."""

import dataclasses

import numpy as np

from gpusvm.solver.problem import Problem


def scatter(indices: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each index, such that neighbours land far apart."""
    return (indices * 2654435769 & 0xFFFFFFFF) * 2.0**-32  # 2³² over the golden ratio


def fill(amount: float, room: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Share `amount` out, giving each place in turn all its `room`, so that at most one is partial.

    By default the turns are scattered over the places.
    """
    if order is None:
        order = scatter(np.arange(room.size)).argsort()
    room = np.minimum(room[order], amount)
    left = amount - np.concatenate([[0], room.cumsum()[:-1]])
    crumb = (
        1e-13 * amount
    )  # The running sum's rounding must not leave a place nearly full or empty.
    shares = np.empty(room.size)
    shares[order] = np.where(left >= room - crumb, room, np.where(left > crumb, left, 0))
    return shares


def restarted(problem: Problem, guess: np.ndarray, errors: np.ndarray | None = None) -> Problem:
    """The problem, starting from a feasible point near `guess`. `errors` are the guess's own."""
    coef = guess.clip(problem.lower, problem.upper)
    for bound in (problem.lower, problem.upper):  # Scaling may have left it a rounding away.
        coef = np.where(np.abs(coef - bound) <= 1e-12 * np.abs(coef), bound, coef)
    for group in problem.groups:
        excess = float(coef[group].sum() - problem.start[group].sum())
        if abs(excess) <= 1e-14 * np.abs(coef[group]).sum():
            continue
        part, end = coef[group], (problem.lower if excess > 0 else problem.upper)[group]
        room = np.abs(part - end)
        # First those that gain most by moving; without errors, those that move towards zero.
        keenness = (
            np.sign(part) + scatter(np.arange(part.size)) if errors is None else errors[group]
        )
        shares = fill(abs(excess), room, np.argsort(-np.sign(excess) * keenness, kind="stable"))
        coef[group] = np.where(shares == room, end, part - np.sign(excess) * shares)
    known = None if errors is None else (guess, errors)
    return dataclasses.replace(problem, start=coef, known=known)
