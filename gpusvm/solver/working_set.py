"""Choosing a round's variables on the device, and taking their pair steps on the host."""

import itertools
from typing import NamedTuple

import numpy as np

from gpusvm.solver.pair_steps import PADDING, take_pair_steps
from gpusvm.solver.problem import Extremes
from gpusvm.solver.start import scatter
from gpusvm.solver.state import State

import os

E = lambda k, d: float(os.environ.get(k, d))
#: The most of a working set that the last one's free variables may take.
KEPT_SHARE = E("KEPT", 0.5)


class WorkingSet(NamedTuple):
    """Variables, newest last, with their errors; and the extremes of all active errors."""

    variables: np.ndarray
    errors: np.ndarray
    extremes: Extremes


class Change(NamedTuple):
    """New coefficients for some variables, the pair steps taken, and the objective's fall."""

    variables: np.ndarray
    coef: np.ndarray
    steps: int
    fall: float


def choose(state: State, previous: np.ndarray, size: int) -> WorkingSet:
    """The newest free variables of the `previous` set, then the worst violators from both ends."""
    backend, xp, errors = state.backend, state.backend.xp, state.active_errors
    if state.active.size <= size:
        return _survey(state, state.active, backend.to_host(errors))
    kept = previous[state.free(previous)][-int(KEPT_SHARE * size) :]
    kept_positions = backend.to_device(state.active.searchsorted(kept))
    wanted = (size - kept.size) // (2 * len(state.spans))

    ranks = state.penalties + xp.stack([errors, -errors])
    ranks[:, kept_positions] = np.inf
    positions = [kept_positions]
    for (start, stop), ranking in itertools.product(state.spans, ranks):
        if stop - start > wanted:
            positions.append(start + backend.smallest(ranking[start:stop], wanted))
        else:
            positions.append(xp.arange(start, stop))
    chosen = xp.concatenate(positions)
    on_host = backend.to_host(xp.stack([chosen, errors[chosen]]))

    # A free variable can be among the worst of both ends. The newcomers' order decides which of
    # them are kept next time, so it must not follow the data's.
    variables, first = np.unique(state.active[on_host[0].astype(np.int64)], return_index=True)
    age = np.where(first < kept.size, first - kept.size, scatter(variables))
    order = age.argsort()
    return _survey(state, variables[order], on_host[1, first[order]])


def _survey(state: State, variables: np.ndarray, errors: np.ndarray) -> WorkingSet:
    problem, coef = state.problem, state.coef[variables]
    rising = np.where(coef < problem.upper[variables], errors, np.inf)
    falling = np.where(coef > problem.lower[variables], errors, -np.inf)
    if problem.split is None:
        groups = [np.s_[:]]
    else:
        groups = [variables < problem.split, variables >= problem.split]
    lowest = [float(rising[group].min(initial=np.inf)) for group in groups]
    highest = [float(falling[group].max(initial=-np.inf)) for group in groups]
    return WorkingSet(variables, errors, Extremes(lowest, highest))


def step(
    state: State, chosen: WorkingSet, target: float, max_steps: int, second_order: bool
) -> Change:
    """Fetch the working set's kernel block, and take pair steps until its gap is `target`."""
    problem, order = state.problem, chosen.variables.argsort()
    ends = chosen.variables[order].searchsorted(problem.edges)
    sizes = np.diff(ends)
    padded = -(-sizes // PADDING) * PADDING
    edges = np.concatenate([[0], padded.cumsum()])

    # A group's padding repeats its last variable, with bounds that hold it still.
    slots = np.arange(edges[-1]) + np.repeat(ends[:-1] - edges[:-1], padded)
    last = np.repeat(ends[1:] - 1, padded)
    real, order = slots <= last, order[np.minimum(slots, last)]
    variables = chosen.variables[order]
    coef, rows = state.coef[variables], problem.rows[variables]
    lower = np.where(real, problem.lower[variables], coef)
    upper = np.where(real, problem.upper[variables], coef)
    loss = problem.separable and problem.separable.take(variables)

    kernel = state.backend.to_host(state.gram.block(rows, rows, state.rung))
    errors = (chosen.errors[order] - np.repeat(chosen.extremes.middles, padded)).astype(
        kernel.dtype
    )
    steps, fall = take_pair_steps(
        kernel, errors, coef, lower, upper, edges, loss, second_order, target, max_steps
    )
    if loss:
        fall += loss.value(state.coef[variables]) - loss.value(coef)
    return Change(variables[real], coef[real], steps, fall)
