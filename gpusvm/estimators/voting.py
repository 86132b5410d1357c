"""What SVC and NuSVC share: classes, one problem for each pair of them, votes and probabilities."""

import functools
from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gpusvm.estimators import calibration, checks, diagnosis, probability, votes
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.folds import assign_folds
from gpusvm.estimators.formulations import Formulation, Pairs
from gpusvm.estimators.job import Job
from gpusvm.estimators.parameters import gives_probabilities, is_on
from gpusvm.estimators.sample import Sample
from gpusvm.estimators.training import Source
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, Solutions


class BaseSVC(ClassifierMixin, BaseSVM):
    """One against one. A positive score means a pair's first class, or of two the second."""

    class_weight: Any
    probability: bool
    random_state: Any
    decision_function_shape: str
    break_ties: bool
    #: If LIBSVM's file did not have the labels sorted: their places in `classes_`, in its order.
    _label_order: np.ndarray | None = None

    @abstractmethod
    def _separate(self, pairs: Pairs, gram: Gram) -> Formulation:
        """The problem of each pair of classes."""

    def _read_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.classes_, targets = checks.labels(self, y, weights.size)
        self.__dict__.pop("_label_order", None)
        self.class_weight_ = checks.class_weights(
            self.class_weight, self.classes_, targets, weights
        )
        return targets, self.class_weight_[targets]

    def _group(
        self, sample: Sample, targets: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        labels, classes = targets[sample.rows], self.classes_.size
        counts = np.bincount(labels, minlength=classes).tolist()
        self._present = np.array(counts) > 0
        if np.count_nonzero(counts) < 2:
            raise ValueError(
                "At least two classes must have weight; only "
                f"{self.classes_[self._present].tolist()} has any, "
                "so all samples with positive weights belong to the same class."
            )
        rows, ends = sample.rows[labels.argsort(kind="stable")], np.cumsum(counts).tolist()
        row_sets = [rows[end - count : end] for end, count in zip(ends, counts, strict=True)]
        pairs = np.array(class_pairs(classes)).T if classes > 2 else np.array([[1, 0]])
        functions = self._present[pairs].all(axis=1).nonzero()[0]
        return row_sets, functions, pairs[functions]

    def _formulate(self, job: Job, gram: Gram) -> Formulation:
        return self._separate(job.pairs(), gram)

    def _adopt(
        self,
        job: Job,
        source: Source,
        formulation: Formulation,
        solutions: Solutions,
        settings: Settings,
    ) -> None:
        super()._adopt(job, source, formulation, solutions, settings)
        functions = self.intercept_.size if hasattr(self, "predict_proba") else 0
        #: LIBSVM's: the first class of a pair has probability 1/(1 + exp(A·its score + B)).
        self.probA_, self.probB_ = np.full(functions, -1.0), np.zeros(functions)
        if is_on(self.probability):
            solved = solutions.coef, solutions.errors - formulation.problems.linear
            A, B = self._calibrate(job, source.gram, solved, settings)
            # With two classes the positive one is the second, which turns the score round too.
            self.probA_[job.functions] = A
            self.probB_[job.functions] = B if self.classes_.size > 2 else -B

    def _calibrate(
        self, job: Job, gram: Gram, solved: tuple[np.ndarray, np.ndarray], settings: Settings
    ) -> np.ndarray:
        """The A, and the B, of each of the job's pairs, whose β and Kβ are `solved`."""
        weights, class_weights = job.sample.unmerged_weights, self.class_weight_
        weights = weights / np.where(weights > 0, class_weights[job.targets], 1)
        random = check_random_state(self.random_state)
        folds = assign_folds(job.data.compact, job.targets, weights, random)
        separate, sigmoids, summaries = functools.partial(self._separate, gram=gram), [], []
        for held_out, summary in calibration.held_out_scores(
            job, separate, gram, *solved, folds, class_weights, settings
        ):
            sigmoids.append(probability.fit_sigmoids(held_out))
            summaries.append(summary)
        diagnosis.warn_if_unfinished(self, np.concatenate(summaries), "Calibration")
        return np.hstack(sigmoids)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores of the rows of X.

        Of two classes, one score a row, positive for `classes_[1]`. Of more, a column for each
        class (its votes, plus a confidence of less than a third of a vote) or, with
        `decision_function_shape="ovo"`, for each pair, positive for its first class.
        """

        def finish(scores: np.ndarray) -> np.ndarray:
            if self.classes_.size == 2:
                return scores[:, 0]
            ovo = self.decision_function_shape == "ovo"
            return scores if ovo else votes.ranks(scores, self.classes_.size)

        return self._scores(X, finish)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes. A tie goes to the first, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def finish(scores: np.ndarray) -> np.ndarray:
            classes, order = self.classes_.size, self._label_order
            if classes == 2:
                second = scores >= 0 if order is None else scores > 0
                return second[:, 0].astype(np.intp)
            if self.break_ties:
                return votes.ranks(scores, classes).argmax(axis=1)
            return votes.winners(scores, classes, order)

        winners = self._scores(X, finish, winners_only=not self.break_ties)
        return self.classes_[winners]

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

        def finish(scores: np.ndarray) -> np.ndarray:
            if self.probA_.size < self.intercept_.size:
                raise NotFittedError(
                    "predict_proba is not available when fitted with probability=False"
                )
            if self.classes_.size != 2:
                return probability.couple(expit(-self.probA_ * scores - self.probB_), self._present)
            odds = self.probB_ - self.probA_ * scores
            return expit(np.hstack([-odds, odds]))

        return self._scores(X, finish)

    @available_if(gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
