"""A working set as the host holds it for pair steps, and the vector passes over it."""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.host.jit import brief, subroutine
from gpusvm.host.lanes import (
    PADDING,
    TAG_BITS,
    count,
    first_aligned,
    largest,
    load,
    maximum,
    multiply_add,
    pointer,
    repeated,
    store,
    tag_of,
    tagged,
)

LARGEST_WORKING_SET = 2**TAG_BITS - 2 * PADDING
#: The vectors of each precision in a subproblem.
VECTORS = 5


#: Memory that is indexed like an array: see `lanes.pointer`.
Vector = Any


class Subproblem(NamedTuple):
    """Each vector has an entry for each of `size` slots, and `kernel` has a row."""

    size: int
    #: The first slot of each group, and the end of the last. The second group may be empty.
    edges: tuple[int, int, int]
    #: So large that adding it to an error rules out a move.
    blocked: float

    # In float64:
    coef: Vector
    lower: Vector
    upper: Vector
    #: `coef` before the last extrapolation.
    anchor: Vector
    #: Of the separable term, if there is one.
    scale: Vector

    # In the kernel's type, often float32. To spend its few digits on their differences, the errors
    # have had their group's threshold subtracted.
    kernel: Vector
    errors: Vector
    anchor_errors: Vector
    #: 0 if the variable can move that way, and else `blocked`.
    no_rise: Vector
    no_fall: Vector
    diagonal: Vector


def padded_rows(rows: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row of each slot, and the groups' edges among the slots."""
    out, slot_edges = np.empty(rows.size + PADDING * edges.size, np.int64), np.zeros_like(edges)
    _pad(rows, edges, out, slot_edges)
    return out[: slot_edges[-1]], slot_edges


@brief
def _pad(rows: np.ndarray, edges: np.ndarray, out: np.ndarray, slot_edges: np.ndarray) -> None:
    for group in range(edges.size - 1):
        start, stop = edges[group], edges[group + 1]
        slot_edges[group + 1] = slot_edges[group] + padded(stop - start)
        for at in range(padded(stop - start)):
            out[slot_edges[group] + at] = rows[min(start + at, stop - 1)]


@subroutine
def padded(size: int) -> int:
    return size + -size % PADDING


def scratch_for(slots: int, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Memory for the vectors of a subproblem of up to this size."""
    size = VECTORS * slots + PADDING
    return np.empty(size), np.empty(size, dtype)


@subroutine
def lay_out(kernel: np.ndarray, first: int, scratch: tuple[np.ndarray, np.ndarray]) -> Subproblem:
    """Memory for a subproblem with `first` slots in its first group."""
    size = len(kernel)
    wide = pointer(scratch[0], first_aligned(scratch[0]))
    narrow = pointer(scratch[1], first_aligned(scratch[1]))
    return Subproblem(
        size=size,
        edges=(0, first, size),
        blocked=np.finfo(kernel.dtype).max / 4,
        coef=wide,
        lower=pointer(wide, size),
        upper=pointer(wide, 2 * size),
        anchor=pointer(wide, 3 * size),
        scale=pointer(wide, 4 * size),
        kernel=pointer(kernel, 0),
        errors=narrow,
        anchor_errors=pointer(narrow, size),
        no_rise=pointer(narrow, 2 * size),
        no_fall=pointer(narrow, 3 * size),
        diagonal=pointer(narrow, 4 * size),
    )


@subroutine
def place(sub: Subproblem, k: int, coef: float) -> None:
    """Set a coefficient, and with it the ways that it can move."""
    sub.coef[k] = coef
    sub.no_rise[k] = 0 if coef < sub.upper[k] else sub.blocked
    sub.no_fall[k] = 0 if coef > sub.lower[k] else sub.blocked


@subroutine
def own_value(sub: Subproblem, k: int) -> float:
    return sub.kernel[k * sub.size + k]


@subroutine
def curvature_of(sub: Subproblem, i: int, j: int) -> float:
    """η, without the separable term."""
    return np.float64(own_value(sub, i)) + own_value(sub, j) - 2.0 * sub.kernel[i * sub.size + j]


@subroutine
def update(sub: Subproblem, group: int, i: int, j: int, move: float) -> tuple[int, float]:
    """Apply a pair step to a group's errors. Return its lowest riser, and its gap."""
    errors, kernel, start, stop = sub.errors, sub.kernel, sub.edges[group], sub.edges[group + 1]
    lowest = highest = repeated(-2 * sub.blocked, load(errors, 0))
    for k in range(start, stop, count(lowest)):
        pull = load(kernel, i * sub.size + k) - load(kernel, j * sub.size + k)
        error = multiply_add(pull, move, load(errors, k))
        store(errors, k, error)
        lowest = maximum(tagged(-0.0 - error - load(sub.no_rise, k), k), lowest)
        highest = maximum(error - load(sub.no_fall, k), highest)
    riser = min(tag_of(largest(lowest)), sub.size - 1)
    return riser, largest(highest) - errors[riser] - sub.no_rise[riser]


@subroutine
def best_partner(sub: Subproblem, group: int, i: int, second_order: bool, flat: float) -> int:
    """The variable that can fall with the largest (Eⱼ − Eᵢ)²/η, or else the largest Eⱼ − Eᵢ."""
    errors, error_i, diagonal_i = sub.errors, sub.errors[i], sub.diagonal[i]
    best = repeated(0, load(errors, 0))
    for k in range(sub.edges[group], sub.edges[group + 1], count(best)):
        score = maximum(load(errors, k) - load(sub.no_fall, k) - error_i, 0)
        if second_order:
            values = load(sub.kernel, i * sub.size + k)
            eta = multiply_add(values, -2, load(sub.diagonal, k) + diagonal_i)
            score = score * score / maximum(eta, flat)
        best = maximum(tagged(score, k), best)
    return tag_of(largest(best))


@subroutine
def nearest_free(sub: Subproblem, group: int, i: int) -> int:
    """The free variable with the least η against variable `i`; -1 if the group has none."""
    best = repeated(-sub.blocked, load(sub.errors, 0))
    for k in range(sub.edges[group], sub.edges[group + 1], count(best)):
        barred = maximum(load(sub.no_rise, k), load(sub.no_fall, k))
        values = load(sub.kernel, i * sub.size + k)
        closeness = multiply_add(values, 2, -0.0 - load(sub.diagonal, k) - sub.diagonal[i])
        best = maximum(tagged(closeness - barred, k), best)
    return tag_of(largest(best)) if largest(best) > -sub.blocked / 2 else -1
