"""SVC and NuSVC."""

from os import PathLike
from typing import Any

import numpy as np

from gpusvm.estimators import formulations
from gpusvm.estimators.docstrings import with_shared_sections
from gpusvm.estimators.formulations import Formulation, Pairs
from gpusvm.estimators.job import Job
from gpusvm.estimators.training import TrainingRows
from gpusvm.estimators.voting import BaseSVC
from gpusvm.estimators.watching import warn_caller
from gpusvm.gram.base import Gram


@with_shared_sections
class SVC(BaseSVC):
    """The support vector classifier.

    Parameters
    ----------
    C : float, default=1
        The price of a margin violation. `inf` asks for the hard margin.
    loss : "hinge", "logistic" or "exponential", default="hinge"
        max(0, 1 − m), log(1 + e⁻ᵐ) or e⁻ᵐ of the margin m = y·f(x). The last two make every row
        a support vector; the logistic loss gives `predict_proba` with no calibration.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
    {attributes}

    Examples
    --------
    >>> from gpusvm import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0, 0], [2, 0]], ["left", "right"])
    >>> model.coef_, model.intercept_, model.margin_
    (array([[1., 0.]]), array([-1.]), array([2.]))
    """

    C: float
    loss: str

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "hinge",
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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

    def _separate(self, pairs: Pairs, gram: Gram) -> Formulation:
        if self.loss == "hinge":
            return formulations.c_classification(pairs, float(self.C))
        largest = float(gram.rounding(0)[0].magnitude[pairs.rows].max()) ** 2
        return formulations.smooth_classification(pairs, float(self.C), self.loss, largest)


@with_shared_sections
class NuSVC(BaseSVC):
    """The support vector classifier, with a share ν of support vectors instead of a price C.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight violates the margin, and at least this share supports it.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
    {attributes}

    Examples
    --------
    >>> from gpusvm import NuSVC
    >>> NuSVC().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[0.8]])
    array([1])
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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

    def _prepare(self, data: TrainingRows, y: Any, weights: np.ndarray) -> Job:
        job, present = super()._prepare(data, y, weights), self._present
        totals = np.array([job.sample.weights[band].sum() for band in job.bands])[present]
        limit = _largest_nu(totals)
        if self.nu > limit * (1 + 1e-12):
            light, heavy = self.classes_[present][[totals.argmin(), totals.argmax()]].tolist()
            cause = (
                f"nu must be below {limit:.3g}, twice the share of class {light!r} in its pair "
                f"with class {heavy!r}; got nu={self.nu}"
            )
            if self.nu > _largest_nu(totals / self.class_weight_[present]) * (1 + 1e-12):
                raise ValueError(f"The specified nu is infeasible: {cause}.")
            # scikit-learn, which ignores class weights here, accepts this fit, and so must we.
            warn_caller(f"With these class weights {cause}. The limit is used instead.")
        return job

    def _separate(self, pairs: Pairs, gram: Gram) -> Formulation:
        return formulations.nu_classification(pairs, float(self.nu))


def _largest_nu(totals: np.ndarray) -> float:
    """Each class of a pair must supply ν/2 of the pair's weight."""
    return float(2 * totals.min() / (totals.min() + totals.max()))
