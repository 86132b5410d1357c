"""The stand-in is worth something only while it is strict, and offers no more than CuPy."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gpusvm.backends.base import Lists
from gpusvm.backends.cuda.source import sums_source
from gpusvm.backends.select import choose_backend
from tests.standin import cupy


def public_names(thing):
    special = {"machine", "SimpleNamespace", "CARDS", "CARD_BYTES"}
    return {name for name in dir(thing) if not name.startswith("_")} - special


def test_it_offers_only_what_cupy_has():
    real = pytest.importorskip("cupy")
    pairs = [(cupy, real), (cupy.linalg, real.linalg), (cupy.ndarray, real.ndarray)]
    pairs += [(cupy.cuda, real.cuda)]
    pairs += [(getattr(cupy.cuda, n), getattr(real.cuda, n)) for n in public_names(cupy.cuda)]
    for ours, theirs in pairs:
        assert public_names(ours) <= set(dir(theirs))
    assert [*inspect.signature(real.asarray).parameters][:3] == ["a", "dtype", "order"]
    for attribute in cupy.cuda.Device(0).attributes:
        assert hasattr(real.cuda.runtime, f"cudaDevAttr{attribute}")


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda a: a + np.ones(3), TypeError),
        (lambda a: np.ones(3) * a, TypeError),
        (lambda a: np.asarray(a), TypeError),
        (lambda a: np.ones(3)[a.argsort()], TypeError),
        (lambda a: a.__setitem__(..., np.ones(3)), TypeError),
        (lambda a: cupy.concatenate([a, np.ones(3)]), TypeError),
        (lambda a: a.astype("f4") @ a.astype("f4"), TypeError),
        (lambda a: a[cupy.arange(4)], IndexError),
    ],
)
def test_arrays_refuse(standin, misuse, error):
    with pytest.raises(error):
        misuse(cupy.ones(3))


def test_another_thread_must_wait_for_an_array(standin):
    backend = choose_backend("cuda", 0)

    def read(array):
        with backend.active():
            return float(array.sum())

    with backend.active(), ThreadPoolExecutor(1) as pool:
        array = cupy.ones(3)
        with pytest.raises(RuntimeError, match="before a wait"):
            pool.submit(read, array).result()
        backend.wait()
        assert pool.submit(read, array).result() == 3


def test_a_barrier_that_some_threads_miss_is_caught(standin):
    code = 'extern "C" __global__ void leave(int n) { if (threadIdx.x < n) __syncthreads(); }'
    with pytest.raises(RuntimeError, match="barrier"):
        cupy.RawKernel(code, "leave")((1,), (4,), (np.int32(2),))


def test_the_launcher_refuses_what_a_kernel_would_misread(gpu):
    backend, source = choose_backend(gpu, 0), sums_source(np.dtype(float))
    with backend.active():
        xp = backend.xp
        wrong = [
            (parts, xp.empty(2)) for parts in (xp.ones(4, "f4"), xp.ones(8)[::2], np.ones(4, "f4"))
        ]
        for parts, out in [*wrong, (xp.ones(4), np.empty(2))]:
            with pytest.raises(TypeError, match="C-contiguous float64 array on cuda:0"):
                backend.launch(source, "add_up", 1, parts, 2, 2, out)


def test_what_a_queued_launch_reads_outlives_its_owner(standin):
    backend = choose_backend("cuda", 0)
    with backend.active():
        matrix, some = cupy.ones((100, 100)), Lists.of(np.arange(2))
        backend.pick(matrix, None, some, some, cupy.empty(4))
        del matrix
        assert standin.used[0] > 80_000
        backend.wait()
        assert standin.used[0] < 100
