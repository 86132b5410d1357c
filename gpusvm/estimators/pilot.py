"""Rough fits on samples, to foresee what share of a problem's rows will be support vectors.

That decides only how kernel values are held, and so changes the speed but not the promise.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from gpusvm.estimators.job import Job
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, solve

#: Up to this many problems are tried, on about this many rows each.
PROBLEMS, ROWS = 5, 500
#: A second sample has this many times the rows, if the problems have as many times more again.
GROWTH = 4
#: Without one, such growth is taken to leave this much of the share.
USUAL_FALL = 0.7
#: Support vectors show long before the gap closes, and a hard sample must not take long.
ROUGH_TOL, STEPS_PER_ROW = 0.1, 4


def support_reaches(svm: Any, job: Job, gram: Gram, wanted: float) -> bool:
    """Whether the share is likely to be at least `wanted`. It falls as a power of the rows."""
    some = np.unique(np.linspace(0, job.functions.size - 1, PROBLEMS).astype(int))
    job = job._replace(functions=job.functions[some], parts=job.parts[some])
    step = max(1, int(job.sizes.mean()) // ROWS)
    share, fall = _share(svm, job, gram, step), USUAL_FALL
    if share >= wanted and step >= GROWTH**2:
        step //= GROWTH
        share, earlier = _share(svm, job, gram, step), share
        fall = min(1.0, share / earlier)
    return share * fall ** math.log(step, GROWTH) >= wanted


def _share(svm: Any, job: Job, gram: Gram, step: int) -> float:
    """Of support vectors among one row in `step`."""
    job = job._replace(bands=[band[::step] for band in job.bands])
    problems = dataclasses.replace(svm._formulate(job, gram).problems, no_margin=None)
    roughly = Settings(tol=ROUGH_TOL, max_steps=STEPS_PER_ROW * int(job.sizes.max()))
    return int(np.count_nonzero(solve(gram, problems, roughly).coef)) / int(job.sizes.sum())
