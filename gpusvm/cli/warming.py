"""Small fits that between them reach every compiled loop, for every type."""

import shutil
from itertools import product

import numpy as np

from gpusvm import SVC, SVR, NuSVC
from gpusvm.host.loop_cache import LoopCache

#: Enough to start in float32 and to be compressed; one block for SVC, but rounds for SVR.
ROWS, FEATURES = 1600, 70
#: With less free space than this after compiling, the disk filled up on the way.
LEAST_FREE_BYTES = 2**20


def check_loops_were_kept() -> None:
    """Refuse to call a warm-up done if it compiled loops and had nowhere to store them."""
    folder = LoopCache(exercise_loops).cache_path
    if LoopCache.announced and (not folder or shutil.disk_usage(folder).free < LEAST_FREE_BYTES):
        raise RuntimeError(
            "the compiled loops could not be kept, so later runs will compile them again; "
            "set NUMBA_CACHE_DIR to a writable folder with free space"
        )


def exercise_loops() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, FEATURES)) * (random.random((ROWS, FEATURES)) < 0.25)
    y = X.sum(axis=1) + random.normal(size=ROWS) > 0
    classes = np.arange(ROWS) % 8
    fits = [
        (SVC(C=0.1), y),
        (SVC(C=0.1, loss="logistic", kernel_matrix="full"), y),
        (SVR(C=0.1, kernel="linear"), y),
        (NuSVC(probability=True, kernel_matrix="full"), classes),
    ]
    for (precision, dtype), (model, targets) in product([("auto", "f4"), ("float64", "f8")], fits):
        model.set_params(precision=precision, device="cpu").fit(X.astype(dtype), targets).predict(X)
    SVC(C=0.1, device="cpu").fit(X + 1, y).predict(X + 1)  # Dense, and wide enough for int16.
