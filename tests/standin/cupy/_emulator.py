"""`RawKernel`: CUDA source compiled by g++ behind threads.h, and run on the CPU."""

import ctypes
import functools
import hashlib
import os
import platform
import re
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ._machine import machine

HERE = Path(__file__).parent
BUILDS = HERE.parents[2] / ".pytest_cache" / "standin"
FLAGS = ["-std=c++17", "-O2", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
FLAGS += ["-fvisibility=hidden", "-fno-gnu-unique", "-fno-math-errno"]
FLAGS += ["-mfma"] * (platform.machine() == "x86_64") + os.getenv("STANDIN_CXXFLAGS", "").split()

#: Shared memory is static, so one launch runs at a time.
_running = threading.Lock()


@functools.cache
def _build(code):
    names = re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", code)
    text = "\n".join([(HERE / "threads.h").read_text(), code, *(f"EXPORT({n})" for n in names)])
    library = BUILDS / f"{hashlib.sha256(f'{FLAGS}{text}'.encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            command = ["g++", *FLAGS, "-x", "c++", "-", "-o", f"{folder}/built.so"]
            subprocess.run(command, input=text, text=True, check=True)
            os.replace(f"{folder}/built.so", library)
    return ctypes.CDLL(str(library))


@dataclass
class Launch:
    """A launch that is about to run, for `machine.sabotage` to spoil."""

    name: str
    blocks: int
    #: By the parameters' names. Each is an array of one element, which may be changed.
    arguments: dict
    #: A block of threads that is not to run.
    lost: int = -1
    #: Functions to call when the kernel has run.
    afterwards: list = field(default_factory=list)

    def memory(self, address, dtype, count):
        """The values at an address, or at that in the argument of this name."""
        address = int(self.arguments.get(address, address))
        size = int(count) * np.dtype(dtype).itemsize
        return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


@functools.cache
def _parameter_names(code, name):
    signature = re.findall(rf"__global__[^{{;]*?\b{name}\(([^)]*)\)", code)[0]
    return [each.split()[-1] for each in signature.split(",")]


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.options = code, name, options

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        assert type(grid) is type(block) is type(args) is tuple
        assert 0 < blocks < 2**31
        assert all(isinstance(arg, np.ndarray | np.generic) and arg.size == 1 for arg in args)
        values = [np.array(arg) for arg in args]
        addresses = (ctypes.c_void_p * len(args))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_size_t * len(args))(*(value.nbytes for value in values))
        names = _parameter_names(self.code, self.name)
        launch = Launch(self.name, blocks, dict(zip(names, values, strict=False)))
        machine.sabotage(launch)
        with _running:
            run = getattr(_build(self.code), f"run_{self.name}")
            run.restype = ctypes.c_char_p
            fault = run(blocks, threads, launch.lost, len(args), addresses, sizes)
        for action in launch.afterwards:
            action()
        machine.count(launches=1)
        if fault:
            raise RuntimeError(f"{self.name}: {fault.decode()}")
