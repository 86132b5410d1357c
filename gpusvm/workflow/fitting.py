"""Fitting a model, alone or by a search over folds."""

import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning

import gpusvm
from gpusvm.model_files import Saved
from gpusvm.workflow import metrics, pipeline, summary
from gpusvm.workflow.examples import Examples, make_folds
from gpusvm.workflow.recipe import Recipe

#: Values for the SVM's parameters, or "auto" for the search's own range.
Grid = Mapping[str, list[Any]] | Literal["auto"]


def fit(assembly: pipeline.Assembly, examples: Examples, recipe: Recipe, progress: bool) -> Any:
    """The model fitted to all the examples."""
    assembly.svm.set_params(verbose=progress, checkpoint=recipe.checkpoint)
    model = _fit(assembly.model, assembly.prefix, examples)
    Saved(model).svm.verbose = False
    return model


def _fit(model: Any, prefix: str, examples: Examples) -> Any:
    # TransformedTargetRegressor passes a fit's arguments on under their own names.
    name = prefix.removeprefix("regressor__") + "sample_weight"
    weights = {} if examples.weights is None else {name: examples.weights}
    return model.fit(examples.features, examples.labels, **weights)


def search(
    assembly: pipeline.Assembly,
    examples: Examples,
    recipe: Recipe,
    grid: Grid | None,
    positive: Any,
    progress: bool,
) -> Any:
    """Search the grid. Without one, cross-validate the single model."""
    labels = examples.labels
    if recipe.task == "novelty" and (labels is None or not set(labels.tolist()) <= {-1, 1}):
        raise ValueError("cross-validating a one-class model needs labels of 1 (normal) and -1")
    searcher = gpusvm.SearchCV(
        assembly.model,
        None if grid == "auto" else assembly.grid(grid or {}),
        scoring=metrics.make_scorer(
            summary.scoring(recipe), 1 if recipe.task == "novelty" else positive
        ),
        cv=make_folds(examples, recipe),
        n_jobs=recipe.jobs,
        verbose=progress,
        error_score=np.nan if grid else "raise",
        checkpoint=recipe.checkpoint,
    )
    with _cluster(recipe.scheduler), _brief_failures():
        return searcher.fit(
            examples.features, labels, groups=examples.groups, sample_weight=examples.weights
        )


@contextlib.contextmanager
def _brief_failures() -> Iterator[None]:
    """scikit-learn reports failed fits with their tracebacks, of which users need the last line."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except ValueError as error:
        if cause := _cause(error):
            raise ValueError(f"every fit of the search failed: {cause}") from error
        raise
    finally:
        for warning in caught:
            message = str(warning.message)
            if warning.category is FitFailedWarning:
                message = f"candidates that failed on a fold are passed over: {_cause(message)}"
            warnings.warn(message, warning.category, stacklevel=1)


def _cause(report: object) -> str:
    """The message that ends the report's first traceback, if it has one."""
    found = re.search(r"^Traceback .*\n(?: .*\n)+[\w.]+: (.*)", str(report), re.MULTILINE)
    return found[1] if found else ""


@contextlib.contextmanager
def _cluster(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask; install 'gpusvm[dask]'") from None
    with Client(scheduler), joblib.parallel_config(backend="dask", n_jobs=-1):
        yield


def out_of_fold_scores(searcher: Any, prefix: str, examples: Examples) -> np.ndarray:
    """The best candidate's scores, complete even where a fold lacks a rare class."""
    scores = searcher.best_oof_scores_.copy()
    if not np.isnan(scores).any():
        return scores
    best = searcher.best_estimator_
    for train, held in searcher.cv.split(examples.numbers, examples.labels, examples.groups):
        if not np.isnan(scores[held]).all():
            continue
        # With only two classes left, the fold has one score a row, which becomes their vote.
        seen, unseen = examples.take(train), examples.take(held).features
        if Saved(best).svm.kernel == "precomputed":
            seen, unseen = replace(seen, features=seen.features[:, train]), unseen[:, train]
        model = _fit(clone(best), prefix, seen)
        values = model.decision_function(unseen)
        second = (values >= 0) + values / (3 * (np.abs(values) + 1))
        scores = scores if scores.ndim == 2 else np.full((len(scores), len(best.classes_)), np.nan)
        scores[np.ix_(held, best.classes_.searchsorted(model.classes_))] = np.c_[1 - second, second]
    return np.nan_to_num(scores, nan=-1)  # An absent class has less than no vote.
