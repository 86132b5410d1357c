"""What every fit of a search is tried on, and how a fitted model is judged."""

import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score

from gpusvm.estimators import SVC, NuSVC
from gpusvm.host.pool import stop_if_abandoned
from gpusvm.search.wrappers import SVMS, answers_as_final, innermost
from gpusvm.sklearn_private import (
    MultimetricScorer,
    PassthroughScorer,
    Scorer,
    check_method_params,
    named_scorers,
    safe_indexing,
    safe_split,
    score,
    scorer_parts,
)


class Outcome(NamedTuple):
    """Of one candidate on one fold."""

    candidate: int
    fold: int
    #: Scores, times and any error, under the names that scikit-learn's searches use.
    record: dict[str, Any]
    #: The decision values or predictions of the fold's test rows.
    held_out: np.ndarray | None = None


@dataclass
class Trial:
    """The data, folds and scorers, which are the same for every candidate."""

    X: Any
    y: Any
    splits: list[tuple[np.ndarray, np.ndarray]]
    classifying: bool
    fit_params: dict[str, Any]
    scorer: Any
    score_params: dict[str, Any]
    error_score: float | str
    return_train_score: bool

    @cached_property
    def labels(self) -> np.ndarray | None:
        """Each row's class, if there are classes."""
        single = self.classifying and np.shape(self.y)[1:] in ((), (1,)) and self.y is not None
        return np.ravel(self.y) if single else None

    @cached_property
    def classes(self) -> np.ndarray:
        return np.empty(0) if self.labels is None else np.unique(self.labels)

    @cached_property
    def needs_probabilities(self) -> bool:
        """False only if every scorer is known to do without them."""
        return any(map(_may_use_probabilities, self._scorers().values()))

    @cached_property
    def _only_ask_for_responses(self) -> bool:
        """Whether the scorers look at nothing of a model or of X but what it predicts."""
        known = all(type(each) in (Scorer, PassthroughScorer) for each in self._scorers().values())
        return known and not get_config()["enable_metadata_routing"]

    def _scorers(self) -> dict[Any, Any]:
        several = isinstance(self.scorer, MultimetricScorer)
        return named_scorers(self.scorer) if several else {None: self.scorer}

    def training_part(self, model: Any, fold: int) -> tuple[Any, Any, dict[str, Any]]:
        """A fold's X, y and fit parameters."""
        train = self.splits[fold][0]
        X, y = safe_split(model, self.X, self.y, train)
        return X, y, check_method_params(self.X, self.fit_params, train)

    def test_rows(self, model: Any, fold: int) -> Any:
        """A new copy each time, because a transformer or scorer may work in place."""
        train, test = self.splits[fold]
        return safe_split(model, self.X, None, test, train)[0]

    def judge(
        self, model: Any, candidate: int, fold: int, fit_time: float, seen: Any = None
    ) -> Outcome:
        """Score a fitted model. `seen` is the test rows as its SVM would see them, if known."""
        (train, test), began = self.splits[fold], time.perf_counter()
        final, record = innermost(model)[1], {"fit_error": None, "fit_time": fit_time}
        if seen is not None and self._only_ask_for_responses and answers_as_final(model):
            judged, test_rows = final, lambda: seen
        else:
            judged, test_rows = model, lambda: self.test_rows(model, fold)
        record["test_scores"] = self._score(judged, test_rows(), test)
        record["score_time"] = time.perf_counter() - began
        if self.return_train_score:
            X = safe_split(model, self.X, None, train, train)[0]
            record["train_scores"] = self._score(model, X, train)
        record["unfinished"] = type(final) in SVMS and bool(final.fit_status_)
        held_out = None
        with suppress(
            Exception
        ):  # A scorer need not predict, and if it must, it has raised already.
            held_out = self._held_out(judged, test_rows())
        return Outcome(candidate, fold, record, held_out)

    def failure(self, error: Exception, candidate: int, fold: int, fit_time: float) -> Outcome:
        """The outcome of a fit that raised `error`."""
        stop_if_abandoned()
        if self.error_score == "raise":
            raise error
        scores: Any = dict.fromkeys(self._scorers(), self.error_score)
        scores = scores.get(None, scores)
        record = {"fit_time": fit_time, "score_time": 0.0, "test_scores": scores}
        record |= {"fit_error": "".join(traceback.format_exception(error)), "unfinished": False}
        if self.return_train_score:
            record["train_scores"] = scores
        return Outcome(candidate, fold, record)

    def _score(self, model: Any, X: Any, rows: np.ndarray) -> Any:
        y = self.y
        if y is not None:  # `safe_indexing` takes longer than scoring a small fold.
            y = y[rows] if type(y) is np.ndarray else safe_indexing(y, rows)
        params = check_method_params(self.X, self.score_params, rows)
        # Our classifiers' own `score` spares the checks of y, which outlast a small fit.
        own = not params and _is_accuracy(self.scorer) and type(model) in (SVC, NuSVC)
        return score(model, X, y, SVC.score if own else self.scorer, params, self.error_score)

    def _held_out(self, model: Any, X: Any) -> np.ndarray | None:
        method = model.predict if is_regressor(model) else model.decision_function
        values = np.asarray(method(X), float)
        if not is_classifier(model) or len(model.classes_) >= self.classes.size:
            return values
        # The fold lacks a class. Only a column for each class can be lined up with other folds'.
        if values.ndim == 1 or getattr(innermost(model)[1], "decision_function_shape", 0) == "ovo":
            return None
        aligned = np.full((len(values), self.classes.size), np.nan)
        aligned[:, self.classes.searchsorted(model.classes_)] = values
        return aligned


def _is_accuracy(scorer: Any) -> bool:
    return type(scorer) is Scorer and scorer_parts(scorer) == (accuracy_score, "predict", 1, {})


def _may_use_probabilities(scorer: Any) -> bool:
    if type(scorer) is Scorer:  # Of several methods it takes the first that the model has.
        return np.atleast_1d(scorer_parts(scorer)[1])[0] not in ("predict", "decision_function")
    return type(scorer) is not PassthroughScorer
