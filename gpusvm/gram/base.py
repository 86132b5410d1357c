"""What the solver and prediction ask of a Gram matrix."""

import functools
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Backend, squares
from gpusvm.gram.rounding import Rounding, worst_noise


class Selection(NamedTuple):
    """Rows that are prepared once for many products."""

    host: np.ndarray
    device: Array
    #: Where a stored matrix keeps these rows.
    runs: Any = None


class Gram(ABC):
    """The matrix K[i, j] = k(left row i, right row j). For training the two sides are one.

    Values come from a ladder of `rungs`: 0 is the fastest and the last the most exact. Indices
    and weights are given on the host, and results stay on the device.
    """

    backend: Backend
    rungs = 1
    #: Nanoseconds for a value of rung 0 in a `block`, and in `times`.
    block_cost: float
    times_cost: float
    #: Bytes in a value of rung 0.
    itemsize = 8
    #: Whether a value has the same bits, whatever was asked for with it or before it.
    repeatable = True

    def dtype(self, rung: int) -> type:
        """The precision of a rung's blocks. Only the first can be float32."""
        return np.float32 if rung == 0 and self.itemsize == 4 else np.float64

    def select(self, rows: np.ndarray) -> Selection:
        """Prepare distinct rows for `times`."""
        return Selection(rows, self.backend.to_device(rows))

    @abstractmethod
    def block(self, rows: np.ndarray, columns: np.ndarray, rung: int, out: Array = None) -> Array:
        """K[rows, columns], written to `out` if that is given."""

    def blocks(self, rows: np.ndarray, sides: np.ndarray, out: Array) -> Array:
        """The first rung's square blocks over consecutive runs of `rows`, flat and end to end."""
        if sides.size == 1 or not self._fill_blocks(rows, sides, out):
            for members, block in squares(rows, sides, out):
                self.block(members, members, 0, block)
        return out

    def _fill_blocks(self, rows: np.ndarray, sides: np.ndarray, out: Array) -> bool:
        """Fill several `blocks` in one call of the backend, if there is a way."""
        return False

    @abstractmethod
    def sums(
        self,
        rows: Selection,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        rung: int,
    ) -> Array:
        """Products with several rows of weights, segment by segment: see `Backend.times`."""

    def times(self, rows: Selection, columns: np.ndarray, weights: np.ndarray, rung: int) -> Array:
        """K[rows, columns] @ weights, in float64."""
        edges = np.array([0, columns.size])
        return self.sums(rows, columns, weights[np.newaxis], edges, rung).reshape(-1)

    @abstractmethod
    def rounding(self, rung: int) -> tuple[Rounding, Rounding]:
        """How large and how inexact the values are, for the left rows and for the right."""

    def worst_noise(self, weights: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """At least the noise of rung 0 in any product with each run of `weights`."""
        return worst_noise(*self._worst_rounding, weights, ends)

    @functools.cached_property
    def _worst_rounding(self) -> tuple[float, float]:
        magnitude, relative = self.rounding(0)[0]
        return float(magnitude.max()), float(relative.max())

    def economise(self) -> None:  # noqa: B027 (only a stored matrix has anything to give up)
        """Give up stored values, because memory has run out."""
