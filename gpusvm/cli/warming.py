"""Small fits and predictions that between them reach every compiled loop, for every type."""

from itertools import product

import numpy as np
from scipy import sparse

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from gpusvm.kernels import RBF, Laplacian, Polynomial, Sigmoid

#: A small problem starts in float64; the large one in float32.
SMALL_ROWS, LARGE_ROWS, FEATURES = 90, 1500, 20


def exercise_loops() -> None:
    random = np.random.default_rng(0)
    dense = random.normal(size=(LARGE_ROWS, FEATURES))
    wide = sparse.csr_array(random.random((LARGE_ROWS, 1000)) < 0.01).astype(float)
    values = dense[:, 0] + random.normal(size=LARGE_ROWS) / 2
    two, three = values > 0, np.digitize(values, [-0.5, 0.5])
    every_map = RBF() + Laplacian(metric="manhattan") * Laplacian() + Polynomial() + 0.1 * Sigmoid()

    for matrix, dtype, rows in product((dense, wide), ("f4", "f8"), (SMALL_ROWS, LARGE_ROWS)):
        X = matrix[:rows].astype(dtype)
        for kernel, held in product(("rbf", "linear", every_map), ("full", "blocked")):
            model = SVC(C=0.1, kernel=kernel, kernel_matrix=held, device="cpu").fit(X, two[:rows])
            model.predict(X)
            model.predict(X[:1])
        SVC(cache_size=5, device="cpu").fit(X, three[:rows]).predict(X)

    for rows in (SMALL_ROWS, LARGE_ROWS):
        X = dense[:rows]
        for estimator, y in (
            (SVC(probability=True), three),
            (SVC(loss="logistic"), two),
            (SVC(loss="exponential"), two),
            (SVC(pair_selection="max_error_gap"), two),
            (NuSVC(), two),
            (SVR(), values),
            (NuSVR(), values),
            (OneClassSVM(), two),
        ):
            estimator.set_params(device="cpu").fit(X, y[:rows]).predict(X)
        SVC(kernel="precomputed", device="cpu").fit(X @ X.T, two[:rows]).predict(X @ X.T)
    # Large C needs Newton's steps, and columns of very different scales need direct distances.
    X = dense[:600]
    SVC(C=1e4, gamma=1e-3, device="cpu").fit(X, two[:600])
    SVC(gamma=0.1, device="cpu").fit(X * np.logspace(0, 7, FEATURES), two[:600]).predict(X)
