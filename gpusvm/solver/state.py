"""The coefficients and errors of a list of problems, on the host, while they are being solved."""

import copy
import functools
from typing import Self

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import noise
from gpusvm.solver.optimality import Box, fill_excess, optimality, terms_of
from gpusvm.solver.problem import Problems


class State:
    """During a descent the device has the current errors, and `errors` lags behind.

    Variables are always listed in increasing order.
    """

    def __init__(
        self, gram: Gram, problems: Problems, coef: np.ndarray, errors: np.ndarray
    ) -> None:
        self.gram, self.problems, self.backend = gram, problems, gram.backend
        self.coef, self.errors, self.terms = coef, errors, terms_of(problems)
        self.box = Box(coef, problems.lower, problems.upper)
        #: The precision of the errors that are being worked on.
        self.precision = 0
        #: The quickest source of that precision's products.
        self.quickest = gram
        #: Errors that were carried over from another β keep that one's noise. Errors that have been
        #: certified keep the noise that the certificate found.
        self.carried_coef: np.ndarray | None = None
        self.certified_noise = np.zeros(coef.size)
        #: For each problem, whether `certify` has had to look at it.
        self.doubted = np.zeros(len(problems), bool)

    def part(self, number: int) -> Self:
        """The state of one problem, which shares this one's memory."""
        if len(self.problems) == 1:
            return self
        part, span = copy.copy(self), self.problems.span(number)
        for name in ("everyone", "_first_of_row"):
            vars(part).pop(name, None)
        part.problems = self.problems.take(np.array([number]))
        part.coef, part.errors = self.coef[span], self.errors[span]
        part.box = Box(part.coef, part.problems.lower, part.problems.upper)
        part.carried_coef = None if self.carried_coef is None else self.carried_coef[span]
        part.certified_noise = self.certified_noise[span]
        part.doubted = self.doubted[number : number + 1]
        return part

    @functools.cached_property
    def everyone(self) -> np.ndarray:
        return np.arange(self.coef.size)

    def variables_of(self, numbers: np.ndarray) -> np.ndarray:
        """All variables of the problems with these increasing `numbers`."""
        return self.everyone[self.problems.variables_of(numbers)]

    def start(self) -> None:
        """Compute the first errors, from those that are known or else from nothing."""
        self.carried_coef, errors = self.problems.known or (None, self.problems.linear)
        change = self.coef if self.carried_coef is None else self.coef - self.carried_coef
        np.add(errors, self.slopes(), out=self.errors)
        if change.any():
            self.errors += self.product(self.everyone, change, self.precision)

    def fresh_errors(self, variables: np.ndarray, precision: int) -> np.ndarray:
        """The errors of `variables`, computed anew."""
        return self.without_kernel(variables) + self.product(variables, self.coef, precision)

    def replace_errors(self, variables: np.ndarray, errors: np.ndarray) -> None:
        """Go on from `errors` that were computed anew, and so have no noise but their own."""
        self.errors[variables], self.certified_noise[variables] = errors, 0
        if self.carried_coef is not None:
            self.carried_coef = self.carried_coef.copy()
            self.carried_coef[variables] = 0

    def without_kernel(self, variables: np.ndarray) -> np.ndarray:
        """The part of their errors that is not Kβ."""
        linear, separable = self.problems.linear[variables], self.problems.separable
        if separable is None:
            return linear
        return linear + separable.take(variables).derivatives(self.coef[variables])[0]

    def slopes(self) -> np.ndarray | float:
        """What the separable term adds to each error."""
        separable = self.problems.separable
        return 0.0 if separable is None else separable.derivatives(self.coef)[0]

    def product(
        self, variables: np.ndarray, amounts: np.ndarray, precision: int, afresh: bool = False
    ) -> np.ndarray:
        """(K @ amounts)[variables], for `amounts` of every variable.

        `afresh` uses no stored value, and takes both rows and columns in the opposite order.
        """
        (rows, entries), (columns, weights) = self.rows_of(variables), self.columns_of(amounts)
        if afresh:
            rows, columns, weights = _reversed(rows), _reversed(columns), weights[::-1].copy()
            product = self.gram.unstored.times(rows, columns, weights, precision)[::-1]
        else:
            product = (self.gram if precision else self.quickest).times(
                rows, columns, weights, precision
            )
        return product[entries] if entries.size else product

    def rows_of(self, variables: np.ndarray) -> tuple[Lists, np.ndarray]:
        """Each problem's distinct rows among `variables`; and each one's item, if rows repeat."""
        problems, entries = self.problems, variables[:0]
        if problems.repeats_rows:
            firsts, used = self._first_of_row[variables], np.zeros(self.coef.size, bool)
            used[firsts] = True
            variables, item_of = used.nonzero()[0], np.empty(used.size, np.int64)
            item_of[variables] = np.arange(variables.size)
            entries = item_of[firsts]
        return Lists.of(problems.rows[variables], variables.searchsorted(problems.ends)), entries

    def columns_of(self, amounts: np.ndarray) -> tuple[Lists, np.ndarray]:
        """Each problem's rows whose variables' `amounts` do not cancel, and their sums."""
        problems = self.problems
        if problems.repeats_rows:
            amounts = np.bincount(self._first_of_row, amounts)
        used = (amounts != 0).nonzero()[0]
        return Lists.of(problems.rows[used], used.searchsorted(problems.ends)), amounts[used]

    @functools.cached_property
    def _first_of_row(self) -> np.ndarray:
        """For each variable of problems that repeat their rows, the first with the same row."""
        halves = np.diff(self.problems.ends)[:, np.newaxis] // 2
        return self.everyone - (halves * [0, 1]).repeat(halves.repeat(2))

    def optimality(self, margins: np.ndarray | None = None) -> np.ndarray:
        """Each problem's OPTIMALITY, from the host's errors."""
        return optimality(self.terms, self.box, self.problems.edges, self.errors, margins)

    def free(self, variables: np.ndarray | slice) -> np.ndarray:
        """Which of `variables` lie strictly within their bounds."""
        coef = self.coef[variables]
        return (self.problems.lower[variables] < coef) & (coef < self.problems.upper[variables])

    def magnitudes(self) -> np.ndarray:
        """For each variable, the m of its row: K[i, j] is at most mᵢ·mⱼ in size."""
        return self.gram.rounding(self.precision)[0].magnitude[self.problems.rows]

    def squared_norms(self) -> np.ndarray:
        """Each problem's βᵀKβ, from the host's errors."""
        return self.problems.sums(self.coef * (self.errors - self.slopes() - self.problems.linear))

    def objectives(self) -> np.ndarray:
        """Each problem's objective, from the host's errors."""
        problems = self.problems
        terms = self.coef * (self.errors - self.slopes() + problems.linear) / 2
        return problems.sums(
            terms + problems.separable.values(self.coef) if problems.separable else terms
        )

    # The rest is for the state of one problem.

    def noise(self, variables: np.ndarray, amounts: np.ndarray, precision: int) -> np.ndarray:
        """How far `product` may be off."""
        rounding, (columns, weights) = self.gram.rounding(precision)[0], self.columns_of(amounts)
        rows = self.problems.rows[variables]
        return noise(rounding.take(rows), rounding.take(columns.items), weights)

    def error_noise(self, variables: np.ndarray) -> np.ndarray:
        """How far the errors of `variables` may be off."""
        worst = np.maximum(
            self.noise(variables, self.coef, self.precision), self.certified_noise[variables]
        )
        if self.carried_coef is None:
            return worst
        return np.maximum(worst, self.noise(variables, self.carried_coef, self.precision))

    def excess(
        self, variables: np.ndarray, errors: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        """How far the variables' errors lie on the wrong side of their group's threshold."""
        out = np.empty(variables.size)
        fill_excess(
            self.box, variables, errors, self.problems.split, tuple(thresholds.tolist()), out
        )
        return out


def _reversed(lists: Lists) -> Lists:
    """The items backwards, with the lists in their old order."""
    return Lists(lists.items[::-1].copy(), lists.items.size - lists.spans[:, ::-1])
