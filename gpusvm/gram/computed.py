"""Gram matrices whose values are computed from a formula whenever they are needed."""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Backend, Lists, Points
from gpusvm.backends.cpu import CPU
from gpusvm.backends.rows import Matrix, Rows
from gpusvm.formula import DOT, Formula, Op, lower
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.centring import useful_centre
from gpusvm.gram.rounding import Rounding, RoundingRules

#: Up to this width, direct differences cost no more than the expansion and its extra step.
WIDEST_DIRECT = 32
#: Float32 is tried only while kernel values, norms and parameters lie this near to 1, which
#: leaves room for their squares and quotients.
FLOAT32_RANGE = 1e12
#: Work of fewer nanoseconds is done in float64, because float32 would not repay its checks.
SHORTEST_FLOAT32_WORK = 400_000


class Arithmetic(NamedTuple):
    """A type, and whether distances are Σ(x − z)² rather than ‖x‖² + ‖z‖² − 2x·z."""

    dtype: type
    direct: bool


def starts_in_float32(precision: str, nanoseconds: float) -> bool:
    return precision == "auto" and nanoseconds >= SHORTEST_FLOAT32_WORK


def make_rows(
    backend: Backend, X: Matrix, factors: np.ndarray, formula: Formula, single: bool
) -> Rows:
    """Rows for `formula`, centred for float32 (`single`) if moving them changes no value."""
    rows = Rows(backend, X, factors)
    if single and X.shape[0] and not rows.sparse and Op.DOT not in formula.ops():
        centre = useful_centre(X)
        rows.centre = None if centre is None else backend.mirror(centre)
    return rows


class ComputedGram(Gram):
    """Holds no kernel values. With `single`, precision 0 is float32 where that can work."""

    def __init__(self, formula: Formula, left: Rows, right: Rows, single: bool) -> None:
        self.backend, self.formula, self.left, self.right = left.backend, formula, left, right
        self._roundings: dict[Arithmetic, tuple[Rounding, Rounding]] = {}
        self.arithmetics = self._list_arithmetics(single)
        self.precisions = len(self.arithmetics)
        self.itemsize = np.dtype(self.arithmetics[0].dtype).itemsize
        self.block_cost = self.backend.value_cost(*self._points(0)[:2])
        self.times_cost = self.block_cost

    def _list_arithmetics(self, single: bool) -> list[Arithmetic]:
        ops, sparse = self.formula.ops(), self.left.sparse
        found = [Arithmetic(np.float64, True)]
        if sparse and Op.SQUARED_DISTANCE in ops:  # Sparse differences are slow: the last resort.
            found.insert(0, Arithmetic(np.float64, False))
        # A square root magnifies what the expansion loses of a short distance.
        if single and not (sparse and Op.ROOT in ops):
            narrow = self.left.terms <= WIDEST_DIRECT and Op.DOT not in ops
            first = Arithmetic(np.float32, not sparse and (narrow or Op.ROOT in ops))
            if self._suits_float32(first):
                found.insert(0, first)
        return found

    def _suits_float32(self, arithmetic: Arithmetic) -> bool:
        """Judged by the right rows: a stray left row shows in its own rounding estimate."""
        program = lower(self.formula, arithmetic.direct)
        with np.errstate(over="ignore"):
            sizes = [
                self.right.norms(np.float32).max(initial=0),
                self._rounding(arithmetic)[1].magnitude.max(initial=0) ** 2,
                *np.abs(self.right.factors).max(axis=1, initial=0) ** 2,
                *np.abs(program["scale"]),
            ]
        return all(1 / FLOAT32_RANGE < size < FLOAT32_RANGE for size in sizes)

    def _points(self, precision: int) -> tuple[np.ndarray, Points, Points]:
        dtype, direct = self.arithmetics[precision]
        return lower(self.formula, direct), self.left.points(dtype), self.right.points(dtype)

    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        program, left, right = self._points(precision)
        self.backend.blocks(program, left, rows, right, columns, out)

    def host_block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> np.ndarray:
        dtype, direct = self.arithmetics[precision]
        direct = self.arithmetics[precision + 1].direct if dtype is np.float32 else direct
        (left, rows), (right, columns) = self.left.on_host(rows), self.right.on_host(columns)
        out, program = np.empty((rows.size, columns.size)), lower(self.formula, direct)
        CPU.blocks(program, left, Lists.of(rows), right, Lists.of(columns), [out])
        return out

    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        program, left, right = self._points(precision)
        return self.backend.products(program, left, rows.rows, right, columns, weights)

    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        precision: int,
    ) -> Array:
        program, left, right = self._points(precision)
        return self.backend.sums(program, left, rows, right, columns, weights, edges)

    def rounding(self, precision: int) -> tuple[Rounding, Rounding]:
        return self._rounding(self.arithmetics[precision])

    def _rounding(self, arithmetic: Arithmetic) -> tuple[Rounding, Rounding]:
        def estimate(rows: Rows) -> Rounding:
            norms = rows.norms(arithmetic.dtype)
            return RoundingRules(norms, rows.factors, rows.terms, *arithmetic).estimate(
                self.formula
            )

        if arithmetic not in self._roundings:
            right = estimate(self.right)
            self._roundings[arithmetic] = (
                right if self.left is self.right else estimate(self.left),
                right,
            )
        return self._roundings[arithmetic]


class LinearGram(ComputedGram):
    """For x·z a product goes through w = Σ weight·z, so it costs one value a row."""

    def __init__(self, rows: Rows, single: bool) -> None:
        super().__init__(DOT, rows, rows, single)
        self.times_cost = 0.0

    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        points = self.left.points(np.float64)
        return self.backend.linear_products(points, rows.rows, columns, weights)
