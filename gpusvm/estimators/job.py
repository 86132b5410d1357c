"""One fit's rows grouped into problems, and its results gathered in scikit-learn's layout."""

from typing import Any, NamedTuple

import numpy as np

from gpusvm.estimators.expansion import class_pairs
from gpusvm.estimators.formulations import Machine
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
    bands: list[np.ndarray]
    #: For each decision function that needs a problem solved, its bands, the positive one first.
    parts: dict[int, tuple[int, ...]]

    @property
    def sizes(self) -> list[int]:
        """The rows in each problem."""
        counts = [band.size for band in self.bands]
        return [sum(counts[band] for band in part) for part in self.parts.values()]


class Layout(NamedTuple):
    support: np.ndarray
    n_support: np.ndarray
    dual_coef: np.ndarray
    intercept: np.ndarray


def assemble(job: Job, machines: list[Machine]) -> Layout:
    """Gather the decision functions of a job's parts, with support vectors in order of class."""
    counts, classes = [machine.rows.size for machine in machines], len(job.bands)
    rows, coef, origins = job.sample.unmerge(
        np.concatenate([machine.rows for machine in machines]),
        np.concatenate([machine.coef for machine in machines]),
        np.repeat([float(machine.bound) for machine in machines], counts),
    )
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
        pairs = np.repeat(list(job.parts), counts)[origins]
        against = np.where(job.targets[rows] == first[pairs], second[pairs] - 1, first[pairs])
        # A class without weight loses to every class that has some.
        present = np.array([band.size > 0 for band in job.bands], float)
        intercept = present[first] - present[second]
    intercept[list(job.parts)] = [machine.intercept for machine in machines]
    dual_coef = np.zeros((max(classes - 1, 1), support.size))
    dual_coef[against, position[rows]] = coef
    return Layout(
        support, np.array([support.size]) if n_support is None else n_support, dual_coef, intercept
    )
