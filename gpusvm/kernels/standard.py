"""The standard kernels. Each is a measure of two rows, then a scalar map."""

import copy
import math
import sys
from numbers import Integral
from typing import Self

from gpusvm.formula import DISTANCE, DOT, MANHATTAN, SQUARED_DISTANCE, Formula, Op
from gpusvm.kernels.algebra import Kernel, RowFunction, check_number
from gpusvm.kernels.scale import DataScale


class Linear(Kernel):
    """x·z.

    >>> Linear()([[1.0, 2.0]], [[3.0, 4.0]])
    array([[11.]])
    """

    def formula(self, functions: list[RowFunction]) -> Formula:
        return DOT


class _WithGamma(Kernel):
    gamma: float | str

    def resolved(self, scale: DataScale) -> Self:
        resolved = copy.copy(self)
        if self.gamma == "scale":
            if not math.isfinite(scale.variance):
                raise ValueError("The variance of X overflows float64. Scale the features down.")
            resolved.gamma = self._gamma_for(scale) if scale.variance else 1.0
        elif self.gamma == "auto":
            resolved.gamma = 1 / scale.features
        check_number("gamma", resolved.gamma, "'scale', 'auto' or a number of 0 or more", lowest=0)
        return resolved

    def _gamma_for(self, scale: DataScale) -> float:
        return 1 / (scale.features * scale.variance)


class _WithWidth(_WithGamma):
    sigma: float | None

    def _resolved(self, scale: DataScale, factor: float, power: int) -> Self:
        """Resolve with γ = factor/σ^power if a width is given."""
        resolved = copy.copy(self)
        if self.sigma is not None:
            if self.gamma != "scale":
                raise ValueError(
                    "Give gamma or sigma, not both; "
                    f"got gamma={self.gamma!r}, sigma={self.sigma!r}."
                )
            check_number("sigma", self.sigma, "a positive number", math.sqrt(sys.float_info.min))
            resolved.gamma, resolved.sigma = factor * float(self.sigma) ** -power, None
        return _WithGamma.resolved(resolved, scale)


class Polynomial(_WithGamma):
    """(γ·x·z + coef0) ** degree.

    Parameters
    ----------
    degree : int, default=3
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1/(features · variance of X) and "auto" is 1/features.
    coef0 : float, default=0

    Examples
    --------
    >>> Polynomial(degree=2, gamma=1, coef0=1)([[1.0, 2.0]])
    array([[36.]])
    """

    def __init__(self, degree: int = 3, gamma: float | str = "scale", coef0: float = 0.0) -> None:
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    def formula(self, functions: list[RowFunction]) -> Formula:
        if not isinstance(self.degree, Integral) or not 0 <= self.degree < 2**31:
            raise ValueError(f"degree must be a whole number of 0 or more; got {self.degree!r}.")
        check_number("coef0", self.coef0, "a finite number")
        return Formula(Op.POWER, (DOT,), float(self.gamma), float(self.coef0), int(self.degree))


class Sigmoid(_WithGamma):
    """tanh(γ·x·z + coef0). It is not positive definite, so a fit may have several optima.

    Parameters
    ----------
    gamma : float, "scale" or "auto", default="scale"
    coef0 : float, default=0

    Examples
    --------
    >>> Sigmoid(gamma=0.1)([[1.0, 2.0]]).round(4)
    array([[0.4621]])
    """

    def __init__(self, gamma: float | str = "scale", coef0: float = 0.0) -> None:
        self.gamma, self.coef0 = gamma, coef0

    def formula(self, functions: list[RowFunction]) -> Formula:
        check_number("coef0", self.coef0, "a finite number")
        return Formula(Op.TANH, (DOT,), float(self.gamma), float(self.coef0))


class RBF(_WithWidth):
    """exp(−γ‖x − z‖²).

    Parameters
    ----------
    gamma : float, "scale" or "auto", default="scale"
        "scale" is 1/(features · variance of X) and "auto" is 1/features.
    sigma : float, optional
        A width, instead of `gamma`: γ = 1/(2σ²).

    Examples
    --------
    >>> RBF(sigma=1)([[0.0]], [[0.0], [1.0]]).round(4)
    array([[1.    , 0.6065]])
    """

    def __init__(self, gamma: float | str = "scale", *, sigma: float | None = None) -> None:
        self.gamma, self.sigma = gamma, sigma

    def resolved(self, scale: DataScale) -> Self:
        return self._resolved(scale, factor=0.5, power=2)

    def formula(self, functions: list[RowFunction]) -> Formula:
        return Formula(Op.EXP, (SQUARED_DISTANCE,), -float(self.gamma))


class Laplacian(_WithWidth):
    """exp(−γ‖x − z‖).

    Parameters
    ----------
    gamma : float, "scale" or "auto", default="scale"
        "scale" is in units of distance: 1/√(features · variance of X) for the Euclidean norm and
        1/(features · √variance) for the Manhattan norm. "auto" is 1/features.
    sigma : float, optional
        A width, instead of `gamma`: γ = 1/σ.
    metric : "euclidean" or "manhattan", default="euclidean"
        "manhattan" gives scikit-learn's `laplacian_kernel`.

    Examples
    --------
    >>> Laplacian(sigma=5)([[0.0, 0.0]], [[3.0, 4.0]]).round(4)
    array([[0.3679]])
    """

    def __init__(
        self, gamma: float | str = "scale", *, sigma: float | None = None, metric: str = "euclidean"
    ) -> None:
        self.gamma, self.sigma, self.metric = gamma, sigma, metric

    def resolved(self, scale: DataScale) -> Self:
        if self.metric not in ("euclidean", "manhattan"):
            raise ValueError(f"metric must be 'euclidean' or 'manhattan'; got {self.metric!r}.")
        return self._resolved(scale, factor=1.0, power=1)

    def _gamma_for(self, scale: DataScale) -> float:
        power = 1 if self.metric == "euclidean" else 2
        return 1 / math.sqrt(scale.features**power * scale.variance)

    def formula(self, functions: list[RowFunction]) -> Formula:
        measure = DISTANCE if self.metric == "euclidean" else MANHATTAN
        return Formula(Op.EXP, (measure,), -float(self.gamma))
