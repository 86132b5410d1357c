"""Kernels and their algebra.

>>> from gpusvm.kernels import RBF, Linear
>>> kernel = 2 * RBF(gamma=1) + Linear()
>>> kernel([[1.0, 2.0]], [[1.0, 2.0]])
array([[7.]])
"""

from gpusvm.kernels.algebra import Kernel, Product, Rescaled, Scaled, Sum
from gpusvm.kernels.standard import RBF, Laplacian, Linear, Polynomial, Sigmoid

__all__ = [
    "RBF",
    "Kernel",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Product",
    "Rescaled",
    "Scaled",
    "Sigmoid",
    "Sum",
]
