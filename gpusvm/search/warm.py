"""Fitting along a chain: each SVM starts from the last one's solution, on a shared Gram matrix."""

import copy
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.estimators import checks
from gpusvm.estimators.attributes import publish_fit
from gpusvm.estimators.base import BaseSVM
from gpusvm.estimators.parameters import check_parameters, training_parameters
from gpusvm.gram.sources import Source
from gpusvm.kernels import Linear
from gpusvm.model import Expansion, Model
from gpusvm.search.view import View
from gpusvm.search.wrappers import with_final
from gpusvm.solver import Problems, Solutions
from gpusvm.solver.certificate import NEGLIGIBLE_SHARE
from gpusvm.solver.start import restarted
from gpusvm.solver.workspace import Workspace
from gpusvm.training import nu
from gpusvm.training.calibration import calibrated
from gpusvm.training.task import pose
from gpusvm.training.train import train
from gpusvm.training.warm_start import rescaling


class WarmFitter:
    """Fits copies of `svm` to one fold of a view, with one value of a parameter after another."""

    def __init__(self, view: View, fold: int, svm: BaseSVM, along: str | None) -> None:
        check_parameters(svm)
        self.view, self.fold, self.along, self.svm = view, view.fold(fold), along, svm
        svm.__dict__.update(view.columns)
        self.parameters = training_parameters(svm)
        self.dataset = checks.dataset(svm, view.data, self.fold.y, self.fold.weights)
        self._fold_position = np.zeros(view.data.count, np.int32)
        self._fold_position[self.fold.train] = np.arange(self.fold.train.size)
        self.test_rows = view.test_rows(fold)
        # Stored values are read fastest in their own order.
        self._test_order = view.values.position_of[self.fold.test].argsort()
        self._test_ranks = self._test_order.argsort()
        # Where a fit is cut short, or has several optima, its answer would depend on its start.
        self._warm = not self.parameters.limited and self.dataset.kernel.formula([]).is_definite()
        self._last: _Solved | None = None

    @property
    def seen(self) -> Any:
        """The test rows as the SVM would see them, unless that is with their columns' names."""
        return None if hasattr(self.svm, "feature_names_in_") else self.test_rows

    def fit(self, source: Source, workspace: Workspace, candidate: Any) -> Any:
        """The wrappers around an SVM fitted with `candidate`'s value of the chain's parameter."""
        svm, dataset = copy.copy(self.svm), self.dataset
        if self.along:
            setattr(svm, self.along, getattr(candidate, self.along))
            check_parameters(svm)
        if hasattr(svm, "random_state"):
            svm.random_state = copy.deepcopy(svm.random_state)
        parameters = training_parameters(svm)
        if self.along == "nu" and parameters.svm_type == "nu_svc":
            nu.check_feasible(dataset, parameters.nu)
        settings, C, rounding = parameters.settings(), float(parameters.C or 1), 0.0
        with source.gram.backend.active():
            task = pose(dataset, parameters, source.gram)
            problems = start = task.formulation.problems
            if self._last:
                start, rounding = self._last.carry(problems, C, settings.tol)
            trained = train(task, source, settings, start, workspace=workspace)
            model, record = calibrated(trained, settings)
            expansion = self._with_test_scores(model, source, svm.tol)
        # The estimator must look as if it had been fitted to the fold's training rows alone.
        support = self._fold_position[model.support]
        publish_fit(svm, dataclasses.replace(model, expansion=expansion, support=support), record)
        svm.shape_fit_ = self.fold.train.size, svm.n_features_in_
        if self._warm:
            self._last = _Solved(C, problems, trained.solutions, rounding)
        return with_final(self.fold.wrappers, svm)

    def _with_test_scores(self, model: Model, source: Source, tol: float) -> Expansion:
        expansion, test = model.expansion, self.fold.test[self._test_order]
        if isinstance(expansion.kernel, Linear):  # w·x is cheaper than any kernel values.
            return expansion
        with np.errstate(over="ignore", invalid="ignore"):
            sums = expansion.sums(source.gram, test, model.support, model.score_tolerance(tol))
        if not np.isfinite(sums).all():
            return expansion
        return _Scored(expansion, self.test_rows, sums[self._test_ranks])


class _Solved(NamedTuple):
    """A link of the chain, for the next to start from."""

    C: float
    problems: Problems
    solutions: Solutions
    #: A bound on the rounding that its errors have gathered by being scaled from link to link.
    rounding: float

    def carry(self, problems: Problems, C: float, tol: float) -> tuple[Problems, float]:
        """`problems` that start from multiples of these solutions, and their errors' rounding.

        Kβ scales with β, so those errors are known. But they hold Kβ only to the last digit of the
        linear term, and that loss scales too. Once it could matter they are computed afresh.
        """
        linear, (coef, errors, *_) = self.problems.linear, self.solutions
        factor = rescaling(problems, coef, 1.0 if math.isnan(C / self.C) else C / self.C)
        rounding = np.max(factor) * (self.rounding + np.spacing(max(linear.max(), -linear.min())))
        unit = 1.0 if problems.unit is None else self.solutions.summary["unit"].min()
        if not rounding < NEGLIGIBLE_SHARE * tol * unit:
            return restarted(problems, factor * coef), 0.0
        errors = factor * (errors - linear) + problems.linear
        return restarted(problems, factor * coef, errors), rounding


class _Scored(Expansion):
    """An expansion that already has the sums of some rows, and knows those rows by their values."""

    def __init__(self, expansion: Expansion, rows: Any, sums: np.ndarray) -> None:
        vars(self).update(vars(expansion))
        self._rows, self._sums = rows, sums

    def scores(self, X: Any, *how: Any, **named: Any) -> Iterator[np.ndarray]:
        if _are_equal(X, self._rows):
            return iter([self._sums])
        return super().scores(X, *how, **named)


def _are_equal(X: Any, rows: Any) -> bool:
    if X is rows:
        return True
    if type(X) is not type(rows) or X.shape != rows.shape:
        return False
    return not (rows != X).nnz if sparse.issparse(X) else np.array_equal(X, rows)
