"""OneClassSVM."""

from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.docstrings import with_shared_sections
from gpusvm.estimators.parameters import gives_probabilities


@with_shared_sections
class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection: a boundary around all but a share ν of the data.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside, and at least this share supports it.
    probability : bool, default=False
        Find the `density_marks_` for `predict_proba`. It does not change `predict`.
    {parameters}

    Attributes
    ----------
    offset_ : array
        `decision_function` is `score_samples` less this.
    density_marks_ : array of shape (10,)
        With `probability`: the scores at which `predict_proba` steps up.
    {attributes}

    Examples
    --------
    >>> from gpusvm import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    nu: float
    intercept_: np.ndarray
    _svm_type = "one_class"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        probability: bool = False,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        max_time: float | None = None,
        device: str = "auto",
        kernel_matrix: str = "auto",
        pair_selection: str = "second_order",
        precision: str = "auto",
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the boundary around the rows of X, which may have weights. `y` is ignored."""
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> np.ndarray:
        return -self.intercept_

    def decision_function(self, X: Any) -> np.ndarray:
        """For each row of X, a score that is positive inside the boundary."""
        X, how = self._new_rows(X)
        return self.model_.scores(X, how).ravel()

    def score_samples(self, X: Any) -> np.ndarray:
        """The scores without the offset."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """1 for a row inside the boundary, and −1 for one on it or outside."""
        X, how = self._new_rows(X)
        return self.model_.predict(X, how)

    @available_if(gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row, LIBSVM's probabilities that it is an outlier (−1), and normal (1).

        They rank its score among the training scores on its side of the boundary, in steps of 0.1.
        """
        return self._probabilities(X)
