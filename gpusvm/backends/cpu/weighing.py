"""Weighted sums of a tile's values, in float64.

A few sums run along the tile's rows. Many, as for the pairs of many classes, lie side by side in
a vector instead, which spares adding up its lanes.
"""

import numpy as np

from gpusvm.host.jit import keep_compact, subroutine
from gpusvm.host.lanes import (
    VECTOR_BYTES,
    count,
    load,
    load_like,
    load_line,
    multiply_add,
    peek,
    repeated,
    store,
    total,
    widen,
)

LANES = VECTOR_BYTES // 8
#: So many sums fill enough of a vector.
MANY_SUMS = LANES // 2


def room_for(sums: int, line: int) -> np.ndarray:
    """Memory for a strip's weights, six rows of values, and a vector of sums."""
    return np.zeros((sums + LANES + 6) * line + LANES)


@subroutine
def pack_weights(weights: np.ndarray, first: int, columns: int, line: int, out: np.ndarray) -> None:
    """Lay a strip's weights out: as [sum][column], or if many as [vector][column][lane]."""
    keep_compact()
    for which in range(len(weights)):
        at, step = which * line, 1
        if len(weights) >= MANY_SUMS:
            at, step = which // LANES * LANES * line + which % LANES, LANES
        for column in range(line):
            weight = peek(weights, which * weights.shape[1] + first + min(column, columns - 1))
            store(out, at + column * step, weight if column < columns else 0.0)


@subroutine
def add_few_sums(
    tile: np.ndarray, shape: tuple[int, int], room: np.ndarray, sums: np.ndarray, segment: int
) -> None:
    """Add to `sums[row, segment]`, for each row of the tile, by the weights packed in `room`."""
    zeros = repeated(0, widen(load(tile, 0)))
    line, (_, segments, count_of_sums) = count(load_line(tile, 0)), sums.shape
    for which in range(count_of_sums):
        for row in range(shape[0]):
            partial = zeros
            for first in range(0, line, count(zeros)):
                if first < shape[1]:  # A vector past the strip's end was never measured.
                    values = widen(load(tile, row * line + first))
                    factors = load_like(room, which * line + first, values)
                    partial = multiply_add(values, factors, partial)
            at = (row * segments + segment) * count_of_sums + which
            store(sums, at, peek(sums, at) + total(partial))


@subroutine
def add_many_sums(
    tile: np.ndarray, shape: tuple[int, int], room: np.ndarray, sums: np.ndarray, segment: int
) -> None:
    """The same for MANY_SUMS or more."""
    keep_compact()
    for top in range(0, shape[0], 6):
        _add_many(tile, top, min(6, shape[0] - top), shape[1], room, sums, segment)


@subroutine
def _add_many(
    tile: np.ndarray,
    top: int,
    rows: int,
    columns: int,
    room: np.ndarray,
    sums: np.ndarray,
    segment: int,
) -> None:
    """Six rows at a time, so that each load of weights serves six terms."""
    keep_compact()
    line, (_, segments, count_of_sums) = count(load_line(tile, 0)), sums.shape
    values = (count_of_sums + LANES) * line
    results = values + 6 * line
    for at in range(0, 6 * line, count(load(tile, 0))):
        store(room, values + at, widen(load(tile, top * line + at)))
    for first in range(0, count_of_sums, LANES):
        a = b = c = d = e = f = repeated(0, load(room, 0))
        for column in range(columns):
            weights, at = load(room, first * line + column * LANES), values + column
            a = multiply_add(peek(room, at), weights, a)
            b = multiply_add(peek(room, at + line), weights, b)
            c = multiply_add(peek(room, at + 2 * line), weights, c)
            d = multiply_add(peek(room, at + 3 * line), weights, d)
            e = multiply_add(peek(room, at + 4 * line), weights, e)
            f = multiply_add(peek(room, at + 5 * line), weights, f)
        for row, partial in enumerate((a, b, c, d, e, f)):
            at = ((top + row) * segments + segment) * count_of_sums + first
            if row < rows and first + LANES <= count_of_sums:
                store(sums, at, load(sums, at) + partial)
            elif row < rows:
                store(room, results, partial)
                for lane in range(count_of_sums - first):
                    store(sums, at + lane, peek(sums, at + lane) + peek(room, results + lane))
