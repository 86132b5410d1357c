"""What every kernel must do."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from gpusvm import SVR, kernels
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Rescaled, Sigmoid
from tests import oracle
from tests.estimators.examples import fit_right, normal, signal

X = normal(70, 5).clip(-0.5, None) + 0.5
Z = normal(33, 5, seed=1).clip(0)


def shrinkage(rows):
    return 1 / (1 + oracle.dense(rows).sum(axis=1))


KERNELS = {
    "linear": Linear(),
    "constant": Polynomial(0),
    "polynomial": Polynomial(3, "auto", 1),
    "polynomial-scale": Polynomial(4),
    "rbf": RBF(0.3),
    "rbf-sigma": RBF(sigma=2),
    "rbf-scale": RBF(),
    "rbf-flat": RBF(0),
    "laplacian": Laplacian(),
    "laplacian-sigma": Laplacian(sigma=3),
    "manhattan": Laplacian(metric="manhattan"),
    "sigmoid": Sigmoid(0.2, -1),
    "sum": 2 * RBF(1) + Linear(),
    "product": RBF() * Polynomial(2, coef0=1),
    "rescaled": Rescaled(Linear(), shrinkage),
    "nested": Rescaled(
        Rescaled(RBF(), shrinkage) + Laplacian(metric="manhattan") * Laplacian() * 0.5, shrinkage
    ),
}


@pytest.fixture(params=KERNELS)
def kernel(request):
    return clone(KERNELS[request.param])


def test_every_kind_of_kernel_is_listed():
    listed = {type(kernel).__name__ for kernel in KERNELS.values()}
    assert set(kernels.__all__) - listed == {"Kernel", "Scaled"}  # "sum" has a Scaled in it.


@pytest.mark.parametrize("left", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("right", [np.asarray, sparse.csc_matrix])
def test_values_follow_the_formula(kernel, left, right):
    expected = oracle.kernel_function(kernel, Z)(X, Z)
    assert_allclose(kernel(left(X), right(Z)), expected, rtol=1e-12, atol=1e-15, strict=True)


def test_the_gram_matrix_is_symmetric_and_positive(kernel):
    K = kernel(X)
    assert_allclose(K, K.T, rtol=1e-14)
    assert isinstance(kernel, Sigmoid) or np.linalg.eigvalsh(K).min() > -1e-13 * K.trace()


def test_copies_are_equal_and_use_changes_nothing(kernel):
    before, values = clone(kernel), kernel(X)
    for other in (before, pickle.loads(pickle.dumps(kernel))):
        assert other == kernel
        assert hash(other) == hash(kernel)
        assert_array_equal(other(X), values)
    assert kernel != 3 * kernel


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_model_trains_and_predicts_with_it(kernel, layout, device):
    model = fit_right(SVR(kernel=kernel, tol=1e-5, device=device), layout(X), signal(X))
    values = oracle.kernel_function(kernel, X)(Z, X[model.support_])
    expected = values @ oracle.dense(model.dual_coef_)[0] + model.intercept_
    assert_allclose(model.predict(layout(Z)), expected, atol=1e-5)


def test_bad_rows_are_refused(kernel):
    with pytest.raises(ValueError, match="5 features and Z has 4"):
        kernel(X, Z[:, :4])
    with pytest.raises(ValueError, match="NaN"):
        kernel(X, Z * np.nan)
