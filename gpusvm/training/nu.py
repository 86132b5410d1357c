"""The two ways in which a classifier's ν can fail: too large to be feasible, or too small."""

import math

import numpy as np

from gpusvm.gram.sources import Source
from gpusvm.host.warning import warn_caller
from gpusvm.solver import Settings, Status
from gpusvm.training.dataset import Dataset
from gpusvm.training.task import Task, pose
from gpusvm.training.train import train

#: The most fits that are spent on finding a ν to advise, when the given one leaves no margin.
NU_TRIALS = 4


def check_feasible(dataset: Dataset, nu: float) -> None:
    """Refuse a ν that asks more of a class than its whole weight."""
    present, (_, classes, class_weights) = dataset.has_weight, dataset.targets
    totals = np.array([dataset.sample.weights[rows].sum() for rows in dataset.row_sets])[present]
    limit = largest_feasible(totals)
    if nu > limit * (1 + 1e-12):
        light, heavy = classes[present][[totals.argmin(), totals.argmax()]].tolist()
        cause = (
            f"nu must be below {limit:.3g}, twice the share of class {light!r} in its pair "
            f"with class {heavy!r}; got nu={nu}"
        )
        if nu > largest_feasible(totals / class_weights[present]) * (1 + 1e-12):
            raise ValueError(f"The specified nu is infeasible: {cause}.")
        # scikit-learn, which ignores class weights here, accepts this fit, and so must we.
        warn_caller(f"With these class weights {cause}. The limit is used instead.")


def _summary_if_margins(task: Task, source: Source, settings: Settings) -> np.ndarray | None:
    """The solver's summary of a ν task, or None if one of its problems has no margin."""
    try:
        solutions = train(task, source, settings).solutions
    except ValueError as error:
        if str(error) != task.formulation.problems.no_margin:
            raise
        return None
    return solutions.summary if task.formulation.scaling(solutions)[0].all() else None


def advise(task: Task, source: Source, settings: Settings) -> str:
    """Name a larger ν at which every pair has a margin. No formula gives it, so some are tried.

    A margin only widens with ν, and is found sooner than its absence, so the trials descend.
    """
    dataset, pairs, nu = task.dataset, task.dataset.pairs(), float(task.parameters.nu)
    limit, working = min(map(largest_feasible, pairs.class_sums(pairs.weights))), None
    for trial in np.linspace(limit, nu, NU_TRIALS, endpoint=False).tolist():
        digits = (2 if working is None else 1) - math.floor(math.log10(trial))
        if (trial := math.floor(trial * 10**digits) / 10**digits) <= nu:
            break
        task = pose(dataset, task.parameters._replace(nu=trial), source.gram)
        if (summary := _summary_if_margins(task, source, settings)) is None:
            break
        if (summary["status"] != Status.CONVERGED).any():
            if working is None:  # A limit ended the trial, which shows nothing.
                return f"Raise nu, to at most {trial}, or use SVC."
            break
        working = trial
    if working is None:
        return (
            f"Even the largest feasible nu, {limit:.3g}, leaves none. Use SVC, or another kernel."
        )
    return f"Raise nu: nu={working} works."


def largest_feasible(totals: np.ndarray) -> float:
    """Each class of a pair must supply ν/2 of the pair's weight."""
    return float(2 * totals.min() / (totals.min() + totals.max()))
