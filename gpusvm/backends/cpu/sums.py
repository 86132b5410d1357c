"""Loops that compute no kernel value: over stored rows, and over the data itself."""

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.lanes import count, load, load_like, multiply_add, repeated, store, total, widen

#: Positions that fill less than this share of their span are picked out one by one.
STREAMED_SHARE = 0.25


@compiled
def add_rows(
    matrix: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    positions: np.ndarray,
    out: np.ndarray,
) -> None:
    """See `Backend.add_rows`. Both ways of reading do the same arithmetic."""
    if positions.size == 0:
        return
    width, lanes = matrix.shape[1], count(load(matrix, 0))
    span = -((positions[0] - positions[-1] - 1) // lanes) * lanes
    if span <= width and positions.size > STREAMED_SHARE * span:
        first = min(positions[0], width - span)
        sums = np.zeros(span)
        for at in range(positions.size):
            sums[positions[at] - first] = out[at]
        for row in range(slots.size):
            _add_multiple(matrix, slots[row] * width + first, weights[row], sums)
        for at in range(positions.size):
            out[at] = sums[positions[at] - first]
    else:
        span = -(-positions.size // lanes) * lanes
        sums, picked = np.zeros(span), np.zeros(span, matrix.dtype)
        for at in range(positions.size):
            sums[at] = out[at]
        for row in range(slots.size):
            for at in range(positions.size):
                picked[at] = matrix[np.uint64(slots[row]), np.uint64(positions[at])]
            _add_multiple(picked, 0, weights[row], sums)
        for at in range(positions.size):
            out[at] = sums[at]


@subroutine
def _add_multiple(values: np.ndarray, start: int, weight: float, sums: np.ndarray) -> None:
    for at in range(0, sums.size, count(load(values, 0))):
        wide = widen(load(values, start + at))
        store(sums, at, multiply_add(wide, weight, load_like(sums, at, wide)))


@compiled
def pick(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for row in range(rows.size):
        for column in range(columns.size):
            out[row, column] = matrix[np.uint64(rows[row]), np.uint64(columns[column])]


@compiled
def combine(points: Points, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add `points[rows].T @ weights` to `out`."""
    for at in range(rows.size):
        row, weight = rows[at], weights[at]
        if points.starts.size:
            for entry in range(points.starts[row], points.starts[row + 1]):
                out[points.indices[entry]] += weight * points.values[entry]
        else:
            for feature in range(points.width):
                out[feature] += weight * points.values[np.uint64(row * points.width + feature)]


@compiled
def project(points: Points, rows: np.ndarray, direction: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `points[rows] @ direction`."""
    values, width, lanes = points.values, points.width, count(load(direction, 0))
    whole = width - width % lanes
    for at in range(rows.size):
        row, dot = rows[at], 0.0
        if points.starts.size:
            for entry in range(points.starts[row], points.starts[row + 1]):
                feature = np.uint32(points.indices[np.uint64(entry)])
                dot += values[np.uint64(entry)] * direction[feature]
        else:
            if whole:
                partial = repeated(0, load(direction, 0))
                for feature in range(0, whole, lanes):
                    x = load(values, row * width + feature)
                    partial = multiply_add(x, load(direction, feature), partial)
                dot = total(partial)
            for feature in range(whole, width):
                dot += values[np.uint64(row * width + feature)] * direction[np.uint64(feature)]
        out[at] = dot
