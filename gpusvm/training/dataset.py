"""A fit's rows, grouped into the problems that it must solve."""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import Kernel
from gpusvm.kernels.scale import DataScale
from gpusvm.model.votes import class_pairs
from gpusvm.training.formulations import Pairs
from gpusvm.training.sample import Sample, first_equal_rows

#: Below this, looking for equal rows takes longer than merging them could save.
FEWEST_MERGED_ROWS = 512


class Targets(NamedTuple):
    #: For each row of X: its class's number, or its value; for a one-class model, 0.
    values: np.ndarray
    #: The labels and the weight of each, or None without classes.
    classes: Any = None
    class_weights: Any = None

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """Rows' weights, times those of their classes."""
        return weights * (1.0 if self.classes is None else self.class_weights[self.values])


class Dataset(NamedTuple):
    """All that a fit knows before it computes a kernel value. It holds for any C, ν and ε."""

    data: TrainingRows
    #: Resolved, if it is a kernel object.
    kernel: Any
    targets: Targets
    sample: Sample
    #: The sample's rows: those of each class, or all in one.
    row_sets: list[np.ndarray]
    #: For each problem, the number of its decision function. A class without weight makes none.
    functions: np.ndarray
    #: For each problem, the numbers of its row sets: the positive class, then the negative one.
    problem_sets: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each problem."""
        return np.array([rows.size for rows in self.row_sets])[self.problem_sets].sum(axis=1)

    @property
    def has_weight(self) -> np.ndarray:
        """For each class, whether any of its rows has weight."""
        return np.array([rows.size > 0 for rows in self.row_sets])

    def pairs(self, copies: int = 1) -> Pairs:
        """The rows of each pair of classes, that many times in a row."""
        order = self.problem_sets.repeat(copies, axis=0).ravel().tolist()
        row_sets, weights = [self.row_sets[number] for number in order], self.sample.weights
        rows, sizes = np.concatenate(row_sets), [row_set.size for row_set in row_sets]
        signs = np.array([1.0, -1.0] * (len(row_sets) // 2)).repeat(sizes)
        return Pairs(rows, signs, weights[rows], np.cumsum([0, *sizes]))


def make_dataset(data: TrainingRows, kernel: Any, targets: Targets, weights: np.ndarray) -> Dataset:
    """Resolve the kernel, leave out rows of zero weight, merge equal ones, and group the rest."""
    if isinstance(kernel, Kernel):
        kernel = kernel.resolved(DataScale(data.layout, weights))
    merges = data.has_features and data.count >= FEWEST_MERGED_ROWS
    first_equal = first_equal_rows(data.compact, targets.values) if merges else None
    sample = Sample(targets.weighted(weights), first_equal)
    if targets.classes is None:
        return Dataset(data, kernel, targets, sample, [sample.rows], np.array([0]), np.array([[0]]))

    labels, classes = targets.values[sample.rows], targets.classes.size
    counts = np.bincount(labels, minlength=classes).tolist()
    present = np.array(counts) > 0
    if np.count_nonzero(counts) < 2:
        raise ValueError(
            "At least two classes must have weight; only "
            f"{targets.classes[present].tolist()} has any, "
            "so all samples with positive weights belong to the same class."
        )
    rows, ends = sample.rows[labels.argsort(kind="stable")], np.cumsum(counts).tolist()
    row_sets = [rows[end - count : end] for end, count in zip(ends, counts, strict=True)]
    pairs = np.array(class_pairs(classes)).T if classes > 2 else np.array([[1, 0]])
    functions = present[pairs].all(axis=1).nonzero()[0]
    return Dataset(data, kernel, targets, sample, row_sets, functions, pairs[functions])
