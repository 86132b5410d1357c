"""A strict stand-in for CuPy, on which the real CUDA backend and its kernels run on the CPU.

`installed()` puts it in place for this process. For a whole command, put this folder on PYTHONPATH.
"""

import sys
from contextlib import contextmanager

import pytest

from gpusvm.backends import select
from tests.standin import cupy


@contextmanager
def installed(module=cupy):
    """Let `import cupy` give `module`, with two fresh cards. Yields their `Machine`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", module)
        patch.setattr(select, "_cards", type(select._cards)())
        cupy.machine.reset()
        yield cupy.machine


class SparseMatrix:
    """What the backend sees of a matrix of `cupyx.scipy.sparse`, around SciPy's."""

    __module__ = "cupyx.scipy.sparse._csr"

    def __init__(self, matrix):
        self._matrix, self.shape, self.data = matrix, matrix.shape, cupy.asarray(matrix.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        matrix = self._matrix.copy()
        matrix.data = self.data.get()
        return matrix


class Tensor:
    """What the backend sees of a CUDA tensor of PyTorch's, around a device array."""

    is_cuda = True

    def __init__(self, array, requires_grad=False):
        self._array, self.requires_grad = array, requires_grad
        self.shape, self.dtype = array.shape, f"torch.{array.dtype}"

    def __len__(self):
        return self.shape[0]

    def __array__(self, *args, **kwargs):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def detach(self):
        return Tensor(self._array)

    @property
    def __cuda_array_interface__(self):
        if self.requires_grad:
            raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad")
        return self._array.__cuda_array_interface__ | {"version": 2, "stream": None}
