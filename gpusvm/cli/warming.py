"""Small fits that between them reach every compiled loop, for every type."""

from itertools import product

import numpy as np

from gpusvm import SVC, SVR

#: Enough to start in float32 and to be compressed; one block for SVC, but rounds for SVR.
ROWS, FEATURES = 1600, 40


def exercise_loops() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, FEATURES)) * (random.random((ROWS, FEATURES)) < 0.25)
    y = X.sum(axis=1) + random.normal(size=ROWS) > 0
    models = [SVC(kernel="rbf"), SVC(loss="logistic", kernel_matrix="full"), SVR(kernel="linear")]
    for (precision, dtype), model in product([("auto", "f4"), ("float64", "f8")], models):
        model.set_params(C=0.1, precision=precision, device="cpu").fit(X.astype(dtype), y).predict(
            X
        )
