"""Choosing a backend from the `device` parameter. CuPy is imported only when a GPU is wanted."""

import importlib.util
import logging
import os
import threading
from types import ModuleType
from typing import Any

from gpusvm.backends.base import Backend
from gpusvm.backends.cpu import CpuBackend
from gpusvm.host.resources import thread_count

logger = logging.getLogger("gpusvm")

CPU = CpuBackend()

#: A fit on a GPU spends about this long on launches, waits and allocations, however small it is.
#: The threshold ignores whether CuPy has started, so that equal calls choose the same device.
SHORTEST_GPU_WORK_NS = 20_000_000

_INSTALL = (
    "Install one CuPy, for the CUDA version that nvidia-smi shows: "
    "pip install 'gpusvm[cuda12]' or 'gpusvm[cuda13]'."
)
_FORKED = "CUDA does not survive a fork: start workers with 'spawn', 'forkserver' or joblib."
#: A phrase of CUDA's error, and its cure. Any other error comes from the installation.
_CURES = {
    "InsufficientDriver": "Install or update NVIDIA's driver; in Docker, pass --gpus all.",
    "NoDevice": "Check that nvidia-smi lists a card and that CUDA_VISIBLE_DEVICES allows it.",
    "InitializationError": _FORKED,
    "Unavailable": "Another process has the card to itself: wait, or name another card.",
    "memory": "Free some of the card's memory (nvidia-smi shows who holds it), or name another.",
    "Errno": "CuPy needs a folder to write to: set CUPY_CACHE_DIR to one.",
}


class UnusableGpuError(RuntimeError):
    """A GPU was asked for and cannot be used. The message has the cause and the cure."""


class _Cards:
    """What this process has found out about its GPUs. Each is probed once."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.probed: dict[int, Backend | str] = {}
        self.started = self.forked = False
        self.explained: set[str] = set()

    def after_fork(self) -> None:
        self.lock, self.forked = threading.RLock(), self.started

    def cuda(self) -> ModuleType:
        """The CUDA backend's package, once CuPy is seen to have a card."""
        if self.forked:
            raise UnusableGpuError(f"This process was forked after CUDA had started. {_FORKED}")
        if not _cupy_installed():
            raise UnusableGpuError(f"CuPy is not installed. {_INSTALL}")
        with self.lock:
            if not isinstance(failure := self.probed.get(-1), str):
                try:
                    cuda = importlib.import_module("gpusvm.backends.cuda")
                    if not cuda.card_count():
                        raise RuntimeError("cudaErrorNoDevice: there is no card")
                    self.started = True
                    return cuda
                except Exception as error:
                    failure = self.probed[-1] = _explain("CuPy cannot start", error)
        raise UnusableGpuError(failure)

    def open(self, number: int | None) -> Backend:
        """The backend of a card, by default CuPy's current one."""
        cuda = self.cuda()
        number = cuda.current_card() if number is None else number
        if number >= (count := cuda.card_count()):
            names = ", ".join(f"'cuda:{each}'" for each in range(count))
            raise UnusableGpuError(f"There is no card number {number}. Choose from {names}.")
        with self.lock:
            if number not in self.probed:
                try:
                    self.probed[number] = cuda.working_backend(number)
                except Exception as error:
                    failure = _explain(f"cuda:{number} failed a trial computation", error)
                    if _cure(error) in (_CURES["memory"], _CURES["Unavailable"]):
                        raise UnusableGpuError(failure) from None  # It may pass: try again later.
                    self.probed[number] = failure
        found = self.probed[number]
        if isinstance(found, str):
            raise UnusableGpuError(found)
        return found


_cards = _Cards()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _cards.after_fork())


def _cupy_installed() -> bool:
    return importlib.util.find_spec("cupy") is not None


def _cure(error: Exception) -> str:
    return next((cure for sign, cure in _CURES.items() if sign in f"{error!r} {error}"), _INSTALL)


def _explain(what: str, error: Exception) -> str:
    return f"{what} ({type(error).__name__}: {' '.join(str(error).split())}). {_cure(error)}"


def choose_backend(device: str, cpu_nanoseconds: float, insist: bool = True) -> Backend:
    """The backend that `device` names. "auto" weighs the work that one core would take.

    Unless we `insist`, a GPU that was named but is unusable gives way to the CPU.
    """
    automatic = device == "auto"
    if device == "cpu" or (automatic and cpu_nanoseconds < SHORTEST_GPU_WORK_NS * thread_count()):
        return CPU
    number = device.partition(":")[2]
    try:
        return _cards.open(int(number) if number else None)
    except UnusableGpuError as error:
        reason = str(error)
    if insist and not automatic:
        raise UnusableGpuError(f"device={device!r} cannot be used. {reason} Or use device='cpu'.")
    if reason not in _cards.explained and (not automatic or _cupy_installed()):
        _cards.explained.add(reason)
        logger.warning("gpusvm is running on the CPU. %s", reason)
    return CPU


def backend_holding(array: Any) -> Backend:
    """The backend of the GPU on which `array` lies, once all work queued there has ended."""
    try:
        return _cards.open(_cards.cuda().settled_card(array))
    except UnusableGpuError as error:
        raise UnusableGpuError(
            f"An input lies on a GPU that cannot be used. {error} Or move the input to the host."
        ) from None


def _survey() -> list[Backend | str]:
    """Each card's backend or fault; or the one reason why there is no card."""
    found: list[Backend | str] = []
    try:
        count = _cards.cuda().card_count()
    except UnusableGpuError as error:
        return [str(error)]
    for number in range(count):
        try:
            found.append(_cards.open(number))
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
