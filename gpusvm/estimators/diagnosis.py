"""What a fit reports about itself: attributes, and a warning if it was left unfinished."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpusvm.estimators.formulations import Machine
from gpusvm.estimators.watching import warn_caller
from gpusvm.solver import Solution, Status

HISTORY = np.dtype([("steps", "i8"), ("gap", "f8"), ("objective", "f8")])

#: Why a problem was left unfinished, and the parameter to raise.
_CAUSES = {
    Status.STEP_LIMIT: ("max_iter={svm.max_iter}", "max_iter"),
    Status.TIME_LIMIT: ("max_time={svm.max_time}", "max_time"),
    Status.PRECISION_LIMIT: ("float64 resolves this problem no further", "tol"),
}


def record(
    svm: Any, functions: list[int], machines: list[Machine], solutions: list[Solution]
) -> None:
    """Set the attributes with an entry for each decision function; `functions` were solved."""

    def per_function(values: list[Any], absent: Any) -> np.ndarray:
        out = np.full(svm.intercept_.size, absent)
        out[functions] = values
        return out

    norms = per_function([machine.squared_norm for machine in machines], 0.0)
    with np.errstate(divide="ignore"):
        svm.margin_ = 2 / np.sqrt(np.maximum(norms, 0))
    svm.dual_objective_ = per_function([machine.objective for machine in machines], 0.0)
    svm.kkt_gap_ = per_function([solution.gap for solution in solutions], 0.0)
    svm.converged_ = per_function([each.status is Status.CONVERGED for each in solutions], True)
    steps = per_function([solution.steps for solution in solutions], 0)
    svm.n_iter_ = steps if hasattr(svm, "classes_") else int(steps[0])
    svm.history_ = [np.empty(0, HISTORY)] * steps.size
    for function, solution in zip(functions, solutions, strict=True):
        svm.history_[function] = np.array(solution.history, HISTORY)
    svm.fit_status_ = int(not svm.converged_.all())
    warn_if_unfinished(svm, solutions, "Solver")


def warn_if_unfinished(svm: Any, solutions: list[Solution], what: str) -> None:
    unfinished = [each for each in solutions if each.status is not Status.CONVERGED]
    if not unfinished:
        return
    worst = max(unfinished, key=lambda solution: solution.gap)
    cause, limit = _CAUSES[worst.status]
    warn_caller(  # It starts as scikit-learn's does, so that users' filters still match.
        f"{what} terminated early ({cause.format(svm=svm)}).  Consider pre-processing "
        f"your data with StandardScaler or MinMaxScaler. Or raise {limit}"
        f"{', or lower C' if hasattr(svm, 'C') else ''}: {len(unfinished)} of "
        f"{len(solutions)} problems stopped at up to a gap of {worst.gap:.3g} "
        f"(tol={svm.tol:g}).",
        ConvergenceWarning,
    )
