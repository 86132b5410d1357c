"""The standard kernels' parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import pairwise

from gpusvm import SVC
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Sigmoid
from tests.estimators.examples import labels, normal

X = normal(30, 4)


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (Linear(), pairwise.linear_kernel),
        (Polynomial(3, "auto", 1), pairwise.polynomial_kernel),
        (RBF("auto"), pairwise.rbf_kernel),
        (Sigmoid("auto", 1), pairwise.sigmoid_kernel),
        (Laplacian("auto", metric="manhattan"), pairwise.laplacian_kernel),
    ],
)
def test_values_are_those_of_scikit_learn(kernel, theirs):
    assert_allclose(kernel(X), theirs(X))


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("linear", Linear()),
        ("poly", Polynomial(2, 0.3, 1)),
        ("polynomial", Polynomial(2, 0.3, 1)),
        ("rbf", RBF(0.3)),
        ("laplacian", Laplacian(0.3)),
        ("sigmoid", Sigmoid(0.3, 1)),
    ],
)
def test_a_name_takes_the_parameters_of_the_estimator(name, kernel):
    assert SVC(kernel=name, degree=2, gamma=0.3, coef0=1).fit(X, labels(X)).kernel_ == kernel


@pytest.mark.parametrize("kernel", [RBF(), Laplacian(), Laplacian(metric="manhattan")], ids=repr)
@pytest.mark.parametrize("unit", [1e-100, 1e-3, 1e100])
def test_scale_makes_the_unit_of_length_irrelevant(kernel, unit):
    assert_allclose(kernel(unit * (X + 50)), kernel(X))


def test_a_width_is_a_distance():
    assert_allclose(RBF(sigma=5)([[0, 0]], [[3, 4]]), np.exp(-0.5))
    assert_allclose(Laplacian(sigma=5)([[0, 0]], [[3, 4]]), np.exp(-1))


def test_near_rows_far_from_the_origin_keep_their_distance():
    assert_allclose(Laplacian(2.0**20)([[1e8]], [[1e8 + 2.0**-20]]), np.exp(-1))


def test_the_maps_are_accurate_over_their_whole_range():
    x = np.geomspace(1e-12, 700, 2000)[:, np.newaxis]
    assert_allclose(Laplacian(1, metric="manhattan")(x, [[0]]), np.exp(-x), 1e-13, 1e-300)
    assert_allclose(Sigmoid(1)(x, [[-1]]), np.tanh(-x), atol=1e-15)
    assert 0 <= RBF(1)([[1e100]], [[0]]) < 1e-300


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (RBF(-1), "gamma .* got -1"),
        (RBF("wide"), "gamma .* got 'wide'"),
        (RBF(1, sigma=1), "not both"),
        (RBF(sigma=0), "sigma .* got 0"),
        (Laplacian(metric="cosine"), "metric .* got 'cosine'"),
        (Polynomial(1.5), "degree .* got 1.5"),
        (Polynomial(-1), "degree .* got -1"),
        (Sigmoid(coef0=np.nan), "coef0 .* got nan"),
    ],
)
def test_bad_parameters_are_refused(kernel, words):
    with pytest.raises(ValueError, match=words):
        kernel(X)
    with pytest.raises(ValueError, match=words):
        SVC(kernel=kernel + Linear()).fit(X, labels(X))
