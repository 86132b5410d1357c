"""Fitted models to and from `sklearn.svm`, which takes knowing its private attributes."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from gpusvm.backends.select import CPU
from gpusvm.estimators.parameters import is_on, named_kernel
from gpusvm.gram.centring import centred_if_far
from gpusvm.host.warning import warn_caller
from gpusvm.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid

_NAMES: dict[type, str] = {Linear: "linear", Polynomial: "poly", RBF: "rbf", Sigmoid: "sigmoid"}
_SAME_ATTRIBUTES = (
    "classes_",
    "class_weight_",
    "n_features_in_",
    "feature_names_in_",
    "shape_fit_",
    "n_iter_",
    "fit_status_",
)


def _name_of(cls: type) -> str:
    """Which of the five SVMs this is, also for a user's subclass."""
    return next(base.__name__ for base in cls.__mro__ if base.__module__.startswith("gpusvm."))


def _copy_attributes(source: Any, target: Any) -> None:
    for name in _SAME_ATTRIBUTES:
        if hasattr(source, name):
            setattr(target, name, copy.copy(getattr(source, name)))


def _vectors_for_libsvm(svm: Any) -> Any:
    """LIBSVM sums coef·(z·x), which cancels far from the origin. Moving every z leaves w alone."""
    vectors = svm.support_vectors_
    if not (isinstance(svm.kernel_, Linear) and svm._balanced and vectors.shape[0]):
        return vectors
    sizes = np.abs(svm._expansion.coef) @ row_norms(vectors, squared=True)
    if 16 * np.finfo(float).eps * sizes.max() <= svm.tol:
        return vectors
    if sparse.issparse(vectors):
        return type(vectors)(centred_if_far(CPU, sparse.csr_array(vectors))[0])
    return centred_if_far(CPU, vectors)[0]


def to_sklearn(svm: Any) -> Any:
    import sklearn.svm
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(svm)
    kernel = svm.kernel_
    if type(kernel) not in _NAMES and kernel != "precomputed":
        raise ValueError(
            "to_sklearn needs a linear, polynomial, RBF, sigmoid or precomputed kernel; "
            f"got {kernel!r}."
        )
    model = getattr(sklearn.svm, _name_of(type(svm)))()
    parameters = svm.get_params(deep=False) | {"kernel": _NAMES.get(type(kernel), kernel)}
    if isinstance(kernel, Kernel):
        parameters |= kernel.get_params()
    calibrated = getattr(svm, "probA_", np.empty(0)).size > 0
    parameters["probability"] = calibrated or None
    names = model.get_params()
    model.set_params(
        **{name: x for name, x in parameters.items() if name in names and x is not None}
    )
    if calibrated and "probability" not in names:
        warn_caller(
            f"scikit-learn {sklearn.__version__} has no `probability`, so the converted model "
            "gives scores and labels only. Keep this model for predict_proba."
        )
        calibrated = False

    _copy_attributes(svm, model)
    model._sparse, model._gamma = (
        sparse.issparse(svm.support_vectors_),
        float(getattr(kernel, "gamma", 0)),
    )
    model._effective_probability = calibrated
    model._probA = svm.probA_.copy() if calibrated else np.empty(0)
    model._probB = svm.probB_.copy() if calibrated else np.empty(0)
    model.support_, model.support_vectors_ = svm.support_.copy(), _vectors_for_libsvm(svm).copy()
    model._n_support = np.resize(svm.n_support_, max(2, svm.n_support_.size))
    coef, model.intercept_ = svm._expansion.coef.copy(), svm.intercept_.copy()
    if model._sparse:  # LIBSVM reads `.data` as the whole matrix, so its zeros must be stored.
        model.dual_coef_ = sparse.csr_matrix(np.ones_like(coef))
        model.dual_coef_.data = coef.ravel()
        vectors = model.support_vectors_
        vectors.indices, vectors.indptr = (
            vectors.indices.astype(np.int32),
            vectors.indptr.astype(np.int32),
        )
    else:
        model.dual_coef_ = coef
    sign = -1 if len(getattr(svm, "classes_", ())) == 2 else 1
    model._dual_coef_, model._intercept_ = sign * model.dual_coef_, sign * model.intercept_
    if hasattr(svm, "offset_"):
        model.offset_ = svm.offset_
    return model


def from_sklearn(cls: type, model: Any) -> Any:
    import sklearn.svm
    from sklearn.utils.validation import check_is_fitted

    name = _name_of(cls)
    if not isinstance(model, getattr(sklearn.svm, name)):
        raise ValueError(f"{name}.from_sklearn needs a sklearn.svm.{name}; got {model!r}.")
    check_is_fitted(model)
    if callable(model.kernel):
        raise ValueError(
            f"from_sklearn cannot take a kernel function; got {model.kernel!r}. Fit again."
        )
    parameters = model.get_params()
    if "probability" in parameters:
        parameters["probability"] = is_on(parameters["probability"])
    svm = cls(**parameters)
    _copy_attributes(model, svm)
    kernel, vectors = named_kernel(svm), model.support_
    if isinstance(kernel, Kernel):
        vectors = model.support_vectors_.copy()
        if hasattr(kernel, "gamma"):
            kernel.gamma = float(model._gamma)
    coef = (
        model.dual_coef_.toarray() if sparse.issparse(model.dual_coef_) else model.dual_coef_.copy()
    )
    svm._set_model(kernel, vectors, model.support_, model.n_support_, coef, model.intercept_.copy())
    if hasattr(model, "classes_"):
        svm.probA_, svm.probB_ = (
            np.array(getattr(model, "_probA", [])),
            np.array(getattr(model, "_probB", [])),
        )
        svm._present = np.ones(model.classes_.size, bool)
    return svm
