"""SVR and NuSVR."""

import functools
from abc import abstractmethod
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from gpusvm.estimators import checks, diagnosis, formulations, uncertainty
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.docstrings import with_shared_sections
from gpusvm.estimators.folds import assign_folds
from gpusvm.estimators.formulations import Formulation
from gpusvm.estimators.job import Job
from gpusvm.estimators.parameters import is_on
from gpusvm.estimators.training import Source
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, Solutions


class _Regressor(RegressorMixin, BaseSVM):
    C: float
    probability: bool

    @abstractmethod
    def _tube(self) -> dict[str, float]:
        """The `epsilon` or the `nu` of the regression."""

    def _read_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, float]:
        return checks.values(self, y, weights.size), 1.0

    def _formulate(self, job: Job, gram: Gram, weights: np.ndarray | None = None) -> Formulation:
        (rows,) = job.row_sets
        weights = job.sample.weights[rows] if weights is None else weights
        magnitudes = gram.rounding(0)[0].magnitude[rows]
        typical = float(np.partition(magnitudes, rows.size // 2)[rows.size // 2]) ** 2
        return formulations.regression(
            rows, job.targets[rows], weights, float(self.C), typical, **self._tube()
        )

    def _adopt(
        self,
        job: Job,
        source: Source,
        formulation: Formulation,
        solutions: Solutions,
        settings: Settings,
    ) -> None:
        super()._adopt(job, source, formulation, solutions, settings)
        self.__dict__.pop("laplace_scale_", None)
        if not is_on(self.probability):
            return
        (rows,), sample, random = job.row_sets, job.sample, np.random.RandomState(0)
        folds = assign_folds(
            job.data.compact, job.targets, sample.unmerged_weights, random, stratify=False
        )
        weights, shares = sample.weights[rows], folds.shares[:, rows]
        formulate = functools.partial(self._formulate, job, source.gram)
        predictions, summary = uncertainty.held_out_predictions(
            formulate, source.gram, solutions, weights, shares, settings
        )
        diagnosis.warn_if_unfinished(self, summary, "Calibration")
        residuals = job.targets[rows] - predictions
        self.laplace_scale_ = uncertainty.laplace_scale(residuals, weights * shares)

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function's value at each row of X."""
        return self._scores(X, np.ravel)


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

    def _tube(self) -> dict[str, float]:
        return {"epsilon": float(self.epsilon)}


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

    def _tube(self) -> dict[str, float]:
        return {"nu": float(self.nu)}
