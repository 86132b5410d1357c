"""Weighted sums of kernel values to a given accuracy, each row on the lowest rung that has it."""

import itertools
import math

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import noise


def sums_noise(
    gram: Gram,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    rung: int,
) -> np.ndarray:
    """For each row, how far the worst of its `gram.sums` may be off."""
    left, right = gram.rounding(rung)
    left, worst = left.take(rows), np.zeros(rows.size)
    for start, stop in itertools.pairwise(edges):
        worst = np.maximum(
            worst, noise(left, right.take(columns[start:stop]), weights[:, start:stop])
        )
    return worst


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
    sure = sums_noise(gram, rows, columns, weights, edges, rung) <= tolerance
    if sure.all():
        return compute(rows, rung)
    out = np.empty((rows.size, edges.size - 1, len(weights)))
    out[sure] = compute(rows[sure], rung)
    out[~sure] = accurate_sums(gram, rows[~sure], columns, weights, edges, tolerance, rung + 1)
    return out
