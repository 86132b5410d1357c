"""Kernels that are made of others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpusvm import SVC
from gpusvm.formula import MEASURES, Op, lower
from gpusvm.kernels import RBF, Linear, Polynomial, Rescaled, Scaled, Sigmoid, Sum
from tests.estimators.examples import labels, normal

X = normal(30, 4)


def test_operators_act_on_the_values():
    a, b = RBF(1), Linear()
    assert_allclose((np.float32(2) * a + a * b * 0.5)(X), 2 * a(X) + a(X) * b(X) / 2)


def test_a_shared_dot_product_is_computed_once():
    kernel = 2 * RBF(1) + Linear() * Polynomial(2, 1) + Sigmoid(1) + RBF(3)
    program = lower(kernel.formula([]), direct=False)
    assert [op for op in program["op"] if op in MEASURES] == [Op.DOT]


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_weight_that_makes_no_kernel_is_refused(weight):
    with pytest.raises(ValueError, match="weight"):
        weight * RBF()
    with pytest.raises(ValueError, match="weight"):
        SVC(kernel=Scaled(RBF(), 1)).set_params(kernel__weight=weight).fit(X, labels(X))


def test_only_kernels_combine():
    with pytest.raises(TypeError):
        RBF() + 1
    with pytest.raises(TypeError):
        RBF() - Linear()
    with pytest.raises(ValueError, match="k2 must be a kernel"):
        Sum(RBF(), "linear")(X)


@pytest.mark.parametrize("g", [2.0, lambda X: X, lambda X: X[:, 0] * np.nan])
def test_a_row_factor_must_give_one_finite_number_a_row(g):
    with pytest.raises(ValueError, match="Rescaled's"):
        Rescaled(RBF(), g)(X)
