"""Gram matrices that keep the values of their first precision.

They rely on symmetry: column j of K is kept as a row, so that a product reads memory in order.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Lists
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.rounding import Rounding


class Runs(NamedTuple):
    """A selection, cut into runs of rows that lie in one list and one row set, in its order."""

    #: Each row's position in its row set.
    positions: Lists
    #: For each run: its row set, and the number of its list.
    row_sets: np.ndarray
    lists: np.ndarray


class StoredGram(Gram):
    """Keeps values for `row_sets`: disjoint lists of rows that go together, like classes."""

    def __init__(self, source: Gram, row_sets: list[np.ndarray]) -> None:
        self.source, self.row_sets, self.backend = source, row_sets, source.backend
        self.precisions, self.itemsize, self.variation = (
            source.precisions,
            source.itemsize,
            source.variation,
        )
        self.block_cost = self.times_cost = source.block_cost
        size = 1 + max(row_set.max(initial=0) for row_set in row_sets)
        self.row_set_of, self.position_of = np.zeros(size, np.int32), np.zeros(size, np.int64)
        for number, row_set in enumerate(row_sets):
            self.row_set_of[row_set], self.position_of[row_set] = number, np.arange(row_set.size)

    @property
    def unstored(self) -> Gram:
        return self.source.unstored

    def select(self, rows: Lists) -> Selection:
        row_sets, positions = self.row_set_of[rows.items], self.position_of[rows.items]
        begins = np.ones(positions.size + 1, bool)
        begins[1:-1] = (row_sets[1:] != row_sets[:-1]) | (positions[1:] <= positions[:-1])
        begins[rows.spans[:, 0]] = True
        edges = begins.nonzero()[0]
        lists = rows.spans[:, 1].searchsorted(edges[:-1], side="right")
        return Selection(rows, Runs(Lists.of(positions, edges), row_sets[edges[:-1]], lists))

    def keep(self, selection: Selection) -> Selection:
        runs = selection.runs
        positions = runs.positions._replace(items=self.backend.mirror(runs.positions.items))
        return super().keep(selection)._replace(runs=runs._replace(positions=positions))

    def _add_stored(
        self, matrices: list[Array], runs: Runs, slots: Lists, weights: np.ndarray
    ) -> Array:
        # Where no precision is more exact than the stored values, their sums must lose nothing.
        exact = self.precisions == 1
        return self.backend.stored_products(matrices, runs.positions, slots, weights, exact)

    def host_block(self, rows: np.ndarray, columns: np.ndarray, precision: int) -> np.ndarray:
        return self.source.host_block(rows, columns, precision)

    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        precision: int,
    ) -> Array:
        return self.source.sums(rows, columns, weights, edges, precision)

    def rounding(self, precision: int) -> tuple[Rounding, Rounding]:
        return self.source.rounding(precision)


class FullGram(StoredGram):
    """The whole matrix over `members`, in their order. `matrix` is that matrix, if it is known."""

    def __init__(self, source: Gram, members: np.ndarray, matrix: Array = None) -> None:
        super().__init__(source, [members])
        self.matrix = fill_symmetric(source, members) if matrix is None else matrix
        self._places = self.backend.mirror(self.position_of)
        self.times_cost = self.backend.read_cost
        self.block_cost = 2 * self.backend.read_cost
        self.backend.wait()

    def blocks(self, rows: Lists, columns: Lists, precision: int, out: Any) -> None:
        matrix = self.matrix
        if precision or matrix is None:
            self.source.blocks(rows, columns, precision, out)
        else:
            self.backend.pick(matrix, self._places, rows, columns, out)

    def products(
        self, rows: Selection, columns: Lists, weights: np.ndarray, precision: int
    ) -> Array:
        matrix = self.matrix
        if precision or matrix is None:
            return self.source.products(rows, columns, weights, precision)
        slots = Lists(self.position_of[columns.items], columns.spans[rows.runs.lists])
        return self._add_stored([matrix], rows.runs, slots, weights)

    def economise(self) -> None:
        self.matrix = None


def fill_symmetric(source: Gram, members: np.ndarray) -> Array:
    """K[members, members] at the first precision, ready for any thread."""
    with source.backend.active():
        matrix = source.block(members, members, 0)
        source.backend.wait()
    return matrix
