"""Weighted sums of kernel values to a given accuracy, each row in the lowest precision for it."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.gram import checking
from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment, noise

#: The rows that test an estimate, and the share of it that chance hardly reaches.
PROBED, CHANCE_SHARE = 12, 0.5
_GOLDEN_PLACES = np.arange(PROBED) * (5**0.5 - 1) / 2 % 1


def probed(counts: Any) -> np.ndarray:
    """For each count of rows, PROBED to try: all of so few, or else a spread with no period."""
    counts = np.asarray(counts)[..., np.newaxis]
    spread = (counts * _GOLDEN_PLACES).astype(np.int64)
    return np.where(counts <= PROBED, np.arange(PROBED) % counts, spread)


class Sums(NamedTuple):
    """The `gram.sums` of any rows, on the host."""

    gram: Gram
    columns: np.ndarray
    weights: np.ndarray
    edges: np.ndarray
    #: How near to their float64 values they should be.
    tolerance: float
    #: How many of the rows that a GPU computes are to be computed on the host too.
    checked: int = 0

    def accurate(self, rows: np.ndarray, precision: int = 0) -> np.ndarray:
        """Sums within the tolerance, from `precision` up."""
        out, off = self.rough(rows, precision, self.tolerance)
        if (left := ~(off <= self.tolerance)).any():
            out[left] = self.accurate(rows[left], precision + 1)
        return out

    def rough(
        self, rows: np.ndarray, precision: int, loudest: float = math.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sums of one precision, and how far each row's may be off; in the highest, 0.

        Rows whose noise would pass `loudest`, or that overflow, are off by infinity.
        """
        if precision == self.gram.precisions - 1:
            out = self._compute(rows, precision)
            if self.checked and self.gram.backend.remote:
                some = checking.sample_of(rows.size, self.checked)
                self._deviation(rows[some], out[some], precision)
            return out, np.zeros(rows.size)
        estimate = self._noise(rows, precision)
        if (wanted := estimate <= loudest).all():
            out = self._compute(rows, precision)
        else:
            out = np.full((rows.size, self.edges.size - 1, len(self.weights)), np.nan)
            out[wanted] = self._compute(rows[wanted], precision)
        if not np.isfinite(out.sum()):
            wanted &= np.isfinite(out).all(axis=(1, 2))
        off = np.full(rows.size, np.inf)
        off[wanted] = self._tested(rows, out, estimate, wanted.nonzero()[0], precision)
        return out, off

    def _compute(self, rows: np.ndarray, precision: int) -> np.ndarray:
        gram, columns, weights, edges = self[:4]
        if len(weights) == edges.size - 1 == 1 and gram.unstored is not gram:
            return gram.times(Lists.of(rows), Lists.of(columns), weights[0], precision).reshape(
                -1, 1, 1
            )
        return gram.backend.to_host(gram.sums(rows, columns, weights, edges, precision))

    def _noise(self, rows: np.ndarray, precision: int) -> np.ndarray:
        left, right = self.gram.rounding(precision)
        return noise(left.take(rows), right.take(self.columns), self.weights, self.edges)

    def _tested(
        self,
        rows: np.ndarray,
        sums: np.ndarray,
        estimate: np.ndarray,
        at: np.ndarray,
        precision: int,
    ) -> np.ndarray:
        """The noise of the rows `at`, after some have been compared with the host's float64.

        The estimate takes roundings to be independent, but equal values round alike: those of
        repeated rows, or all with a tiny γ. That is tested where it could pass the tolerance.
        """
        worst = estimate[at]
        aligned = worst * alignment(int(np.diff(self.edges).max()))
        at_risk, tried = np.flatnonzero(aligned > self.tolerance), []
        if at_risk.size:  # The noisiest too, which may be a small cluster of their own.
            noisiest = worst.argpartition(max(0, worst.size - PROBED // 3))[-PROBED // 3 :]
            tried += [at_risk[probed(at_risk.size)], noisiest]
        if self.checked and self.gram.backend.remote and at.size:
            tried.append(checking.sample_of(at.size, self.checked))
        if not tried:
            return worst
        some = at[np.unique(np.concatenate(tried))]
        off = self._deviation(rows[some], sums[some], precision)
        return aligned if (off > CHANCE_SHARE * estimate[some]).any() else worst

    def _deviation(self, rows: np.ndarray, sums: np.ndarray, precision: int) -> np.ndarray:
        """For each row, the most that its `sums` differ from the host's. A GPU's must agree."""
        gram, columns, weights, edges = self[:4]
        exact = checking.host_sums(gram, rows, columns, weights, edges, precision)
        off = np.abs(sums - exact).max(axis=(1, 2))
        harmless = checking.HARMLESS_SHARE * self.tolerance
        if gram.backend.remote and not (off <= harmless).all():
            left, right = gram.rounding(precision)
            sizes = left.magnitude[rows] * (np.abs(weights) @ right.magnitude[columns]).max()
            allowed = checking.most_rounding(
                gram, self._noise(rows, precision), columns.size, sizes
            )
            allowed = np.where(np.isfinite(exact).all(axis=(1, 2)), allowed, np.inf)
            what = "its scores differ from the host's"
            checking.require_agreement(gram.backend, what, off, np.fmax(allowed, harmless))
        return off
