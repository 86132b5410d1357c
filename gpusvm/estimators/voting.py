"""What SVC and NuSVC share: classes, one problem for each pair of them, votes and probabilities."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from gpusvm.estimators import checks, diagnosis, probability
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.formulations import Formulation
from gpusvm.estimators.job import Job
from gpusvm.estimators.sample import Sample
from gpusvm.estimators.training import Source
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, Solution
from gpusvm.solver.solve import for_each_problem


def _gives_probabilities(svm: Any) -> bool:
    if not (svm.probability or getattr(svm, "loss", None) == "logistic"):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    """One against one. A positive score means a pair's first class, or of two the second."""

    class_weight: Any
    probability: bool
    random_state: Any
    decision_function_shape: str
    break_ties: bool

    @abstractmethod
    def _pair(
        self, rows: np.ndarray, signs: np.ndarray, weights: np.ndarray, gram: Gram
    ) -> Formulation:
        """The problem of two classes, whose positive rows come first."""

    def _read_targets(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self.classes_, targets = checks.labels(self, y, weights.size)
        self.class_weight_ = checks.class_weights(
            self.class_weight, self.classes_, targets, weights
        )
        return targets, self.class_weight_[targets]

    def _group(
        self, sample: Sample, targets: np.ndarray
    ) -> tuple[list[np.ndarray], dict[int, tuple[int, ...]]]:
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
        bands = [rows[end - count : end] for end, count in zip(ends, counts, strict=True)]
        pairs = (
            zip(*(side.tolist() for side in class_pairs(classes)), strict=True)
            if classes > 2
            else [(1, 0)]
        )
        return bands, {at: (a, b) for at, (a, b) in enumerate(pairs) if counts[a] and counts[b]}

    def _formulate(self, job: Job, gram: Gram) -> list[Formulation]:
        formulations = []
        for positive, negative in job.parts.values():
            rows = np.concatenate([job.bands[positive], job.bands[negative]])
            signs = np.ones(rows.size)
            signs[job.bands[positive].size :] = -1
            formulations.append(self._pair(rows, signs, job.sample.weights[rows], gram))
        return formulations

    def _adopt(
        self,
        job: Job,
        source: Source,
        formulations: list[Formulation],
        solutions: list[Solution],
        settings: Settings,
    ) -> None:
        super()._adopt(job, source, formulations, solutions, settings)
        functions = self.intercept_.size if hasattr(self, "predict_proba") else 0
        #: LIBSVM's: the first class of a pair has probability 1/(1 + exp(A·its score + B)).
        self.probA_, self.probB_ = np.full(functions, -1.0), np.zeros(functions)
        if self.probability:
            self._calibrate(
                job, source.gram, list(zip(formulations, solutions, strict=True)), settings
            )

    def _calibrate(
        self, job: Job, gram: Gram, solved: list[tuple[Formulation, Solution]], settings: Settings
    ) -> None:
        # A row is not held out while a copy of it stays in, and few rows have not been merged.
        first = job.data.first_equal(job.targets, fewest=0)
        first = np.arange(job.data.count) if first is None else first
        bands = [np.unique(first[band]) for band in job.bands]
        random = check_random_state(self.random_state)
        folds = probability.assign_folds(bands, job.data.count, random)[first]
        parts = list(job.parts.items())

        def calibrate(number: int) -> list[Solution]:
            (function, (positive, _)), (whole, solution) = parts[number], solved[number]
            rows = whole.problem.rows
            signs, weights = (
                np.where(job.targets[rows] == positive, 1.0, -1.0),
                job.sample.weights[rows],
            )

            def formulate(kept: np.ndarray) -> Formulation:
                return self._pair(rows[kept], signs[kept], weights[kept], gram)

            scores, solutions = probability.held_out_scores(
                gram, formulate, whole, solution, signs, folds[rows], settings
            )
            # Class weights shape the boundary, but the probabilities are those of the data.
            weights = weights / self.class_weight_[job.targets[rows]]
            towards_first = 1 if self.classes_.size > 2 else -1
            self.probA_[function], self.probB_[function] = probability.fit_sigmoid(
                towards_first * scores, towards_first * signs, weights
            )
            return solutions

        results = for_each_problem(calibrate, gram, job.sizes)
        diagnosis.warn_if_unfinished(
            self, [each for some in results for each in some], "Calibration"
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores of the rows of X.

        Of two classes, one score a row, positive for `classes_[1]`. Of more, a column for each
        class (its votes, plus a confidence of less than a third of a vote) or, with
        `decision_function_shape="ovo"`, for each pair, positive for its first class.
        """

        def finish(scores: np.ndarray) -> np.ndarray:
            if self.classes_.size == 2:
                return scores[:, 0]
            return scores if self.decision_function_shape == "ovo" else self._ranks(scores)

        return self._scores(X, finish)

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes. A tie goes to the first, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")

        def finish(scores: np.ndarray) -> np.ndarray:
            if self.classes_.size == 2:
                return (scores[:, 0] >= 0).astype(np.intp)
            ranks = self._ranks(scores) if self.break_ties else self._votes(scores > 0)
            return ranks.argmax(axis=1)

        winners = self._scores(X, finish, signs_only=not self.break_ties)
        return self.classes_[winners]

    def _tally(self, classes: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        """Sum, row by row, each pair's amount into the class named for it."""
        shape = len(classes), self.classes_.size
        cells = classes + shape[1] * np.arange(shape[0])[:, np.newaxis]
        weights = None if amounts is None else amounts.ravel()
        return np.bincount(cells.ravel(), weights, shape[0] * shape[1]).reshape(shape)

    def _votes(self, first_wins: np.ndarray) -> np.ndarray:
        return self._tally(np.where(first_wins, *class_pairs(self.classes_.size)))

    def _ranks(self, scores: np.ndarray) -> np.ndarray:
        first, second = (
            np.broadcast_to(side, scores.shape) for side in class_pairs(self.classes_.size)
        )
        confidence = self._tally(first, scores) - self._tally(second, scores)
        # A score of exactly 0 goes to the first class here, not in `predict`: as in scikit-learn.
        return self._votes(scores >= 0) + confidence / (3 * (np.abs(confidence) + 1))

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        """A probability for each row and class. The likeliest need not be `predict`'s class."""

        def finish(scores: np.ndarray) -> np.ndarray:
            if not self.probA_.size:
                raise NotFittedError(
                    "predict_proba is not available when fitted with probability=False"
                )
            if self.classes_.size > 2:
                return probability.couple(expit(-self.probA_ * scores - self.probB_), self._present)
            odds = self.probB_ - self.probA_ * scores
            return expit(np.hstack([-odds, odds]))

        return self._scores(X, finish)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
