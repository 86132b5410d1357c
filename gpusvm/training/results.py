"""Reading a task's solutions as a model, and as a record of how the fit went."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.inputs import float64_rows, host_array
from gpusvm.gram.given import take_rows
from gpusvm.gram.linear import project
from gpusvm.gram.sources import Source
from gpusvm.model import Expansion, Model
from gpusvm.model.votes import class_pairs
from gpusvm.solver import HISTORY, Solutions, Status
from gpusvm.training.dataset import Dataset
from gpusvm.training.formulations import DecisionFunctions
from gpusvm.training.task import Task


class Record(NamedTuple):
    """How a fit went. Prediction needs none of it."""

    device: str
    class_weights: np.ndarray | None
    # These have an entry for each decision function.
    objective: np.ndarray
    gap: np.ndarray
    converged: np.ndarray
    steps: np.ndarray
    history: list[np.ndarray]
    #: The solver's summary of the fit's problems, and of those that calibration solved.
    summary: np.ndarray
    calibration_summary: np.ndarray | None = None


@dataclass(frozen=True)
class Trained:
    """A solved task. `model` and `record` are built on demand: some callers need only β."""

    task: Task
    source: Source
    solutions: Solutions

    @cached_property
    def model(self) -> Model:
        """The model, not yet calibrated."""
        (dataset, parameters, _), functions = self.task, self._functions
        support, counts, coef, intercept = _gather(dataset, functions)
        expansion = Expansion(dataset.kernel, _support_vectors(dataset, support), coef, counts)
        if self.source.origin is not None:
            intercept -= project(sparse.csr_array(self.source.origin), expansion.weights)[0]
        with np.errstate(divide="ignore"):
            margin = 2 / np.sqrt(np.maximum(self._per_function(functions.squared_norm, 0.0), 0))
        classifier: dict[str, Any] = {}
        if dataset.targets.classes is not None:
            # A = −1 and B = 0 are the logistic loss's own sigmoid, and calibration starts there.
            pairs = intercept.size if parameters.probability or parameters.loss == "logistic" else 0
            classifier = {"classes": dataset.targets.classes, "has_weight": dataset.has_weight}
            classifier |= {"probA": np.full(pairs, -1.0), "probB": np.zeros(pairs)}
        return Model(
            parameters.svm_type,
            expansion,
            support,
            intercept,
            margin=margin,
            score_unit=float(functions.unit.min()),
            C=parameters.C,
            **classifier,
        )

    @cached_property
    def record(self) -> Record:
        dataset, summary = self.task.dataset, self.solutions.summary
        steps = self._per_function(summary["steps"], 0)
        history = [np.empty(0, HISTORY)] * steps.size
        for function, rounds in zip(
            dataset.functions.tolist(), self.solutions.history, strict=True
        ):
            history[function] = rounds
        return Record(
            device=self.source.gram.backend.name,
            class_weights=dataset.targets.class_weights,
            objective=self._per_function(self._functions.objective, 0.0),
            gap=self._per_function(summary["gap"], 0.0),
            converged=self._per_function(summary["status"] == Status.CONVERGED, True),
            steps=steps,
            history=history,
            summary=summary,
        )

    @cached_property
    def _functions(self) -> DecisionFunctions:
        return self.task.formulation.decision_functions(self.solutions)

    def _per_function(self, values: np.ndarray, absent: Any) -> np.ndarray:
        """The problems' `values`, with `absent` for decision functions that needed no problem."""
        dataset = self.task.dataset
        classes = len(dataset.row_sets)
        if values.size == (count := max(1, classes * (classes - 1) // 2)):
            return values.copy()
        out = np.full(count, absent)
        out[dataset.functions] = values
        return out


def _support_vectors(dataset: Dataset, support: np.ndarray) -> Any:
    """The support vectors' rows or, for a precomputed kernel, their numbers."""
    if dataset.data.has_features:
        return float64_rows(dataset.data.X, support)
    return take_rows(host_array(dataset.data.X), support) if callable(dataset.kernel) else support


def _gather(dataset: Dataset, functions: DecisionFunctions) -> tuple[np.ndarray, ...]:
    """scikit-learn's `support_`, `n_support_`, `dual_coef_` and `intercept_`."""
    classes, labels = len(dataset.row_sets), dataset.targets.values
    bounds = functions.bound[functions.problem]
    rows, coef, origins = dataset.sample.unmerge(functions.rows, functions.coef, bounds)
    position = np.zeros(dataset.data.count, np.int64)
    position[rows] = 1
    support = position.nonzero()[0]
    counts = np.array([support.size])
    if classes > 1:
        support = support[labels[support].argsort(kind="stable")]
        counts = np.bincount(labels[support], minlength=classes)
    position[support] = np.arange(support.size)

    against, intercept = np.zeros(rows.size, np.int64), np.zeros(1)
    if classes > 2:
        first, second = class_pairs(classes)
        pairs = dataset.functions[functions.problem[origins]]
        against = np.where(labels[rows] == first[pairs], second[pairs] - 1, first[pairs])
        # A class without weight loses to every class that has some.
        present = dataset.has_weight.astype(float)
        intercept = present[first] - present[second]
    intercept[dataset.functions] = functions.intercept
    dual_coef = np.zeros((max(classes - 1, 1), support.size))
    dual_coef[against, position[rows]] = coef
    return support, counts, dual_coef, intercept
