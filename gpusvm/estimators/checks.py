"""Checking X, y and weights. Plain arrays skip scikit-learn's checks, which outlast a small fit."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import validate_data

from gpusvm.backends.inputs import FLOATS, as_matrix, host_array, host_if_sparse
from gpusvm.backends.rows import Matrix
from gpusvm.estimators.parameters import named_kernel
from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import Kernel
from gpusvm.training import nu
from gpusvm.training.dataset import Dataset, Targets, make_dataset

if TYPE_CHECKING:
    from gpusvm.estimators.base import BaseSVM
    from gpusvm.estimators.classifiers import BaseSVC, NuSVC

#: One against one takes a problem for every pair: half a million for this many classes.
MOST_CLASSES = 1000


def matrix(X: Any) -> Matrix:
    """X as a `Matrix`, with scikit-learn's conversions and messages."""
    return as_matrix(X, _as_floats)


def _as_floats(X: Any) -> Any:
    return check_array(
        X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False, input_name="X"
    )


def features(svm: "BaseSVM", X: Any, kernel: Any, fitting: bool) -> Any:
    """X as a `Matrix`, with its width and names recorded or compared.

    A kernel function gets X as it was given, if it can be cut into blocks of rows.
    """
    X = host_if_sparse(X)
    if callable(kernel) and not isinstance(kernel, Kernel):
        if sparse.issparse(X):
            X = X.tocsr()
        elif not isinstance(X, list | tuple) and not hasattr(X, "shape"):
            X = np.asarray(X)
        return (
            validate_data(svm, X, reset=fitting, skip_check_array=True)
            if hasattr(X, "shape")
            else X
        )
    if isinstance(kernel, str) and sparse.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Pass a dense Gram matrix.")
    plain = type(X) is np.ndarray and not hasattr(svm, "feature_names_in_")
    if not plain:
        validate_data(svm, X, reset=fitting, skip_check_array=True, ensure_2d=False)
    X = matrix(X)
    if fitting:
        svm.n_features_in_ = X.shape[1]
    # LIBSVM's files do not record the training data's shape, only the features in use.
    elif X.shape[1] < svm.n_features_in_ or (
        X.shape[1] > svm.n_features_in_ and hasattr(svm, "shape_fit_")
    ):
        hint = (
            " A precomputed kernel has a column for each training row."
            if isinstance(kernel, str)
            else ""
        )
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(svm).__name__} is expecting "
            f"{svm.n_features_in_} features as input.{hint}"
        )
    return X


def dataset(svm: "BaseSVM", data: TrainingRows, y: Any, weights: np.ndarray) -> Dataset:
    """What `svm` is to be trained on, given rows and weights that have been checked."""
    result = make_dataset(data, named_kernel(svm), targets(svm, y, weights), weights)
    if svm._svm_type == "nu_svc":
        nu.check_feasible(result, cast("NuSVC", svm).nu)
    return result


def targets(svm: "BaseSVM", y: Any, weights: np.ndarray) -> Targets:
    """y as the numbers that this kind of SVM trains on."""
    if svm._svm_type == "one_class":
        return Targets(np.zeros(weights.size))
    if svm._svm_type.endswith("svr"):
        return Targets(values(svm, y, weights.size))
    classes, numbers = labels(svm, y, weights.size)
    given = cast("BaseSVC", svm).class_weight
    return Targets(numbers, classes, class_weights(given, classes, numbers, weights))


def weights(sample_weight: Any, count: int) -> np.ndarray:
    """A float64 weight for each of `count` rows."""
    if sample_weight is None:
        return np.ones(count)
    weights = np.asarray(host_array(sample_weight), float)
    weights = weights if weights.ndim else np.full(count, weights)
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: {weights.shape} for {count} rows. "
            "Give one weight a row."
        )
    if (weights <= 0).all():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. At least one must be "
            "positive."
        )
    check_weights("sample_weight", weights)
    return weights


def check_weights(name: str, weights: np.ndarray) -> None:
    bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
    if bad.size:
        raise ValueError(
            f"{name} must be finite and not negative; entry {bad[0]} is {weights[bad[0]]}. "
            "A weight of 0 leaves a row out."
        )


def _column(svm: "BaseSVM", y: Any, count: int) -> np.ndarray:
    if y is None:
        raise ValueError(f"{type(svm).__name__} requires y to be passed, but the target y is None.")
    y = host_array(y)
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if y.size != count:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {count} rows and y has {y.size}."
        )
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        row = np.isfinite(y).argmin()
        what = "NaN" if np.isnan(y[row]) else "infinity"
        raise ValueError(f"Input y contains {what} in row {row}. Only finite targets are allowed.")
    return y


def values(svm: "BaseSVM", y: Any, count: int) -> np.ndarray:
    """A regression's targets."""
    y = _column(svm, y, count)
    if y.dtype.kind not in "biuf":
        y = check_array(y, dtype=float, ensure_2d=False, input_name="y")
    return y.astype(float)


def labels(svm: "BaseSVM", y: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes, exactly as given, and each row's number among them."""
    y = _column(svm, y, count)
    try:
        classes = np.unique(y)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in y})
        raise ValueError(
            f"y mixes labels of types {kinds}, or has missing ones. Use one type."
        ) from None
    whole = y.dtype.kind in "biuUS" or (y.dtype.kind == "f" and (classes == classes.round()).all())
    if not whole and (kind := type_of_target(y, input_name="y")) not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. A classifier needs discrete classes, and y has values "
            f"such as {classes.tolist()[-1]!r}. For a regression, use SVR (-s 3)."
        )
    if classes.size > MOST_CLASSES:
        raise ValueError(
            f"y has {classes.size:,} classes in {count:,} rows, and the limit is {MOST_CLASSES:,}. "
            "Is this a regression? Then use SVR (-s 3)."
        )
    if classes.size < 2:
        raise ValueError(
            "The number of classes has to be greater than one; "
            f"got 1 class, {classes.tolist()[0]!r}."
        )
    return classes, classes.searchsorted(y)


def class_weights(
    class_weight: Any, classes: np.ndarray, numbers: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Each class's weight. "balanced" counts a row's weight as that many rows."""
    if class_weight is None:
        return np.ones(classes.size)
    if isinstance(class_weight, str):
        totals = np.bincount(numbers, weights, classes.size)
        fair_share = totals.sum() / np.count_nonzero(totals)
        return np.divide(fair_share, totals, out=np.zeros(classes.size), where=totals > 0)
    names = classes.tolist()
    unknown = [label for label in class_weight if label not in names]
    # A fold may lack a class, so an unknown label is an error only if some class has no entry.
    if unknown and any(name not in class_weight for name in names):
        raise ValueError(f"class_weight names {unknown}, which are not among the classes {names}.")
    result = np.array([class_weight.get(name, 1) for name in names], float)
    check_weights("class_weight", result)
    return result
