"""A Newton step on the free variables, for problems too ill-conditioned for pair steps.

Where the free rows are nearly dependent, pair steps crawl along a valley. This step follows it
to the bottom: it solves for equal errors on the device, goes as far as the first bound, fixes
that variable, and goes on with the rest. Fixing one is a rank-one change of the inverse.
"""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Backend
from gpusvm.gram.rounding import SIGMAS
from gpusvm.host.pool import stop_if_abandoned
from gpusvm.host.ranking import pseudo_random
from gpusvm.host.resources import serial_blas
from gpusvm.solver.state import State

#: Inverting a matrix of this side takes half a second, within which Ctrl-C is still prompt.
MOST_VARIABLES = 2048
#: Added to the unit diagonal. It bounds the step along a flat valley, and leaves the inverse
#: about six good digits. The second is tried if the first leaves this share of the errors.
RIDGES, LEFT_BY_RIDGE = (1e-10, 1e-14), 0.1
#: A separable term is steep next to its bounds, so a step keeps this share of the way to them.
KEPT_DISTANCE = 0.1


class NewtonStep(NamedTuple):
    """The variables that moved, their new coefficients, and the objective's fall."""

    variables: np.ndarray
    coef: np.ndarray
    fall: float


def newton_step(
    state: State,
    variables: np.ndarray,
    errors: np.ndarray,
    size: int,
    thresholds: np.ndarray,
    turn: int,
) -> NewtonStep | None:
    """A step on up to `size` of one problem's free `variables`, whose `errors` it may overwrite.

    They are drawn by `turn`, with a bias to those most astray. None if it finds no descent, as it
    may with an indefinite kernel.
    """
    problem, backend, bend = state.problems, state.backend, np.zeros(variables.size)
    if problem.separable is not None:
        bend = problem.separable.take(variables).derivatives(state.coef[variables])[1]
    if variables.size > size:
        promise = state.excess(variables, errors, thresholds) / np.sqrt(bend if bend.any() else 1)
        draw = promise / (pseudo_random(variables * (2 * turn + 1)) + 1e-9)
        some = np.sort(np.argpartition(-draw, size)[:size])
        variables, errors, bend = variables[some], errors[some], bend[some]
    second = variables >= problem.split
    groups = [group for group in (~second, second) if group.any()]
    if variables.size <= len(groups):
        return None
    for group in groups:
        errors[group] -= errors[group].mean()

    coef, lower, upper = state.coef[variables], problem.lower[variables], problem.upper[variables]
    if problem.separable is not None:
        lower = coef + (1 - KEPT_DISTANCE) * (lower - coef)
        upper = coef + (1 - KEPT_DISTANCE) * (upper - coef)
    rows = problem.rows[variables]
    with serial_blas(), np.errstate(all="ignore"):
        stop_if_abandoned()  # There may have been a wait for BLAS.
        kernel = state.gram.block(rows, rows, state.gram.precisions - 1).astype(
            np.float64, copy=False
        )
        magnitude, relative = state.gram.rounding(state.gram.precisions - 1)[0].take(rows)
        noise = SIGMAS * rows.size**0.5 * magnitude**2 * relative  # Keeps the matrix definite.
        _centre(kernel, int(noise.argmin()))
        best = None
        for ridge in RIDGES:
            try:
                inverse = _invert(backend, kernel, bend + noise, ridge)
            except np.linalg.LinAlgError:
                break
            stepped = _walk(backend, inverse, groups, errors, coef, lower, upper)
            if not all(_keep_sum(stepped, coef, lower, upper, group) for group in groups):
                break
            change = stepped - coef
            rise = backend.to_host(kernel @ backend.to_device(change))
            found = _search_line(state, variables, stepped, errors, float(change @ rise))
            if not found or (best and found.fall < best.fall):
                break
            best, free = found, (lower < stepped) & (stepped < upper)
            left = errors + rise + bend * change
            if _widest_range(left, groups, free) <= LEFT_BY_RIDGE * _widest_range(
                errors, groups, free
            ):
                break
        return best


def _widest_range(errors: np.ndarray, groups: list[np.ndarray], free: np.ndarray) -> float:
    return max(
        (np.ptp(errors[group & free]) for group in groups if (group & free).any()), default=0.0
    )


def _centre(kernel: Array, origin: int) -> None:
    """Move the feature space's origin to one of the rows, which no balanced step can notice.

    With a small γ all values are near 1, and the ridge must be small beside their differences.
    """
    kernel -= kernel[origin].copy()
    kernel -= kernel[:, origin].copy()[:, np.newaxis]


def _invert(backend: Backend, kernel: Array, extra: np.ndarray, ridge: float) -> Array:
    xp, diagonal = backend.xp, np.abs(backend.to_host(kernel.diagonal()))
    # A constant feature, as harmless as the centring, takes the origin's row off zero.
    constant = float(np.median(diagonal)) or float(diagonal.max()) or 1.0
    scales = (diagonal + constant + extra) ** -0.5
    on_device = backend.to_device(scales)
    matrix = (kernel + constant) * on_device * on_device[:, np.newaxis]
    matrix += xp.diag(backend.to_device(extra * scales**2 + ridge))
    inverse = xp.linalg.inv(matrix) * on_device * on_device[:, np.newaxis]
    return (
        inverse + inverse.T
    ) / 2  # The walk cancels most of it, which any asymmetry would spoil.


def _walk(
    backend: Backend,
    inverse: Array,
    groups: list[np.ndarray],
    errors: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> np.ndarray:
    """Follow the Newton direction, bending it at each bound, until a whole step fits."""
    to_device, to_host, size = backend.to_device, backend.to_host, coef.size
    coef, moving = coef.copy(), np.ones(size, bool)
    direction = -to_host(inverse @ to_device(errors))
    # The inverse under the constraints so far is `inverse - fixed.T @ fixed`.
    fixed, count = backend.xp.zeros((size + len(groups), size)), 0

    def constrain(column: np.ndarray, entries: np.ndarray | int) -> bool:
        """Hold the sum of `entries` still. `column` is the constrained inverse applied to them."""
        nonlocal direction, count
        pivot = column[entries].sum()
        if not 0 < pivot < np.inf:
            return False
        direction = (direction - column * (direction[entries].sum() / pivot)) * moving
        fixed[count] = to_device(column / np.sqrt(pivot))
        count += 1
        return True

    for group in groups:
        ones = to_device(group, np.float64)
        if not constrain(to_host(inverse @ ones - (fixed[:count] @ ones) @ fixed[:count]), group):
            return coef
    while count < size:
        stop_if_abandoned()
        ends = np.where(direction > 0, upper, lower)
        reaches = np.where(direction != 0, (ends - coef) / direction, np.inf)
        first = int(reaches.argmin())
        coef += min(reaches[first], 1) * direction
        if not reaches[first] < 1:
            break
        coef[first], moving[first] = ends[first], False
        direction *= 1 - reaches[first]
        if not constrain(to_host(inverse[first] - fixed[:count, first] @ fixed[:count]), first):
            break
    return coef.clip(lower, upper)


def _keep_sum(
    stepped: np.ndarray, coef: np.ndarray, lower: np.ndarray, upper: np.ndarray, group: np.ndarray
) -> bool:
    """Take what rounding added to the group's sum from its largest free variable, if that fits."""
    mended = stepped - (stepped - coef)[group].sum()
    fits = group & (lower <= mended) & (mended <= upper)
    free = (lower < stepped) & (stepped < upper)
    at = np.where(fits, np.abs(stepped) * free, -1).argmax()
    stepped[at] = mended[at]
    return bool(fits[at])


def _search_line(
    state: State, variables: np.ndarray, stepped: np.ndarray, errors: np.ndarray, curvature: float
) -> NewtonStep | None:
    """Halve the step until the objective's slope at its end shows that the objective fell."""
    coef, loss = state.coef[variables], state.problems.separable
    loss = loss and loss.take(variables)
    for _ in range(30):
        change = stepped - coef
        slope = float(errors @ change)
        rise = curvature
        if loss:
            rise += (loss.derivatives(stepped)[0] - loss.derivatives(coef)[0]) @ change
        if not slope < 0:
            break
        if rise < -1.5 * slope:
            return NewtonStep(variables[change != 0], stepped[change != 0], -slope - rise / 2)
        stepped, curvature = coef + change / 2, curvature / 4
    return None
