"""SVC and NuSVC."""

from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.docstrings import with_shared_sections
from gpusvm.estimators.parameters import gives_probabilities


class BaseSVC(ClassifierMixin, BaseSVM):
    """What the classifiers share. They are one against one: each pair of classes has a vote."""

    class_weight: Any
    random_state: Any
    decision_function_shape: str
    break_ties: bool
    classes_: np.ndarray

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores of the rows of X.

        Of two classes, one score a row, positive for `classes_[1]`. Of more, a column for each
        class (its votes, plus a confidence of less than a third of a vote) or, with
        `decision_function_shape="ovo"`, for each pair, positive for its first class.
        """
        X, how = self._new_rows(X)
        if self.classes_.size == 2:
            return self.model_.scores(X, how)[:, 0]
        ovo = self.decision_function_shape == "ovo"
        return self.model_.scores(X, how) if ovo else self.model_.ranks(X, how)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes. A tie goes to the first, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        X, how = self._new_rows(X)
        return self.model_.predict(X, how, self.break_ties)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows, or of their weight, whose class is predicted rightly."""
        # scikit-learn's checks outlast a small fit.
        if sample_weight is None and self._are_known_labels(y, getattr(X, "shape", ())):
            return float(np.mean(self.predict(X) == y))
        return super().score(X, y, sample_weight)

    def _are_known_labels(self, y: Any, shape: tuple[int, ...]) -> bool:
        if not (type(y) is np.ndarray and y.shape == shape[:1] != () and hasattr(self, "classes_")):
            return False
        return y.dtype == self.classes_.dtype != object and bool(np.isin(y, self.classes_).all())

    @available_if(gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each row and class. The likeliest need not be `predict`'s class."""
        return self._probabilities(X)

    @available_if(gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@with_shared_sections
class SVC(BaseSVC):
    """The support vector classifier.

    Parameters
    ----------
    C : float, default=1
        The price of a margin violation. `inf` asks for the hard margin.
    loss : "hinge", "logistic" or "exponential", default="hinge"
        max(0, 1 − m), log(1 + e⁻ᵐ) or e⁻ᵐ of the margin m = y·f(x). The last two make every row
        a support vector; the logistic loss gives `predict_proba` with no calibration.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
    {attributes}

    Examples
    --------
    >>> from gpusvm import SVC
    >>> model = SVC(kernel="linear", C=float("inf")).fit([[0, 0], [2, 0]], ["left", "right"])
    >>> model.coef_, model.intercept_, model.margin_
    (array([[1., 0.]]), array([-1.]), array([2.]))
    """

    C: float
    loss: str
    _svm_type = "c_svc"

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "hinge",
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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


@with_shared_sections
class NuSVC(BaseSVC):
    """The support vector classifier, with a share ν of support vectors instead of a price C.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight violates the margin, and at least this share supports it.
    {classifier_parameters}
    {parameters}

    Attributes
    ----------
    classes_, class_weight_, probA_, probB_
    {attributes}

    Examples
    --------
    >>> from gpusvm import NuSVC
    >>> NuSVC().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[0.8]])
    array([1])
    """

    nu: float
    _svm_type = "nu_svc"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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
