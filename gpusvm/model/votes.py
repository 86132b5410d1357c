"""From the scores of class pairs to each class's votes."""

import functools

import numpy as np

from gpusvm.host.jit import compiled


@functools.lru_cache(maxsize=4)
def class_pairs(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second class of each pair, in LIBSVM's order."""
    first, second = np.triu_indices(classes, 1)
    return first, second


def winners(scores: np.ndarray, classes: int, order: np.ndarray | None = None) -> np.ndarray:
    """The first class with the most votes. A score of exactly 0 is a vote for the second class.

    "First" and "second" refer to `order`, a list of the classes' numbers, if that is given.
    """
    if order is not None:
        pairs, signs = reordered_pairs(order)
        return order[winners(scores[:, pairs] * signs, classes)]
    return _count(scores, classes, 0.0, 0.0)[0].argmax(axis=1)


def reordered_pairs(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of the classes in `order`: its usual number, and −1 if it is reversed."""
    first, second = (order[side] for side in np.triu_indices(order.size, 1))
    low, high = np.minimum(first, second), np.maximum(first, second)
    return low * (2 * order.size - low - 3) // 2 + high - 1, np.where(first < second, 1.0, -1.0)


def ranks(scores: np.ndarray, classes: int) -> np.ndarray:
    """Each class's votes, plus a confidence of less than a third of a vote."""
    # A score of exactly 0 goes to the first class here, not in `winners`: as in scikit-learn.
    below_zero = np.nextafter(0, -1)
    votes, confidence = _count(scores, classes, below_zero, below_zero)
    return votes + confidence / (3 * (np.abs(confidence) + 1))


def are_decided(scores: np.ndarray, noise: np.ndarray, classes: int) -> np.ndarray:
    """Whether a row's winner stands: no score is within its `noise` of 0, or one class wins all."""
    if classes == 2:
        return np.abs(scores[:, 0]) > noise
    votes = _count(scores, classes, noise, -noise)[0]
    return (votes.max(axis=1) == classes - 1) | (votes.sum(axis=1) == scores.shape[1])


def _count(
    scores: np.ndarray, classes: int, above: np.ndarray | float, at_most: np.ndarray | float
) -> np.ndarray:
    """For each row and class: its votes, and the sum of the scores in its favour.

    A pair's first class wins with a score `above` a row's limit, and its second with `at_most`.
    """
    out, limits = np.zeros((2, len(scores), classes)), np.empty((2, len(scores)))
    limits[0], limits[1] = above, at_most
    _tally(np.ascontiguousarray(scores), limits, out[0], out[1])
    return out


@compiled
def _tally(scores: np.ndarray, limits: np.ndarray, votes: np.ndarray, sums: np.ndarray) -> None:
    classes = votes.shape[1]
    for row in range(len(scores)):
        start, above, at_most = 0, limits[0, row], limits[1, row]
        for first in range(classes):
            # Slices, so that the loop over the other classes is vectorised.
            against = scores[row, start : start + classes - first - 1]
            their_votes, their_sums = votes[row, first + 1 :], sums[row, first + 1 :]
            wins, total, start = 0, 0.0, start + against.size
            for k in range(against.size):
                wins += against[k] > above
                their_votes[k] += against[k] <= at_most
                their_sums[k] -= against[k]
            for k in range(against.size):
                total += against[k]
            votes[row, first] += wins
            sums[row, first] += total
