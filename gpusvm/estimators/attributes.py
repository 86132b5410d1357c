"""A model and its record as fitted attributes, and the warning of an unfinished fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning

from gpusvm.host.warning import warn_caller
from gpusvm.kernels import Kernel
from gpusvm.model import Model
from gpusvm.solver import Status
from gpusvm.training.results import Record

if TYPE_CHECKING:
    from gpusvm.estimators.base import BaseSVM

#: Each is the model's field of that name without the underscore, and is absent if that is None.
MODEL_FIELDS = (
    "intercept_",
    "classes_",
    "probA_",
    "probB_",
    "margin_",
    "laplace_scale_",
    "density_marks_",
)
#: Why a problem was left unfinished, and the parameter to raise.
_CAUSES = {
    Status.STEP_LIMIT: ("max_iter={svm.max_iter}", "max_iter"),
    Status.TIME_LIMIT: ("max_time={svm.max_time}", "max_time"),
    Status.PRECISION_LIMIT: ("float64 resolves this problem no further", "tol"),
}


def publish(svm: "BaseSVM", model: Model) -> None:
    """Make `svm` predict with `model`, and set the attributes that show it."""
    expansion, state = model.expansion, svm.__dict__
    vectors, coef = expansion.vectors, expansion.coef
    if not isinstance(expansion.kernel, Kernel):
        vectors = np.empty((0, 0))
    elif sparse.issparse(vectors):
        vectors, coef = as_users_sparse(vectors), as_users_sparse(coef)
    state.update(
        model_=model,
        kernel_=expansion.kernel,
        support_=model.support.astype(np.int32),
        n_support_=expansion.counts.astype(np.int32),
        support_vectors_=vectors,
        dual_coef_=coef,
    )
    for name in MODEL_FIELDS:
        if (value := getattr(model, name[:-1])) is None:
            state.pop(name, None)
        else:
            state[name] = value


def publish_fit(svm: "BaseSVM", model: Model, record: Record) -> None:
    """As `publish`, with the attributes that describe the fit. Warns if that was unfinished."""
    publish(svm, model)
    unfinished, state = not record.converged.all(), svm.__dict__
    state.update(
        device_=record.device,
        dual_objective_=record.objective,
        kkt_gap_=record.gap,
        converged_=record.converged,
        n_iter_=int(record.steps[0]) if model.classes is None else record.steps,
        history_=record.history,
        fit_status_=int(unfinished),
    )
    if record.class_weights is not None:
        state["class_weight_"] = record.class_weights
    if unfinished:
        _warn_if_unfinished(svm, record.summary, "Solver")
    if record.calibration_summary is not None:
        _warn_if_unfinished(svm, record.calibration_summary, "Calibration")


def as_users_sparse(matrix: Any) -> Any:
    """CSR in the class that scikit-learn is set to return."""
    arrays = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array(matrix) if arrays else sparse.csr_matrix(matrix)


def _warn_if_unfinished(svm: "BaseSVM", summary: np.ndarray, what: str) -> None:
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
