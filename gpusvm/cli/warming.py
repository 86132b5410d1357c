"""Small fits that between them reach every compiled loop, for every type."""

from itertools import product

import numpy as np

from gpusvm import SVC

#: Enough work to start in float32, and to be worth compressing.
ROWS, FEATURES = 1500, 40


def exercise_loops() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, FEATURES)) * (random.random((ROWS, FEATURES)) < 0.25)
    y = X.sum(axis=1) + random.normal(size=ROWS) > 0
    # With the hinge these are one block; a smooth loss always takes rounds.
    for (precision, dtype), loss, (kernel, held) in product(
        [("auto", np.float32), ("float64", np.float64)],
        ["hinge", "logistic"],
        [("rbf", "full"), ("linear", "blocked")],
    ):
        model = SVC(C=0.1, loss=loss, kernel=kernel, kernel_matrix=held, precision=precision)
        model.set_params(device="cpu").fit(X.astype(dtype), y).predict(X)
