"""Dot products and distances between a tile's rows and a packed strip of columns.

A strip is as many columns as fill one line of lanes (64 in float32). Packed, it is a *panel*:
the strip transposed, so that one load brings one feature of many columns.
"""

from typing import Any

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.formula import Op
from gpusvm.host.jit import keep_compact, subroutine
from gpusvm.host.lanes import (
    absolute,
    add_pair_products,
    count,
    from_integer_bits,
    load,
    load_line,
    multiply_add,
    peek,
    prefetch,
    repeated,
    store,
)

#: Features that are packed together, so that their part of the panel stays in the cache.
PACKED_FEATURES = 128


@subroutine
def pack_dense(points: Points, columns: np.ndarray, panel: np.ndarray) -> None:
    """Lay the panel out as [vector][feature][lane], so that each vector's features are a run."""
    keep_compact()
    lanes, width, values = count(load(panel, 0)), points.width, points.values
    for first in range(0, columns.size, lanes):
        for start in range(0, width, PACKED_FEATURES):
            stop = min(start + PACKED_FEATURES, width)
            for lane in range(lanes):  # Lanes past the strip's end repeat its last column.
                source = peek(columns, min(first + lane, columns.size - 1)) * width
                for feature in range(start, stop):
                    at = first * width + feature * lanes + lane
                    store(panel, at, peek(values, source + feature))


@subroutine
def pack_sparse(points: Points, columns: np.ndarray, panel: np.ndarray, slots: np.ndarray) -> None:
    """Give each feature in use a line of the panel, noted in `slots`. Line 0 is all zeros."""
    zeros = repeated(0, load_line(panel, 0))
    store(panel, 0, zeros)
    lines = 1
    for lane in range(columns.size):
        for entry in range(points.starts[columns[lane]], points.starts[columns[lane] + 1]):
            feature = peek(points.indices, entry)
            if peek(slots, feature) == 0:
                store(slots, feature, lines)
                store(panel, lines * count(zeros), zeros)
                lines += 1
            store(panel, peek(slots, feature) * count(zeros) + lane, peek(points.values, entry))


@subroutine
def clear_slots(points: Points, columns: np.ndarray, slots: np.ndarray) -> None:
    for column in columns:
        for entry in range(points.starts[column], points.starts[column + 1]):
            store(slots, peek(points.indices, entry), 0)


@subroutine
def _add_term(op: int, sums: Any, x: float, z: Any) -> Any:
    if op == Op.DOT:
        return multiply_add(x, z, sums)
    if op == Op.INTEGER_DOT:
        return add_pair_products(x, z, sums)
    difference = x - z
    if op == Op.SQUARED_DISTANCE:
        return multiply_add(difference, difference, sums)
    return sums + absolute(difference)


@subroutine
def _six_rows_at_a_time(
    op: int,
    points: Points,
    rows: np.ndarray,
    panel: np.ndarray,
    shape: tuple[int, int],
    out: np.ndarray,
    at: int,
) -> None:
    """Six rows against one vector of columns: each load of the panel serves six terms."""
    zeros, line = repeated(0, load(panel, 0)), count(load_line(panel, 0))
    values, width, last = points.values, points.width, rows.size - 1
    for row in range(0, shape[0], 6):
        at_a, at_b = peek(rows, row) * width, peek(rows, min(row + 1, last)) * width
        at_c, at_d = peek(rows, min(row + 2, last)) * width, peek(rows, min(row + 3, last)) * width
        at_e, at_f = peek(rows, min(row + 4, last)) * width, peek(rows, min(row + 5, last)) * width
        for first in range(0, shape[1], count(zeros)):
            a = b = c = d = e = f = zeros
            # The next six rows may be anywhere in memory. Each pass sends for three of them.
            ahead = row + 6 + 3 * (first // count(zeros) & 1)
            at_x, at_y = (
                peek(rows, min(ahead, last)) * width,
                peek(rows, min(ahead + 1, last)) * width,
            )
            at_z = peek(rows, min(ahead + 2, last)) * width
            for feature in range(width):
                if op == Op.DOT or op == Op.INTEGER_DOT:  # Wide rows mostly come this way.
                    prefetch(values, at_x + feature)
                    prefetch(values, at_y + feature)
                    prefetch(values, at_z + feature)
                z = load(panel, first * width + feature * count(zeros))
                a = _add_term(op, a, peek(values, at_a + feature), z)
                b = _add_term(op, b, peek(values, at_b + feature), z)
                c = _add_term(op, c, peek(values, at_c + feature), z)
                d = _add_term(op, d, peek(values, at_d + feature), z)
                e = _add_term(op, e, peek(values, at_e + feature), z)
                f = _add_term(op, f, peek(values, at_f + feature), z)
            target = at + row * line + first
            store(out, target, a)
            store(out, target + line, b)
            store(out, target + 2 * line, c)
            store(out, target + 3 * line, d)
            store(out, target + 4 * line, e)
            store(out, target + 5 * line, f)


@subroutine
def measure_dense(
    op: int,
    points: Points,
    rows: np.ndarray,
    panel: np.ndarray,
    shape: tuple[int, int],
    out: np.ndarray,
    at: int,
) -> None:
    """Measure a tile of this `shape`, which has the first of the `rows`."""
    keep_compact()
    # Each call has a constant operation, so its inlined loop has no branch.
    if op == Op.DOT:
        _six_rows_at_a_time(Op.DOT.value, points, rows, panel, shape, out, at)
    elif op == Op.INTEGER_DOT:
        _six_rows_at_a_time(Op.INTEGER_DOT.value, points, rows, panel, shape, out, at)
        for k in range(at, at + shape[0] * count(load_line(out, 0)), count(load(out, 0))):
            store(out, k, from_integer_bits(load(out, k)))
    elif op == Op.SQUARED_DISTANCE:
        _six_rows_at_a_time(Op.SQUARED_DISTANCE.value, points, rows, panel, shape, out, at)
    else:
        _six_rows_at_a_time(Op.MANHATTAN.value, points, rows, panel, shape, out, at)


@subroutine
def dot_sparse(
    points: Points, rows: np.ndarray, panel: np.ndarray, slots: np.ndarray, out: np.ndarray, at: int
) -> None:
    zeros = repeated(0, load_line(panel, 0))
    for row in range(rows.size):
        sums = zeros
        for entry in range(points.starts[rows[row]], points.starts[rows[row] + 1]):
            slot = peek(slots, peek(points.indices, entry))
            z = load_line(panel, slot * count(zeros))
            sums = multiply_add(peek(points.values, entry), z, sums)
        store(out, at + row * count(zeros), sums)


@subroutine
def list_features(slots: np.ndarray, width: int) -> None:
    """After the slots, list the panel's features in order, and then `width`, which has no line."""
    at = width + 1
    for feature in range(width + 1):
        store(slots, at, feature)
        at += peek(slots, feature) != 0


@subroutine
def distance_sparse(
    op: int,
    points: Points,
    rows: np.ndarray,
    panel: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    at: int,
) -> None:
    """Direct differences, by merging each row with the listed features.

    Terms come in the features' order, so a value does not depend on the rest of the strip.
    """
    zeros, width = repeated(0, load_line(panel, 0)), points.width
    for row in range(rows.size):
        entry, end = points.starts[rows[row]], points.starts[rows[row] + 1]
        sums, listed = zeros, width + 1
        while True:
            own = peek(points.indices, entry) if entry < end else width
            feature = min(own, peek(slots, listed))
            if feature == width:
                break
            z = load_line(panel, peek(slots, feature) * count(zeros))
            x = peek(points.values, entry) if own == feature else out.dtype.type(0)
            sums = _add_term(op, sums, x, z)
            entry, listed = entry + (own == feature), listed + (peek(slots, listed) == feature)
        store(out, at + row * count(zeros), sums)
