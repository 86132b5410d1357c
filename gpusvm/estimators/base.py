"""What the five estimators share: check the input, call training, and publish the attributes."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from gpusvm.backends.inputs import host_array
from gpusvm.estimators import attributes, checks, interop
from gpusvm.estimators.expansion import upgraded
from gpusvm.estimators.parameters import check_parameters, named_kernel, training_parameters
from gpusvm.gram.sources import TrainingRows
from gpusvm.host.jit import read_only
from gpusvm.kernels import Linear
from gpusvm.model import Model, Scoring, SvmType
from gpusvm.training.fit import fit


class BaseSVM(BaseEstimator):
    """A subclass names its kind of SVM, lists its parameters, and offers its predictions."""

    _svm_type: ClassVar[SvmType]

    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    probability: bool
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool | int
    max_iter: int
    device: str
    kernel_matrix: str
    pair_selection: str
    precision: str
    max_time: float | None
    warm_start: bool
    checkpoint: Any

    #: The fitted model. The other fitted attributes are views of it, or describe the fit.
    model_: Model
    n_features_in_: int
    shape_fit_: tuple[int, ...]

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's `locals()`."""
        self.__dict__.update((name, value) for name, value in parameters.items() if name != "self")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, an earlier fit is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (rows, features)
            On the host or a GPU. For `kernel="precomputed"`, the (rows, rows) Gram matrix.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
            A row's weight counts as that many copies of it.
        """
        check_parameters(self)
        before = vars(self).copy()
        try:
            self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        parameters, kernel = training_parameters(self), named_kernel(self)
        settings, earlier = parameters.settings(), vars(self).get("model_")
        X = checks.features(self, X, kernel, fitting=True)
        data = TrainingRows(X if self.checkpoint is None else host_array(X), kernel)
        dataset = checks.dataset(self, data, y, checks.weights(sample_weight, data.count))
        model, record = fit(dataset, parameters, settings, earlier if self.warm_start else None)
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        attributes.publish_fit(self, model, record)

    def _new_rows(self, X: Any) -> tuple[Any, Scoring]:
        """X, checked against the training data, and how the model is to score it."""
        if not hasattr(self, "model_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        X = checks.features(self, X, self.model_.expansion.kernel, fitting=False)
        return X, Scoring(self.device, self.precision, self.tol)

    def _probabilities(self, X: Any) -> np.ndarray:
        X, how = self._new_rows(X)
        if not self.model_.gives_probabilities:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self.model_.probabilities(X, how)

    def __setattr__(self, name: str, value: Any) -> None:
        """Assigning to `intercept_`, `classes_` and the like changes the predictions."""
        if name in attributes.MODEL_FIELDS and "model_" in vars(self):
            self.model_ = dataclasses.replace(self.model_, **{name[:-1]: value})
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(self._svm_type, state))

    @property
    def coef_(self) -> Any:
        """For the linear kernel, the weights w of each decision function w·x + b."""
        if not isinstance(getattr(self, "kernel_", None), Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self.model_.expansion.weights
        if not sparse.issparse(weights):
            return read_only(weights)
        weights = attributes.as_users_sparse(weights.sorted_indices())
        weights.data.flags.writeable = False
        return weights

    def to_sklearn(self) -> Any:
        """The same fitted model as an estimator of `sklearn.svm`, for tools that want that class.

        Linear support vectors so far from the origin that LIBSVM would lose the scores to rounding
        are moved next to it, which changes neither w nor b.

        Examples
        --------
        >>> from gpusvm import SVC
        >>> SVC().fit([[0], [1]], ["no", "yes"]).to_sklearn().predict([[0.9]])
        array(['yes'], dtype='<U3')
        """
        return interop.to_sklearn(self)

    @classmethod
    def from_sklearn(cls, model: Any) -> Self:
        """The fitted `model` of `sklearn.svm`'s class of this name, ready to predict here.

        Examples
        --------
        >>> import sklearn.svm
        >>> from gpusvm import SVC
        >>> SVC.from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [3, 7])).predict([[0.9]])
        array([7])
        """
        return interop.from_sklearn(cls, model)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags
