"""An SVM as plain data and back. Of this package, only this file knows the estimators' insides."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm import estimators, kernels
from gpusvm.estimators.base import padded
from gpusvm.estimators.parameters import check_parameters
from gpusvm.estimators.uncertainty import MARKS
from gpusvm.kernels.scale import DataScale
from gpusvm.model_files.class_order import reordered
from gpusvm.model_files.saved import ModelFileError
from gpusvm.solver import HISTORY

SVMS = {name: getattr(estimators, name) for name in estimators.__all__}
KERNELS = {
    name: getattr(kernels, name)
    for name in ("Linear", "Polynomial", "RBF", "Laplacian", "Sigmoid", "Sum", "Product", "Scaled")
}
#: Stored without their underscore, if the model has them.
_ATTRIBUTES = (
    *("classes_", "class_weight_", "probA_", "probB_", "n_features_in_", "feature_names_in_"),
    *("margin_", "kkt_gap_", "dual_objective_", "converged_", "n_iter_", "fit_status_", "device_"),
    *("laplace_scale_", "density_marks_"),
)


def _describe_kernel(kernel: Any) -> Any:
    if isinstance(kernel, str):
        return kernel
    if type(kernel) not in KERNELS.values():
        name = getattr(kernel, "__name__", type(kernel).__name__)
        raise ModelFileError(
            f"a model file holds no code, so it cannot hold the kernel {name!r}; "
            f"build the kernel from {', '.join(KERNELS)}, or precompute it"
        )
    parameters = kernel.get_params(deep=False).items()
    parts = {name: _describe_kernel(x) if callable(x) else x for name, x in parameters}
    return {"type": type(kernel).__name__, **parts}


def _build_kernel(record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    parameters = {name: _build_kernel(part) for name, part in record.items() if name != "type"}
    return KERNELS[record["type"]](**parameters)


def describe_svm(svm: Any) -> dict[str, Any]:
    """The parameters and the fitted state of an SVM."""
    parameters = svm.get_params(deep=False) | {"kernel": _describe_kernel(svm.kernel)}
    # A file must not choose where a later fit writes, and a generator's state is not the model's.
    del parameters["checkpoint"]
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    fitted = {
        "kernel": _describe_kernel(svm.kernel_),
        "support_vectors": None if svm.kernel_ == "precomputed" else svm._expansion.support,
        "support": svm.support_,
        "n_support": svm.n_support_,
        "dual_coef": svm._expansion.coef,
        "intercept": svm.intercept_,
        "shape_fit": getattr(svm, "shape_fit_", None),
        "C": getattr(svm, "_fitted_C", None),
        "score_unit": getattr(svm, "_score_unit", None),
        "has_weight": getattr(svm, "_present", None),
    }
    fitted |= {name[:-1]: getattr(svm, name, None) for name in _ATTRIBUTES}
    if hasattr(svm, "history_"):
        rounds = np.concatenate(svm.history_)
        fitted["history"] = {name: rounds[name] for name in ("steps", "gap", "objective")}
        fitted["history"]["rounds"] = np.array([len(each) for each in svm.history_])
    fitted = {name: value for name, value in fitted.items() if value is not None}
    if (order := label_order(svm)) is not None:
        fitted = reordered(fitted, order)
    return {"parameters": parameters, "fitted": fitted}


def build_svm(name: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any]) -> Any:
    """The SVM that `describe_svm` described."""
    given = {**parameters, "kernel": _build_kernel(parameters["kernel"]), "checkpoint": None}
    svm = SVMS[name](**given)
    check_parameters(svm)
    kernel = _build_kernel(fitted["kernel"])
    _check(name.endswith("SVC"), kernel, fitted)
    if "classes" in fitted and (np.diff(order := fitted["classes"].argsort()) < 0).any():
        fitted, svm._label_order = reordered(fitted, order), order.argsort()
    for attribute in _ATTRIBUTES:
        if attribute[:-1] in fitted:
            setattr(svm, attribute, fitted[attribute[:-1]])
    vectors = fitted["support" if kernel == "precomputed" else "support_vectors"]
    numbers = (fitted[part] for part in ("support", "n_support", "dual_coef", "intercept"))
    svm._set_model(kernel, vectors, *numbers)
    svm._fitted_C = fitted.get("C")
    if "score_unit" in fitted:
        svm._score_unit = float(fitted["score_unit"])
    if "classes" in fitted:
        svm._present = fitted["has_weight"]
    if "shape_fit" in fitted:
        svm.shape_fit_ = tuple(fitted["shape_fit"])
    if history := fitted.get("history"):
        rounds = np.zeros(len(history["steps"]), HISTORY)
        for field in ("steps", "gap", "objective"):
            rounds[field] = history[field]
        svm.history_ = np.split(rounds, history["rounds"].cumsum()[:-1])
    return svm


def _check(classifies: bool, kernel: Any, fitted: Mapping[str, Any]) -> None:
    """Compiled loops do not check their bounds, so every size must agree before one runs."""
    classes = len(fitted["classes"]) if classifies else 2
    count, pairs = len(fitted["support"]), classes * (classes - 1) // 2
    width, counts, support = fitted["n_features_in"], fitted["n_support"], fitted["support"]
    expected: dict[str, tuple[str, tuple[int, ...]]] = {
        "support": ("i", (count,)),
        "n_support": ("i", (classes if classifies else 1,)),
        "dual_coef": ("f", (classes - 1, count)),
        "intercept": ("f", (pairs,)),
    }
    if classifies:
        calibrated = ("f", (pairs if len(fitted["probA"]) else 0,))
        expected |= {"probA": calibrated, "probB": calibrated, "has_weight": ("b", (classes,))}
    if "density_marks" in fitted:
        expected["density_marks"] = ("f", (MARKS,))
    for name in fitted.keys() & {"laplace_scale", "score_unit"}:
        if not 0 <= fitted[name] < np.inf:
            raise ValueError(f"{name} is {fitted[name]}")
    if kernel != "precomputed":
        expected["support_vectors"] = ("f", (count, width))
        if kernel.resolved(DataScale(np.ones((1, 1)))) != kernel:
            raise ValueError(f"the kernel {kernel!r} has no number for gamma")
        kernel.formula([])
    for name, (kind, shape) in expected.items():
        array = fitted[name]
        if (array.dtype.kind, array.shape) != (kind, shape):
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}, and not {shape}")
        if not np.isfinite(array.data if sparse.issparse(array) else array).all():
            raise ValueError(f"{name} is not finite")
    if counts.min() < 0 or counts.sum(dtype=object) != count:
        raise ValueError(f"the counts of support vectors do not add up to {count}")
    if (support < 0).any() or (kernel == "precomputed" and (support >= width).any()):
        raise ValueError("a support vector is not among the training rows")


def label_order(svm: Any) -> np.ndarray | None:
    """The places in `classes_` of the labels in LIBSVM's file. None if those were sorted."""
    return getattr(svm, "_label_order", None)


def renumber_columns(svm: Any, columns: np.ndarray, width: int) -> None:
    """Let an SVM that was fitted on some `columns` of a precomputed kernel take all `width`."""
    support, coef = columns[svm.support_], svm._expansion.coef
    svm._set_model(svm.kernel_, support, support, svm.n_support_, coef, svm.intercept_)
    svm.n_features_in_ = width


def widened(svm: Any, width: int) -> Any:
    """A copy for rows with more features, in which the support vectors are zero."""
    wider, expansion = copy.copy(svm), svm._expansion
    vectors = padded(expansion.support, width)
    wider._set_model(
        svm.kernel_, vectors, svm.support_, svm.n_support_, expansion.coef, svm.intercept_
    )
    wider.n_features_in_ = width
    return wider
