"""Telling whether a checkpoint is of this search, where an upgrade has changed the digests.

A function's bytecode changes with Python, and another library's estimator may gain parameters.
Such an estimator or scorer is recognised by what it computes instead.
"""

import dataclasses
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags

from gpusvm.search import chains, wrappers
from gpusvm.search.fingerprint import Fingerprint
from gpusvm.search.ledger import Ledger
from gpusvm.search.trial import Outcome, Trial
from gpusvm.search.workers import Workers

#: Two fits of one problem give scores within this many times `tol` of each other.
AGREEMENT_IN_TOLS = 5
#: Not on every row: a class's score jumps by a whole vote where one pair's score changes sign.
AGREEING_SHARE = 0.9
#: With a smaller `tol`, the rounding of earlier steps in float32 would count as a difference.
#: With a larger one, another estimator could pass for this one.
SMALLEST_TOL, LARGEST_TOL = 1e-4, 1e-2


def confirm(ledger: Ledger, trial: Trial, estimator: Any, workers: Workers) -> None:
    """Settle the ledger's doubts by the fits that it has recalled, or refuse the file."""

    def refusal(part: str, reason: str) -> ValueError:
        return ledger.refusal(
            f"is of a search that differs in its {part}, unless that is only because another "
            f"Python or library wrote it. {reason}. If the search is the same, resume it under "
            f"the versions that began it ({ledger.written_under})"
        )

    models = {
        number: wrappers.configured(estimator, ledger.candidates[number])
        for number in sorted({number for number, _ in ledger.records})
    }
    if not models:
        # Candidates that hold functions have new digests too, and are all fitted again.
        if not all(Fingerprint(params).depends_on for params in ledger.candidates):
            raise refusal(" and ".join(ledger.doubts), "It has none of these candidates to tell by")
    elif "scoring" in ledger.doubts and not _scores_recur(ledger, trial, models):
        raise refusal(
            "scoring",
            "A scorer that is a function is known by its bytecode, which changes with those, and "
            "this one does not give the stored scores from the stored predictions alone",
        )
    elif "estimator" in ledger.doubts and not _fits_recur(
        ledger, trial, estimator, models, workers
    ):
        raise refusal(
            "estimator",
            "Fitted again, it does not give the stored predictions, nor would a random step that "
            "has no seed",
        )
    ledger.adopt()


def _scores_recur(ledger: Ledger, trial: Trial, models: dict[int, Any]) -> bool:
    """Whether the scorer gives every stored score from the held-out values stored with it."""
    strict, checked = dataclasses.replace(trial, error_score="raise"), False
    for (number, fold), record in ledger.records.items():
        model, values = models[number], ledger.held_out(number, fold)
        if ("train_scores" in record) != trial.return_train_score:
            return False
        if values is None or np.isnan(values).any():
            continue
        stored, rows = _StoredModel(model, values, trial.classes), trial.splits[fold][1]
        try:
            scores = strict._score(stored, trial.test_rows(model, fold), rows)
        except Exception:  # It needs more of a model than is stored, such as probabilities.
            return False
        if not _same_scores(scores, record["test_scores"]):
            return False
        checked = True
    return checked


def _fits_recur(
    ledger: Ledger, trial: Trial, estimator: Any, models: dict[int, Any], workers: Workers
) -> bool:
    """Whether every stored candidate, fitted again on one fold, gives what is stored."""
    # A fit that a limit cut short may stop anywhere, so it is compared only if all were.
    finished = [fit for fit, record in ledger.records.items() if not record["unfinished"]]
    chosen = dict(sorted(finished or ledger.records, reverse=True))  # Each one's first fold.
    skipped = set(product(chosen, range(len(trial.splits)))) - chosen.items()
    candidates = {number: ledger.candidates[number] for number in sorted(chosen)}
    outcomes: list[Outcome] = []
    workers.run(chains.plan(trial, estimator, candidates, skipped), outcomes.append)
    return bool(outcomes) and all(_agrees(o, ledger, models[o.candidate]) for o in outcomes)


def _agrees(outcome: Outcome, ledger: Ledger, model: Any) -> bool:
    number, fold, record, values = outcome
    stored = ledger.held_out(number, fold)
    if stored is None:
        return _same_scores(record["test_scores"], ledger.records[number, fold]["test_scores"])
    if values is None or values.shape != stored.shape:
        return False
    tol = np.clip(getattr(wrappers.innermost(model)[1], "tol", 0) or 0, SMALLEST_TOL, LARGEST_TOL)
    unit = 1 if wrappers.answers_as_final(model) else stored.std()  # Of a scaled target.
    close = np.isclose(values, stored, rtol=0, atol=AGREEMENT_IN_TOLS * tol * unit, equal_nan=True)
    return bool(close.mean() >= AGREEING_SHARE)


def _same_scores(ours: Any, theirs: Any) -> bool:
    ours, theirs = (each if isinstance(each, dict) else {"": each} for each in (ours, theirs))
    return ours.keys() == theirs.keys() and all(
        np.isclose(ours[name], theirs[name], rtol=1e-9, atol=0, equal_nan=True) for name in ours
    )


class _StoredModel(BaseEstimator):
    """Answers for one fold's test rows as a fitted `model` did, from its held-out `values`."""

    def __init__(self, model: Any, values: np.ndarray, classes: np.ndarray) -> None:
        self.model, self.values, self.classes_ = model, values, classes

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.values

    def predict(self, X: Any) -> np.ndarray:
        if is_regressor(self):
            return self.values
        if not is_classifier(self):
            return np.where(self.values > 0, 1, -1)
        if self.values.ndim == 1:
            return self.classes_[(self.values > 0).astype(int)]
        # An SVM's score for a class is its votes, plus under a third that may break ties.
        votes_only = not getattr(wrappers.innermost(self.model)[1], "break_ties", True)
        return self.classes_[(self.values.round() if votes_only else self.values).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        metric = r2_score if is_regressor(self) else accuracy_score
        return metric(y, self.predict(X), sample_weight=sample_weight)
