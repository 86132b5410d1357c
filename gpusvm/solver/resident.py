"""A problem's whole kernel block, kept on the device and the host for solve after solve.

Pair steps on it need no choosing and no new kernel values, and a product only reads its rows.
That repays computing it if the same rows are solved several times, as along a search's C.
"""

from typing import NamedTuple

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.stored import FullGram
from gpusvm.solver.problem import Problem, Problems
from gpusvm.solver.subproblem import LARGEST_WORKING_SET, PADDING, padded_rows

#: The block is wasted on a problem whose equality lets less than this share of it reach a bound,
#: as when one class is rare: few rows will ever move.
LEAST_REACH = 0.4


class Resident(NamedTuple):
    """The first rung's values over `resident_rows`."""

    gram: FullGram
    on_host: np.ndarray


def resident_rows(problem: Problem) -> np.ndarray:
    """Each row once, in the order of the variables and padded for pair steps."""
    edges = np.array([0, problem.rows.size // 2]) if problem.repeats_rows else problem.edges
    return padded_rows(problem.rows[: edges[-1]], edges)[0]


def can_reside(gram: Gram, problems: Problems, sizes: list[int], room: float) -> bool:
    """Whether problems of these `sizes` should all be resident, in `room` bytes."""
    if not room:
        return False
    sides = [size // (1 + problems.repeats_rows) + 2 * PADDING for size in sizes]
    if sum(side * side for side in sides) * gram.itemsize > room:
        return False
    # A linear product costs nothing, and no variable under a separable term ever settles.
    if max(sides) > LARGEST_WORKING_SET or not gram.times_cost or problems.separable is not None:
        return False
    up, down, start = problems.upper.sum(), -problems.lower.sum(), np.abs(problems.start).sum()
    return bool((2 * min(up, down) or start) >= LEAST_REACH * (up + down))
