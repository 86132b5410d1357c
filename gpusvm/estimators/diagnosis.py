"""What a fit reports about itself: attributes, and a warning if it was left unfinished."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpusvm.estimators.formulations import Machines
from gpusvm.host.warning import warn_caller
from gpusvm.solver import HISTORY, Solutions, Status

#: Why a problem was left unfinished, and the parameter to raise.
_CAUSES = {
    Status.STEP_LIMIT: ("max_iter={svm.max_iter}", "max_iter"),
    Status.TIME_LIMIT: ("max_time={svm.max_time}", "max_time"),
    Status.PRECISION_LIMIT: ("float64 resolves this problem no further", "tol"),
}


def record(svm: Any, functions: np.ndarray, machines: Machines, solutions: Solutions) -> None:
    """Set the attributes with an entry for each decision function; `functions` were solved."""

    def per_function(values: np.ndarray, absent: Any) -> np.ndarray:
        out = np.full(svm.intercept_.size, absent)
        out[functions] = values
        return out

    summary = solutions.summary
    with np.errstate(divide="ignore"):
        svm.margin_ = 2 / np.sqrt(np.maximum(per_function(machines.squared_norm, 0.0), 0))
    svm.dual_objective_ = per_function(machines.objective, 0.0)
    svm.kkt_gap_ = per_function(summary["gap"], 0.0)
    svm.converged_ = per_function(summary["status"] == Status.CONVERGED, True)
    steps = per_function(summary["steps"], 0)
    svm.n_iter_ = steps if hasattr(svm, "classes_") else int(steps[0])
    svm.history_ = [np.empty(0, HISTORY)] * steps.size
    for function, history in zip(functions.tolist(), solutions.history, strict=True):
        svm.history_[function] = history
    svm.fit_status_ = int(not svm.converged_.all())
    if svm.fit_status_:
        warn_if_unfinished(svm, summary, "Solver")


def warn_if_unfinished(svm: Any, summary: np.ndarray, what: str) -> None:
    unfinished = summary[np.isin(summary["status"], list(_CAUSES))]
    if not unfinished.size:
        return
    worst = unfinished[unfinished["gap"].argmax()]
    cause, limit = _CAUSES[worst["status"]]
    where = f"at up to a gap of {worst['gap']:.3g}"
    if worst["gap"] <= svm.tol:  # The gap as computed is not what kept the fit from converging.
        where = "where the rounding of their scores could hide a gap above tol"
    warn_caller(  # It starts as scikit-learn's does, so that users' filters still match.
        f"{what} terminated early ({cause.format(svm=svm)}).  Consider pre-processing "
        f"your data with StandardScaler or MinMaxScaler. Or raise {limit}"
        f"{', or lower C' if hasattr(svm, 'C') else ''}: {len(unfinished)} of "
        f"{len(summary)} problems stopped {where} (tol={svm.tol:g}).",
        ConvergenceWarning,
    )
