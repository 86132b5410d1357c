"""Estimates, row by row, of the rounding in kernel values and in sums of them.

A value K[i, j] is at most mᵢ·mⱼ in size, and its rounding has a standard deviation of at most
mᵢ·mⱼ·√(rᵢ² + rⱼ²). Each operation of a formula has a rule for m and r. One rounding counts as
0.45 units (its root mean square), of which a row bears 0.3, and a sum of T terms as √T/4.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpusvm.formula import Formula, Op

#: Standard deviations in a noise estimate: one row in 10⁹ is further off than that.
SIGMAS = 6
#: The share of weights that do not cancel (one-class) whose roundings may not cancel either.
COHERENT_SHARE = 0.3
#: One addition's rounding, relative to the sum of all terms' sizes.
SUMMING = 0.15 * 2.0**-53


class Rounding(NamedTuple):
    """m and r for each row."""

    magnitude: np.ndarray
    relative: np.ndarray

    def take(self, rows: np.ndarray) -> "Rounding":
        return Rounding(self.magnitude[rows], self.relative[rows])


def noise(
    rows: Rounding, columns: Rounding, weights: np.ndarray, edges: np.ndarray | None = None
) -> np.ndarray:
    """For each row, how far K @ weights may be off.

    With rows of weights, or `edges` that cut the columns into segments, the worst of those sums.
    """
    edges = np.array([0, weights.shape[-1]]) if edges is None else edges
    lengths = edges[1:] - edges[:-1]
    starts = edges[:-1][lengths > 0]

    def worst_sum(terms: np.ndarray) -> float:
        return float(np.abs(np.add.reduceat(terms, starts, axis=-1)).max(initial=0))

    with np.errstate(over="ignore", invalid="ignore"):
        sizes = weights * columns.magnitude
        spread = math.sqrt(worst_sum(np.square(sizes))) + COHERENT_SHARE * worst_sum(sizes)
        inherited = math.sqrt(worst_sum(np.square(sizes * columns.relative)))
        # The float64 additions round too. Terms come class by class, so partial sums are large.
        inherited += SUMMING * math.sqrt(1 + lengths.max() / 32) * worst_sum(np.abs(sizes))
        return (
            SIGMAS
            * rows.magnitude
            * np.sqrt(np.square(rows.relative * spread) + inherited * inherited)
        )


def worst_noise(
    magnitude: float, relative: float, weights: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """`noise` for the weights between each two `ends`, if every row and column had this m and r."""
    weights, starts = weights[ends[0] : ends[-1]], ends[:-1] - ends[0]
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.sqrt(np.add.reduceat(weights * weights, starts))
        coherent = COHERENT_SHARE * np.abs(np.add.reduceat(weights, starts))
        summing = SUMMING * spread * (1 + ends[1:] - ends[:-1])
        return SIGMAS * magnitude * magnitude * (relative * (1.5 * spread + coherent) + summing)


def alignment(terms: Any) -> Any:
    """How many times its `noise` a sum may be off if its terms all round the same way."""
    return np.maximum(1.0, np.sqrt(terms) / 2)


class RoundingRules(NamedTuple):
    """The rules for rows of squared `norms` and `terms` entries, computed in `dtype`."""

    norms: np.ndarray
    factors: np.ndarray
    terms: float
    dtype: type
    direct: bool
    #: The standard deviation of a further error in each entry, relative to its row's length.
    grain: float = 0.0

    def estimate(self, formula: Formula) -> Rounding:
        with np.errstate(over="ignore", invalid="ignore"):
            ones = 1 + 0 * self.norms  # NaN for a row that has overflowed.
            magnitude, relative = self._apply(
                formula, 2.0**-24 if self.dtype is np.float32 else 2.0**-53
            )
            return Rounding(magnitude * ones, relative * ones)

    def _apply(self, node: Formula, unit: float) -> tuple[Any, Any]:
        if node.op == Op.DOT:
            return np.sqrt(self.norms), self.grain + unit * math.sqrt(0.3 + self.terms / 32)
        if node.op == Op.FACTOR:
            return np.abs(self.factors[node.number]), 0.7 * unit
        if node.op == Op.EXP:
            return 1.0, np.hypot(
                0.35 * unit, self._exponent(-node.scale, node.operands[0].op, unit)
            )
        (m, r), *second = (self._apply(operand, unit) for operand in node.operands)
        if node.op == Op.ADD:
            return np.hypot(m, second[0][0]), np.maximum(r, second[0][1]) + 0.2 * unit
        if node.op == Op.MULTIPLY:
            return m * second[0][0], r + second[0][1] + 0.2 * unit
        argument = abs(node.scale) * m * m + abs(node.shift)
        if node.op == Op.TANH:
            return 1.0, unit + argument * (r + 0.2 * unit)
        return np.power(argument, node.number / 2), node.number * (r + 0.3 * unit)

    def _exponent(self, gamma: float, measure: Op, unit: float) -> Any:
        """What the rounding of a distance does to exp(−γ·distance)."""
        summing = math.sqrt(self.terms) / 4
        if not self.direct and measure != Op.MANHATTAN:
            cancelled = unit * self.norms * math.hypot(1, 1.4 * summing)  # ‖x‖² + ‖z‖² − 2x·z
            if measure == Op.ROOT:
                return gamma * np.sqrt(cancelled)
            return gamma * cancelled + self.grain * np.sqrt(gamma * self.norms)
        # The distance is relatively exact, and x·exp(−x) < 0.4. But float32 has moved the rows.
        moved = 0.4 * unit * np.sqrt(self.norms) if self.dtype is np.float32 else 0.0
        slope = math.sqrt(gamma) if measure == Op.SQUARED_DISTANCE else gamma
        return np.hypot(0.3 * unit * summing, slope * moved)
