"""One GPU through CuPy: streams, memory, transfers and launches.

This is the only module that imports CuPy, and it does so only once a GPU is wanted.
"""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpusvm.backends.base import Array, Backend
from gpusvm.backends.cuda.arguments import Mirrored, Packer, Parameter, parameters_of
from gpusvm.backends.cuda.source import OPTIONS, THREADS, Source

#: Brief arrays of these sizes come to the host through pinned memory, which spares the driver a
#: copy. That is the range of a working set's block.
PINNED_BYTES = range(2**16, 2**27 + 1)
#: A thread waits once this many launches hold their arrays, so that dropped ones are freed.
MOST_HELD = 128
#: How the driver, cuBLAS and cuSOLVER name a lack of memory in the RuntimeError that CuPy raises.
#: The last two are what the libraries report when there is no room for a thread's handle.
OUT_OF_MEMORY = (
    "cudaErrorMemoryAllocation",
    "CUDA_ERROR_OUT_OF_MEMORY",
    "_STATUS_ALLOC_FAILED",
    "CUBLAS_STATUS_NOT_INITIALIZED",
    "CUSOLVER_STATUS_INTERNAL_ERROR",
)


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
        self.depth, self.queueing = 0, False
        #: Launches that have been put off, and what is to be called when all work has ended.
        self.queue: list[tuple[Source, str, int, tuple[Any, ...]]] = []
        self.actions: list[Callable[[], None]] = []
        #: What running launches use. CuPy hands a dropped array straight back to the stream that
        #: allocated it, which may be another thread's, so it must not be dropped yet.
        self.held: list[Any] = []


class Card(Backend):
    """The half of the CUDA backend that is about the card, not about kernels.

    Each thread works on CUDA's per-thread stream, and allocates from CuPy's default pool.
    """

    remote = True

    def __init__(self, number: int) -> None:
        super().__init__()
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
            except RuntimeError as error:
                if any(sign in str(error) for sign in OUT_OF_MEMORY):
                    raise MemoryError(f"Out of memory on {self.name}: {error}") from error
                raise
            finally:
                self._thread.depth -= 1
                if not self._thread.depth:  # Whoever comes next may be on any stream.
                    self.wait()

    @contextmanager
    def queued(self) -> Iterator[None]:
        thread, outer = self._thread, self._thread.queueing
        thread.queueing = True
        try:
            yield
        except BaseException:
            thread.queue, thread.actions = [], []
            raise
        finally:
            thread.queueing = outer
        if not outer:
            self.submit()

    def wait(self) -> None:
        self.submit()
        with self._device:
            if not self.xp.cuda.Stream.ptds.done:
                self.xp.cuda.Stream.ptds.synchronize()
        self._after_wait()

    def when_done(self, action: Callable[[], None]) -> None:
        self._thread.actions.append(action)

    def _after_wait(self) -> None:
        actions, self._thread.actions, self._thread.held = self._thread.actions, [], []
        for action in actions:
            action()

    def release(self) -> None:
        super().release()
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

    def mirror(self, array: np.ndarray) -> np.ndarray:
        mirrored = np.ascontiguousarray(array).view(Mirrored)
        mirrored.on_device = self.upload(mirrored)
        return mirrored

    def lies_on_a_card(self, array: Any) -> bool:
        if isinstance(array, np.ndarray | self.xp.ndarray):
            return isinstance(array, self.xp.ndarray)
        return getattr(array, "is_cuda", False) or hasattr(array, "__cuda_array_interface__")

    def to_host(self, array: Any, brief: bool = False) -> np.ndarray:
        if isinstance(array, np.ndarray):
            return np.asarray(array)
        if not array.size:
            return np.empty(array.shape, array.dtype)
        self.submit()
        pinned = brief and array.nbytes in PINNED_BYTES
        out = array.get(out=_pinned_like(array) if pinned else None)
        if self._thread.depth:  # The copy waited for this thread's stream.
            self._after_wait()
        return out

    def addresses(self, arrays: list[Array], dtype: np.dtype) -> np.ndarray:
        """Where each array starts, for a launch that is about to read or write them."""
        self._thread.held.append(arrays)
        packer = Packer(self.xp.ndarray, self.number)
        return np.array([packer.address(array, dtype) for array in arrays], np.uint64)

    def launch(self, source: Source, name: str, blocks: int, *arguments: Any) -> None:
        """Start a kernel, or queue it. A host array may stand for one that it only reads."""
        if blocks:  # CuPy would launch one.
            self._thread.queue.append((source, name, int(blocks), arguments))
        if not self._thread.queueing:
            self.submit()
            if len(self._thread.held) > MOST_HELD:
                self.wait()

    def submit(self) -> None:
        thread = self._thread
        if not thread.queue:
            return
        # The actions count on these launches, so they are dropped if one cannot be made.
        queue, actions, thread.queue, thread.actions = thread.queue, thread.actions, [], []
        packer = Packer(self.xp.ndarray, self.number)
        launches = []
        for source, name, blocks, arguments in queue:
            kernel, parameters = self._kernel(source, name)
            launches.append((kernel, blocks, packer.pack(source, parameters, arguments)))
        staged = self.upload(np.frombuffer(packer.staged, np.uint8))
        packer.locate(staged.data.ptr)
        thread.held.append((queue, staged))
        for kernel, blocks, packed in launches:
            kernel((blocks,), (THREADS,), tuple(packed))
        thread.actions = actions


def _kernel(source: Source, name: str) -> tuple[Any, list[Parameter]]:
    """The kernel, which CuPy compiles at its first launch, and its parameters."""
    return _cupy().RawKernel(source.text, name, options=OPTIONS), parameters_of(source, name)


def _pinned_like(array: Array) -> np.ndarray | None:
    """Pinned memory from CuPy's pool, which takes it back only once nothing refers to it."""
    cuda = _cupy().cuda
    try:
        memory = cuda.alloc_pinned_memory(array.nbytes)
    except cuda.runtime.CUDARuntimeError:  # Some systems pin little; it only saves time.
        return None
    return np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)
