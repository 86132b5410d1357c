"""Choosing the score from which the positive class is predicted."""

import math
from collections.abc import Callable

import numpy as np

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
