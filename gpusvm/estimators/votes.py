"""From the scores of class pairs to each class's votes."""

import numpy as np

from gpusvm.host.jit import compiled


def tally(scores: np.ndarray, classes: int, first_wins_ties: bool) -> np.ndarray:
    """For each row and class: its votes, and the sum of the scores in its favour."""
    out = np.zeros((2, len(scores), classes))
    _tally(np.ascontiguousarray(scores), first_wins_ties, out[0], out[1])
    return out


@compiled
def _tally(scores: np.ndarray, first_wins_ties: bool, votes: np.ndarray, sums: np.ndarray) -> None:
    classes = votes.shape[1]
    for row in range(len(scores)):
        start = 0
        for first in range(classes):
            # Slices, so that the loop over the other classes is vectorised.
            against = scores[row, start : start + classes - first - 1]
            their_votes, their_sums = votes[row, first + 1 :], sums[row, first + 1 :]
            wins, total, start = 0, 0.0, start + against.size
            for k in range(against.size):
                won = (against[k] > 0) | (first_wins_ties & (against[k] == 0))
                wins += won
                their_votes[k] += not won
                their_sums[k] -= against[k]
            for k in range(against.size):
                total += against[k]
            votes[row, first] += wins
            sums[row, first] += total
