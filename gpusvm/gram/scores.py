"""Weighted sums of kernel values to a given accuracy, each row on the lowest rung that has it."""

import itertools
import math

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment, noise
from gpusvm.host.pool import strips

#: The rows that test an estimate, and the share of it that chance hardly reaches.
PROBED, CHANCE_SHARE = 12, 0.5
#: Their values that are held at once.
PROBED_VALUES = 2**20
_GOLDEN_PLACES = np.arange(PROBED) * (5**0.5 - 1) / 2 % 1


def probed(count: int) -> np.ndarray:
    """Which of `count` rows to try: spread over all of them, with no period."""
    return np.arange(count) if count <= PROBED else (_GOLDEN_PLACES * count).astype(np.int64)


def sums_noise(
    gram: Gram,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    tolerance: float,
    rung: int,
) -> np.ndarray:
    """For each row, how far the worst of its `gram.sums` may be off, below the top rung.

    The estimate takes roundings to be independent, but equal values round alike: those of
    repeated rows, or all with a tiny γ. Where that could pass `tolerance`, some rows are tried.
    """
    left, right = gram.rounding(rung)
    worst = noise(left.take(rows), right.take(columns), weights, edges)
    aligned = worst * alignment(int(np.diff(edges).max()))
    at_risk = np.flatnonzero(aligned > tolerance)
    if not at_risk.size:
        return worst
    # The noisiest too, which may be a small cluster of their own.
    noisiest = worst.argpartition(max(0, worst.size - PROBED // 3))[-PROBED // 3 :]
    tried = np.append(at_risk[probed(at_risk.size)], noisiest)
    off = _deviation(gram, rows[tried], columns, weights, edges, rung)
    return aligned if (off > CHANCE_SHARE * worst[tried]).any() else worst


def _deviation(
    gram: Gram,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    rung: int,
) -> np.ndarray:
    """For a few rows, the most that a sum differs on the next rung. `sums` would be slower."""
    off = np.zeros((edges.size - 1, len(weights), rows.size))
    for strip in strips(columns.size, rows.size, PROBED_VALUES):
        rough, fine = (gram.block(rows, columns[strip], at) for at in (rung, rung + 1))
        values, factors = gram.backend.to_host(rough - fine), weights[:, strip]
        for segment, ends in enumerate(itertools.pairwise((edges - strip.start).clip(0))):
            span = slice(*ends)
            off[segment] += np.einsum("tj,ij->ti", factors[:, span], values[:, span])
    return np.abs(off).max(axis=(0, 1))


def accurate_sums(
    gram: Gram,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    tolerance: float,
    rung: int = 0,
) -> np.ndarray:
    """`gram.sums` on the host, each within `tolerance` of its float64 value, from `rung` up."""

    def compute(rows: np.ndarray, rung: int) -> np.ndarray:
        if len(weights) == edges.size - 1 == 1:  # A single product can use stored values.
            sums = gram.times(gram.select(rows), columns, weights[0], rung).reshape(-1, 1, 1)
        else:
            sums = gram.sums(gram.select(rows), columns, weights, edges, rung)
        return gram.backend.to_host(sums)

    if rung == gram.rungs - 1 or tolerance == math.inf:
        return compute(rows, rung)
    sure = sums_noise(gram, rows, columns, weights, edges, tolerance, rung) <= tolerance
    if sure.all():
        return compute(rows, rung)
    out = np.empty((rows.size, edges.size - 1, len(weights)))
    out[sure] = compute(rows[sure], rung)
    out[~sure] = accurate_sums(gram, rows[~sure], columns, weights, edges, tolerance, rung + 1)
    return out
