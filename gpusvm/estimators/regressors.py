"""SVR and NuSVR."""

from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.docstrings import with_shared_sections


class _Regressor(RegressorMixin, BaseSVM):
    C: float

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function's value at each row of X."""
        X, how = self._new_rows(X)
        return self.model_.predict(X, how)


@with_shared_sections
class SVR(_Regressor):
    """Support vector regression.

    Parameters
    ----------
    C : float, default=1
        The price of an error beyond `epsilon`.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    {regressor_parameters}
    {parameters}

    Attributes
    ----------
    {regressor_attributes}
    {attributes}

    Examples
    --------
    >>> from gpusvm import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 3]).predict([[4]])
    array([4.5])
    """

    epsilon: float
    _svm_type = "epsilon_svr"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        probability: bool = False,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        device: str = "auto",
        kernel_matrix: str = "auto",
        pair_selection: str = "second_order",
        precision: str = "auto",
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())


@with_shared_sections
class NuSVR(_Regressor):
    """Support vector regression that finds its own ε from a share ν of support vectors.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share supports it.
    C : float, default=1
        The price of an error beyond the tube.
    {regressor_parameters}
    {parameters}

    Attributes
    ----------
    {regressor_attributes}
    {attributes}

    Examples
    --------
    >>> from gpusvm import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
    array([7.])
    """

    nu: float
    _svm_type = "nu_svr"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        probability: bool = False,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        device: str = "auto",
        kernel_matrix: str = "auto",
        pair_selection: str = "second_order",
        precision: str = "auto",
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())
