"""Fitting along a chain: each SVM starts from the last one's solution, on a shared Gram matrix."""

import copy
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.estimators.expansion import Expansion
from gpusvm.estimators.parameters import check_parameters
from gpusvm.estimators.resolution import solve_to_scale
from gpusvm.estimators.training import Source
from gpusvm.estimators.warm_start import rescaling
from gpusvm.kernels import Linear
from gpusvm.search.view import View
from gpusvm.search.wrappers import with_final
from gpusvm.solver import Problems, Solutions
from gpusvm.solver.certificate import NEGLIGIBLE_SHARE
from gpusvm.solver.start import restarted
from gpusvm.solver.workspace import Workspace


class WarmFitter:
    """Fits copies of `svm` to one fold of a view, with one value of a parameter after another."""

    def __init__(self, view: View, fold: int, svm: Any, along: str | None) -> None:
        check_parameters(svm)
        self.view, self.fold, self.along, self.svm = view, view.fold(fold), along, svm
        vars(svm).update(view.columns)
        self.job = svm._prepare(view.data, self.fold.y, self.fold.weights)
        self.test_rows = view.test_rows(fold)
        # Stored values are read fastest in their own order.
        self._test_order = view.values.position_of[self.fold.test].argsort()
        self._test_ranks = self._test_order.argsort()
        # Where a fit is cut short, or has several optima, its start would show in its answer.
        self._warm = not svm._is_limited() and self.job.kernel.formula([]).is_definite()
        self._last: _Solved | None = None

    @property
    def seen(self) -> Any:
        """The test rows as the SVM would see them, unless that is with their columns' names."""
        return None if hasattr(self.svm, "feature_names_in_") else self.test_rows

    def fit(self, source: Source, workspace: Workspace, candidate: Any) -> Any:
        """The wrappers around an SVM fitted with `candidate`'s value of the chain's parameter."""
        svm, job, fold = copy.copy(self.svm), self.job, self.fold
        if self.along:
            setattr(svm, self.along, getattr(candidate, self.along))
            check_parameters(svm)
        if self.along == "nu":  # Not every ν is feasible.
            job = svm._prepare(job.data, fold.y, fold.weights)
        if hasattr(svm, "random_state"):
            svm.random_state = copy.deepcopy(svm.random_state)
        settings, C, blur = svm._settings(), float(getattr(svm, "C", 1)), 0.0
        with source.gram.backend.active():
            formulation = svm._formulate(job, source.gram)
            problems = starts = formulation.problems
            if self._last:
                starts, blur = self._last.carry(problems, C, settings.tol)
            solutions = solve_to_scale(source.gram, formulation, starts, settings, None, workspace)
            svm._adopt(job, source, formulation, solutions, settings)
            if not isinstance(job.kernel, Linear):  # w·x is cheaper than any kernel values.
                svm._expansion = self._with_test_scores(svm, source)
        if self._warm:
            self._last = _Solved(C, problems, solutions, blur)
        position = np.zeros(job.data.count, np.int32)
        position[fold.train] = np.arange(fold.train.size)
        svm.support_, svm.shape_fit_ = position[svm.support_], (fold.train.size, svm.n_features_in_)
        return with_final(fold.wrappers, svm)

    def _with_test_scores(self, svm: Any, source: Source) -> Expansion:
        test, columns = self.fold.test[self._test_order], svm.support_.astype(np.int64)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = svm._expansion.sums(source.gram, test, columns, svm._score_tolerance())
        if not np.isfinite(sums).all():
            return svm._expansion
        return _Scored(svm._expansion, self.test_rows, sums[self._test_ranks])


class _Solved(NamedTuple):
    """A link of the chain, for the next to start from."""

    C: float
    problems: Problems
    solutions: Solutions
    #: What its errors have lost by being carried over.
    blur: float

    def carry(self, problems: Problems, C: float, tol: float) -> tuple[Problems, float]:
        """`problems` that start from multiples of these solutions, and the blur of their errors.

        Kβ scales with β, so those errors are known. But they hold Kβ only to the last digit of the
        linear term, and that loss scales too. Once it could matter they are computed afresh.
        """
        linear, (coef, errors, *_) = self.problems.linear, self.solutions
        factor = rescaling(problems, coef, 1.0 if math.isnan(C / self.C) else C / self.C)
        blur = np.max(factor) * (self.blur + np.spacing(max(linear.max(), -linear.min())))
        unit = 1.0 if problems.unit is None else self.solutions.summary["unit"].min()
        if not blur < NEGLIGIBLE_SHARE * tol * unit:
            return restarted(problems, factor * coef), 0.0
        errors = factor * (errors - linear) + problems.linear
        return restarted(problems, factor * coef, errors), blur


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
