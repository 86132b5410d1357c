"""The active variables of a descent: those that have not been shrunk away."""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.choosing import CAN_FALL, CAN_RISE, EMPTY, Request
from gpusvm.gram.active_set import ActiveSet, Blocks, Layout, Moves, Slots
from gpusvm.gram.local_set import BlockMemory, LocalActiveSet
from gpusvm.gram.remote_set import RemoteActiveSet
from gpusvm.host.jit import brief
from gpusvm.solver.optimality import Box, gather, optimality
from gpusvm.solver.state import State

#: Errors start out equal, and taking the first rows of sorted data makes a poor working set. So
#: ties are broken by a fixed pseudo-random amount: this share of the tolerance.
TIE_BREAK = 1e-6


class WorkingSets(NamedTuple):
    """A round's working set for each running problem. Their extremes are those of all errors."""

    slots: Slots
    #: For each slot, a variable or EMPTY.
    variables: np.ndarray
    box: Box
    #: An OPTIMALITY for each problem.
    found: np.ndarray


class _Shrunk(NamedTuple):
    """Variables that were shrunk away, and the nonzero coefficients for which their errors hold."""

    variables: np.ndarray
    support: np.ndarray
    coef: np.ndarray


class ActiveVariables:
    """Puts the errors of some problems on the device, and speaks to it in terms of variables."""

    def __init__(self, state: State, numbers: np.ndarray, tol: float, memory: BlockMemory) -> None:
        self.state, self.memory, self.tie_break = state, memory, TIE_BREAK * tol
        self.position_of = np.empty(state.coef.size, np.int64)
        self._shrunk: list[_Shrunk] = []
        self._activate(state.variables_of(numbers))

    def _activate(self, variables: np.ndarray) -> None:
        state, problems = self.state, self.state.problems
        #: The position among the active `variables` at which each group starts.
        self.edges = variables.searchsorted(problems.edges)
        self._lookup = np.append(variables, EMPTY)  # So that the position EMPTY, −1, gives EMPTY.
        self.variables, status = self._lookup[:-1], np.empty(variables.size, np.int32)
        self.position_of[variables] = np.arange(variables.size)
        _fill_status(state.box, variables, status)
        layout = Layout(*state.rows_of(variables), self.edges, problems.groups_each)
        contents = state.gram, state.precision, layout, state.errors[variables], status
        self.device: ActiveSet = (
            RemoteActiveSet(*contents)
            if state.backend.remote
            else LocalActiveSet(*contents, self.memory)
        )

    def choose(self, request: Request) -> WorkingSets:
        return self.described(self.device.choose(request))

    def described(self, slots: Slots, found: np.ndarray | None = None) -> WorkingSets:
        state, variables = self.state, self._lookup[slots.positions]
        gather(state.box, variables, box := Box(*np.empty((3, variables.size))))
        if found is None:
            found = optimality(state.terms, box, slots.edges, slots.errors)
        return WorkingSets(slots, variables, box, found)

    def blocks(self, chosen: WorkingSets) -> list[Blocks]:
        return self.device.blocks(chosen.slots)

    def update(self, variables: np.ndarray, coef: np.ndarray) -> None:
        """Give `variables`, listed group by group, new coefficients, and have the errors follow."""
        state, status, slopes = self.state, np.empty(variables.size, np.int32), coef[:0]
        before, state.coef[variables] = state.coef[variables], coef
        _fill_status(state.box, variables, status)
        if state.problems.separable is not None:
            derivatives = state.problems.separable.take(variables).derivatives
            slopes = derivatives(coef)[0] - derivatives(before)[0]
        self.device.update(Moves(self.position_of[variables], coef - before, status, slopes))

    @property
    def shrunk(self) -> bool:
        return bool(self._shrunk)

    def shrink(self, found: np.ndarray, most_left: float) -> bool:
        """Set aside the variables that violate no other, if that leaves fewer than `most_left`."""
        state, each = self.state, self.state.problems.groups_each
        # Ordered and widened so that no free variable is set aside, even with no gap left.
        ends = found["lowest"][:, :each].ravel(), found["highest"][:, :each].ravel()
        limits = np.minimum(*ends) - self.tie_break, np.maximum(*ends) + self.tie_break
        settled, errors = self.device.shrink(*limits)
        if not 0 < settled.size - np.count_nonzero(settled) < most_left:
            return False
        state.errors[self.variables], support = errors, (state.coef != 0).nonzero()[0]
        self._shrunk.append(_Shrunk(self.variables[settled], support, state.coef[support]))
        self._activate(self.variables[~settled])
        return True

    def restore(self) -> None:
        """Bring all errors up to date, on the host."""
        state = self.state
        state.errors[self.variables] = self.device.errors()
        for variables, support, coef in self._shrunk:
            change = state.coef.copy()
            change[support] -= coef
            state.errors[variables] += state.product(variables, change, state.precision)


@brief
def _fill_status(box: Box, variables: np.ndarray, out: np.ndarray) -> None:
    for at in range(variables.size):
        k = variables[at]
        out[at] = CAN_RISE * (box.coef[k] < box.upper[k]) + CAN_FALL * (box.coef[k] > box.lower[k])
