"""A rung below float32, which screens out the rows whose class is beyond doubt.

With wide dense rows, prediction is all products, and x86 processors take those of int16 up to
twice as fast. The scores are good to about three digits, so they are never returned.
"""

import functools

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.backends.cpu.integers import STEPS, integer_points
from gpusvm.backends.select import CPU
from gpusvm.formula import Op, lower
from gpusvm.gram.computed import FLOAT32_RANGE, ComputedGram, Rung
from gpusvm.gram.rounding import Rounding, RoundingRules, noise
from gpusvm.host.lanes import FAST_INTEGERS

#: With fewer features, or fewer rows on a side, the products do not repay rounding the rows.
FEWEST_FEATURES, FEWEST_ROWS = 64, 400
#: The margin is at 1, so more noise than this leaves many rows to be scored again.
LOUDEST = 0.1
#: With a small C the estimate is low for the slope of the scores. So rows this near to a boundary
#: are scored again in any case; they are few.
LEAST_DOUBT = 0.01


def screened(gram: ComputedGram, weights: np.ndarray, edges: np.ndarray) -> ComputedGram:
    """`gram` with the further rung, if that would speed up these sums; or else as it is."""
    left, right = gram.left, gram.right
    suits = FAST_INTEGERS and gram.backend is CPU and gram.ladder[0] == Rung(np.float32, False)
    if not suits or left.sparse or Op.MANHATTAN in gram.formula.ops():
        return gram
    if left.terms < FEWEST_FEATURES or min(len(left.X), len(right.X)) < FEWEST_ROWS:
        return gram
    norms = np.append(left.norms(np.float32), right.norms(np.float32))
    if not ((norms == 0) | (np.abs(np.log(norms + 1e-300)) < np.log(FLOAT32_RANGE))).all():
        return gram
    screen = ScreenedGram(gram)
    return screen if np.median(noise(*screen.rounding(0), weights, edges)) < LOUDEST else gram


class ScreenedGram(ComputedGram):
    """Rung 0 is in int16, and is only for `sums`. The others are those of `gram`."""

    def __init__(self, gram: ComputedGram) -> None:
        vars(self).update(vars(gram))
        self._gram, self.rungs = gram, 1 + gram.rungs
        # Rounded by a draw, an entry is off by a standard deviation of at most half a step.
        left, right = (
            RoundingRules(
                side.norms(np.float32), side.factors, side.terms, np.float32, False, 0.5 / STEPS
            ).estimate(gram.formula)
            for side in (gram.left, gram.right)
        )
        self._sides = left, right

    def rounding(self, rung: int) -> tuple[Rounding, Rounding]:
        return self._gram.rounding(rung - 1) if rung else self._sides

    def _points(self, rung: int) -> tuple[np.ndarray, Points, Points]:
        return self._gram._points(rung - 1) if rung else self._integers

    @functools.cached_property
    def _integers(self) -> tuple[np.ndarray, Points, Points]:
        _, left, right = self._gram._points(0)
        program = lower(self.formula, direct=False, step_factor=len(left.factors))
        return program, integer_points(left), integer_points(right)
