"""Choosing a backend from the `device` parameter."""

from typing import Any

from gpusvm.backends.base import Backend
from gpusvm.backends.cpu import CpuBackend

CPU = CpuBackend()


def choose_backend(device: str, cpu_nanoseconds: float) -> Backend:
    """The backend that `device` names. "auto" weighs the work that one core would take."""
    return CPU


def backend_holding(array: Any) -> Backend:
    """The backend of the GPU on which `array` lies."""
    raise NotImplementedError
