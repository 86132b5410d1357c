"""Weighted sums of a stored matrix's rows, at the speed of memory."""

import numpy as np

from gpusvm.host.jit import subroutine
from gpusvm.host.lanes import (
    count,
    load,
    load_like,
    multiply_add,
    peek,
    prefetch_vector,
    store,
    widen,
)

#: Rows that are read together: several streams keep more of memory's reads in flight.
STREAMS = 4


@subroutine
def add_whole_rows(
    matrix: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    first: int,
    span: int,
    sums: np.ndarray,
) -> None:
    """Add `weights @ matrix[rows, first : first + span]` to `sums`, in float64 and in order.

    The span is a whole number of vectors.
    """
    width = matrix.shape[1]
    for top in range(0, rows.size, STREAMS):
        for at in range(0, span, count(load(matrix, 0))):
            partial = load_like(sums, at, load(matrix, 0))
            for k in range(top, min(top + STREAMS, rows.size)):
                ahead = peek(rows, min(k + STREAMS, rows.size - 1)) * width + first + at
                prefetch_vector(matrix, ahead)
                values = widen(load(matrix, peek(rows, k) * width + first + at))
                partial = multiply_add(values, peek(weights, k), partial)
            store(sums, at, partial)
