"""The five SVMs as problems for the solver, and their solutions as decision functions.

Everything is in the signed variable β = αy, with weights w that only scale the bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.solver import Problem, Solution, Status
from gpusvm.solver.losses import EXPONENTIAL, LOGISTIC, Separable
from gpusvm.solver.start import fill

#: A separable loss has infinite slopes at α = 0 and (logistic) α = C, so α keeps this far off,
#: relative to C. Float64 has fewer numbers to offer next to C.
NEAREST_TO_ZERO, NEAREST_TO_C = 1e-15, 1e-10
#: A few roundings of a float64 score, relative to its size.
ENCLOSING_SLACK = 1e-14


class Machine(NamedTuple):
    """The decision function Σ coef·k(row, x) + intercept, from one problem."""

    rows: np.ndarray
    coef: np.ndarray
    intercept: float
    #: The largest coefficient for a unit of weight.
    bound: float
    squared_norm: float
    objective: float


class Formulation(NamedTuple):
    """A problem, and what it takes to read its solution."""

    problem: Problem
    bound: float
    #: Was taken from the targets, and goes back into the intercept.
    centre: float = 0.0
    #: Whether free rows must score above 0, rather than 0 give or take the gap.
    encloses: bool = False
    #: For each class of a ν problem, by what share ν asks for more than all its weight.
    overdrawn: tuple[float, float] = (0.0, 0.0)

    def machine(self, solution: Solution) -> Machine:
        problem, levels = self.problem, solution.levels
        rows, coef = problem.rows, solution.coef
        if problem.repeats_rows:
            half = rows.size // 2
            rows, coef = rows[:half], coef[:half] + coef[half:]
        rho = 1.0
        if problem.unit is None:
            # With a class wholly at its bound any wider margin is optimal too. We widen it with
            # ν, so that the boundary goes on retreating from the heavier class.
            width, (first, second) = levels[0] - levels[1], self.overdrawn
            levels = [levels[0] + first * width, levels[1] - second * width]
            rho = (levels[0] - levels[1]) / 2
        if not rho > 0 and solution.status in (Status.STEP_LIMIT, Status.TIME_LIMIT):
            # Stopped before the classes parted, so the unit is the support vectors' mean margin.
            rho = abs(solution.squared_norm) / np.abs(coef).sum()
        if not rho > 0:
            raise ValueError(problem.no_margin)
        if self.encloses:
            lowest = solution.errors[coef < problem.upper].min(initial=levels[0])
            levels = [lowest - ENCLOSING_SLACK * np.abs(solution.errors).max()]
        support = coef.nonzero()[0]
        return Machine(
            rows[support],
            coef[support] * (1 / rho),
            self.centre - sum(levels) / len(levels) / rho,
            self.bound * (1 / rho),
            solution.squared_norm / rho / rho,
            solution.objective / rho / rho,
        )


def c_classification(
    rows: np.ndarray, signs: np.ndarray, weights: np.ndarray, C: float
) -> Formulation:
    """min ½βᵀKβ − y·β, with 0 ≤ βy ≤ C·w and Σβ = 0."""
    ends, no_margin = C * weights * signs, None
    if math.isinf(C):
        no_margin = (
            "No hard margin exists: with this kernel the classes overlap, or come too near to "
            "tell apart in float64. Use a finite C."
        )
    lower, upper = np.minimum(ends, 0), np.maximum(ends, 0)
    return Formulation(
        Problem(rows, -signs, lower, upper, np.zeros(rows.size), no_margin=no_margin), C
    )


def smooth_classification(
    rows: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    C: float,
    loss: str,
    largest_value: float,
) -> Formulation:
    """min ½βᵀKβ + Σ g(βᵢ), with Σβ = 0: the dual of the logistic or exponential loss."""
    if math.isinf(C):
        raise ValueError(
            f"loss={loss!r} needs a finite C; got C=inf. Only the hinge has a hard margin."
        )
    scale, zeros = C * weights * signs, np.zeros(rows.size)
    near = NEAREST_TO_ZERO * scale / max(1.0, largest_value * np.abs(scale).max())
    far = scale * (1 - NEAREST_TO_C if loss == "logistic" else math.inf)
    # Balance the start by raising the lighter class. It is so near zero that Kβ is too.
    sums = [float(np.abs(near[signs == sign]).sum()) for sign in (1, -1)]
    start = near * np.where(signs > 0, max(sums) / sums[0], max(sums) / sums[1])
    separable = Separable(LOGISTIC if loss == "logistic" else EXPONENTIAL, scale)
    lower, upper = np.minimum(near, far), np.maximum(near, far)
    known = (start, zeros) if max(sums) < 1e3 * min(sums) else None
    problem = Problem(
        rows, zeros, lower, upper, start.clip(lower, upper), separable=separable, known=known
    )
    return Formulation(problem, C if loss == "logistic" else math.inf)


def nu_classification(
    rows: np.ndarray, signs: np.ndarray, weights: np.ndarray, nu: float
) -> Formulation:
    """min ½βᵀKβ, with 0 ≤ βy ≤ w and each class's Σα = ν·Σw/2. Positive rows come first."""
    split = int(np.count_nonzero(signs > 0))
    first, second = weights[:split], weights[split:]
    wanted = nu * weights.sum() / 2
    total = min(wanted, first.sum(), second.sum())
    overdrawn = max(wanted / first.sum() - 1, 0), max(wanted / second.sum() - 1, 0)
    start = np.concatenate([fill(total, first), -fill(total, second)])
    no_margin = (
        f"nu={nu} is too small for these classes: they overlap so much that the margin ρ is 0, "
        "and no decision function exists. "
        "Raise nu above the share of rows that must be misclassified."
    )
    lower, upper = np.minimum(weights * signs, 0), np.maximum(weights * signs, 0)
    zeros = np.zeros(rows.size)
    problem = Problem(rows, zeros, lower, upper, start, split, unit=None, no_margin=no_margin)
    return Formulation(problem, 1.0, overdrawn=overdrawn)


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Formulation:
    """min ½βᵀKβ, with 0 ≤ β ≤ w and Σβ = ν·Σw."""
    total, zeros = nu * float(weights.sum()), np.zeros(rows.size)
    problem = Problem(rows, zeros, zeros, weights, fill(total, weights), unit=min(1, total))
    return Formulation(problem, 1.0, encloses=True)


def regression(
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    C: float,
    epsilon: float = 0.0,
    nu: float | None = None,
) -> Formulation:
    """Two variables a row, 0 ≤ β⁺ ≤ C·w and −C·w ≤ β⁻ ≤ 0, with linear terms ±ε − y.

    With ν instead of ε, Σβ⁺ = −Σβ⁻ = ν·C·Σw/2.
    """
    if nu is not None and math.isinf(C):
        raise ValueError("NuSVR needs a finite C; got C=inf.")
    centre = float(np.partition(targets, targets.size // 2)[targets.size // 2])
    room, zeros, targets = C * weights, np.zeros(rows.size), targets - centre
    start = zeros if nu is None else fill(nu * room.sum() / 2, room)
    no_margin = (
        f"No function of this kernel comes within epsilon={epsilon} of every target. "
        "Use a finite C."
    )
    problem = Problem(
        np.concatenate([rows, rows]),
        linear=np.concatenate([epsilon - targets, -epsilon - targets]),
        lower=np.concatenate([zeros, -room]),
        upper=np.concatenate([room, zeros]),
        start=np.concatenate([start, -start]),
        split=None if nu is None else rows.size,
        unit=min(1.0, float(np.ptp(targets))) or 1.0,  # Or tiny targets would all be within tol.
        no_margin=no_margin if math.isinf(C) else None,
        repeats_rows=True,
    )
    return Formulation(problem, C, centre)
