"""Probabilities from scores: pairwise coupling for classes, and LIBSVM's bins for one class."""

import numpy as np

from gpusvm.host.jit import compiled
from gpusvm.host.pool import parallel_map, pieces
from gpusvm.model.votes import class_pairs

#: As in LIBSVM, no pair is surer than this, so that coupling has a unique answer.
LEAST_PAIR_PROBABILITY = 1e-7
#: Nanoseconds for an entry of a small coupling system.
COUPLING_COST = 5
#: A one-class model's probability that a row is normal, if it scores below the first density mark,
#: between each two, and above the last.
BIN_PROBABILITIES = np.array([0.001, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.999])
MARKS = BIN_PROBABILITIES.size - 1


def couple(first_wins: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Class probabilities from those of each pair's first class. Absent classes get 0.

    Minimises Σ (rⱼᵢ·pᵢ − rᵢⱼ·pⱼ)² with Σp = 1: the second method of Wu, Lin and Weng (2004).
    """
    first, second = class_pairs(present.size)
    wins = first_wins.compress(present[first] & present[second], axis=1)
    classes = int(np.count_nonzero(present))
    solved, out = np.empty((len(wins), classes)), np.zeros((len(wins), present.size))
    parallel_map(
        lambda part: _couple_each(wins[part], np.empty((classes, classes)), solved[part]),
        pieces(len(wins), len(wins) * classes**2 * (COUPLING_COST + classes / 20)),
    )
    out[:, present] = solved
    return out


@compiled
def _couple_each(wins: np.ndarray, system: np.ndarray, out: np.ndarray) -> None:
    """Solve each row's system by symmetric elimination, in the upper triangle of `system`.

    LAPACK would run on BLAS's threads, whose number changes the last bits.
    """
    classes = len(system)
    for row in range(len(wins)):
        # Adding 1 to every entry adds (Σp)², which is constant, and makes the matrix definite.
        p, pair = out[row], 0
        for i in range(classes):
            system[i, i] = p[i] = 1.0
        for i in range(classes):
            for j in range(i + 1, classes):
                r = min(max(wins[row, pair], LEAST_PAIR_PROBABILITY), 1 - LEAST_PAIR_PROBABILITY)
                system[i, j], pair = 1 - r * (1 - r), pair + 1
                system[i, i] += (1 - r) * (1 - r)
                system[j, j] += r * r
        for i in range(classes):
            for j in range(i + 1, classes):
                factor, pivot_row, target = (
                    system[i, j] / system[i, i],
                    system[i, j:],
                    system[j, j:],
                )
                for k in range(target.size):
                    target[k] -= factor * pivot_row[k]
                p[j] -= factor * p[i]
        total = 0.0
        for i in range(classes - 1, -1, -1):
            rest = p[i]
            for j in range(i + 1, classes):
                rest -= system[i, j] * p[j]
            p[i] = max(rest / system[i, i], 1e-300)
            total += p[i]
        for i in range(classes):
            p[i] /= total
