"""SearchCV: GridSearchCV's contract, around fits that share their work."""

import os
import time
from contextlib import ExitStack, closing
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable

from gpusvm import sklearn_private as private
from gpusvm.backends.inputs import host_array
from gpusvm.gram.given import count_rows
from gpusvm.host.warning import warn_caller
from gpusvm.search import chains, wrappers
from gpusvm.search.ledger import Ledger, Splits
from gpusvm.search.progress import SearchBar
from gpusvm.search.ranges import MOST_REFINEMENTS, Ranges
from gpusvm.search.resuming import confirm
from gpusvm.search.trial import Outcome, Trial
from gpusvm.search.workers import Workers


class SearchCV(GridSearchCV):
    """Choose parameters by cross-validation, with GridSearchCV's results in far less time.

    Kernel values are shared by folds, class pairs and candidates, each C starts from its
    neighbour's solution, and earlier Pipeline steps are fitted once for each fold and setting.

    Parameters
    ----------
    estimator : estimator
        A gpusvm SVM, or Pipelines and TransformedTargetRegressors that end in one. Anything else
        is searched as GridSearchCV would.
    param_grid : dict or list of dicts, optional
        By default C, γ, ε and ν, as far as the SVM has them, are searched around the data's own
        scale and then more finely around the best point.
    scoring, refit, cv, pre_dispatch, error_score, return_train_score
        As in GridSearchCV.
    n_jobs : int, optional
        joblib workers to spread the fits over. Without any, threads use every core already.
    verbose : int, default=0
        Show a progress bar.
    checkpoint : path, optional
        A file that keeps every finished fit, and from which the same search goes on.

    Attributes
    ----------
    cv_results_, best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_, \
refit_time_, multimetric_, classes_, n_features_in_, feature_names_in_
        As in GridSearchCV.
    best_oof_scores_ : array of shape (rows,) or (rows, columns)
        The best candidate's out-of-fold `decision_function`, or a regressor's predictions. A row
        that was held out several times has the mean, and one that never was has NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpusvm import SVC, SearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = SearchCV(SVC(), {"C": [0.1, 1], "gamma": [0.01, 0.1]}).fit(X, y)
    >>> search.best_params_, search.best_oof_scores_.shape
    ({'C': 1, 'gamma': 0.1}, (150, 3))
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = private.search_constraints | {
        "param_grid": [dict, list, None],
        "checkpoint": [str, os.PathLike, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(
            estimator,
            param_grid,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.checkpoint = checkpoint

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Try every candidate on every fold, and refit the best to all rows.

        Parameters
        ----------
        X, y
            As the estimator takes them.
        **params
            `groups` goes to the splitter, `sample_weight` to the SVM and the scorers, and
            anything else to the estimator's `fit`.
        """
        private.validate_params(self)
        scorer, metric = private.get_scorers(self)
        grid = None if self.param_grid is None else list(ParameterGrid(self.param_grid))
        X, y = indexable(host_array(X), host_array(y))
        given = {name: host_array(value) for name, value in params.items() if value is not None}
        routed = private.route_params(self, private.check_method_params(X, given))
        fit_params, split_params = dict(routed.estimator.fit), dict(routed.splitter.split)
        classifying = is_classifier(self.estimator)
        cv = check_cv(self.cv, y, classifier=classifying)

        with closing(Ledger(self.checkpoint)) as ledger:
            subject = {
                "data": (X, y),
                "weights or groups": given,
                "estimator": self.estimator,
                "cv": cv,
                "scoring": (self.scoring, self.error_score, self.return_train_score),
            }
            splits = ledger.begin(subject, lambda: _splits(cv, X, y, split_params))
            if not splits or grid == []:
                raise ValueError(
                    f"No fits were performed: there are {len(splits)} folds and "
                    f"param_grid={self.param_grid!r}. Give at least one fold and one candidate."
                )
            judging = scorer, dict(routed.scorer.score), self.error_score, self.return_train_score
            self._try_all(Trial(X, y, splits, classifying, fit_params, *judging), grid, ledger)
            fitted = self._summarise(ledger, splits, metric, count_rows(X))

        several = isinstance(scorer, private.MultimetricScorer)
        fitted["scorer_"] = private.named_scorers(scorer) if several else scorer
        if self.refit:
            best, began = wrappers.configured(self.estimator, fitted["best_params_"]), time.time()
            fitted["best_estimator_"] = wrappers.fit(best, X, y, fit_params)
            fitted["refit_time_"] = time.time() - began
            if hasattr(best, "feature_names_in_"):
                fitted["feature_names_in_"] = best.feature_names_in_
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        for name, value in fitted.items():
            setattr(self, name, value)
        return self

    def _try_all(self, trial: Trial, grid: list[dict[str, Any]] | None, ledger: Ledger) -> None:
        workers = Workers(trial, self.n_jobs, self.pre_dispatch, often=self.checkpoint is not None)
        folds = len(trial.splits)
        with ExitStack() as stack:
            bar = stack.enter_context(closing(SearchBar())) if self.verbose else None

            def report(outcome: Outcome) -> None:
                ledger.add(outcome)
                if bar:
                    bar.advance()

            def try_round(candidates: list[dict[str, Any]]) -> None:
                known, numbered = len(ledger.records), ledger.enter(candidates)
                if ledger.doubts:
                    confirm(ledger, trial, self.estimator, workers)
                groups = chains.plan(trial, self.estimator, numbered, ledger.records)
                if bar:
                    bar.expect(folds * len(numbered), len(ledger.records) - known, bool(grid))
                workers.run(groups, report)

            if grid:
                try_round(grid)
                return
            ranges = Ranges(clone(self.estimator), trial.X, trial.y, trial.fit_params)
            try_round(ranges.coarse())
            for _ in range(MOST_REFINEMENTS):
                if neighbours := ranges.around(self._leader(ledger, folds)):
                    try_round(neighbours)

    def _leader(self, ledger: Ledger, folds: int) -> int:
        """The best candidate so far, by the metric that `refit` names or else by the first."""

        def score(number: int, fold: int) -> float:
            scores = ledger.records[number, fold]["test_scores"]
            if isinstance(scores, dict):
                return scores.get(self.refit, next(iter(scores.values())))
            return scores

        numbers = range(len(ledger.candidates))
        means = np.mean([[score(number, fold) for fold in range(folds)] for number in numbers], 1)
        return int(np.where(np.isnan(means), -np.inf, means).argmax())

    def _summarise(self, ledger: Ledger, splits: Splits, metric: str, count: int) -> dict[str, Any]:
        """The fitted attributes that need no refit."""
        records = [record for _, record in sorted(ledger.records.items())]
        private.report_fit_failures(records, self.error_score)
        if unfinished := sum(record["unfinished"] for record in records):
            # A fit's own warning is lost if it ran on another machine, or before a checkpoint.
            warn_caller(
                f"{unfinished} of {len(records)} fits ended before their gap reached tol, so their "
                "scores are unreliable. Raise max_iter or max_time, or scale the features.",
                ConvergenceWarning,
            )
        if callable(self.scoring):
            private.insert_error_scores(records, self.error_score)
        results = private.format_results(self, ledger.candidates, len(splits), records)
        several = isinstance(records[0]["test_scores"], dict)
        if several and callable(self.scoring):
            private.check_refit(self, records[0]["test_scores"])
            metric = self.refit
        fitted = {"cv_results_": results, "n_splits_": len(splits), "multimetric_": several}
        if self.refit or not several:
            best = fitted["best_index_"] = private.select_best_index(self.refit, metric, results)
            fitted["best_params_"] = results["params"][best]
            fitted["best_oof_scores_"] = ledger.out_of_fold(best, splits, count)
            if not callable(self.refit):
                fitted["best_score_"] = results[f"mean_test_{metric}"][best]
        return fitted


def _splits(cv: Any, X: Any, y: Any, params: dict[str, Any]) -> Splits:
    """Each fold's row numbers, whether the splitter gives those or masks."""
    rows = np.arange(count_rows(X))
    return [(rows[np.asarray(a)], rows[np.asarray(b)]) for a, b in cv.split(X, y, **params)]
