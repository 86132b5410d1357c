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
    for row in range(len(scores)):
        pair = 0
        for first in range(votes.shape[1]):
            wins = total = 0.0
            for second in range(first + 1, votes.shape[1]):
                score = scores[row, pair]
                won = (score > 0) | (first_wins_ties & (score == 0))
                wins, total, pair = wins + won, total + score, pair + 1
                votes[row, second] += 1 - won
                sums[row, second] -= score
            votes[row, first] += wins
            sums[row, first] += total
