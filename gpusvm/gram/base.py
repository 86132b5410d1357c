"""What the solver and prediction ask of a Gram matrix."""

import functools
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Backend, Lists
from gpusvm.gram.rounding import Rounding, worst_noise


class Selection(NamedTuple):
    """Rows that are prepared once for many products."""

    rows: Lists
    #: Where a stored matrix keeps these rows.
    runs: Any = None


class Gram(ABC):
    """The matrix K[i, j] = k(left row i, right row j). For training the two sides are one.

    Values come in several `precisions`, numbered from 0, the fastest, to the most exact. Weights
    are given on the host, and results stay on the device unless a method says otherwise.
    """

    backend: Backend
    precisions = 1
    #: Nanoseconds for a value of precision 0 in a `block`, and in `times`.
    block_cost: float
    times_cost: float
    #: Bytes in a value of precision 0.
    itemsize = 8
    #: Whether a value has the same bits, whatever was asked for with it or before it.
    repeatable = True
    #: By what share of its size a value may differ from its mirror image, or from call to call.
    variation = 0.0

    def dtype(self, precision: int) -> type:
        """The type of a block's values. Only the first precision can be float32."""
        return np.float32 if precision == 0 and self.itemsize == 4 else np.float64

    @property
    def unstored(self) -> "Gram":
        """The same matrix, with every value taken from its origin."""
        return self

    @abstractmethod
    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        """K[rows, columns] for each pair of lists: see `Backend.blocks`."""

    def block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> Array:
        """K[rows, columns]."""
        out = self.backend.empty(rows.size * columns.size, self.dtype(precision))
        self.blocks(Lists.of(rows), Lists.of(columns), precision, out)
        self.backend.submit()
        return out.reshape(rows.size, columns.size)

    @abstractmethod
    def host_block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> np.ndarray:
        """K[rows, columns] by the host's arithmetic, in float64 and at least this `precision`."""

    def select(self, rows: Lists) -> Selection:
        """Prepare lists of distinct rows, on the host, for `products`."""
        return Selection(rows)

    def keep(self, selection: Selection) -> Selection:
        """The same, kept on the device for round after round."""
        return Selection(selection.rows._replace(items=self.backend.mirror(selection.rows.items)))

    @abstractmethod
    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        """K[rows, columns] @ weights for each pair of lists, in parts: see `Backend.products`."""

    def times(self, rows: Lists, columns: Lists, weights: np.ndarray, precision: int) -> np.ndarray:
        """The `products` on the host, one for each row."""
        if not (rows.items.size and weights.size):
            return np.zeros(rows.items.size)
        with self.backend.queued():
            parts = self.backend.to_host(
                self.products(self.select(rows), columns, weights, precision)
            )
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)

    @abstractmethod
    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        precision: int,
    ) -> Array:
        """Products with several rows of weights, segment by segment: see `Backend.sums`."""

    @abstractmethod
    def rounding(self, precision: int) -> tuple[Rounding, Rounding]:
        """How large and how inexact the values are, for the left rows and for the right."""

    def worst_noise(self, weights: np.ndarray, ends: np.ndarray, precision: int) -> np.ndarray:
        """At least a precision's noise in any product with each run of `weights`."""
        return worst_noise(*self.worst_rounding(precision), weights, ends)

    def worst_rounding(self, precision: int) -> tuple[float, float]:
        """The largest `magnitude` and the largest `relative` rounding of any left row."""
        if precision not in self._worst_roundings:
            magnitude, relative = self.rounding(precision)[0]
            self._worst_roundings[precision] = float(magnitude.max()), float(relative.max())
        return self._worst_roundings[precision]

    @functools.cached_property
    def _worst_roundings(self) -> dict[int, tuple[float, float]]:
        return {}

    def economise(self) -> None:  # noqa: B027 (only a stored matrix has anything to give up)
        """Give up stored values, because memory has run out."""
