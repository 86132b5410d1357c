"""One fit's rows grouped into problems, and its results gathered in scikit-learn's layout."""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.formulations import Machines, Pairs
from gpusvm.estimators.sample import Sample
from gpusvm.estimators.training import TrainingRows


class Job(NamedTuple):
    data: TrainingRows
    #: Resolved, if it is a kernel object.
    kernel: Any
    #: For each row of X: its class's number, or its value.
    targets: np.ndarray
    sample: Sample
    #: The sample's rows: those of each class, or all in one.
    row_sets: list[np.ndarray]
    #: The decision functions that need a problem solved, and for each a row of its row_sets, the
    #: positive one first.
    functions: np.ndarray
    parts: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each problem."""
        return np.array([row_set.size for row_set in self.row_sets])[self.parts].sum(axis=1)

    def pairs(self, copies: int = 1) -> Pairs:
        """The rows of each pair of classes, that many times in a row."""
        order = self.parts.repeat(copies, axis=0).ravel().tolist()
        row_sets, weights = [self.row_sets[row_set] for row_set in order], self.sample.weights
        rows, sizes = np.concatenate(row_sets), [row_set.size for row_set in row_sets]
        signs = np.array([1.0, -1.0] * (len(row_sets) // 2)).repeat(sizes)
        return Pairs(rows, signs, weights[rows], np.cumsum([0, *sizes]))


class Layout(NamedTuple):
    support: np.ndarray
    n_support: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray


def assemble(job: Job, machines: Machines) -> Layout:
    """Gather the decision functions of a job's parts, with support vectors in order of class."""
    classes, bounds = len(job.row_sets), machines.bound[machines.problem]
    rows, coef, origins = job.sample.unmerge(machines.rows, machines.coef, bounds)
    position = np.zeros(job.data.count, np.int64)
    position[rows] = 1
    support, n_support = position.nonzero()[0], None
    if classes > 1:
        support = support[job.targets[support].argsort(kind="stable")]
        n_support = np.bincount(job.targets[support], minlength=classes)
    position[support] = np.arange(support.size)

    against, intercept = np.zeros(rows.size, np.int64), np.zeros(1)
    if classes > 2:
        first, second = class_pairs(classes)
        pairs = job.functions[machines.problem[origins]]
        against = np.where(job.targets[rows] == first[pairs], second[pairs] - 1, first[pairs])
        # A class without weight loses to every class that has some.
        present = np.array([row_set.size > 0 for row_set in job.row_sets], float)
        intercept = present[first] - present[second]
    intercept[job.functions] = machines.intercept
    dual_coef = np.zeros((max(classes - 1, 1), support.size))
    dual_coef[against, position[rows]] = coef
    return Layout(
        support, np.array([support.size]) if n_support is None else n_support, dual_coef, intercept
    )
