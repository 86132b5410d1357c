"""An SVM as plain data and back: its parameters, its model, and the record of its fit."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm import estimators, kernels
from gpusvm.estimators.attributes import publish
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.parameters import check_parameters
from gpusvm.kernels.scale import DataScale
from gpusvm.model import Expansion, Model, SvmType
from gpusvm.model.probabilities import MARKS
from gpusvm.model_files.class_order import reordered
from gpusvm.model_files.saved import ModelFileError
from gpusvm.solver import HISTORY

SVMS = {name: getattr(estimators, name) for name in estimators.__all__}
SVM_TYPES: dict[SvmType, str] = {
    "c_svc": "SVC",
    "nu_svc": "NuSVC",
    "one_class": "OneClassSVM",
    "epsilon_svr": "SVR",
    "nu_svr": "NuSVR",
}
KERNELS = {
    name: getattr(kernels, name)
    for name in ("Linear", "Polynomial", "RBF", "Laplacian", "Sigmoid", "Sum", "Product", "Scaled")
}
#: The model's fields that are stored under their own names, unless they are None.
_FIELDS = (
    *("intercept", "C", "score_unit", "has_weight", "classes", "probA", "probB", "margin"),
    *("laplace_scale", "density_marks"),
)
#: The estimator's other attributes, which are stored without their underscore if it has them.
_ATTRIBUTES = (
    *("shape_fit_", "class_weight_", "n_features_in_", "feature_names_in_", "kkt_gap_"),
    *("dual_objective_", "converged_", "n_iter_", "fit_status_", "device_"),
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


def describe_svm(svm: BaseSVM) -> dict[str, Any]:
    """The parameters and the fitted state of an SVM."""
    parameters = svm.get_params(deep=False) | {"kernel": _describe_kernel(svm.kernel)}
    # A file must not choose where a later fit writes, and a generator's state is not the model's.
    del parameters["checkpoint"]
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    model, expansion = svm.model_, svm.model_.expansion
    fitted = {
        "kernel": _describe_kernel(expansion.kernel),
        "support_vectors": None if expansion.kernel == "precomputed" else expansion.vectors,
        "support": model.support.astype(np.int32),
        "n_support": expansion.counts.astype(np.int32),
        "dual_coef": expansion.coef,
    }
    fitted |= {name: getattr(model, name) for name in _FIELDS}
    fitted |= {name[:-1]: getattr(svm, name, None) for name in _ATTRIBUTES}
    if hasattr(svm, "history_"):
        rounds = np.concatenate(svm.history_)
        fitted["history"] = {name: rounds[name] for name in ("steps", "gap", "objective")}
        fitted["history"]["rounds"] = np.array([len(each) for each in svm.history_])
    fitted = {name: value for name, value in fitted.items() if value is not None}
    if model.label_order is not None:
        fitted = reordered(fitted, model.label_order)
    return {"parameters": parameters, "fitted": fitted}


def build_svm(name: str, parameters: Mapping[str, Any], fitted: Mapping[str, Any]) -> Any:
    """The SVM that `describe_svm` described."""
    given = {**parameters, "kernel": _build_kernel(parameters["kernel"]), "checkpoint": None}
    svm = SVMS[name](**given)
    check_parameters(svm)
    kernel = _build_kernel(fitted["kernel"])
    _check(name.endswith("SVC"), kernel, fitted)
    label_order = None
    if "classes" in fitted and (np.diff(order := fitted["classes"].argsort()) < 0).any():
        fitted, label_order = reordered(fitted, order), order.argsort()
    vectors = fitted["support" if kernel == "precomputed" else "support_vectors"]
    model = Model(
        next(word for word, known in SVM_TYPES.items() if known == name),
        Expansion(kernel, vectors, fitted["dual_coef"], fitted["n_support"]),
        fitted["support"],
        label_order=label_order,
        **{field: fitted[field] for field in _FIELDS if field in fitted},
    )
    publish(svm, model)
    for attribute in _ATTRIBUTES:
        if attribute[:-1] in fitted:
            setattr(svm, attribute, fitted[attribute[:-1]])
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


def renumber_columns(svm: BaseSVM, columns: np.ndarray, width: int) -> None:
    """Let an SVM that was fitted on some `columns` of a precomputed kernel take all `width`."""
    support = columns[svm.model_.support]
    expansion = svm.model_.expansion.with_vectors(support)
    publish(svm, dataclasses.replace(svm.model_, expansion=expansion, support=support))
    svm.n_features_in_ = width


def widened(svm: BaseSVM, width: int) -> BaseSVM:
    """A copy for rows with more features, in which the support vectors are zero."""
    wider, expansion = copy.copy(svm), svm.model_.expansion.widened(width)
    publish(wider, dataclasses.replace(svm.model_, expansion=expansion))
    wider.n_features_in_ = width
    return wider
