"""The rows that a group's SVMs see, and each fold as weights on those rows."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from gpusvm.estimators import checks
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.parameters import named_kernel
from gpusvm.gram.given import count_rows
from gpusvm.gram.shared import SharedValues
from gpusvm.gram.sources import TrainingRows
from gpusvm.search import wrappers
from gpusvm.search.chains import Group
from gpusvm.search.trial import Trial
from gpusvm.sklearn_private import safe_indexing


class Fold(NamedTuple):
    """A fold, in the numbers of a view's rows."""

    #: The wrappers, fitted to the training rows.
    wrappers: Any
    train: np.ndarray
    test: np.ndarray
    #: For every row of the view. Only training rows have weight, so the rest count as absent.
    y: Any
    weights: np.ndarray


class View:
    """All of X, which serves every fold, or one fold's transformed training and test rows."""

    def __init__(self, trial: Trial, group: Group) -> None:
        self.trial, self.place = trial, (group.setting, group.fold)
        self.model = group.chains[0].links[0][1]
        self._folds: dict[int, Fold] = {}
        self._test_rows: dict[int, Any] = {}
        svm = copy.copy(wrappers.innermost(self.model)[1])
        kernel, self.classifying = named_kernel(svm), is_classifier(svm)
        if group.fold is None:
            X, y = checks.features(svm, trial.X, kernel, fitting=True), trial.y
        else:
            X = self._stack(group.fold, svm, kernel)
            y = self._folds[group.fold].y
        self.data = TrainingRows(X, kernel)
        #: What fitting records about the columns.
        self.columns = {name: value for name, value in vars(svm).items() if name.endswith("_in_")}
        row_sets = [np.arange(self.data.count)]
        if self.classifying:
            classes, targets = checks.labels(svm, y, self.data.count)
            row_sets = [np.flatnonzero(targets == number) for number in range(classes.size)]
        self.values = SharedValues(row_sets)

    @property
    def nbytes(self) -> int:
        """The size of the rows, of which each kernel keeps a copy in its own precision."""
        rows = self.data.compact
        return (rows.data if sparse.issparse(rows) else rows).nbytes

    def fold(self, number: int) -> Fold:
        if number not in self._folds:
            fitted, seen = self._fit_wrappers(number)
            fold = _fold(fitted, seen, *self.trial.splits[number], self.data.count)
            # Stored values are ordered by class, so a held-out row keeps its true one.
            self._folds[number] = fold._replace(y=self.trial.y) if self.classifying else fold
        return self._folds[number]

    def test_rows(self, number: int) -> Any:
        """A fold's test rows, as its SVM sees them."""
        if number not in self._test_rows:
            self._test_rows[number] = self.data.X[self.fold(number).test]
        return self._test_rows[number]

    def _fit_wrappers(self, number: int) -> tuple[Any, wrappers.Recorder]:
        return wrappers.fit_wrappers(self.model, *self.trial.training_part(self.model, number))

    def _stack(self, number: int, svm: BaseSVM, kernel: Any) -> Any:
        fitted, seen = self._fit_wrappers(number)
        test = self.trial.test_rows(self.model, number)
        for step in wrappers.earlier_steps(fitted):
            test = step.transform(test)
        parts = [checks.features(svm, seen.X, kernel, fitting=True), checks.matrix(test)]
        X = checks.matrix((sparse.vstack if sparse.issparse(parts[0]) else np.vstack)(parts))
        rows = np.split(np.arange(X.shape[0]), [parts[0].shape[0]])
        self._folds[number] = _fold(fitted, seen, rows[0], rows[1], X.shape[0])
        return X


def _fold(
    fitted: Any, seen: wrappers.Recorder, train: np.ndarray, test: np.ndarray, count: int
) -> Fold:
    if seen.y is not None and count_rows(seen.y) != train.size:
        raise ValueError(f"The earlier steps turned {count_rows(seen.y)} rows into {train.size}.")
    weights, source = np.zeros(count), np.zeros(count, np.intp)
    weights[train] = checks.weights(seen.sample_weight, train.size)
    source[train] = np.arange(train.size)  # The other rows borrow the first one's target.
    y = None if seen.y is None else safe_indexing(seen.y, source)
    return Fold(wrappers.with_final(fitted, seen.svm), train, test, y, weights)
