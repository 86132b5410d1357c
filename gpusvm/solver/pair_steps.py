"""SMO's pair steps on one working set: the only part of a round that runs on the host."""

import numpy as np

from gpusvm.host.jit import compiled, subroutine
from gpusvm.host.lanes import (
    TAG_BITS,
    VECTOR_BYTES,
    count,
    largest,
    load,
    maximum,
    multiply_add,
    repeated,
    store,
    tag_of,
    tagged,
)
from gpusvm.solver.losses import Separable, derivatives

#: Each group of a working set is padded to a multiple of this, with variables that cannot move.
PADDING = VECTOR_BYTES // 4
LARGEST_WORKING_SET = 2**TAG_BITS - 2 * PADDING
#: A variable that ends this near to its bound, relative to the move, differs from it by rounding.
SNAP = 1e-14

#: Once steps start to revisit variables they zigzag, and going this far past each minimum saves a
#: sixth of them, as in successive over-relaxation. Anything under 2 still descends.
OVER_RELAXATION = 1.4
#: A gap that grows this much shows an unbounded problem, to be left before anything overflows.
RUNAWAY = 1e6
#: Newton steps for one curved move. A coefficient grows about 30 times in each.
MOST_CURVED_STEPS = 50


@compiled
def take_pair_steps(
    kernel: np.ndarray,
    errors: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    edges: np.ndarray,
    loss: Separable | None,
    second_order: bool,
    target: float,
    max_steps: int,
    scratch: np.ndarray,
) -> tuple[int, float]:
    """Move pairs of `coef` in place until no group's gap is above `target`.

    Returns the steps taken and the fall of the objective without its separable term. `errors`
    has the precision of `kernel`, so it should be given less each group's level. `scratch`
    is three times as long.
    """
    size, limits = coef.size, np.finfo(kernel.dtype)
    # Added to an error or taken from it, this rules out a variable that cannot move that way.
    blocked = limits.max / 4
    no_rise, no_fall, diagonal = scratch[:size], scratch[size : 2 * size], scratch[2 * size :]
    scale = 0.0
    for k in range(size):
        no_rise[k] = 0 if coef[k] < upper[k] else blocked
        no_fall[k] = 0 if coef[k] > lower[k] else blocked
        diagonal[k] = kernel[k, k]
        scale = max(scale, abs(kernel[k, k]))
        if loss is not None:
            diagonal[k] += derivatives(loss.kind, loss.scale[k], coef[k])[1]

    i = j = edges[0]  # No step has been taken yet, so any rows will do.
    move = fall = runaway = 0.0
    for step in range(max_steps):
        gap, group, worst = target, -1, i
        for candidate in range(edges.size - 1):
            span = edges[candidate], edges[candidate + 1]
            lowest, highest = _update(errors, no_rise, no_fall, span, kernel, i, j, move, blocked)
            violation = highest - errors[lowest] - no_rise[lowest]
            if violation > gap:
                gap, group, worst = violation, candidate, lowest
        if step == 0:
            runaway = RUNAWAY * gap
        if group < 0 or gap > runaway:
            return step, fall

        # η is 0 for equal rows, and may be negative for the sigmoid: such a step goes as far as
        # the bounds allow. Its floor is relative, because kernel values can be of any size.
        i, span = worst, (edges[group], edges[group + 1])
        flat = limits.eps * (abs(kernel[i, i]) + 1e-6 * scale if scale else 1.0)
        # A tiny α has such a curvature that the second-order rule alone would never choose it.
        by_curvature = second_order and (loss is None or step % 8 > 0)
        j = _partner(errors, no_fall, diagonal, span, kernel, i, by_curvature, flat)
        gain = np.float64(errors[j]) - errors[i]
        room = min(upper[i] - coef[i], coef[j] - lower[j])
        if not (gain > 0 and room > 0):
            return step, fall
        curvature = np.float64(kernel[i, i]) + kernel[j, j] - 2.0 * kernel[i, j]

        if loss is None:
            reach = OVER_RELAXATION if 2 * step > size else 1.0
            move = min(reach * gain / max(curvature, flat), room)
            near = move + SNAP * max(move, min(abs(coef[i]), abs(coef[j])))
        else:
            gain += _add_slope(errors, loss, coef, i, -1) - _add_slope(errors, loss, coef, j, -1)
            move = near = _curved_move(loss, coef, i, j, gain, curvature, room)
        fall += move * (gain - 0.5 * curvature * move)
        coef[i] = upper[i] if upper[i] - coef[i] <= near else coef[i] + move
        coef[j] = lower[j] if coef[j] - lower[j] <= near else coef[j] - move
        for k in (i, j):
            no_rise[k] = 0 if coef[k] < upper[k] else blocked
            no_fall[k] = 0 if coef[k] > lower[k] else blocked
            if loss is not None:
                _add_slope(errors, loss, coef, k, 1)
                diagonal[k] = kernel[k, k] + derivatives(loss.kind, loss.scale[k], coef[k])[1]
    return max_steps, fall


@subroutine
def _update(
    errors: np.ndarray,
    no_rise: np.ndarray,
    no_fall: np.ndarray,
    span: tuple[int, int],
    kernel: np.ndarray,
    i: int,
    j: int,
    move: float,
    blocked: float,
) -> tuple[int, float]:
    """Apply the last step to a group's errors; return the lowest riser and the highest error."""
    lowest = highest = repeated(-2 * blocked, load(errors, 0))
    for k in range(span[0], span[1], count(lowest)):
        pull = load(kernel, i * errors.size + k) - load(kernel, j * errors.size + k)
        error = multiply_add(pull, move, load(errors, k))
        store(errors, k, error)
        lowest = maximum(tagged(-0.0 - error - load(no_rise, k), k), lowest)
        highest = maximum(error - load(no_fall, k), highest)
    return min(tag_of(largest(lowest)), span[1] - 1), largest(highest)


@subroutine
def _partner(
    errors: np.ndarray,
    no_fall: np.ndarray,
    diagonal: np.ndarray,
    span: tuple[int, int],
    kernel: np.ndarray,
    i: int,
    second_order: bool,
    flat: float,
) -> int:
    """The variable that can fall with the largest (Eⱼ − Eᵢ)²/η, or else the largest Eⱼ − Eᵢ."""
    error_i, diagonal_i = errors[i], diagonal[i]
    best = repeated(0, load(errors, 0))
    for k in range(span[0], span[1], count(best)):
        score = maximum(load(errors, k) - load(no_fall, k) - error_i, 0)
        if second_order:
            eta = multiply_add(
                load(kernel, i * errors.size + k), -2, load(diagonal, k) + diagonal_i
            )
            score = score * score / maximum(eta, flat)
        best = maximum(tagged(score, k), best)
    return tag_of(largest(best))


@subroutine
def _add_slope(errors: np.ndarray, loss: Separable, coef: np.ndarray, k: int, sign: int) -> float:
    slope = derivatives(loss.kind, loss.scale[k], coef[k])[0]
    errors[k] += sign * slope
    return slope


@subroutine
def _curved_move(
    loss: Separable, coef: np.ndarray, i: int, j: int, gain: float, curvature: float, room: float
) -> float:
    """Solve η·t − gain + gᵢ′(βᵢ + t) − gⱼ′(βⱼ − t) = 0 by Newton steps within a bracket."""
    low, high, move, enough = 0.0, room, 0.0, -1.0
    for _ in range(MOST_CURVED_STEPS):
        slope_i, bend_i = derivatives(loss.kind, loss.scale[i], coef[i] + move)
        slope_j, bend_j = derivatives(loss.kind, loss.scale[j], coef[j] - move)
        slope = curvature * move - gain + slope_i - slope_j
        if abs(slope) <= enough:
            break
        if enough < 0:
            enough = 1e-3 * abs(slope)
        low, high = (move, high) if slope < 0 else (low, move)
        step = slope / (max(curvature, 0.0) + bend_i + bend_j)
        if abs(step) <= SNAP * move:
            break
        move -= step
        if not low < move < high:
            # Next to either end the root may be many halvings away, so go most of the way there.
            move = high - 0.1 * (high - low) if slope < 0 else low + 0.1 * (high - low)
            if move >= room * (1 - SNAP):
                return room
    else:
        return low
    return move
