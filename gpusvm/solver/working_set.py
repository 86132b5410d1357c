"""Choosing a round's variables on the device."""

import itertools
from typing import NamedTuple

import numpy as np

from gpusvm.solver.start import scatter
from gpusvm.solver.state import State
from gpusvm.solver.survey import Survey, survey


class Shape(NamedTuple):
    """A working set's size, the most that it keeps of the last, and how thinly it searches."""

    size: int
    most_kept: int
    stride: int


class WorkingSet(NamedTuple):
    """Variables in order, with their errors. Their extremes are those of all active errors."""

    variables: np.ndarray
    errors: np.ndarray
    #: How many rounds each has been in the set.
    ages: np.ndarray
    survey: Survey
    #: Whether its block is the resident one. The variables are then in the order of their rows.
    resident: bool = False


def choose(state: State, previous: WorkingSet | None, shape: Shape, turn: int) -> WorkingSet:
    """The youngest free variables of the `previous` set, and the worst violators from both ends.

    But for the very worst, the violators are sought among one in `stride`, by `turn`.
    """
    backend, xp, errors = state.backend, state.backend.xp, state.active_errors
    size, most_kept, stride = shape
    if state.active.size <= size:
        variables, errors = state.active, backend.to_host(errors)
        ages = np.ones(variables.size, np.int64)
        return WorkingSet(
            variables, errors, ages, survey(state.problem, state.coef, variables, errors)
        )
    kept, kept_ages = _youngest_free(state, previous, most_kept)
    wanted = max(1, (size - kept.size) // (2 * len(state.spans)) - 1)

    kept_positions = backend.to_device(state.active.searchsorted(kept))
    ranks = (state.penalties[0] + errors, state.penalties[1] - errors)
    positions = [kept_positions]
    for (start, stop), ranking in itertools.product(state.spans, ranks):
        if stop - start <= (wanted + 1) * stride:
            positions.append(xp.arange(start, stop, stride))
        else:
            first = start + turn % stride
            positions.append(first + stride * backend.smallest(ranking[first:stop:stride], wanted))
        if stride > 1 and stop > start:
            positions.append(start + ranking[start:stop].argmin().reshape(1))
    chosen = xp.sort(xp.concatenate(positions))
    positions, errors = backend.to_host(xp.stack([chosen, errors[chosen]]))

    distinct = np.ones(positions.size, bool)
    distinct[1:] = positions[1:] != positions[:-1]
    variables, errors = state.active[positions[distinct].astype(np.int64)], errors[distinct]
    ages = np.zeros(variables.size, np.int64)
    ages[variables.searchsorted(kept)] = kept_ages + 1
    return WorkingSet(variables, errors, ages, survey(state.problem, state.coef, variables, errors))


def choose_every_row(state: State) -> WorkingSet | None:
    """A variable for each row of the resident block, if that includes the worst violators.

    Of a row's two variables it takes the one in use, or else the one that is nearer to it.
    """
    problem, variables = state.problem, state.active
    if problem.repeats_rows:
        first, second = (state.coef != 0).reshape(2, -1)
        if problem.split or (first & second).any():
            return None
    errors = state.backend.to_host(state.active_errors)
    found = survey(problem, state.coef, variables, errors)
    if problem.repeats_rows:
        high = errors.reshape(2, -1).sum(axis=0) > found.lowest[0] + found.highest[0]
        variables = variables[: first.size] + first.size * (second | high & ~first)
        errors = errors[variables]
    return WorkingSet(variables, errors, np.ones(variables.size, np.int64), found, resident=True)


def _youngest_free(
    state: State, previous: WorkingSet | None, most: int
) -> tuple[np.ndarray, np.ndarray]:
    if previous is None:
        return state.active[:0], state.active[:0]
    at = state.free(previous.variables).nonzero()[0]
    if at.size > most:
        ages = previous.ages[at] + scatter(previous.variables[at])
        at = at[np.sort(ages.argpartition(most)[:most])]
    return previous.variables[at], previous.ages[at]
