"""The SVM inside what a user asks to see, and the rows that it is shown with."""

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from gpusvm.backends.inputs import host_array
from gpusvm.estimators.base import BaseSVM
from gpusvm.search.wrappers import earlier_steps, innermost, with_final


def unwrap(model: Any) -> tuple[Any, Any]:
    """The fitted model (a search's best), and the SVM that it ends in."""
    model = getattr(model, "best_estimator_", model)
    svm = innermost(model)[1]
    if not isinstance(svm, BaseSVM):
        raise TypeError(
            f"Cannot draw a {type(svm).__module__}.{type(svm).__name__}. Pass a gpusvm SVM, a "
            "Pipeline or TransformedTargetRegressor that ends in one, or a refitted search of one."
        )
    check_is_fitted(svm)
    return model, svm


def altered(model: Any, **attributes: Any) -> Any:
    """A shallow copy of `model` whose SVM has these attributes."""
    svm = copy.copy(innermost(model)[1])
    for name, value in attributes.items():
        setattr(svm, name, value)
    return with_final(model, svm)


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else host_array(X), float)


class Points:
    """Rows of one or two features, as coordinates."""

    def __init__(self, X: Any) -> None:
        self.given, self.columns = X, getattr(X, "columns", None)
        shape = np.shape(X)
        if len(shape) != 2 or shape[1] not in (1, 2) or not shape[0]:
            raise ValueError(
                f"boundary draws rows of one or two features; X has shape {shape}. Fit a model to "
                "two columns or to a projection such as PCA(2), and pass those."
            )
        try:
            self.values = dense(X)
        except ValueError as error:
            raise ValueError(f"boundary draws numeric features only: {error}.") from None
        self.width = shape[1]
        self.names = ["feature 1", "feature 2"] if self.columns is None else list(self.columns)

    def like_given(self, values: np.ndarray) -> Any:
        """Other rows, under the column names that the model knows."""
        if self.columns is None:
            return sparse.csr_array(values) if sparse.issparse(self.given) else values
        import pandas

        return pandas.DataFrame(values, columns=list(self.columns))

    def support(self, model: Any) -> np.ndarray:
        """The rows that are support vectors: none, unless these are the training rows."""
        svm, X = innermost(model)[1], copy.deepcopy(self.given)  # A step may work in place.
        if svm.support_.size and svm.support_.max() < len(self.values):
            for step in earlier_steps(model):
                X = step.transform(X)
            vectors = dense(svm.model_.expansion.vectors)
            if np.allclose(dense(X)[svm.support_], vectors, atol=1e-12 * np.abs(vectors).max()):
                return svm.support_
        return svm.support_[:0]
