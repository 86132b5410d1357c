"""A problem's coefficients and errors while it is being solved, and shrinking."""

import itertools
from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Array
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.rounding import noise
from gpusvm.solver.block import ComputedBlock
from gpusvm.solver.bookkeeping import fill_excess, fill_penalties, merge_halves, set_coef
from gpusvm.solver.problem import Problem
from gpusvm.solver.resident import Resident
from gpusvm.solver.survey import Survey, survey, terms_of
from gpusvm.solver.workspace import Workspace

#: Errors start out equal, and taking the first rows of sorted data makes a poor working set. So
#: ties are broken by a fixed pseudo-random amount: this share of the tolerance.
TIE_BREAK = 1e-6


class _Shelf(NamedTuple):
    """Variables that were shrunk away, and the nonzero coefficients for which their errors hold."""

    variables: np.ndarray
    support: np.ndarray
    coef: np.ndarray


class _Rows(NamedTuple):
    """The distinct rows of some variables, and where each variable's row is among them."""

    selection: Selection
    spread: Array | None


class State:
    """Coefficients on the host, and on the device the errors of the *active* variables.

    `errors` is the host's copy for all variables. It is current only after `restore`.
    """

    def __init__(
        self, gram: Gram, problem: Problem, tolerance: float, workspace: Workspace
    ) -> None:
        self.gram, self.problem, self.backend = gram, problem, gram.backend
        self.coef, self.rung, self._workspace = problem.start.copy(), 0, workspace
        self._tie_break = TIE_BREAK * tolerance
        self._shelves: list[_Shelf] = []
        self._block: ComputedBlock | None = None
        self.resident: Resident | None = None
        self.everyone, self._terms = np.arange(self.coef.size), terms_of(problem)

    def compute_errors(self, known: tuple[np.ndarray, np.ndarray] | None = None) -> None:
        """Compute every error at the current rung, from `known` ones or else from nothing."""
        coef, errors = known or (np.zeros(self.coef.size), self.problem.linear)
        self.errors = errors + self.slopes()
        self.free_count = int(np.count_nonzero(self.free(slice(None))))
        if (self.coef != coef).any():
            self.errors += self.product(self.everyone, self.coef - coef, self.rung)
        #: Errors that were carried over from another β keep that one's noise.
        self.inherited_noise = self.noise(self.everyone, coef, self.rung) if known else 0.0
        self.activate_all()

    def slopes(self) -> np.ndarray | float:
        """What the separable term adds to each error."""
        separable = self.problem.separable
        return 0.0 if separable is None else separable.derivatives(self.coef)[0]

    def product(self, variables: np.ndarray, amounts: np.ndarray, rung: int) -> np.ndarray:
        """(K @ amounts)[variables] on the host, for `amounts` of every variable."""
        moved = (amounts != 0).nonzero()[0]
        rows = self._rows(variables, rung)
        return self.backend.to_host(self._times(rows, moved, amounts[moved], rung))

    def noise(self, variables: np.ndarray, amounts: np.ndarray, rung: int) -> np.ndarray:
        """How far `product` may be off."""
        rounding, moved = self.gram.rounding(rung)[0], (amounts != 0).nonzero()[0]
        columns, amounts = self._by_row(moved, amounts[moved])
        return noise(rounding.take(self.problem.rows[variables]), rounding.take(columns), amounts)

    def magnitudes(self) -> np.ndarray:
        """For each variable, the m of its row: K[i, j] is at most mᵢ·mⱼ in size."""
        return self.gram.rounding(self.rung)[0].magnitude[self.problem.rows]

    def survey(self, margins: np.ndarray | None = None) -> Survey:
        """Survey the host's errors."""
        return survey(self.problem, self.coef, self.everyone, self.errors, margins)

    def excess(self, variables: np.ndarray, errors: np.ndarray, levels: list[float]) -> np.ndarray:
        """How far the variables' errors lie on the wrong side of their group's level."""
        out = np.empty(variables.size)
        fill_excess(self._terms, self.coef, variables, errors, (levels[0], levels[-1]), out)
        return out

    def block(self, variables: np.ndarray) -> ComputedBlock:
        """The kernel block of `variables`: the last one again, or a new one in its memory."""
        last = self._block
        if last and last.rung == self.rung and np.array_equal(last.variables, variables):
            last.variables = variables
            return last
        del last
        self.drop_block()
        self._block = ComputedBlock(self.gram, self.problem, variables, self.rung, self._workspace)
        return self._block

    def drop_block(self) -> None:
        """Leave the block's memory to the next. Any look at the errors has waited for its use."""
        if self._block:
            self._workspace.give_back(self._block.room)
            self._block = None

    @property
    def holds_block(self) -> bool:
        """Whether the last block is that of all active variables."""
        block = self._block
        return block is not None and block.variables is self.active and block.rung == self.rung

    def free(self, variables: np.ndarray | slice) -> np.ndarray:
        """Which of `variables` lie strictly within their bounds."""
        coef = self.coef[variables]
        return (self.problem.lower[variables] < coef) & (coef < self.problem.upper[variables])

    def update(self, variables: np.ndarray, coef: np.ndarray) -> None:
        """Give active `variables` new coefficients, and update every active error in one batch."""
        before, to_device = self.coef[variables], self.backend.to_device
        self.free_count += set_coef(self._terms, self.coef, variables, coef)
        positions, amounts = self.active.searchsorted(variables), coef - before
        if self._block and self.holds_block and self.gram.times_cost >= self.backend.read_cost:
            self._block.add_product(positions, amounts, self.active_errors)
        else:
            self.active_errors += self._times(self._active_rows, variables, amounts, self.rung)
        positions = to_device(positions)
        self.penalties[:, positions] = to_device(self._penalties(variables))
        if self.problem.separable is not None:
            slopes = self.problem.separable.take(variables).derivatives
            self.active_errors[positions] += to_device(slopes(coef)[0] - slopes(before)[0])

    def shrink(self, found: Survey, most_left: float) -> bool:
        """Shelve the variables that violate no other, if that leaves fewer than `most_left`."""
        xp, settled = self.backend.xp, []
        for (start, stop), *ends in zip(self.spans, found.lowest, found.highest, strict=True):
            errors, penalties = self.active_errors[start:stop], self.penalties[:, start:stop]
            # Ordered and widened so that no free variable is shelved, even with no gap left.
            low, high = min(ends) - self._tie_break, max(ends) + self._tie_break
            settled.append((errors + penalties[0] > high) & (errors - penalties[1] < low))
        mask = self.backend.to_host(xp.concatenate(settled) if len(settled) > 1 else settled[0])
        if not 0 < mask.size - np.count_nonzero(mask) < most_left:
            return False
        self.errors[self.active] = self.backend.to_host(self.active_errors)
        support = (self.coef != 0).nonzero()[0]
        self._shelves.append(_Shelf(self.active[mask], support, self.coef[support]))
        self._activate(self.active[~mask])
        return True

    @property
    def shrunk(self) -> bool:
        return bool(self._shelves)

    def restore(self) -> None:
        """Bring all errors up to date, on the host."""
        self.errors[self.active] = self.backend.to_host(self.active_errors)
        for shelf in self._shelves:
            change = self.coef.copy()
            change[shelf.support] -= shelf.coef
            self.errors[shelf.variables] += self.product(shelf.variables, change, self.rung)
        self._shelves = []

    def activate_all(self) -> None:
        """Go on from the host's errors, with nothing shrunk."""
        self._shelves = []
        self._activate(self.everyone)

    def _activate(self, variables: np.ndarray) -> None:
        to_device = self.backend.to_device
        self.active, self._active_rows = variables, self._rows(variables, self.rung)
        self.active_errors = to_device(self.errors[variables])
        #: Two rows, for rising and falling: about 0 if the variable can, and else infinite.
        self.penalties = to_device(self._penalties(variables))
        edges = variables.searchsorted(self.problem.edges).tolist()
        #: Each group's first and last position among the active.
        self.spans = list(itertools.pairwise(edges))

    def _penalties(self, variables: np.ndarray) -> np.ndarray:
        out = np.empty((2, variables.size))
        fill_penalties(self._terms, self.coef, variables, self._tie_break, out)
        return out

    def _gram(self, rung: int) -> Gram:
        """The quickest source of products."""
        return self.resident.gram if self.resident and not rung else self.gram

    def _rows(self, variables: np.ndarray, rung: int) -> _Rows:
        if not self.problem.repeats_rows:
            return _Rows(self._gram(rung).select(self.problem.rows[variables]), None)
        rows, spread = self._distinct_rows(variables)
        return _Rows(self._gram(rung).select(rows), self.backend.to_device(spread))

    def _distinct_rows(self, variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `variables`, which are in order, and where each one's is among them."""
        firsts, which = np.empty_like(variables), np.empty_like(variables)
        found = merge_halves(variables, self.coef.size // 2, firsts, which)
        return self.problem.rows[firsts[:found]], which

    def _times(self, rows: _Rows, moved: np.ndarray, amounts: np.ndarray, rung: int) -> Array:
        product = self._gram(rung).times(rows.selection, *self._by_row(moved, amounts), rung)
        return product if rows.spread is None else product[rows.spread]

    def _by_row(self, variables: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variables' rows, each once, with their amounts; a row's amounts may cancel."""
        if not self.problem.repeats_rows:
            return self.problem.rows[variables], amounts
        rows, which = self._distinct_rows(variables)
        sums = np.bincount(which, amounts, rows.size).astype(float, copy=False)
        left = sums != 0
        return rows[left], sums[left]
