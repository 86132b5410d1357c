"""A working set's kernel block, brought to the host for its pair steps."""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Array
from gpusvm.gram.base import Gram
from gpusvm.solver.pair_steps import Run, take_pair_steps
from gpusvm.solver.problem import Problem
from gpusvm.solver.subproblem import padded_rows, scratch_for, slots_of
from gpusvm.solver.survey import terms_of
from gpusvm.solver.workspace import Workspace


class Change(NamedTuple):
    """The variables that moved, their new coefficients, the pair steps, the objective's fall."""

    variables: np.ndarray
    coef: np.ndarray
    steps: int
    fall: float


class Block:
    """K over `variables`, with a slot for each in their order."""

    def __init__(self, problem: Problem, variables: np.ndarray, kernel: np.ndarray) -> None:
        self.problem, self.variables, self.kernel = problem, variables, kernel

    def step(self, coef: np.ndarray, errors: np.ndarray, levels: list[float], run: Run) -> Change:
        """Take pair steps from the problem's `coef`, given the block's `errors`."""
        variables, loss = self.variables, self.problem.separable
        before, after = coef[variables], coef[variables]
        terms, scratch = terms_of(self.problem), scratch_for(len(self.kernel), self.kernel.dtype)
        ends = levels[0], levels[-1]
        steps, fall = take_pair_steps(
            self.kernel, terms, loss, variables, after, errors, ends, run, scratch
        )
        if loss:
            loss = loss.take(variables)
            fall += loss.value(before) - loss.value(after)
        moved = (after != before).nonzero()[0]
        if self.problem.repeats_rows:  # A resident block has them in the order of their rows.
            moved = moved[variables[moved].argsort(kind="stable")]
        return Change(variables[moved], after[moved], steps, fall)


class ComputedBlock(Block):
    """One that is computed for the purpose, in a workspace's room. Its variables are in order."""

    def __init__(
        self, gram: Gram, problem: Problem, variables: np.ndarray, rung: int, workspace: Workspace
    ) -> None:
        self.backend, self.rung = gram.backend, rung
        self.edges = variables.searchsorted(problem.edges)
        rows, self.slot_edges = padded_rows(problem.rows[variables], self.edges)
        self.room = workspace.room(gram.backend, rows.size**2, gram.dtype(rung))
        out = self.room[: rows.size**2].reshape(rows.size, rows.size)
        self.on_device = gram.block(rows, rows, rung, out)
        super().__init__(problem, variables, gram.backend.to_host(self.on_device, brief=True))

    def add_product(self, positions: np.ndarray, amounts: np.ndarray, errors: Array) -> None:
        """Add to the block's `errors` what `amounts` at these `positions` in it do to them."""
        slots, to_device = slots_of(self.edges, self.slot_edges), self.backend.to_device
        self.backend.add_rows(
            self.on_device,
            to_device(slots[positions]),
            to_device(amounts),
            to_device(slots),
            errors,
        )
