"""Rough fits on samples, to foresee what share of a problem's rows will be support vectors.

That decides only how kernel values are held, and so changes the speed but not the promise.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from gpusvm.estimators.job import Job
from gpusvm.gram import plan
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, solve

#: Up to this many problems are tried, on about this many rows each.
PROBLEMS, ROWS = 5, 500
#: In doubt, a second sample has this many times the rows, but at most one row in this many.
GROWTH = 4
#: Such growth leaves about this much of the share, and hardly less than the second number.
USUAL_FALL, STEEPEST_FALL = 0.7, 0.55
#: Support vectors show long before the gap closes, and a hard sample must not take long.
ROUGH_TOL, STEPS_PER_ROW = 0.1, 4


def support_reaches(svm: Any, job: Job, gram: Gram, wanted: float) -> bool:
    """Whether the share is likely to be at least `wanted`. It falls as a power of the rows."""
    if svm._is_limited():  # The fit may end before it has many.
        return False
    some = np.unique(np.linspace(0, job.functions.size - 1, PROBLEMS).astype(int))
    step = max(1, int(job.sizes[some].mean()) // ROWS)

    def share_among(step: int) -> float:
        shares = [_share(svm, job, gram, number, step) for number in some]
        return float(np.average(shares, weights=job.sizes[some]))

    share, fall = share_among(step), USUAL_FALL
    if step >= GROWTH**2 and share * STEEPEST_FALL ** math.log(step, GROWTH) < wanted <= share:
        step //= GROWTH
        share, earlier = share_among(step), share
        fall = min(1.0, share / earlier)
    return share * fall ** math.log(step, GROWTH) >= wanted


def _share(svm: Any, job: Job, gram: Gram, number: int, step: int) -> float:
    """The share of support vectors in a fit to one row in `step` of a problem."""
    row_sets = [job.row_sets[row_set][::step] for row_set in job.parts[number]]
    job = job._replace(row_sets=row_sets, parts=np.arange(len(row_sets))[np.newaxis])
    problems = dataclasses.replace(svm._formulate(job, gram).problems, no_margin=None)
    stored, rows = plan.hold(gram, row_sets, job.sizes, "auto", svm.cache_size), int(job.sizes[0])
    roughly = Settings(tol=ROUGH_TOL, max_steps=STEPS_PER_ROW * rows)
    by_row = solve(stored, problems, roughly).coef.reshape(-1, rows).sum(axis=0)
    return int(np.count_nonzero(by_row)) / rows
