"""A float32 Gram matrix that was centred is trained on, and one that is not symmetric is not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import KernelCenterer

from gpusvm import SVC
from tests import oracle
from tests.estimators.examples import labels, normal

X = normal(900, 5)
Y = labels(X)


@pytest.mark.parametrize(
    ("K", "C"),
    [
        (oracle.kernel_matrix(X, X, gamma=1e-5), 1e3),
        (oracle.kernel_matrix(X, X, gamma=1e-6), 1e4),
        ((X + 60) @ (X + 60).T, 0.01),
    ],
    ids=["small gamma", "smaller gamma", "far from the origin"],
)
def test_a_centred_matrix_gives_the_model_of_the_exact_one(K, C, device):
    centred = KernelCenterer().fit_transform(K.astype(np.float32))
    assert np.abs(centred - centred.T).max() > 1e-3 * np.abs(centred).max()
    model = SVC(kernel="precomputed", C=C, device=device).fit(centred, Y)
    expected = SVC(kernel="precomputed", C=C).fit(K, Y).decision_function(K)
    assert_allclose(model.decision_function(centred), expected, atol=0.05)


@pytest.mark.parametrize(
    "K",
    [
        KernelCenterer().fit_transform(oracle.kernel_matrix(X, X + 0.1).astype(np.float32)),
        KernelCenterer().fit_transform((X @ (X[:, ::-1] * np.arange(5)).T).astype(np.float32)),
        np.random.default_rng(0).integers(-2, 3, (900, 900)).astype(np.float32),
        (X @ X.T + X[:, 0]).astype(np.float32),
    ],
    ids=["other rows", "other columns", "small counts", "not centred"],
)
def test_other_asymmetry_is_refused(K):
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel="precomputed").fit(K, Y)
