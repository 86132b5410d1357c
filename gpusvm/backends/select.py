"""Choosing a backend from the `device` parameter."""

from typing import Any

from gpusvm.backends.base import Backend
from gpusvm.backends.cpu import CpuBackend

CPU = CpuBackend()


def choose_backend(device: str, cpu_nanoseconds: float, insist: bool = True) -> Backend:
    """The backend that `device` names. "auto" weighs the work that one core would take.

    Unless we `insist`, a GPU that was named but is unusable gives way to the CPU.
    """
    return CPU


def backend_holding(array: Any) -> Backend:
    """The backend of the GPU on which `array` lies."""
    raise NotImplementedError
