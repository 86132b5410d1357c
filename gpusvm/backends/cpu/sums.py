"""Loops that compute no kernel value: over stored rows, and over the data itself."""

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.host.jit import compiled, keep_compact
from gpusvm.host.lanes import (
    VECTOR_BYTES,
    count,
    load,
    load_like,
    multiply_add,
    peek,
    pointer,
    prefetch,
    repeated,
    store,
    total,
    widen,
)
from gpusvm.host.streams import add_whole_rows

#: Positions that fill less than this share of their span are picked out one by one.
STREAMED_SHARE = 0.125
#: Their values are prefetched this many rows ahead.
ROWS_AHEAD = 4


def add_rows(
    matrix: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    positions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Do `out[i] += weights[j] * matrix[slots[j], positions[i]]` for each j in turn."""
    if positions.size:
        room = int(positions.size / STREAMED_SHARE) + VECTOR_BYTES
        _add_rows(
            matrix, slots, weights, positions, out, np.zeros(room), np.zeros(room, matrix.dtype)
        )


@compiled
def _add_rows(
    matrix: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    positions: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
    picked: np.ndarray,
) -> None:
    """Stream the whole vectors of a row if the positions fill them well, and pick the rest.

    Both ways of reading do the same arithmetic.
    """
    keep_compact()
    width, lanes, streamed = matrix.shape[1], count(load(matrix, 0)), 0
    span = min(-((positions[0] - positions[-1] - 1) // lanes), width // lanes) * lanes
    first = min(positions[0], width - span)
    if positions.size > STREAMED_SHARE * span:
        for position in positions:
            streamed += position < first + span
        for at in range(streamed):
            sums[positions[at] - first] = out[at]
        add_whole_rows(matrix, slots, weights, first, span, sums)
        for at in range(streamed):
            out[at] = sums[positions[at] - first]

    left, positions, out = positions.size - streamed, positions[streamed:], out[streamed:]
    for at in range(left):
        sums[at] = out[at]
    for row in range(slots.size if left else 0):
        start, ahead = slots[row] * width, slots[min(row + ROWS_AHEAD, slots.size - 1)] * width
        for at in range(left):
            prefetch(matrix, ahead + peek(positions, at))
            store(picked, at, peek(matrix, start + peek(positions, at)))
        for at in range(0, left, lanes):
            wide = widen(load(picked, at))
            store(sums, at, multiply_add(wide, peek(weights, row), load_like(sums, at, wide)))
    for at in range(left):
        out[at] = sums[at]


@compiled
def pick(
    matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray, starts: np.ndarray
) -> None:
    """Write each row's values from its place in `starts` on.

    Four rows go together, which keeps more of memory's reads in flight. Columns are often
    consecutive, as those of a class, and are then copied as vectors.
    """
    keep_compact()
    lanes, width, last = count(load(matrix, 0)), matrix.shape[1], rows.size - 1
    for i in range(0, rows.size, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, to_a = pointer(matrix, rows[i] * width), pointer(out, starts[i])
        b, to_b = pointer(matrix, rows[j] * width), pointer(out, starts[j])
        c, to_c = pointer(matrix, rows[k] * width), pointer(out, starts[k])
        d, to_d = pointer(matrix, rows[m] * width), pointer(out, starts[m])
        for first in range(0, columns.size, lanes):
            column, stop, run = peek(columns, first), min(first + lanes, columns.size), 1
            if peek(columns, stop - 1) == column + lanes - 1:
                for at in range(first + 1, stop):
                    run += peek(columns, at) == column + at - first
            if run == lanes:
                store(to_a, first, load(a, column))
                store(to_b, first, load(b, column))
                store(to_c, first, load(c, column))
                store(to_d, first, load(d, column))
                continue
            for at in range(first, stop):
                column = peek(columns, at)
                store(to_a, at, peek(a, column))
                store(to_b, at, peek(b, column))
                store(to_c, at, peek(c, column))
                store(to_d, at, peek(d, column))


@compiled
def pick_blocks(
    matrix: np.ndarray, rows: np.ndarray, sides: np.ndarray, out: np.ndarray, starts: np.ndarray
) -> None:
    first = 0
    for side in sides:
        some = rows[first : first + side]
        pick(matrix, some, some, out, starts[first:])
        first += side


@compiled
def combine(points: Points, rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add `points[rows].T @ weights` to `out`, in two rows: the sums, and what rounding took.

    The classes' terms nearly cancel, so a plain sum would lose a few digits of w.
    """
    sparse, width = points.starts.size > 0, points.width
    for at in range(rows.size):
        row = rows[at]
        start = points.starts[row] if sparse else row * width
        for entry in range(start, points.starts[row + 1] if sparse else start + width):
            feature = peek(points.indices, entry) if sparse else entry - start
            before, term = peek(out, feature), weights[at] * peek(points.values, entry)
            after = before + term
            taken = after - before
            lost = (before - (after - taken)) + (term - taken)
            store(out, feature, after)
            store(out, width + feature, peek(out, width + feature) + lost)


@compiled
def project(points: Points, rows: np.ndarray, direction: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `points[rows] @ direction`."""
    values, width, lanes = points.values, points.width, count(load(direction, 0))
    whole = width - width % lanes
    for at in range(rows.size):
        row, dot = rows[at], 0.0
        if points.starts.size:
            for entry in range(points.starts[row], points.starts[row + 1]):
                dot += peek(values, entry) * peek(direction, peek(points.indices, entry))
        else:
            if whole:
                partial = repeated(0, load(direction, 0))
                for feature in range(0, whole, lanes):
                    x = load(values, row * width + feature)
                    partial = multiply_add(x, load(direction, feature), partial)
                dot = total(partial)
            for feature in range(whole, width):
                dot += peek(values, row * width + feature) * peek(direction, feature)
        out[at] = dot
