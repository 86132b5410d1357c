"""Fitted models to and from `sklearn.svm`, which takes knowing its private attributes."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from gpusvm.estimators.attributes import as_users_sparse, publish
from gpusvm.estimators.parameters import is_on, named_kernel
from gpusvm.gram.centring import centred_on_host
from gpusvm.host.warning import warn_caller
from gpusvm.kernels import RBF, Kernel, Linear, Polynomial, Sigmoid
from gpusvm.model import Expansion, Model

if TYPE_CHECKING:
    from gpusvm.estimators.base import BaseSVM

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


def _vectors_for_libsvm(fitted: Model, tol: float) -> Any:
    """LIBSVM sums coef·(z·x), which cancels far from the origin. Moving every z leaves w alone."""
    kernel, vectors = fitted.expansion.kernel, fitted.expansion.vectors
    if not isinstance(kernel, Kernel):
        return np.empty((0, 0))
    vectors = as_users_sparse(vectors) if sparse.issparse(vectors) else vectors
    if not (isinstance(kernel, Linear) and fitted.svm_type != "one_class" and vectors.shape[0]):
        return vectors
    sizes = np.abs(fitted.expansion.coef) @ row_norms(vectors, squared=True)
    if 16 * np.finfo(float).eps * sizes.max() <= tol:
        return vectors
    if sparse.issparse(vectors):
        return type(vectors)(centred_on_host(sparse.csr_array(vectors)))
    return centred_on_host(vectors)


def to_sklearn(svm: "BaseSVM") -> Any:
    import sklearn.svm
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(svm)
    fitted = svm.model_
    expansion, kernel = fitted.expansion, fitted.expansion.kernel
    if type(kernel) not in _NAMES and kernel != "precomputed":
        raise ValueError(
            "to_sklearn needs a linear, polynomial, RBF, sigmoid or precomputed kernel; "
            f"got {kernel!r}."
        )
    model = getattr(sklearn.svm, _name_of(type(svm)))()
    parameters = svm.get_params(deep=False) | {"kernel": _NAMES.get(type(kernel), kernel)}
    if isinstance(kernel, Kernel):
        parameters |= kernel.get_params()
    calibrated = fitted.probA is not None and fitted.probA.size > 0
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
    model._sparse = sparse.issparse(expansion.vectors)
    model._gamma = float(getattr(kernel, "gamma", 0))
    model._effective_probability = calibrated
    model._probA = fitted.probA.copy() if calibrated else np.empty(0)
    model._probB = fitted.probB.copy() if calibrated else np.empty(0)
    model.support_ = fitted.support.astype(np.int32)
    model.support_vectors_ = _vectors_for_libsvm(fitted, svm.tol).copy()
    model._n_support = np.resize(expansion.counts.astype(np.int32), max(2, expansion.counts.size))
    coef, model.intercept_ = expansion.coef.copy(), fitted.intercept.copy()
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
    sign = -1 if fitted.classes is not None and fitted.classes.size == 2 else 1
    model._dual_coef_, model._intercept_ = sign * model.dual_coef_, sign * model.intercept_
    if hasattr(svm, "offset_"):
        model.offset_ = svm.offset_
    return model


def from_sklearn[SVM: "BaseSVM"](cls: type[SVM], model: Any) -> SVM:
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
    classifier: dict[str, Any] = {}
    if hasattr(model, "classes_"):
        classifier = {name: np.array(getattr(model, f"_{name}", [])) for name in ("probA", "probB")}
        classifier |= {
            "classes": model.classes_.copy(),
            "has_weight": np.ones(model.classes_.size, bool),
        }
    expansion = Expansion(kernel, vectors, coef, model.n_support_.copy())
    support, intercept = model.support_.copy(), model.intercept_.copy()
    publish(svm, Model(cls._svm_type, expansion, support, intercept, **classifier))
    return svm
