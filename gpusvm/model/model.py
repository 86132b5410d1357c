"""The model: all that prediction needs, as in LIBSVM's `svm_model`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import expit

from gpusvm.kernels import Kernel
from gpusvm.model import votes
from gpusvm.model.expansion import Expansion, LabelsOnly
from gpusvm.model.probabilities import BIN_PROBABILITIES, couple

#: LIBSVM's names for the five SVMs.
SvmType = Literal["c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"]


class Scoring(NamedTuple):
    """Where and how exactly to compute scores: the estimators' parameters of these names."""

    device: str = "auto"
    precision: str = "auto"
    tol: float = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Decision functions Σ coef·k(support vector, x) + intercept: one, or one for each class pair.

    A pair's score is positive for its first class; but of two classes, for the second. The methods
    take an X that has been checked: a `Matrix`, or whatever a kernel function takes.
    """

    svm_type: SvmType
    #: The resolved kernel, the support vectors and their coefficients.
    expansion: Expansion
    #: The support vectors' row numbers in the training data.
    support: np.ndarray
    intercept: np.ndarray

    # A classifier has these, and other models have None.
    classes: Any = None
    #: For each class, whether any of its training rows had weight.
    has_weight: Any = None
    #: If LIBSVM's file did not have the labels sorted: their places in `classes`, in its order.
    label_order: np.ndarray | None = None
    #: The first class of a pair has probability 1/(1 + exp(A·its score + B)). Empty if not known.
    probA: Any = None
    probB: Any = None

    # What calibration finds for a regression, and for a one-class model.
    laplace_scale: float | None = None
    density_marks: np.ndarray | None = None

    # A model from another library has no record of these.
    #: 2/‖w‖ for each decision function.
    margin: np.ndarray | None = None
    #: The unit, in scores, in which the fit measured its gap.
    score_unit: float | None = None
    #: The C of the fit, from which a warm start rescales the coefficients.
    C: float | None = None

    def scores(self, X: Any, how: Scoring) -> np.ndarray:
        """A column of scores for each decision function."""
        return self._map_scores(np.asarray, X, how)

    def ranks(self, X: Any, how: Scoring) -> np.ndarray:
        """A column for each class: its votes, plus a confidence of less than a third of a vote."""
        return self._map_scores(lambda scores: votes.ranks(scores, self.classes.size), X, how)

    def predict(self, X: Any, how: Scoring, break_ties: bool = False) -> np.ndarray:
        """Each row's class; or 1 inside a one-class boundary and −1 outside; or its value."""
        if self.svm_type == "one_class":
            return np.where(self._map_scores(np.ravel, X, how, labels_only=True) > 0, 1, -1)
        if self.classes is None:
            return self._map_scores(np.ravel, X, how)

        def winners(scores: np.ndarray) -> np.ndarray:
            if self.classes.size == 2:
                second = scores >= 0 if self.label_order is None else scores > 0
                return second[:, 0].astype(np.intp)
            if break_ties:
                return votes.ranks(scores, self.classes.size).argmax(axis=1)
            return votes.winners(scores, self.classes.size, self.label_order)

        return self.classes[self._map_scores(winners, X, how, labels_only=not break_ties)]

    @property
    def gives_probabilities(self) -> bool:
        if self.classes is None:
            return self.density_marks is not None
        return bool(self.probA.size >= self.intercept.size)

    def probabilities(self, X: Any, how: Scoring) -> np.ndarray:
        """A column for each class; of a one-class model, for outliers and for normal rows."""

        def convert(scores: np.ndarray) -> np.ndarray:
            if self.density_marks is not None:
                normal = BIN_PROBABILITIES[self.density_marks.searchsorted(scores, side="right")]
                return np.hstack([1 - normal, normal])
            if self.classes.size != 2:
                return couple(expit(-self.probA * scores - self.probB), self.has_weight)
            odds = self.probB - self.probA * scores
            return expit(np.hstack([-odds, odds]))

        return self._map_scores(convert, X, how)

    def score_tolerance(self, tol: float) -> float:
        """How far a computed score may be from the exact one: `tol`, in the unit of the gap."""
        if self.score_unit is None:
            return tol * min(1.0, self.expansion.sampled_range)
        return tol * self.score_unit

    def _map_scores(
        self,
        convert: Callable[[np.ndarray], np.ndarray],
        X: Any,
        how: Scoring,
        labels_only: bool = False,
    ) -> np.ndarray:
        """`convert` the scores by chunks of rows, because all pairs' scores may not fit at once."""
        if not self.intercept.size:  # LIBSVM's model of a single label has no decision function.
            return convert(np.empty((X.shape[0], 0)))
        expansion, goal = self.expansion, None
        if isinstance(expansion.kernel, Kernel) and X.shape[1] > expansion.vectors.shape[1]:
            expansion = expansion.widened(X.shape[1])
        if labels_only:
            narrowest = 0.0 if self.margin is None else float(self.margin.min())
            goal = LabelsOnly(self.intercept, 2 / narrowest if narrowest else math.inf)
        chunks = expansion.scores(X, how.device, how.precision, self.score_tolerance(how.tol), goal)
        results = [convert(chunk + self.intercept) for chunk in chunks]
        return results[0] if len(results) == 1 else np.concatenate(results)
