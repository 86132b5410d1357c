"""Kernel values tile by tile: measured, mapped and used while still in the first-level cache."""

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.backends.cpu import maps, measures
from gpusvm.formula import Op, Program
from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.lanes import (
    LINE_BYTES,
    count,
    load,
    load_like,
    load_line,
    multiply_add,
    repeated,
    store,
    total,
    widen,
)

#: 6 KB a step, so that a kernel's steps and a narrow panel fit in 32 KB. A multiple of six.
TILE_ROWS = 24

_NO_WEIGHTS, _NO_SUMS = np.empty((0, 0)), np.empty((0, 0, 0))


def fill(
    program: Program,
    left: Points,
    rows: np.ndarray,
    right: Points,
    columns: np.ndarray,
    edges: np.ndarray,
    out: np.ndarray,
    row_stride: int,
    column_stride: int,
) -> None:
    """Write the value of row i and column j to `out[i * row_stride + j * column_stride]`."""
    sides = (left, rows, right, columns, edges, _slots(right))
    _sweep(program, *sides, _NO_WEIGHTS, _NO_SUMS, out, row_stride, column_stride)


def add(
    program: Program,
    left: Points,
    rows: np.ndarray,
    right: Points,
    columns: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the weighted sums of `Backend.times` to `sums`."""
    sides = (left, rows, right, columns, edges, _slots(right))
    _sweep(program, *sides, weights, sums, np.empty(0, left.values.dtype), 0, 0)


def _slots(points: Points) -> np.ndarray:
    # Made here because NumPy's zeros cost nothing until they are touched, unlike Numba's.
    return np.zeros(points.width if points.starts.size else 0, np.int32)


@compiled
def _sweep(
    program: Program,
    left: Points,
    rows: np.ndarray,
    right: Points,
    columns: np.ndarray,
    edges: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    block: np.ndarray,
    row_stride: int,
    column_stride: int,
) -> None:
    line, sparse = LINE_BYTES // block.itemsize, left.starts.size > 0
    lines = _most_panel_lines(right, columns, line) if sparse else right.width
    panel = _aligned(lines + 1, block)
    tiles = _aligned(program.size * TILE_ROWS, block)
    column_terms = _aligned(program.size, block)
    spelled = np.empty(TILE_ROWS * lines if sparse else 0, block.dtype)
    offsets = np.empty(TILE_ROWS, np.int64)
    strip_weights = np.empty(weights.shape[0] * line, np.float64)
    result = (program.size - 1) * TILE_ROWS * line

    for segment in range(edges.size - 1):
        for first in range(edges[segment], edges[segment + 1], line):
            strip = columns[first : min(first + line, edges[segment + 1])]
            if sparse:
                lines = measures.pack_sparse(right, strip, panel, slots)
            else:
                measures.pack_dense(right, strip, panel)
            _pack_numbers(program, right, strip, column_terms, weights, first, strip_weights)

            for top in range(0, rows.size, TILE_ROWS):
                tile = rows[top : top + TILE_ROWS]
                for position in range(program.size):
                    step = program[position]
                    a, b = step.a * TILE_ROWS * line, step.b * TILE_ROWS * line
                    out = position * TILE_ROWS * line
                    if step.op > Op.EXPAND:
                        maps.apply_map(step, tiles, a, b, out, tile.size * line)
                    elif step.op > Op.MANHATTAN:
                        at = position * line
                        maps.apply_row_terms(step, left, tile, column_terms, at, tiles, a, out)
                    elif sparse and step.op == Op.DOT:
                        measures.dot_sparse(left, tile, panel, slots, tiles, out)
                    else:
                        values = left.values
                        if sparse:
                            measures.spell_out(step.op, left, tile, slots, lines, spelled)
                            values = spelled
                        for row in range(TILE_ROWS):
                            real = min(row, tile.size - 1)
                            offsets[row] = (real if sparse else tile[real]) * lines
                        shape = (tile.size, lines, panel, strip.size, sparse)
                        measures.measure_dense(step.op, values, offsets, *shape, tiles, out)

                if block.size:
                    at = top * row_stride + first * column_stride
                    _copy(
                        tiles, result, tile.size, strip.size, block, at, row_stride, column_stride
                    )
                else:
                    _add(tiles, result, tile.size, strip.size, strip_weights, sums, top, segment)
            if sparse:
                measures.clear_slots(right, strip, slots)


@subroutine
def _aligned(lines: int, like: np.ndarray) -> np.ndarray:
    """Room for `lines` lines, starting where a cache line does."""
    room = np.empty((lines + 1) * LINE_BYTES // like.itemsize, like.dtype)
    return room[(-np.int64(room.ctypes.data) & 63) // like.itemsize :]


@subroutine
def _most_panel_lines(points: Points, columns: np.ndarray, line: int) -> int:
    """The most entries in any `line` consecutive columns, or the width if less, and one."""
    most = entries = 0
    for at in range(columns.size):
        entries += points.starts[columns[at] + 1] - points.starts[columns[at]]
        if at >= line:
            entries -= points.starts[columns[at - line] + 1] - points.starts[columns[at - line]]
        most = max(most, entries)
    return min(most, points.width) + 1


@subroutine
def _pack_numbers(
    program: Program,
    points: Points,
    strip: np.ndarray,
    column_terms: np.ndarray,
    weights: np.ndarray,
    first: int,
    strip_weights: np.ndarray,
) -> None:
    """Gather the strip's norms, factors and weights into whole lines."""
    line = count(load_line(column_terms, 0))
    for position in range(program.size):
        step = program[position]
        for lane in range(line):
            column = strip[min(lane, strip.size - 1)]
            if step.op == Op.EXPAND:
                column_terms[position * line + lane] = points.norms[column]
            elif step.op == Op.FACTOR:
                column_terms[position * line + lane] = points.factors[step.number, column]
    for which in range(weights.shape[0]):
        for lane in range(line):
            weight = weights[which, first + lane] if lane < strip.size else 0.0
            strip_weights[which * line + lane] = weight


@subroutine
def _copy(
    tiles: np.ndarray,
    source: int,
    rows: int,
    columns: int,
    out: np.ndarray,
    at: int,
    row_stride: int,
    column_stride: int,
) -> None:
    line = count(load_line(tiles, 0))
    if column_stride == 1 and columns == line:
        for row in range(rows):
            store(out, at + row * row_stride, load_line(tiles, source + row * line))
    else:
        for column in range(columns):
            for row in range(rows):
                target = np.uint64(at + row * row_stride + column * column_stride)
                out[target] = tiles[np.uint64(source + row * line + column)]


@subroutine
def _add(
    tiles: np.ndarray,
    source: int,
    rows: int,
    columns: int,
    weights: np.ndarray,
    sums: np.ndarray,
    top: int,
    segment: int,
) -> None:
    zeros = repeated(0, widen(load(tiles, 0)))
    line = count(load_line(tiles, 0))
    for which in range(sums.shape[2]):
        for row in range(rows):
            partial = zeros
            for first in range(0, line, count(zeros)):
                if first < columns:  # A vector past the strip's end was never measured.
                    values = widen(load(tiles, source + row * line + first))
                    factors = load_like(weights, which * line + first, values)
                    partial = multiply_add(values, factors, partial)
            sums[top + row, segment, which] += total(partial)
