"""Dot products and distances between a tile's rows and a packed strip of columns.

A strip is as many columns as fill one line of lanes (64 in float32). Packed, it is a *panel*:
the strip transposed, so that one load brings one feature of many columns.
"""

from typing import Any

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.formula import Op
from gpusvm.host.jit import subroutine
from gpusvm.host.lanes import absolute, count, load, load_line, multiply_add, repeated, store


@subroutine
def pack_dense(points: Points, columns: np.ndarray, panel: np.ndarray) -> None:
    """Lay the panel out as [vector][feature][lane], so that each vector's features are a run."""
    lanes, width, values = count(load(panel, 0)), points.width, points.values
    for first in range(0, columns.size, lanes):
        filled = min(lanes, columns.size - first)
        for feature in range(width):
            at = first * width + feature * lanes
            store(panel, at, repeated(0, load(panel, 0)))
            for lane in range(filled):
                source = columns[np.uint64(first + lane)] * width + feature
                panel[np.uint64(at + lane)] = values[np.uint64(source)]


@subroutine
def pack_sparse(points: Points, columns: np.ndarray, panel: np.ndarray, slots: np.ndarray) -> int:
    """Give each feature in use a line of the panel, noted in `slots`. Line 0 is all zeros."""
    zeros = repeated(0, load_line(panel, 0))
    store(panel, 0, zeros)
    lines = 1
    for lane in range(columns.size):
        for entry in range(points.starts[columns[lane]], points.starts[columns[lane] + 1]):
            feature = points.indices[entry]
            if slots[feature] == 0:
                slots[feature] = lines
                store(panel, lines * count(zeros), zeros)
                lines += 1
            panel[slots[feature] * count(zeros) + lane] = points.values[entry]
    return lines


@subroutine
def clear_slots(points: Points, columns: np.ndarray, slots: np.ndarray) -> None:
    for column in columns:
        for entry in range(points.starts[column], points.starts[column + 1]):
            slots[points.indices[entry]] = 0


def _six_rows_at_a_time(add_term: Any) -> Any:
    """Build the loop for one measure, given how it adds a term `(sum, x, z)`."""

    @subroutine
    def measure(
        values: np.ndarray,
        offsets: np.ndarray,
        rows: int,
        width: int,
        panel: np.ndarray,
        start: int,
        step: int,
        out: np.ndarray,
        at: int,
    ) -> None:
        zeros, line = repeated(0, load(panel, 0)), count(load_line(panel, 0))
        for row in range(0, rows, 6):
            a = b = c = d = e = f = zeros
            for feature in range(width):
                z = load(panel, start + feature * step)
                a = add_term(a, values[np.uint64(offsets[row] + feature)], z)
                b = add_term(b, values[np.uint64(offsets[row + 1] + feature)], z)
                c = add_term(c, values[np.uint64(offsets[row + 2] + feature)], z)
                d = add_term(d, values[np.uint64(offsets[row + 3] + feature)], z)
                e = add_term(e, values[np.uint64(offsets[row + 4] + feature)], z)
                f = add_term(f, values[np.uint64(offsets[row + 5] + feature)], z)
            store(out, at + row * line, a)
            store(out, at + (row + 1) * line, b)
            store(out, at + (row + 2) * line, c)
            store(out, at + (row + 3) * line, d)
            store(out, at + (row + 4) * line, e)
            store(out, at + (row + 5) * line, f)

    return measure


_dot = _six_rows_at_a_time(subroutine(lambda sum, x, z: multiply_add(x, z, sum)))
_squares = _six_rows_at_a_time(subroutine(lambda sum, x, z: multiply_add(x - z, x - z, sum)))
_absolutes = _six_rows_at_a_time(subroutine(lambda sum, x, z: sum + absolute(x - z)))


@subroutine
def measure_dense(
    op: int,
    values: np.ndarray,
    offsets: np.ndarray,
    rows: int,
    width: int,
    panel: np.ndarray,
    columns: int,
    by_lines: bool,
    out: np.ndarray,
    at: int,
) -> None:
    """Measure the rows that start at `offsets` (padded to a multiple of six) against a panel."""
    lanes, line = count(load(panel, 0)), count(load_line(panel, 0))
    for first in range(0, columns, lanes):
        start, step = (first, line) if by_lines else (first * width, lanes)
        if op == Op.DOT:
            _dot(values, offsets, rows, width, panel, start, step, out, at + first)
        elif op == Op.SQUARED_DISTANCE:
            _squares(values, offsets, rows, width, panel, start, step, out, at + first)
        else:
            _absolutes(values, offsets, rows, width, panel, start, step, out, at + first)


@subroutine
def dot_sparse(
    points: Points, rows: np.ndarray, panel: np.ndarray, slots: np.ndarray, out: np.ndarray, at: int
) -> None:
    zeros = repeated(0, load_line(panel, 0))
    for row in range(rows.size):
        sums = zeros
        for entry in range(points.starts[rows[row]], points.starts[rows[row] + 1]):
            slot = slots[np.uint32(points.indices[np.uint64(entry)])]
            z = load_line(panel, slot * count(zeros))
            sums = multiply_add(points.values[np.uint64(entry)], z, sums)
        store(out, at + row * count(zeros), sums)


@subroutine
def spell_out(
    op: int, points: Points, rows: np.ndarray, slots: np.ndarray, lines: int, out: np.ndarray
) -> None:
    """Write sparse rows densely over the panel's features, for a distance by differences.

    The features that the panel lacks become one entry of the same norm, facing its zero line.
    """
    for at in range(rows.size * lines):
        out[at] = 0
    for row in range(rows.size):
        rest = 0.0
        for entry in range(points.starts[rows[row]], points.starts[rows[row] + 1]):
            slot, value = slots[points.indices[entry]], points.values[entry]
            out[row * lines + slot] = value
            if slot == 0:
                rest += abs(value) if op == Op.MANHATTAN else value * value
        out[row * lines] = rest if op == Op.MANHATTAN else np.sqrt(rest)
