"""Those of CuPy's functions that neither wait for the card nor vary from run to run.

Others (nonzero, unique, bincount, cumsum, argpartition, add.at) are missing on purpose.
"""

from types import SimpleNamespace as _Namespace

import numpy as _np

from . import cuda
from ._array import ndarray
from ._array import on_device as _on_device
from ._array import wrap as _wrap
from ._emulator import RawKernel
from ._machine import machine

__all__ = ["RawKernel", "cuda", "machine", "ndarray"]
__version__ = "stand-in"

_FUNCTIONS = """
    abs arange argsort ascontiguousarray concatenate diag exp eye full isfinite maximum minimum
    multiply ones outer sort sqrt square stack subtract take where zeros zeros_like
"""
globals().update({name: _on_device(getattr(_np, name)) for name in _FUNCTIONS.split()})
einsum = _on_device(_np.einsum, product=True)
matmul = _on_device(_np.matmul)  # The benchmark times float32 products with it.
get_default_memory_pool = cuda.MemoryPool
get_default_pinned_memory_pool = cuda.PinnedMemoryPool


@machine.timed()
def empty(shape, dtype=float):
    """Filled with what does most harm if it is read: NaN, or a huge index."""
    if machine.plausible:
        return _wrap(machine.zeros(shape, dtype))
    array = _wrap(_np.empty(shape, dtype))
    # Bytes may be read as either.
    array._values.reshape(-1).view(_np.uint8)[...] = 0x7F if array.dtype.kind == "i" else 0xFF
    return array


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray) and hasattr(a, "__cuda_array_interface__"):
        interface = a.__cuda_array_interface__
        values = _np.asarray(_Namespace(__array_interface__=interface, owner=a))
        a = ndarray(values, machine.holding(interface["data"][0]))
    if not isinstance(a, ndarray):
        values = _np.array(a, dtype, order=order)
        machine.count(uploads=1, uploaded=values.nbytes, pinned=values.nbytes)
        return _wrap(values)
    if a.device.id != machine.thread.card:
        a = a.copy()
    values = _np.asarray(a._values, dtype, order)
    return a if values is a._values else _on_device(lambda _: values)(a)


def _inverse(matrix):
    try:
        return _np.linalg.inv(matrix)
    except _np.linalg.LinAlgError:  # CuPy does not look at cuSOLVER's status.
        return _np.full_like(matrix, _np.nan)


linalg = _Namespace(inv=_on_device(_inverse))
