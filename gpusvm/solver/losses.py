"""The separable terms that the logistic and exponential losses add to the dual.

With c = C·y and t = β/c, they are |c|·(t·log t + (1 − t)·log(1 − t)) and |c|·(t·log t − t).
Their slopes are infinite at the ends, which keeps every variable free (Keerthi, Duan, Shevade
and Poo, 2005).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from gpusvm.host.jit import compiled, subroutine

LOGISTIC, EXPONENTIAL = 0, 1


class Separable(NamedTuple):
    kind: int
    #: c = C·y for each variable.
    scale: np.ndarray

    def take(self, variables: np.ndarray | slice) -> "Separable":
        return Separable(self.kind, self.scale[variables])

    def values(self, coef: np.ndarray) -> np.ndarray:
        """Each variable's term."""
        share = coef / self.scale
        rest = xlogy(1 - share, 1 - share) if self.kind == LOGISTIC else -share
        return np.abs(self.scale) * (xlogy(share, share) + rest)

    def derivatives(self, coef: np.ndarray) -> np.ndarray:
        """The slopes and the curvatures, as two rows."""
        out = np.empty((2, coef.size))
        _fill_derivatives(self.kind, self.scale, coef, out)
        return out


@subroutine
def derivatives(kind: int, scale: float, coef: float) -> tuple[float, float]:
    """The slope and curvature of one variable's term."""
    sign = 1.0 if scale > 0 else -1.0
    if kind == LOGISTIC:
        return sign * math.log(coef / (scale - coef)), sign * (1 / coef + 1 / (scale - coef))
    return sign * math.log(coef / scale), sign / coef


@compiled
def _fill_derivatives(kind: int, scale: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    for at in range(coef.size):
        out[0, at], out[1, at] = derivatives(kind, scale[at], coef[at])
