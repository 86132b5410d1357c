"""Rough sums in int16, which screen out the rows whose class is beyond doubt.

With wide dense rows, prediction is all products, and x86 processors take those of int16
faster. The sums are good to about three digits, so they are never returned as scores.
"""

import numpy as np

from gpusvm.backends.cpu.integers import STEPS, integer_points
from gpusvm.backends.select import CPU
from gpusvm.formula import Op, lower
from gpusvm.gram.base import Gram
from gpusvm.gram.computed import FLOAT32_RANGE, Arithmetic, ComputedGram
from gpusvm.gram.rounding import SIGMAS, RoundingRules, alignment, noise
from gpusvm.host.lanes import FAST_INTEGERS

#: With fewer features, or fewer rows on a side, the products do not repay rounding the rows.
FEWEST_FEATURES, FEWEST_ROWS = 64, 400
#: The margin is at 1, so more noise than this leaves many rows to be scored again.
MAX_NOISE = 0.1
#: Entries are rounded up or down at random, with a standard deviation of at most half a step.
ENTRY_DEVIATION = 0.5 / STEPS


def screen(
    gram: Gram, weights: np.ndarray, edges: np.ndarray, largest_norm: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """All rows' `gram.sums`, and how far each row's scores may be off; None if that would not pay.

    A score adds up to two of the sums, and its ‖w‖ is at most `largest_norm`.
    """
    if not (isinstance(gram, ComputedGram) and _suits(gram)):
        return None
    doubt = _noise(gram, weights, edges, largest_norm)
    if not np.median(doubt) < MAX_NOISE:
        return None
    left, right = (integer_points(side.points(np.float32)) for side in (gram.left, gram.right))
    program = lower(gram.formula, direct=False, step_factor=len(left.factors) - 1)
    rows, columns = np.arange(left.norms.size), np.arange(right.norms.size)
    return CPU.sums(program, left, rows, right, columns, weights, edges), doubt


def _suits(gram: ComputedGram) -> bool:
    left, right, formula = gram.left, gram.right, gram.formula
    if not (
        FAST_INTEGERS
        and gram.backend is CPU
        and gram.arithmetics[0] == Arithmetic(np.float32, False)
    ):
        return False
    if left.sparse or Op.MANHATTAN in formula.ops() or not formula.is_definite():
        return False
    if left.terms < FEWEST_FEATURES or min(len(left.X), len(right.X)) < FEWEST_ROWS:
        return False
    norms = np.append(left.norms(np.float32), right.norms(np.float32))
    return bool(((norms == 0) | ((norms > 1 / FLOAT32_RANGE) & (norms < FLOAT32_RANGE))).all())


def _noise(
    gram: ComputedGram, weights: np.ndarray, edges: np.ndarray, largest_norm: float
) -> np.ndarray:
    """The support vectors' roundings are independent, but a row's own is in all its terms.

    It moves the row by √2·m·r in the kernel's feature space, and so a score by ‖w‖ times that.
    """
    left, right = (
        RoundingRules(
            side.norms(np.float32), side.factors, side.terms, np.float32, False, ENTRY_DEVIATION
        ).estimate(gram.formula)
        for side in (gram.left, gram.right)
    )
    # Float32's own roundings may all go one way, as they do with a tiny γ.
    right = right._replace(relative=np.maximum(right.relative, 2.0**-24 * alignment(edges[-1])))
    own = SIGMAS * left.magnitude * left.relative * largest_norm
    return 2**0.5 * np.hypot(noise(left, right, weights, edges), own)
