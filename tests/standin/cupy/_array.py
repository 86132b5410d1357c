"""Device arrays: NumPy arrays that refuse to mix with NumPy's.

Beyond CuPy, they raise on an index out of range (CuPy wraps it), refuse NumPy's functions (CuPy
forwards some), and refuse float32 products (CUPY_TF32 would change them).
"""

from types import SimpleNamespace

import numpy as np

from ._machine import machine
from .cuda import Device


def unwrap(value):
    if isinstance(value, ndarray):
        machine.use(value._allocation)
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was mixed with device arrays.")
    return type(value)(map(unwrap, value)) if isinstance(value, list | tuple) else value


def wrap(values, *operands):
    """A result on the device: a view, if it shares an operand's memory."""
    values = np.asarray(values)
    if values.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    for operand in operands:
        if isinstance(operand, ndarray) and values is operand._values:
            return operand
        if isinstance(operand, ndarray) and np.may_share_memory(values, operand._values):
            return ndarray(values, operand._allocation)
    return ndarray(values, machine.allocate(values.ctypes.data, values.nbytes))


def on_device(function, product=False):
    """NumPy's `function`, for device arrays. A card raises no floating-point warnings."""

    @machine.timed()
    def call(*args, **kwargs):
        with np.errstate(all="ignore"):
            result = function(*unwrap(args), **{k: unwrap(v) for k, v in kwargs.items()})
        if product and result.dtype != np.float64:
            raise TypeError("A product below float64 depends on CUPY_TF32.")
        machine.count(operations=1)
        return wrap(result, *args, *kwargs.values())

    return call


def _index(key):
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, np.ndarray | list):  # CuPy uploads it.
        machine.count(uploads=1, uploaded=np.asarray(key).nbytes)
        return key
    if isinstance(key, ndarray) and key.dtype == bool:  # The result's size must reach the host.
        machine.wait(*machine.stream)
    return unwrap(key)


class ndarray:
    __array_ufunc__ = __hash__ = None

    def __init__(self, values, allocation):
        self._values, self._allocation, self._data = values, allocation, None
        self.shape, self.size, self.dtype = values.shape, values.size, values.dtype
        self.flags = values.flags

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, *args):
        return NotImplemented

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__ | {"stream": 1}

    @property
    def device(self):
        return Device(self._allocation.stream[0])

    @property
    def data(self):
        machine.use(self._allocation, across=True)
        if self._data is None:
            address, card = self._values.ctypes.data, self._allocation.stream[0]
            self._data = SimpleNamespace(ptr=address, device_id=card)
        return self._data

    @property
    def T(self):
        return ndarray(self._values.T, self._allocation)

    def view(self, dtype):
        return ndarray(self._values.view(dtype), self._allocation)

    def reshape(self, *shape):
        if not self.flags.c_contiguous:
            return self.copy().reshape(*shape)
        return ndarray(self._values.reshape(*shape), self._allocation)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            machine.count(operations=1)
            return wrap(unwrap(self)[_index(key)])
        ellipsis = () if Ellipsis in parts else (...,)  # Keeps a single entry a view.
        return ndarray(self._values[(*parts, *ellipsis)], self._allocation)

    @machine.timed()
    def __setitem__(self, key, value):
        machine.count(operations=1)
        unwrap(self)[_index(key)] = unwrap(value)

    @machine.timed()
    def copy(self, order="C"):
        machine.use(self._allocation, across=self._values.flags.forc)
        machine.count(operations=1)
        return wrap(self._values.copy(order))

    @machine.timed()
    def get(self, *, out=None):
        machine.use(self._allocation, across=True)
        machine.count(downloads=1, downloaded=self.nbytes)
        machine.wait(*machine.stream)
        if out is None:
            return self._values.copy()
        _copy(self._values, out)
        return out

    @machine.timed()
    def set(self, arr):
        machine.count(uploads=1, uploaded=arr.nbytes)
        _copy(arr, unwrap(self))

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())


def _copy(source, target):
    if not isinstance(source, np.ndarray) or not target.flags.c_contiguous:
        raise TypeError("A transfer is between a host array and a contiguous one.")
    if (source.shape, source.dtype) != (target.shape, target.dtype):
        raise ValueError("A transfer cannot change the shape or the type.")
    target[...] = source


for _name in ["ndim", "itemsize", "nbytes", "strides"]:
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._values, name)))

_METHODS = "all any argmax argmin argsort astype clip diagonal max min ravel sum take"
_ARITHMETIC = "add sub mul truediv floordiv mod pow and or matmul"
for _name in [
    *_METHODS.split(),
    *(f"__{name}__" for name in ["neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne"]),
    *(f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ["", "r", "i"]),
]:
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name), "matmul" in _name))
