"""Choosing a backend from the `device` parameter. CuPy is imported only when a GPU is wanted."""

import importlib.util
import logging
import os
import threading
from collections.abc import Callable
from typing import Any

from gpusvm.backends import cuda
from gpusvm.backends.base import Backend, DeviceFault, UnusableGpuError
from gpusvm.backends.cpu import CPU
from gpusvm.host.resources import thread_count
from gpusvm.host.warning import warn_caller

logger = logging.getLogger("gpusvm")

#: A fit on a GPU spends about this long on launches, waits and allocations, however small it is.
#: The threshold ignores whether CuPy has started, so that equal calls choose the same device.
SHORTEST_GPU_WORK_NS = 20_000_000

_INSTALL = (
    "Install one CuPy, for the CUDA version that nvidia-smi shows: "
    "pip install 'gpusvm[cuda12]' or 'gpusvm[cuda13]'."
)
_ABSENT = f"CuPy is not installed. {_INSTALL}"
_FORKED = "CUDA does not survive a fork: start workers with 'spawn', 'forkserver' or joblib."
_FULL = "Free some of the card's memory (nvidia-smi shows who holds it), or name another card."
_UNWRITABLE = "CuPy needs a folder to write to: set CUPY_CACHE_DIR to one."
#: A phrase of CUDA's error, and its cure. Any other error comes from the installation.
_CURES = {
    "InsufficientDriver": "Install or update NVIDIA's driver; in Docker, pass --gpus all.",
    "NoDevice": "Check that nvidia-smi lists a card and that CUDA_VISIBLE_DEVICES allows it.",
    "InitializationError": _FORKED,
    "Unavailable": "Another process has the card to itself: wait, or name another card.",
    "out of memory": _FULL,
    "OutOfMemory": _FULL,
    "Permission denied": _UNWRITABLE,
    "Read-only file system": _UNWRITABLE,
}


class _Cards:
    """What this process has found out about its GPUs. Each is probed once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.probed: dict[int, Backend | str] = {}
        self.found: int | str | None = None
        self.forked = False
        self.explained: set[str] = set()

    def after_fork(self) -> None:
        self.lock, self.forked = threading.Lock(), isinstance(self.found, int)

    def count(self) -> int:
        """The number of cards. Raises rather than return 0."""
        if self.forked:
            raise UnusableGpuError(f"This process was forked after CUDA had started. {_FORKED}")
        with self.lock:
            if self.found is None:
                self.found = _count_cards()
        if isinstance(self.found, str):
            raise UnusableGpuError(self.found)
        return self.found

    def open(self, number: int | None) -> Backend:
        """The backend of a card, by default CuPy's current one."""
        count = self.count()
        number = cuda.current_card() if number is None else number
        if number >= count:
            names = ", ".join(f"'cuda:{each}'" for each in range(count))
            raise UnusableGpuError(f"There is no card number {number}. Choose from {names}.")
        with self.lock:
            if number not in self.probed:
                try:
                    self.probed[number] = cuda.working_backend(number)
                except Exception as error:
                    failure = _explain(f"cuda:{number} failed a trial computation", error)
                    if _cure(error) in (_FULL, _CURES["Unavailable"]):
                        raise UnusableGpuError(failure) from None  # It may pass: try again later.
                    self.probed[number] = failure
        found = self.probed[number]
        if isinstance(found, str):
            raise UnusableGpuError(found)
        return found


_cards = _Cards()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _cards.after_fork())


def _count_cards() -> int | str:
    """How many cards CuPy sees, or why it sees none."""
    if importlib.util.find_spec("cupy") is None:
        return _ABSENT
    try:
        return cuda.card_count() or f"CuPy sees no card. {_CURES['NoDevice']}"
    except Exception as error:
        return _explain("CuPy cannot start", error)


def _cure(error: Exception) -> str:
    return next((cure for sign, cure in _CURES.items() if sign in f"{error!r} {error}"), _INSTALL)


def _explain(what: str, error: Exception) -> str:
    return f"{what} ({type(error).__name__}: {' '.join(str(error).split())}). {_cure(error)}"


def sound(backend: Backend) -> Backend:
    """The backend, unless it has given wrong results: then it computes no more in this process."""
    if backend.fault:
        raise DeviceFault(backend.fault)
    return backend


def choose_backend(device: str, cpu_nanoseconds: float, insist: bool = True) -> Backend:
    """The backend that `device` names. "auto" weighs the work that one core would take.

    Unless we `insist`, a GPU that was named but is absent gives way to the CPU.
    """
    automatic = device == "auto"
    if device == "cpu" or (automatic and cpu_nanoseconds < SHORTEST_GPU_WORK_NS * thread_count()):
        return CPU
    number = device.partition(":")[2]
    try:
        return sound(_cards.open(int(number) if number else None))
    except UnusableGpuError as error:
        reason, kind = str(error), type(error)
    if not automatic and (insist or kind is DeviceFault):
        raise kind(f"device={device!r} cannot be used. {reason} Or use device='cpu'.")
    if kind is DeviceFault:
        _warn_of_fault(reason)
    elif reason not in _cards.explained and not (automatic and reason == _ABSENT):
        _cards.explained.add(reason)
        logger.warning("gpusvm is running on the CPU. %s", reason)
    return CPU


def with_fallback[Result](
    work: Callable[[Backend], Result], backend: Backend, device: str
) -> Result:
    """`work(backend)`. If that fails a check and `device` is "auto", `work(CPU)` and a warning."""
    try:
        return work(backend)
    except DeviceFault as fault:
        if device != "auto":
            raise
        _warn_of_fault(str(fault))
    return work(CPU)


def _warn_of_fault(reason: str) -> None:
    warn_caller(f"{reason} This result is computed on the CPU instead.", RuntimeWarning)


def backend_holding(array: Any) -> Backend:
    """The backend of the GPU on which `array` lies, once all work queued there has ended."""
    try:
        _cards.count()
        return _cards.open(cuda.settled_card(array))
    except UnusableGpuError as error:
        raise UnusableGpuError(
            f"An input lies on a GPU that cannot be used. {error} Or move the input to the host."
        ) from None


def free_gpu_memory() -> None:
    """Give back to the GPUs the memory that gpusvm keeps for its next call.

    That is the free blocks of CuPy's pools, and the support vectors of models that have predicted
    there. The models still work: they copy theirs again when they next predict.

    Examples
    --------
    >>> import gpusvm
    >>> gpusvm.free_gpu_memory()
    """
    for backend in [] if _cards.forked else list(_cards.probed.values()):
        if not isinstance(backend, str):
            backend.release()


def _survey() -> list[Backend | str]:
    """Each card's backend or fault; or the one reason why there is no card."""
    found: list[Backend | str] = []
    try:
        count = _cards.count()
    except UnusableGpuError as error:
        return [str(error)]
    for number in range(count):
        try:
            found.append(sound(_cards.open(number)))
        except UnusableGpuError as error:
            found.append(str(error))
    return found


def usable_gpus() -> list[str]:
    """The names, such as "cuda:0", of the cards that pass a trial computation."""
    return [each.name for each in _survey() if not isinstance(each, str)]


def describe_devices() -> list[str]:
    """A line for the CPU and for each card, or for why there is none."""
    threads = thread_count()
    return [
        f"cpu: {threads} thread{'s' * (threads > 1)}, {CPU.free_memory() / 2**30:.1f} GB free",
        *(f"no GPU: {each}" if isinstance(each, str) else str(each) for each in _survey()),
    ]
