"""SVC and NuSVC."""

import math
from os import PathLike
from typing import Any

import numpy as np

from gpusvm.estimators import formulations
from gpusvm.estimators.docstrings import with_shared_sections
from gpusvm.estimators.formulations import Formulation, Pairs
from gpusvm.estimators.job import Job
from gpusvm.estimators.training import TrainingRows
from gpusvm.estimators.voting import BaseSVC
from gpusvm.gram.base import Gram
from gpusvm.host.warning import warn_caller
from gpusvm.solver import Problems, Settings, Solutions, Status, solve
from gpusvm.solver.solve import Observer

#: The most fits that are spent on finding a ν to advise, when the given one leaves no margin.
NU_TRIALS = 4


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
        totals = np.array([job.sample.weights[row_set].sum() for row_set in job.row_sets])[present]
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

    def _solve(
        self,
        job: Job,
        gram: Gram,
        formulation: Formulation,
        starts: Problems,
        settings: Settings,
        observer: Observer | None,
    ) -> Solutions:
        if solutions := _with_margins(gram, formulation, starts, settings, observer):
            return solutions
        advice = _advise_nu(gram, job.pairs(), float(self.nu), settings)
        raise ValueError(f"{starts.no_margin} {advice}")


def _with_margins(
    gram: Gram,
    formulation: Formulation,
    starts: Problems,
    settings: Settings,
    observer: Observer | None = None,
) -> Solutions | None:
    """The solutions of ν problems, or None if one has no margin."""
    try:
        solutions = solve(gram, starts, settings, observer)
    except ValueError as error:
        if str(error) != starts.no_margin:
            raise
        return None
    return solutions if formulation.scaling(solutions)[0].all() else None


def _advise_nu(gram: Gram, pairs: Pairs, nu: float, settings: Settings) -> str:
    """Name a ν above `nu` at which every pair has a margin. No formula gives it, so some are tried.

    A margin only widens with ν, and is found sooner than its absence, so the trials descend.
    """
    limit, working = min(map(_largest_nu, pairs.class_sums(pairs.weights))), None
    for trial in np.linspace(limit, nu, NU_TRIALS, endpoint=False).tolist():
        digits = (2 if working is None else 1) - math.floor(math.log10(trial))
        if (trial := math.floor(trial * 10**digits) / 10**digits) <= nu:
            break
        formulation = formulations.nu_classification(pairs, trial)
        if not (solved := _with_margins(gram, formulation, formulation.problems, settings)):
            break
        if (solved.summary["status"] != Status.CONVERGED).any():
            if working is None:  # A limit ended the trial, which shows nothing.
                return f"Raise nu, to at most {trial}, or use SVC."
            break
        working = trial
    if working is None:
        return (
            f"Even the largest feasible nu, {limit:.3g}, leaves none. Use SVC, or another kernel."
        )
    return f"Raise nu: nu={working} works."


def _largest_nu(totals: np.ndarray) -> float:
    """Each class of a pair must supply ν/2 of the pair's weight."""
    return float(2 * totals.min() / (totals.min() + totals.max()))
