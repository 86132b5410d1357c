"""The five SVMs as problems for the solver, and their solutions as decision functions.

Everything is in the signed variable β = αy, with weights w that only scale the bounds.
"""

import math
from typing import NamedTuple

import numpy as np

from gpusvm.solver import Problems, Solutions, Status
from gpusvm.solver.losses import EXPONENTIAL, LOGISTIC, Separable
from gpusvm.solver.start import fill

#: A separable loss has infinite slopes at α = 0 and (logistic) α = C, so α keeps this far off,
#: relative to C. Float64 has fewer numbers to offer next to C.
NEAREST_TO_ZERO, NEAREST_TO_C = 1e-15, 1e-10
#: A few roundings of a float64 score, relative to its size.
ENCLOSING_SLACK = 1e-14
#: Targets that differ by no more than this many roundings, like 0.3 and 0.1 + 0.2, are constant.
CONSTANT_ROUNDINGS = 4
#: A regression's C is too large for float64 if, with all coefficients at C, rounding would move
#: the scores by this fraction of the targets' range.
UNRESOLVED_ROUNDING = 1e-3
#: Such a C is lowered until rounding moves the scores by this fraction of the targets' range.
LOWERED_ROUNDING = 1e-5


class Pairs(NamedTuple):
    """Pairs of classes, end to end. A row without weight is only scored."""

    rows: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    #: Where each pair's positive rows start, then its negative ones, and where the last end.
    edges: np.ndarray

    def class_sums(self, values: np.ndarray) -> np.ndarray:
        """A row for each pair: the sum of `values` over its positive, and its negative class."""
        return np.add.reduceat(values, self.edges[:-1], dtype=float).reshape(-1, 2)


class DecisionFunctions(NamedTuple):
    """For each problem, the decision function Σ coef·k(row, x) + intercept."""

    #: The terms of all the sums, end to end, and the problem that each belongs to.
    rows: np.ndarray
    coef: np.ndarray
    problem: np.ndarray

    intercept: np.ndarray
    #: The largest coefficient for a unit of weight.
    bound: np.ndarray
    squared_norm: np.ndarray
    objective: np.ndarray
    #: What the gap was measured in, in the scores' own units.
    unit: np.ndarray


class Formulation(NamedTuple):
    """Problems, and what it takes to read their solutions."""

    problems: Problems
    #: The largest coefficient for a unit of weight.
    bound: float
    #: Was subtracted from the targets, and is added to the intercept.
    centre: float = 0.0
    #: For one class: whether free rows must score above 0, so that they count as inside.
    encloses: bool = False
    #: For each class of a ν problem, by what share ν asks for more than all its weight.
    overdrawn: np.ndarray | float = 0.0
    #: Whether the scores' signs are labels, and their scale is known only from the solution.
    gives_labels: bool = False
    #: Whether the bounds are of a lower C than was asked for, which float64 could not resolve.
    lowered_C: bool = False

    def scaling(self, solutions: Solutions) -> tuple[np.ndarray, np.ndarray]:
        """Each problem's 1/ρ and intercept: it scores Kβ/ρ + intercept. 0 if it has no margin."""
        problems, summary = self.problems, solutions.summary
        thresholds, rho = summary["thresholds"], np.ones(summary.size)
        if problems.unit is None:
            # With a class wholly at its bound any wider margin is optimal too. We widen it with
            # ν, so that the boundary goes on retreating from the heavier class.
            thresholds = thresholds + self.overdrawn * (thresholds - thresholds[:, ::-1])
            rho = (thresholds[:, 0] - thresholds[:, 1]) / 2
            # If stopped before the classes parted, the unit is the support vectors' mean margin.
            early = ~(rho > 0) & np.isin(summary["status"], [Status.STEP_LIMIT, Status.TIME_LIMIT])
            mean = np.abs(summary["squared_norm"]) / problems.sums(np.abs(solutions.coef))
            rho = np.where(early, mean, rho)
        if self.encloses:
            lowest = solutions.errors[solutions.coef < problems.upper].min(initial=thresholds[0, 0])
            size = np.abs(solutions.errors[solutions.coef > 0]).max()  # Far rows have no say.
            thresholds = np.full((1, 2), lowest - ENCLOSING_SLACK * size)
        factor = 1 / np.where((rho > 0) & (summary["status"] != Status.NO_MARGIN), rho, np.inf)
        return factor, self.centre - (thresholds[:, 0] + thresholds[:, 1]) / 2 * factor

    def decision_functions(self, solutions: Solutions) -> DecisionFunctions:
        factor, intercept = self.scaling(solutions)
        if not factor.all():
            raise ValueError(self.problems.no_margin)
        problems, coef, summary = self.problems, solutions.coef, solutions.summary
        if problems.repeats_rows:
            coef = coef[: coef.size // 2] + coef[coef.size // 2 :]
        support = (coef != 0).nonzero()[0]  # Several times faster than on floats.
        owners = np.arange(summary.size).repeat(np.diff(support.searchsorted(problems.ends)))
        return DecisionFunctions(
            rows=problems.rows[support],
            coef=coef[support] * factor[owners],
            problem=owners,
            intercept=intercept,
            bound=self.bound * factor,
            squared_norm=summary["squared_norm"] * factor * factor,
            objective=summary["objective"] * factor * factor,
            unit=summary["unit"] * factor,
        )


def c_classification(pairs: Pairs, C: float) -> Formulation:
    """min ½βᵀKβ − y·β, with 0 ≤ βy ≤ C·w and Σβ = 0."""
    (rows, signs, weights, edges), hard = pairs, math.isinf(C)
    ends = (np.where(weights > 0, C, 0) if hard else C * weights) * signs
    no_margin = (
        "No hard margin exists: with this kernel the classes overlap, or come too near to "
        "tell apart in float64. Use a finite C."
    )
    box, start = (np.minimum(ends, 0), np.maximum(ends, 0)), np.zeros(rows.size)
    problems = Problems(
        rows, -signs, *box, start, edges[::2].copy(), needs_margin=hard, no_margin=no_margin
    )
    return Formulation(problems, C, gives_labels=not hard)


def smooth_classification(pairs: Pairs, C: float, loss: str, largest_value: float) -> Formulation:
    """min ½βᵀKβ + Σ g(βᵢ), with Σβ = 0: the dual of the logistic or exponential loss."""
    if math.isinf(C):
        raise ValueError(
            f"loss={loss!r} needs a finite C; got C=inf. Only the hinge has a hard margin."
        )
    rows, signs, weights, edges = pairs
    # The term needs a scale, so a row without weight is held at a β that no sum can notice.
    absent, zeros = weights == 0, np.zeros(rows.size)
    scale = C * signs * np.where(absent, 1e-20 * weights[~absent].min(), weights)
    near = NEAREST_TO_ZERO * scale / max(1.0, largest_value * np.abs(scale).max())
    far = np.where(absent, near, scale * (1 - NEAREST_TO_C if loss == "logistic" else math.inf))
    lower, upper = np.minimum(near, far), np.maximum(near, far)
    # Balance the start by raising the lighter class. It is so near zero that Kβ is too.
    sums = pairs.class_sums(np.abs(near))
    raised = sums.max(axis=1, keepdims=True) / sums
    start = (near * raised.repeat(np.diff(edges))).clip(lower, upper)
    separable = Separable(LOGISTIC if loss == "logistic" else EXPONENTIAL, scale)
    known = (start, zeros) if raised.max() < 1e3 else None
    no_margin = (
        "loss='exponential' has no solution here: the kernel is not positive semi-definite, "
        "so the coefficients grow without end. Use another kernel, or loss='logistic'."
    )
    problems = Problems(
        rows,
        linear=zeros,
        lower=lower,
        upper=upper,
        start=start,
        edges=edges[::2].copy(),
        separable=separable,
        needs_margin=loss == "exponential",
        known=known,
        no_margin=no_margin,
    )
    return Formulation(problems, C if loss == "logistic" else math.inf, gives_labels=True)


def nu_classification(pairs: Pairs, nu: float) -> Formulation:
    """min ½βᵀKβ, with 0 ≤ βy ≤ w and each class's Σα = ν·Σw/2."""
    (rows, signs, weights, edges), totals = pairs, pairs.class_sums(pairs.weights)
    wanted = nu * totals.sum(axis=1, keepdims=True) / 2
    sums = np.minimum(wanted, totals.min(axis=1, keepdims=True)).repeat(2)
    no_margin = (
        f"nu={nu} is too small for these classes: they overlap so much that the margin ρ is 0, "
        "and no decision function exists."
    )
    problems = Problems(
        rows,
        linear=np.zeros(rows.size),
        lower=np.minimum(weights * signs, 0),
        upper=np.maximum(weights * signs, 0),
        start=signs * fill(sums, weights, edges),
        edges=edges,
        unit=None,
        needs_margin=True,
        groups_each=2,
        no_margin=no_margin,
    )
    return Formulation(problems, 1.0, overdrawn=np.maximum(wanted / totals - 1, 0))


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Formulation:
    """min ½βᵀKβ, with 0 ≤ β ≤ w and Σβ = ν·Σw."""
    total, zeros, edges = nu * float(weights.sum()), np.zeros(rows.size), np.array([0, rows.size])
    start = fill(np.array([total]), weights, edges)
    problems = Problems(rows, zeros, zeros, weights, start, edges, unit=min(1, total))
    return Formulation(problems, 1.0, encloses=True, gives_labels=True)


def regression(
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    C: float,
    typical_value: float,
    epsilon: float = 0.0,
    nu: float | None = None,
) -> Formulation:
    """Two variables a row, 0 ≤ β⁺ ≤ C·w and −C·w ≤ β⁻ ≤ 0, with linear terms ±ε − y.

    With ν instead of ε, Σβ⁺ = −Σβ⁻ = ν·C·Σw/2. `typical_value` is the size of k(x, x).
    """
    if nu is not None and math.isinf(C):
        raise ValueError("NuSVR needs a finite C; got C=inf.")
    centre = float(np.partition(targets, targets.size // 2)[targets.size // 2])
    zeros, targets = np.zeros(rows.size), targets - centre
    if (extent := float(np.ptp(targets))) <= CONSTANT_ROUNDINGS * np.spacing(abs(centre)):
        targets, extent = zeros, 0.0
    rounding = C * typical_value * math.sqrt(np.square(weights).sum()) * math.ulp(1.0)
    if lowered := 0 < UNRESOLVED_ROUNDING * extent < rounding < math.inf:
        C *= LOWERED_ROUNDING * extent / rounding
    bounds = np.where(weights > 0, C, 0) * weights
    edges = rows.size * np.array([0, 2] if nu is None else [0, 1, 2])
    start = zeros if nu is None else fill(np.array([nu * bounds.sum() / 2]), bounds, edges[:2])
    no_margin = (
        f"No function of this kernel comes within epsilon={epsilon} of every target. "
        "Use a finite C."
    )
    problems = Problems(
        np.concatenate([rows, rows]),
        linear=np.concatenate([epsilon - targets, -epsilon - targets]),
        lower=np.concatenate([zeros, -bounds]),
        upper=np.concatenate([bounds, zeros]),
        start=np.concatenate([start, -start]),
        edges=edges,
        unit=min(1.0, extent) or 1.0,  # Or tiny targets would all be within tol.
        needs_margin=math.isinf(C),
        repeats_rows=True,
        groups_each=edges.size - 1,
        no_margin=no_margin,
    )
    return Formulation(problems, C, centre, lowered_C=lowered)
