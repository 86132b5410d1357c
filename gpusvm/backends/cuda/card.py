"""One GPU through CuPy: streams, memory, transfers and checked launches.

This is the only module that imports CuPy, and it does so only once a GPU is wanted.
"""

import functools
import operator
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Array, Backend, Points
from gpusvm.backends.cuda.source import OPTIONS, THREADS, Source

#: Brief arrays of these sizes come to the host through pinned memory, which spares the driver a
#: copy. That is the range of a working set's block.
PINNED_BYTES = range(2**16, 2**27 + 1)
#: A thread waits once its queued launches hold this many arrays, so that dropped ones are freed.
MOST_HELD = 1024

_C_TYPES: dict[str, np.dtype] = {
    "double": np.dtype("f8"),
    "int": np.dtype("i4"),
    "i64": np.dtype("i8"),
}
_POINTERS = ("values", "indices", "starts", "norms", "factors", "chosen")
_SIDE = np.dtype([(name, np.uint64) for name in (*_POINTERS, "count", "total", "width")])


class Side(NamedTuple):
    """Some rows of `points`: the struct of this name in common.cu."""

    points: Points
    chosen: Array


def _cupy() -> Any:
    import cupy

    return cupy


def card_count() -> int:
    return _cupy().cuda.runtime.getDeviceCount()


def current_card() -> int:
    return _cupy().cuda.runtime.getDevice()


def settled_card(array: Any) -> int:
    """The card that holds a user's array, after waiting for whichever stream may be filling it."""
    device = _as_cupy(array).device
    device.synchronize()
    return device.id


def _as_cupy(array: Any) -> Array:
    """Any library's GPU array as CuPy's, on the card where it lies."""
    cupy = _cupy()
    if isinstance(array, cupy.ndarray):
        return array
    if hasattr(array, "detach"):  # PyTorch exports neither gradients nor, to CuPy, bfloat16.
        array = array.detach()
        if "bfloat16" in str(array.dtype):
            array = array.float()
            cupy.cuda.Device(array.device.index).synchronize()
    address = array.__cuda_array_interface__["data"][0]
    card = cupy.cuda.runtime.pointerGetAttributes(address).device if address else current_card()
    with cupy.cuda.Device(card):
        return cupy.asarray(array)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.depth = 0
        #: What queued launches will read. CuPy hands a dropped array straight back to the stream
        #: that allocated it, which may be another thread's, so it must not be dropped yet.
        self.held: list[Any] = []


class Card(Backend):
    """The half of the CUDA backend that is about the card, not about kernels.

    Each thread works on CUDA's per-thread stream, and allocates from CuPy's default pool.
    """

    def __init__(self, number: int) -> None:
        self.xp, self.number, self.name = _cupy(), number, f"cuda:{number}"
        self._kernel = functools.lru_cache(maxsize=1024)(_kernel)
        self._device, self._thread = self.xp.cuda.Device(number), _ThreadState()
        self.multiprocessors = self._device.attributes["MultiProcessorCount"]
        #: How many float32 operations take as long as one in float64.
        self.float64_ratio = self._device.attributes["SingleToDoublePrecisionPerfRatio"]

    def __str__(self) -> str:
        model = self.xp.cuda.runtime.getDeviceProperties(self.number)["name"].decode()
        return (
            f"{self.name}: {model}, sm_{self._device.compute_capability}, "
            f"{self.free_memory() / 2**30:.1f} GB free, CuPy {self.xp.__version__}"
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._device, self.xp.cuda.Stream.ptds:
            self._thread.depth += 1
            try:
                yield
            finally:
                self._thread.depth -= 1
                if not self._thread.depth:  # Whoever comes next may be on any stream.
                    self.wait()

    def wait(self) -> None:
        with self._device:
            self.xp.cuda.Stream.ptds.synchronize()
        self._thread.held.clear()

    def release(self) -> None:
        self.wait()
        with self._device:
            self.xp.get_default_memory_pool().free_all_blocks()
        self.xp.get_default_pinned_memory_pool().free_all_blocks()

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        with self._device:
            free, limit = self._device.mem_info[0] + pool.free_bytes(), pool.get_limit()
            return max(0, min(free, limit - pool.used_bytes())) if limit else free

    def to_device(self, array: Any, dtype: Any = None) -> Array:
        if not self.lies_on_a_card(array):
            return self.upload(np.ascontiguousarray(array, dtype))
        array = _as_cupy(array)
        if array.device.id != self.number:
            with array.device:  # CuPy would copy across without waiting for this rearrangement.
                source = self.xp.asarray(array, order="C")
                array.device.synchronize()
            array = source.copy()
            self.wait()
        return self.xp.asarray(array, dtype, order="C")

    def upload(self, array: np.ndarray) -> Array:
        """Unlike CuPy's asarray, this does not pin a copy of the array and keep that memory."""
        out = self.xp.empty(array.shape, array.dtype)
        if out.size:
            out.set(array)
        return out

    def lies_on_a_card(self, array: Any) -> bool:
        if isinstance(array, np.ndarray | self.xp.ndarray):
            return isinstance(array, self.xp.ndarray)
        return getattr(array, "is_cuda", False) or hasattr(array, "__cuda_array_interface__")

    def to_host(self, array: Array, brief: bool = False) -> np.ndarray:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        pinned = brief and array.nbytes in PINNED_BYTES
        out = array.get(out=_pinned_like(array) if pinned else None)
        if self._thread.depth:  # The copy waited for this thread's stream.
            self._thread.held.clear()
        return out

    def launch(self, source: Source, name: str, blocks: int, *arguments: Any) -> None:
        """Queue a kernel, having checked against its signature what CuPy does not: the types."""
        kernel, parameters = self._kernel(source, name)
        packed = [
            self._pack(source, parameter, argument)
            for parameter, argument in zip(parameters, arguments, strict=True)
        ]
        if blocks:  # CuPy would launch one.
            kernel((operator.index(blocks),), (THREADS,), tuple(packed))
        if len(self._thread.held) > MOST_HELD:
            self.wait()

    def _pack(self, source: Source, parameter: str, argument: Any) -> Any:
        if parameter == "i64":
            return np.int64(operator.index(argument))
        if parameter == "Constants":
            return argument
        if parameter != "Side":
            return np.uint64(self._address(source, parameter, argument))
        points, chosen = argument
        addresses = (
            self._address(source, "const real*", points.values),
            self._address(source, "const int*", points.indices),
            self._address(source, "const i64*", points.starts),
            self._address(source, "const real*", points.norms),
            self._address(source, "const double*", points.factors),
            self._address(source, "const i64*", chosen),
        )
        return np.array([(*addresses, chosen.size, points.norms.size, points.width)], _SIDE)

    def _address(self, source: Source, parameter: str, array: Array) -> int:
        """Where an array of the parameter's type starts; 0 for None or an empty one."""
        if array is None or not array.size:
            return 0
        types = {"real": source.real, "given": source.given} | _C_TYPES
        dtype = types[parameter.removeprefix("const ").removesuffix("*")]
        if not (
            isinstance(array, self.xp.ndarray)
            and array.dtype == dtype
            and array.flags.c_contiguous
            and array.data.device_id == self.number
        ):
            raise TypeError(
                f"A kernel's {parameter} must be a C-contiguous {dtype} array on "
                f"{self.name}; got a {type(array).__module__} array of {array.dtype} with shape "
                f"{array.shape} and strides {array.strides}. Pass it through `to_device`."
            )
        if parameter.startswith("const"):
            self._thread.held.append(array)
        return array.data.ptr


def _kernel(source: Source, name: str) -> tuple[Any, list[str]]:
    """The kernel, which CuPy compiles at its first launch, and the types of its parameters."""
    signature = re.findall(rf"__global__[^{{;]*?\b{name}\(([^)]*)\)", source.text)[0]
    parameters = [" ".join(each.split()[:-1]) for each in signature.split(",")]
    return _cupy().RawKernel(source.text, name, options=OPTIONS), parameters


def _pinned_like(array: Array) -> np.ndarray | None:
    """Pinned memory from CuPy's pool, which takes it back only once nothing refers to it."""
    cuda = _cupy().cuda
    try:
        memory = cuda.alloc_pinned_memory(array.nbytes)
    except cuda.runtime.CUDARuntimeError:  # Some systems pin little; it only saves time.
        return None
    return np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)
