"""Gram matrices that keep the values of their first rung.

They rely on symmetry: column j of K is kept as a row, so that a product reads memory in order.
"""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Lists
from gpusvm.gram.base import Gram, Selection
from gpusvm.gram.rounding import Rounding


class Runs(NamedTuple):
    """A selection, cut into runs of rows that lie in one list and one band, in the band's order."""

    #: Each row's position in its band.
    positions: Lists
    #: For each run: its band, and the number of its list.
    bands: np.ndarray
    lists: np.ndarray


class StoredGram(Gram):
    """Keeps values for `bands`: disjoint lists of rows that are mostly asked for together."""

    def __init__(self, source: Gram, bands: list[np.ndarray]) -> None:
        self.source, self.bands, self.backend = source, bands, source.backend
        self.rungs, self.itemsize, self.variation = source.rungs, source.itemsize, source.variation
        self.block_cost = self.times_cost = source.block_cost
        size = 1 + max(band.max(initial=0) for band in bands)
        self.band_of, self.position_of = np.zeros(size, np.int32), np.zeros(size, np.int64)
        for number, band in enumerate(bands):
            self.band_of[band], self.position_of[band] = number, np.arange(band.size)

    @property
    def unstored(self) -> Gram:
        return self.source.unstored

    def select(self, rows: Lists) -> Selection:
        bands, positions = self.band_of[rows.items], self.position_of[rows.items]
        begins = np.ones(positions.size + 1, bool)
        begins[1:-1] = (bands[1:] != bands[:-1]) | (positions[1:] <= positions[:-1])
        begins[rows.spans[:, 0]] = True
        edges = begins.nonzero()[0]
        lists = rows.spans[:, 1].searchsorted(edges[:-1], side="right")
        return Selection(rows, Runs(Lists.of(positions, edges), bands[edges[:-1]], lists))

    def keep(self, selection: Selection) -> Selection:
        runs = selection.runs
        positions = runs.positions._replace(items=self.backend.mirror(runs.positions.items))
        return super().keep(selection)._replace(runs=runs._replace(positions=positions))

    def _add_stored(
        self, matrices: list[Array], runs: Runs, slots: Lists, weights: np.ndarray
    ) -> Array:
        # Where no rung is more exact than the stored values, their sums must lose nothing.
        exact = self.rungs == 1
        return self.backend.stored_products(matrices, runs.positions, slots, weights, exact)

    def host_block(self, rows: np.ndarray, columns: np.ndarray, rung: int) -> np.ndarray:
        return self.source.host_block(rows, columns, rung)

    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        rung: int,
    ) -> Array:
        return self.source.sums(rows, columns, weights, edges, rung)

    def rounding(self, rung: int) -> tuple[Rounding, Rounding]:
        return self.source.rounding(rung)


class FullGram(StoredGram):
    """The whole matrix over `members`, in their order. `matrix` is that matrix, if it is known."""

    def __init__(self, source: Gram, members: np.ndarray, matrix: Array = None) -> None:
        super().__init__(source, [members])
        self.matrix = fill_symmetric(source, members) if matrix is None else matrix
        self._places = self.backend.mirror(self.position_of)
        self.times_cost = self.backend.read_cost
        self.block_cost = 2 * self.backend.read_cost
        self.backend.wait()

    def blocks(self, rows: Lists, columns: Lists, rung: int, out: Any) -> None:
        matrix = self.matrix
        if rung or matrix is None:
            self.source.blocks(rows, columns, rung, out)
        else:
            self.backend.pick(matrix, self._places, rows, columns, out)

    def products(self, rows: Selection, columns: Lists, weights: np.ndarray, rung: int) -> Array:
        matrix = self.matrix
        if rung or matrix is None:
            return self.source.products(rows, columns, weights, rung)
        slots = Lists(self.position_of[columns.items], columns.spans[rows.runs.lists])
        return self._add_stored([matrix], rows.runs, slots, weights)

    def economise(self) -> None:
        self.matrix = None


def fill_symmetric(source: Gram, members: np.ndarray) -> Array:
    """K[members, members] at the first rung, ready for any thread."""
    with source.backend.active():
        matrix = source.block(members, members, 0)
        source.backend.wait()
    return matrix
