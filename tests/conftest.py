"""Every test that takes `device` runs on the CPU, on the stand-in GPU, and on a card if any."""

import os
import shutil

import pytest

from gpusvm.backends import select
from tests import standin as standin_gpu

CARD = pytest.param("card", marks=pytest.mark.gpu)


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too much work for the stand-in GPU, which skips it")


def lacking(reason, *variables):
    """Skip, or fail if one of these environment variables promises what is lacking."""
    expected = any(os.environ.get(variable) == "1" for variable in variables)
    (pytest.fail if expected else pytest.skip)(reason)


@pytest.fixture
def standin(request):
    """Two imaginary cards in place of CuPy's, and the `Machine` that counts their work."""
    if request.node.get_closest_marker("large"):
        pytest.skip("too large for the stand-in GPU")
    if not shutil.which("g++"):
        lacking("the stand-in GPU needs g++", "GPUSVM_EXPECT_NVRTC")
    with standin_gpu.installed() as machine:
        yield machine


@pytest.fixture
def card():
    if not select.usable_gpus():
        lacking(select.describe_devices()[-1], "GPUSVM_EXPECT_GPU")


@pytest.fixture
def nvrtc():
    """CuPy's binding of NVIDIA's compiler, which needs no card."""
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except Exception as error:
        lacking(f"no NVRTC: {error}", "GPUSVM_EXPECT_NVRTC")
    return nvrtc


def device_name(request):
    if request.param == "cpu":
        return "cpu"
    request.getfixturevalue(request.param)
    return "cuda"


@pytest.fixture(params=["cpu", "standin", CARD])
def device(request):
    """A value for the estimators' `device` parameter."""
    return device_name(request)


@pytest.fixture(params=["standin", CARD])
def gpu(request):
    """The same without the CPU. In the test, `import cupy` gives the module that goes with it."""
    return device_name(request)


@pytest.fixture
def small_rounds(monkeypatch):
    """Make rounds look cheap, so that a few hundred rows take many instead of one block."""
    monkeypatch.setattr("gpusvm.backends.cpu.CpuBackend.round_cost", 10_000)
    monkeypatch.setattr("gpusvm.backends.cuda.CudaBackend.round_cost", 10_000)
    monkeypatch.setattr("gpusvm.backends.cuda.CudaBackend.problem_cost", 1000)
    monkeypatch.setattr("gpusvm.solver.pacing.ROUNDS_PER_WHOLE_BLOCK", 1)
