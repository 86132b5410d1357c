"""Kernel values tile by tile: measured, mapped and used while still in the first-level cache."""

from typing import Any

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.backends.cpu import maps, measures, weighing
from gpusvm.formula import Op, Program
from gpusvm.host.jit import compiled, keep_compact, subroutine
from gpusvm.host.lanes import (
    CACHE_LINE,
    LINE_BYTES,
    SQUARE,
    copy_cache_line,
    count,
    first_aligned,
    load_line,
    peek,
    pointer,
    prefetch_to_write,
    store,
    stream_cache_line,
    transpose,
)

#: 12 KB a step, which the first-level cache has room for. A multiple of 6, and of a cache line.
TILE_ROWS = 48

#: As `strides`, asks for each segment of the columns against itself: square blocks, end to end.
DIAGONAL = (-1, -1)

_NO_WEIGHTS, _NO_SUMS = np.empty((0, 0)), np.empty((0, 0, 0))


def sweep(
    program: Program,
    left: Points,
    rows: np.ndarray,
    right: Points,
    columns: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray = _NO_WEIGHTS,
    sums: np.ndarray = _NO_SUMS,
    block: np.ndarray | None = None,
    strides: tuple[int, int] = (0, 0),
    streaming: bool = False,
) -> None:
    """Add the weighted sums of `Backend.times` to `sums`, or write values to the flat `block`.

    `strides` has the length of the block's rows for writing as it is, and transposed; 0 for not at
    all. With both, the columns are the first of the rows, and only one triangle is computed.
    `streaming` writes past the caches; every row of the block must then start a cache line.
    """
    dtype, lines, features = left.values.dtype, right.width, 0
    line = LINE_BYTES // dtype.itemsize
    if right.starts.size:  # A sparse panel has a line for each feature that its strip uses.
        entries = right.starts[1:][columns] - right.starts[columns]
        lines = min(lines, line * int(entries.max(initial=0))) + 1
        features = right.width + lines + 1
    # Made here, where zeros cost nothing until they are touched.
    slots, strip_weights = np.zeros(features, np.int32), weighing.room_for(len(weights), line)
    room = np.empty((lines + program.size * (TILE_ROWS + 1) + TILE_ROWS + 1) * line, dtype)
    block = room[:0] if block is None else block
    _sweep(
        program,
        left,
        rows,
        right,
        columns,
        edges,
        weights,
        sums,
        block,
        strides,
        streaming,
        room,
        slots,
        strip_weights,
    )


@compiled
def _sweep(
    program: Program,
    left: Points,
    rows: np.ndarray,
    right: Points,
    columns: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    block: np.ndarray,
    strides: tuple[int, int],
    streaming: bool,
    room: np.ndarray,
    slots: np.ndarray,
    strip_weights: np.ndarray,
) -> None:
    keep_compact()
    # The room holds a transposed tile; for each step a tile and a line of column terms; the panel.
    line, sparse = count(load_line(room, 0)), left.starts.size > 0
    turned, area = room[first_aligned(room) :], TILE_ROWS * line
    tiles = turned[area:]
    column_terms = tiles[program.size * area :]
    panel, result = column_terms[program.size * line :], (program.size - 1) * area

    diagonal, done = strides == DIAGONAL, 0
    for segment in range(edges.size - 1):
        origin = edges[segment] if diagonal else 0
        if diagonal:
            block, rows = block[done:], columns[origin : edges[segment + 1]]
            strides, done = (rows.size, rows.size), rows.size * rows.size
        for first in range(edges[segment], edges[segment + 1], line):
            strip = columns[first : min(first + line, edges[segment + 1])]
            if sparse:
                measures.pack_sparse(right, strip, panel, slots)
            else:
                measures.pack_dense(right, strip, panel)
            _pack_terms(program, right, strip, column_terms)
            weighing.pack_weights(weights, first, strip.size, line, strip_weights)

            highest = first - origin if strides[0] and strides[1] else 0
            for top in range(highest, rows.size, TILE_ROWS):
                tile = rows[top : top + TILE_ROWS]
                shape = tile.size, strip.size
                for position in range(program.size):
                    step = program[position]
                    a, b, out = step.a * area, step.b * area, position * area
                    if step.op > Op.EXPAND:
                        maps.apply_map(step, tiles, a, b, out, tile.size * line)
                    elif step.op > Op.MANHATTAN:
                        terms = load_line(column_terms, position * line)
                        maps.apply_row_terms(step, left, tile, terms, tiles, a, out)
                    elif not sparse:
                        measures.measure_dense(step.op, left, rows[top:], panel, shape, tiles, out)
                    elif step.op == Op.DOT:
                        measures.dot_sparse(left, tile, panel, slots, tiles, out)
                    else:
                        if top == highest:
                            measures.list_features(slots, right.width)
                        measures.distance_sparse(step.op, left, tile, panel, slots, tiles, out)
                values = tiles[result:]
                if strides[0]:
                    corner = pointer(block, top * strides[0] + first - origin)
                    ahead = TILE_ROWS * strides[0]
                    _copy(values, line, shape, corner, strides[0], ahead, streaming)
                if strides[1]:
                    _transpose(values, shape, turned)
                    corner = pointer(block, (first - origin) * strides[1] + top)
                    swapped = strip.size, tile.size
                    _copy(turned, TILE_ROWS, swapped, corner, strides[1], TILE_ROWS, streaming)
                if len(weights) >= weighing.MANY_SUMS:
                    weighing.add_many_sums(values, shape, strip_weights, sums[top:], segment)
                elif len(weights):
                    weighing.add_few_sums(values, shape, strip_weights, sums[top:], segment)
            if sparse:
                measures.clear_slots(right, strip, slots)


@subroutine
def _pack_terms(
    program: Program, points: Points, strip: np.ndarray, column_terms: np.ndarray
) -> None:
    """Gather the strip's norms and factors into whole lines."""
    keep_compact()
    line = count(load_line(column_terms, 0))
    for lane in range(line):
        column = peek(strip, min(lane, strip.size - 1))
        for position in range(program.size):
            step, at = program[position], position * line + lane
            if step.op == Op.EXPAND:
                store(column_terms, at, peek(points.norms, column))
            elif step.op == Op.FACTOR:
                store(column_terms, at, points.factors[step.number, column])


@subroutine
def _transpose(tile: np.ndarray, shape: tuple[int, int], out: np.ndarray) -> None:
    """Into rows of TILE_ROWS. Whole squares are turned, whatever lies beyond the `shape`."""
    keep_compact()
    line = count(load_line(tile, 0))
    for left in range(0, shape[1], SQUARE):
        for top in range(0, shape[0], SQUARE):
            transpose(tile, top * line + left, line, out, left * TILE_ROWS + top, TILE_ROWS)


@subroutine
def _copy(
    tile: np.ndarray,
    tile_stride: int,
    shape: tuple[int, int],
    out: Any,
    stride: int,
    ahead: int,
    streaming: bool,
) -> None:
    """`ahead` is how much further from the pointer `out` the next tile will go."""
    keep_compact()
    rows, columns = shape
    lanes = CACHE_LINE * count(load_line(tile, 0)) // LINE_BYTES
    whole = columns - columns % lanes
    for row in range(rows):
        source, target = row * tile_stride, row * stride
        if streaming:
            for column in range(0, whole, lanes):
                stream_cache_line(tile, source + column, out, target + column)
        else:
            prefetch_to_write(out, target + ahead)  # The processor sees no pattern here.
            for column in range(0, whole, lanes):
                copy_cache_line(tile, source + column, out, target + column)
        for column in range(whole, columns):
            store(out, target + column, peek(tile, source + column))
