"""What every kernel can do, and the kernels that are made of others."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from gpusvm.backends.base import Lists
from gpusvm.backends.cpu import CPU
from gpusvm.backends.inputs import as_matrix, check_finite, host_array
from gpusvm.backends.rows import Matrix, Rows, as_sparse, without_unused_features
from gpusvm.formula import Formula, Op, lower
from gpusvm.kernels.scale import DataScale

RowFunction = Callable[[Any], Any]


def check_number(name: str, value: Any, allowed: str, lowest: float = -math.inf) -> None:
    """Refuse anything but a finite number of at least `lowest`."""
    if not (isinstance(value, Real) and lowest <= float(value) and math.isfinite(value)):
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")


class Kernel(BaseEstimator, ABC):
    """A function k(x, z) that runs on either backend. Combine kernels with `+` and `*`."""

    @abstractmethod
    def formula(self, functions: list[RowFunction]) -> Formula:
        """State a resolved kernel, adding to `functions` each row factor that it refers to."""

    def resolved(self, scale: DataScale) -> Self:
        """A checked copy in which every parameter that depends on the data is a number."""
        resolved = copy.copy(self)
        for name, part in vars(self).items():
            if name in ("k1", "k2", "kernel"):
                if not isinstance(part, Kernel):
                    raise ValueError(f"{name} must be a kernel of gpusvm.kernels; got {part!r}.")
                setattr(resolved, name, part.resolved(scale))
        return resolved

    def __call__(self, X: Any, Z: Any = None) -> np.ndarray:
        """The float64 matrix of k(x, z) for the rows of X and of Z (by default X).

        `gamma="scale"` takes its scale from Z, as a model does from its training rows.
        """
        X = as_matrix(host_array(X))
        Z = X if Z is None else as_matrix(host_array(Z))
        if X.shape[1] != Z.shape[1]:
            raise ValueError(
                f"X has {X.shape[1]} features and Z has {Z.shape[1]}; they must agree."
            )
        check_finite(X)
        check_finite(Z)
        functions: list[RowFunction] = []
        program = lower(self.resolved(DataScale(Z)).formula(functions), direct=True)
        factors = [row_factors(functions, side) for side in (X, Z)]
        if sparse.issparse(X) or sparse.issparse(Z):
            X, Z = without_unused_features(as_sparse(X), as_sparse(Z))
        out = np.empty((X.shape[0], Z.shape[0]))
        left = Rows(CPU, X, factors[0]).points(np.float64)
        right = Rows(CPU, Z, factors[1]).points(np.float64)
        rows, columns = (Lists.of(np.arange(size)) for size in out.shape)
        CPU.blocks(program, left, rows, right, columns, [out])
        return out

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        if not isinstance(other, Real):
            return NotImplemented
        _check_weight(other)
        return Scaled(self, other)

    __rmul__ = __mul__

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))


def _check_weight(weight: Any) -> None:
    check_number("A kernel's weight", weight, "0 or more, or the result is no kernel", lowest=0)


def row_factors(functions: list[RowFunction], X: Matrix) -> np.ndarray:
    """Each function's value at each row of X, as a (functions, rows) array."""
    factors = np.empty((len(functions), X.shape[0]))
    for factor, function in zip(factors, functions, strict=True):
        values = np.asarray(host_array(function(host_array(X))), float).ravel()
        if values.shape != factor.shape or not np.isfinite(values).all():
            raise ValueError(
                f"Rescaled's function must return one finite number for each of the {factor.size} "
                f"rows; {function!r} returned {np.isfinite(values).sum()} among {values.size}."
            )
        factor[:] = values
    return factors


class Sum(Kernel):
    """k1(x, z) + k2(x, z), which `k1 + k2` makes.

    >>> from gpusvm.kernels import RBF, Linear
    >>> (RBF() + Linear()).set_params(k1__gamma=2)
    Sum(k1=RBF(gamma=2), k2=Linear())
    """

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1, self.k2 = k1, k2

    def formula(self, functions: list[RowFunction]) -> Formula:
        return Formula(Op.ADD, (self.k1.formula(functions), self.k2.formula(functions)))


class Product(Kernel):
    """k1(x, z)·k2(x, z), which `k1 * k2` makes.

    >>> from gpusvm.kernels import Linear
    >>> (Linear() * Linear())([[3.0]])
    array([[81.]])
    """

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1, self.k2 = k1, k2

    def formula(self, functions: list[RowFunction]) -> Formula:
        return Formula(Op.MULTIPLY, (self.k1.formula(functions), self.k2.formula(functions)))


class Scaled(Kernel):
    """weight·kernel(x, z) for a weight of 0 or more, which `weight * kernel` makes.

    >>> from gpusvm.kernels import Linear
    >>> 2 * Linear()
    Scaled(kernel=Linear(), weight=2)
    """

    def __init__(self, kernel: Kernel, weight: float) -> None:
        self.kernel, self.weight = kernel, weight

    def formula(self, functions: list[RowFunction]) -> Formula:
        _check_weight(self.weight)
        return Formula(Op.POWER, (self.kernel.formula(functions),), float(self.weight), number=1)


class Rescaled(Kernel):
    """g(x)·kernel(x, z)·g(z).

    Parameters
    ----------
    kernel : Kernel
    g : callable
        Takes a matrix of rows (dense or sparse, as the data was given) and returns one number
        for each row. It is called once for each set of rows, not for each kernel value.

    Examples
    --------
    The cosine similarity:

    >>> import numpy as np
    >>> from gpusvm.kernels import Linear, Rescaled
    >>> cosine = Rescaled(Linear(), lambda X: 1 / np.linalg.norm(X, axis=1))
    >>> cosine([[3.0, 4.0]], [[2.0, 0.0]]).round(3)
    array([[0.6]])
    """

    def __init__(self, kernel: Kernel, g: RowFunction) -> None:
        self.kernel, self.g = kernel, g

    def formula(self, functions: list[RowFunction]) -> Formula:
        if not callable(self.g):
            raise ValueError(f"Rescaled's g must be a function of a matrix; got {self.g!r}.")
        functions.append(self.g)
        factor = Formula(Op.FACTOR, number=len(functions) - 1)
        return Formula(Op.MULTIPLY, (self.kernel.formula(functions), factor))
