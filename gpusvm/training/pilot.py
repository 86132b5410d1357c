"""Rough fits on samples, to foresee what share of a problem's rows will be support vectors.

That decides only how kernel values are held, and so changes the speed but not the promise.
"""

import math

import numpy as np

from gpusvm.gram import plan
from gpusvm.gram.base import Gram
from gpusvm.gram.sources import Source
from gpusvm.solver import Settings
from gpusvm.training.task import Task, pose
from gpusvm.training.train import train

#: Up to this many problems are tried, on about this many rows each.
PROBLEMS, ROWS = 5, 500
#: If the first sample leaves doubt, a second has this many times its rows. That is only done if it
#: is still at most 1/GROWTH of all rows.
GROWTH = 4
#: With GROWTH times the rows, the share of support vectors is typically multiplied by this.
USUAL_FALL = 0.7
#: With GROWTH times the rows, the share of support vectors is seldom multiplied by less than this.
STEEPEST_FALL = 0.55
#: Support vectors show long before the gap closes, and a hard sample must not take long.
ROUGH_TOL, STEPS_PER_ROW = 0.1, 4


def support_reaches(task: Task, gram: Gram, wanted: float) -> bool:
    """Whether the share is likely to be at least `wanted`. It falls as a power of the rows."""
    if task.parameters.limited:  # The fit may end before it has many support vectors.
        return False
    sizes = task.dataset.sizes
    some = np.unique(np.linspace(0, sizes.size - 1, PROBLEMS).astype(int))
    step = max(1, int(sizes[some].mean()) // ROWS)

    def share_among(step: int) -> float:
        shares = [_share(task, gram, number, step) for number in some]
        return float(np.average(shares, weights=sizes[some]))

    share, fall = share_among(step), USUAL_FALL
    if step >= GROWTH**2 and share * STEEPEST_FALL ** math.log(step, GROWTH) < wanted <= share:
        step //= GROWTH
        share, earlier = share_among(step), share
        fall = min(1.0, share / earlier)
    return share * fall ** math.log(step, GROWTH) >= wanted


def _share(task: Task, gram: Gram, number: int, step: int) -> float:
    """The share of support vectors in a fit to one row in `step` of a problem."""
    dataset, parameters, _ = task
    row_sets = [dataset.row_sets[each][::step] for each in dataset.problem_sets[number]]
    sample = dataset._replace(row_sets=row_sets, problem_sets=np.arange(len(row_sets))[np.newaxis])
    task, rows = pose(sample, parameters, gram).tolerant(), int(sample.sizes[0])
    # No label is read from this fit, so small scores need no smaller gap.
    task = task._replace(formulation=task.formulation._replace(gives_labels=False))
    stored = plan.hold(gram, row_sets, sample.sizes, "auto", parameters.cache_size)
    roughly = Settings(tol=ROUGH_TOL, max_steps=STEPS_PER_ROW * rows)
    by_row = train(task, Source(stored), roughly).solutions.coef.reshape(-1, rows).sum(axis=0)
    return int(np.count_nonzero(by_row)) / rows
