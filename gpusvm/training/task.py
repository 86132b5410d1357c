"""A data set and parameters, posed as problems for the solver."""

import dataclasses
from typing import NamedTuple

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.training import formulations
from gpusvm.training.dataset import Dataset
from gpusvm.training.formulations import Formulation, Pairs
from gpusvm.training.parameters import Parameters


class Task(NamedTuple):
    dataset: Dataset
    parameters: Parameters
    formulation: Formulation

    def tolerant(self, variants: int = 1) -> "Task":
        """The same, but a problem without a margin is no error. See `Problems.variants`."""
        problems = dataclasses.replace(self.formulation.problems, variants=variants, no_margin=None)
        return self._replace(formulation=self.formulation._replace(problems=problems))


def pose(
    dataset: Dataset, parameters: Parameters, gram: Gram, weights: np.ndarray | None = None
) -> Task:
    """The SVM's problems. A regression may be given other `weights` for the sample's rows.

    `gram` is only asked how large its values are.
    """
    if dataset.targets.classes is not None:
        return pose_pairs(dataset, parameters, gram, dataset.pairs())
    (rows,), C, nu = dataset.row_sets, parameters.C, parameters.nu
    weights = dataset.sample.weights[rows] if weights is None else weights
    if parameters.svm_type == "one_class":
        return Task(dataset, parameters, formulations.one_class(rows, weights, float(nu)))
    magnitudes = gram.rounding(0)[0].magnitude[rows]
    typical = float(np.partition(magnitudes, rows.size // 2)[rows.size // 2]) ** 2
    tube = (
        (0.0, float(nu)) if parameters.svm_type == "nu_svr" else (float(parameters.epsilon), None)
    )
    values = dataset.targets.values[rows]
    formulation = formulations.regression(rows, values, weights, float(C), typical, *tube)
    return Task(dataset, parameters, formulation)


def pose_pairs(dataset: Dataset, parameters: Parameters, gram: Gram, pairs: Pairs) -> Task:
    """A classifier's problem for each of these pairs of classes."""
    if parameters.svm_type == "nu_svc":
        formulation = formulations.nu_classification(pairs, float(parameters.nu))
    elif parameters.loss == "hinge":
        formulation = formulations.c_classification(pairs, float(parameters.C))
    else:
        C, largest = (
            float(parameters.C),
            float(gram.rounding(0)[0].magnitude[pairs.rows].max()) ** 2,
        )
        formulation = formulations.smooth_classification(pairs, C, parameters.loss, largest)
    return Task(dataset, parameters, formulation)
