"""A working set's kernel block, brought to the host and laid out for its pair steps."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Array
from gpusvm.gram.base import Gram
from gpusvm.solver.pair_steps import PADDING, take_pair_steps
from gpusvm.solver.problem import Problem


class Change(NamedTuple):
    """The variables that moved, their new coefficients, the pair steps, the objective's fall."""

    variables: np.ndarray
    coef: np.ndarray
    steps: int
    fall: float


class Slots(NamedTuple):
    """A block's rows. Each group is padded by repeating its last member, which is held still."""

    members: np.ndarray
    real: np.ndarray
    padding: np.ndarray
    groups: np.ndarray
    edges: np.ndarray


@functools.lru_cache(maxsize=64)
def slots_for(edges: tuple[int, ...]) -> Slots:
    """The slots for members in groups with these edges."""
    spans = [np.arange(a, b + (a - b) % PADDING) for a, b in itertools.pairwise(edges)]
    sizes, members = [span.size for span in spans], np.concatenate(spans)
    groups = np.arange(len(sizes)).repeat(sizes)
    last = np.array(edges[1:])[groups] - 1
    real, padding = (members <= last).nonzero()[0], (members > last).nonzero()[0]
    return Slots(np.minimum(members, last), real, padding, groups, np.cumsum([0, *sizes]))


class Block:
    """K over `variables`, which are in order. `room` is memory that may be used for it."""

    def __init__(
        self, gram: Gram, problem: Problem, variables: np.ndarray, rung: int, room: Array = None
    ) -> None:
        self.problem, self.variables, self.rung = problem, variables, rung
        middle = () if problem.split is None else (int(variables.searchsorted(problem.split)),)
        self.slots = slots_for((0, *middle, variables.size))
        self.padded = variables[self.slots.members]
        rows, dtype = problem.rows[self.padded], gram.dtype(rung)
        if room is None or room.dtype != dtype or room.size < rows.size**2:
            # Fresh pages cost as much as cheap kernel values, so a growing block gets spare room.
            room = gram.backend.xp.empty(int(rows.size**2 * (1 if room is None else 1.5)), dtype)
        self.room, out = room, room[: rows.size**2].reshape(rows.size, rows.size)
        self.kernel = gram.backend.to_host(gram.block(rows, rows, rung, out))

    def step(
        self,
        coef: np.ndarray,
        errors: np.ndarray,
        levels: list[float],
        target: float,
        most_steps: int,
        second_order: bool,
    ) -> Change:
        """Take pair steps from the problem's `coef` until the gap of these `errors` is `target`."""
        problem, slots, padded = self.problem, self.slots, self.padded
        before, lower, upper = coef[padded], problem.lower[padded], problem.upper[padded]
        lower[slots.padding] = upper[slots.padding] = before[slots.padding]
        level = levels[0] if len(levels) == 1 else np.array(levels)[slots.groups]
        errors = (errors[slots.members] - level).astype(self.kernel.dtype, copy=False)
        after, loss = before.copy(), problem.separable and problem.separable.take(padded)
        steps, fall = take_pair_steps(
            self.kernel,
            errors,
            after,
            lower,
            upper,
            slots.edges,
            loss,
            second_order,
            target,
            most_steps,
            np.empty(3 * errors.size, errors.dtype),
        )
        if loss:
            fall += loss.value(before) - loss.value(after)
        moved = (after != before).nonzero()[0]
        return Change(padded[moved], after[moved], steps, fall)
