"""A rough fit on a sample, to see whether a classifier will have few support vectors.

It decides only how kernel values are held, and so changes the speed but not the promise.
"""

import dataclasses
from typing import Any

import numpy as np

from gpusvm.estimators.job import Job
from gpusvm.gram.base import Gram
from gpusvm.solver import Settings, solve

#: Up to this many pairs of classes are tried, on about this many rows each.
PAIRS, ROWS = 5, 500
#: More rows make the share of support vectors smaller: by half or so, for ten times the rows.
FEW = 0.4
#: Support vectors show long before the gap closes, and a hard sample must not take long.
ROUGHLY = Settings(tol=0.1, max_steps=4 * ROWS)


def has_few_support_vectors(svm: Any, job: Job, gram: Gram) -> bool:
    some = np.unique(np.linspace(0, job.functions.size - 1, PAIRS).astype(int))
    step = max(1, int(job.sizes[some].mean()) // ROWS)
    bands = [band[::step] for band in job.bands]
    sample = job._replace(bands=bands, functions=job.functions[some], parts=job.parts[some])
    problems = dataclasses.replace(svm._formulate(sample, gram).problems, no_margin=None)
    coef = solve(gram, problems, ROUGHLY).coef
    return bool(np.count_nonzero(coef) < FEW * coef.size)
