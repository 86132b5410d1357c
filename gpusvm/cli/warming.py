"""Small fits that between them reach every compiled loop, for every type."""

from itertools import product

import numpy as np

from gpusvm import SVC, SVR, NuSVC

#: Enough to start in float32 and to be compressed; one block for SVC, but rounds for SVR.
ROWS, FEATURES = 1600, 70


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
