"""A problem's whole kernel block, kept on the CPU for solve after solve.

Pair steps on it need no choosing and no new kernel values, and a product only reads its rows.
That repays computing it if the same rows are solved several times, as along a search's C.
"""

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.host.lanes import PADDING
from gpusvm.solver.problem import Problems
from gpusvm.solver.smo.subproblem import LARGEST_WORKING_SET, padded_rows

#: The coefficients' fixed sum limits how many can leave zero: with one class a tenth of the rows,
#: a fifth. If that share is below this, most of the block would never be read.
LEAST_REACH = 0.4


def resident_rows(problem: Problems) -> np.ndarray:
    """Each row once, in the order of the variables and padded for pair steps."""
    edges = np.array([0, problem.rows.size // 2]) if problem.repeats_rows else problem.edges
    return padded_rows(problem.rows[: edges[-1]], edges)[0]


def can_reside(gram: Gram, problems: Problems, budget: float) -> bool:
    """Whether the problems should all be resident, in `budget` bytes."""
    # A linear product costs nothing, and no variable under a separable term ever settles.
    if not (budget and gram.times_cost) or problems.separable is not None or gram.backend.remote:
        return False
    sides = np.diff(problems.ends) // (1 + problems.repeats_rows) + 2 * PADDING
    if sides.max() > LARGEST_WORKING_SET or sides @ sides * gram.itemsize > budget:
        return False
    up, down = problems.upper.sum(), -problems.lower.sum()
    reach = 2 * min(up, down) if down else problems.start.sum()  # One class has no negative side.
    return bool(reach >= LEAST_REACH * (up + down))
