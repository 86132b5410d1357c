"""Gram matrices for many fits over the same rows: distances are computed once for every γ."""

import copy
import itertools
from typing import Any

import numpy as np

from gpusvm.backends.base import Array
from gpusvm.formula import Op
from gpusvm.gram import plan
from gpusvm.gram.base import Gram
from gpusvm.gram.computed import ComputedGram
from gpusvm.gram.rounding import Rounding
from gpusvm.gram.stored import FullGram, fill_symmetric
from gpusvm.host.pool import DEVICE_STRIP_ENTRIES, STRIP_ENTRIES, parallel_map, strips
from gpusvm.host.resources import serial_blas

#: What an array library's product and exponential add to a row's rounding, in units. They are
#: less exact than the backends' own: NumPy's float32 `exp` may be 2.5 units off.
LIBRARY_ROUNDING = 0.5


class SharedValues:
    """Stores Gram matrices over the rows of `row_sets`, and reuses their distances."""

    def __init__(self, row_sets: list[np.ndarray]) -> None:
        self.row_sets, self.members = row_sets, np.concatenate(row_sets)
        self.position_of = self.members.argsort()
        #: Problem sizes that tell `plan.hold` that every value will be used many times.
        self.sizes = np.full(plan.MUCH_REUSE, self.members.size)
        self._measured: tuple[Any, Array] | None = None

    def hold(self, source: Gram, kernel_matrix: str, cache_size: float | None) -> Gram:
        """As `plan.hold`. Beyond the budget, values are cached or recomputed in blocks."""
        if kernel_matrix != "blocked" and isinstance(source, ComputedGram):
            try:
                if (distances := self._distances(source, cache_size)) is not None:
                    return _SummingGram(source, self.members, _mapped(source, distances))
            except MemoryError:
                plan.logger.info("The distances did not fit; computing each kernel on its own.")
        self._measured = None
        gram = plan.hold(source, self.row_sets, self.sizes, kernel_matrix, cache_size)
        return _SummingGram(source, self.members, gram.matrix) if type(gram) is FullGram else gram

    def bytes_for(self, gram: Gram) -> int:
        """The most that a matrix from `hold` stores, with the distances behind it."""
        matrices = 0 if isinstance(gram, ComputedGram) else 1 if self._measured is None else 2
        return matrices * self.members.size**2 * gram.itemsize

    def _distances(self, source: ComputedGram, cache_size: float | None) -> Array | None:
        """For a kernel exp(−γ·distance), if they are costly and both matrices fit the budget."""
        backend, formula = source.backend, source.formula
        if formula.op != Op.EXP:
            return None
        key = formula.operands[0], source.arithmetics[0], backend.name, cache_size
        if self._measured is None or self._measured[0] != key:
            self._measured = None
            expensive = source.block_cost > plan.READS_PER_EXPENSIVE_VALUE * backend.read_cost
            needed = 2 * self.members.size**2 * source.itemsize
            if not expensive or needed > plan.budget_bytes(backend, cache_size):
                return None
            measure = copy.copy(source)  # The same rows and precision, without the exponential.
            measure.formula = formula.operands[0]
            self._measured = key, fill_symmetric(measure, self.members)
        return self._measured[1]


def _strips(gram: Gram, rows: int, columns: int) -> list[slice]:
    return strips(rows, columns, DEVICE_STRIP_ENTRIES if gram.backend.remote else STRIP_ENTRIES)


def _mapped(source: ComputedGram, distances: Array) -> Array:
    backend, xp = source.backend, source.backend.xp
    matrix = xp.empty(distances.shape, distances.dtype)
    # Smaller values count for nothing, and their products would be denormal, which is slow.
    lowest = float(np.log(np.finfo(distances.dtype).tiny)) / 2
    backend.wait()

    def fill(strip: slice) -> None:
        with backend.active(), np.errstate(over="ignore", invalid="ignore"):
            exponents = xp.maximum(distances[strip] * source.formula.scale, lowest)
            xp.exp(exponents, out=matrix[strip])
            backend.wait()

    parallel_map(fill, _strips(source, *distances.shape))
    return matrix


class _SummingGram(FullGram):
    """A full matrix that also scores rows for several class pairs from its stored values."""

    def __init__(self, source: Gram, members: np.ndarray, matrix: Array) -> None:
        super().__init__(source, members, matrix)
        rows, unit = source.rounding(0)[0], np.finfo(self.dtype(0)).epsneg
        self._rounding = rows._replace(relative=rows.relative + LIBRARY_ROUNDING * float(unit))

    def rounding(self, precision: int) -> tuple[Rounding, Rounding]:
        return super().rounding(precision) if precision else (self._rounding, self._rounding)

    def sums(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
        precision: int,
    ) -> Array:
        if precision or self.matrix is None:
            return super().sums(rows, columns, weights, edges, precision)
        out = self.backend.xp.zeros((rows.size, edges.size - 1, len(weights)))
        factors = self.backend.to_device(weights.T)
        with serial_blas():
            for segment, (start, stop) in enumerate(itertools.pairwise(edges)):
                for strip in _strips(self, rows.size, stop - start) if stop > start else []:
                    values = self.block(rows[strip], columns[start:stop], 0)
                    out[strip, segment] = values.astype(np.float64) @ factors[start:stop]
        return out
