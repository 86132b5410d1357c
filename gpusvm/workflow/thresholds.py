"""Choosing the score or probability from which the positive class is predicted."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from gpusvm.estimators.base import BaseSVM
from gpusvm.model_files import Saved
from gpusvm.model_files.models import with_threshold

Counts = np.ndarray

#: Each from the counts of true and false positives, and false and true negatives.
GOALS: dict[str, Callable[[Counts, Counts, Counts, Counts], np.ndarray]] = {
    "f1": lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn),
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "matthews_corrcoef": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt(np.maximum((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn), 1))
    ),
}


def parse_threshold(text: str, scoring: str | None) -> float | str:
    """A fixed threshold, or the name of the goal to choose one for."""
    if text == "auto":
        return scoring if scoring in GOALS else "f1"
    if text in GOALS:
        return text
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"the threshold is {text!r}; give a number, auto, or {', '.join(GOALS)}")


def best_threshold(scores: np.ndarray, is_positive: np.ndarray, goal: str) -> float:
    """The best of all cuts, halfway between two scores. Of equal ones, the nearest to 0.

    >>> best_threshold(np.array([-3.0, -2, -1, 4]), np.array([False, False, True, True]), "f1")
    -1.5
    """
    levels, which = np.unique(scores, return_inverse=True)
    cuts = np.concatenate([[levels[0] - 1], (levels[:-1] + levels[1:]) / 2, [levels[-1] + 1]])
    fn, tn = (
        np.append(0, np.bincount(which, side).cumsum()) for side in (is_positive, ~is_positive)
    )
    quality = GOALS[goal](fn[-1] - fn, tn[-1] - tn, fn, tn)
    best = cuts[quality == quality.max()]
    return float(best[np.abs(best).argmin()])


def probabilities_of(svm: BaseSVM, scores: np.ndarray, positive: Any) -> np.ndarray:
    """The positive class's probability where the scores towards it are these."""
    return expit(_side(svm, positive) * svm.probB_[0] - svm.probA_[0] * scores)


def score_of(svm: BaseSVM, probability: float, positive: Any) -> float:
    """The inverse of `probabilities_of`."""
    if not svm.probA_[0] < 0:
        raise ValueError("the probability does not rise with the score; use --threshold-on score")
    return float((_side(svm, positive) * svm.probB_[0] - logit(probability)) / svm.probA_[0])


def _side(svm: BaseSVM, positive: Any) -> int:
    return 1 if positive == svm.classes_[1] else -1


def cut(saved: Saved, threshold: float, on: str) -> Saved:
    """The model that predicts its positive class from this "score" or "probability" on."""
    method = "predict_proba" if on == "probability" else "decision_function"
    model = with_threshold(
        saved.model, threshold=threshold, pos_label=saved.positive, response_method=method
    )
    return replace(saved, model=model)


def on_scores(saved: Saved) -> Saved:
    """The model with the score that equals its threshold on probabilities, if it has one."""
    model = saved.model
    if getattr(model, "response_method", "") != "predict_proba" or model.threshold == "auto":
        return saved
    positive = saved.svm.classes_.tolist()[1] if model.pos_label is None else model.pos_label
    inner = replace(saved, model=model.estimator_, positive=positive)
    return cut(inner, score_of(saved.svm, model.threshold, positive), "score")
