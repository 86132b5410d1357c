"""Which backend a `device` gives, and what is said when a GPU cannot be used."""

import os
import subprocess
import sys

import pytest

from gpusvm.backends.select import (
    CPU,
    UnusableGpuError,
    choose_backend,
    describe_devices,
    usable_gpus,
)
from tests.standin import cupy, installed

MUCH_WORK = 1e15


def failing(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_auto_takes_a_gpu_only_for_enough_work(standin):
    assert choose_backend("auto", 1000) is choose_backend("cpu", MUCH_WORK) is CPU
    assert not standin.counts
    assert choose_backend("auto", MUCH_WORK) is choose_backend("cuda", 0)
    assert standin.counts["launches"] == 3  # One probe, after the trial of its kernel.


def test_small_fits_do_not_import_cupy():
    fit = "import sys, gpusvm; gpusvm.SVC().fit([[0], [1]], [0, 1]).predict([[2]]); "
    subprocess.run([sys.executable, "-c", fit + "assert 'cupy' not in sys.modules"], check=True)


def test_cards_by_number(standin):
    assert usable_gpus() == ["cuda:0", "cuda:1"]
    assert [line.split(": ")[0] for line in describe_devices()] == ["cpu", "cuda:0", "cuda:1"]
    with cupy.cuda.Device(1):
        assert choose_backend("cuda", 0) is choose_backend("cuda:1", 0)
    with pytest.raises(
        UnusableGpuError, match=r"no card number 2\. Choose from 'cuda:0', 'cuda:1'"
    ):
        choose_backend("cuda:2", 0)


def assert_unusable(caplog, cause, cure, warnings=1):
    assert choose_backend("auto", MUCH_WORK) is choose_backend("auto", MUCH_WORK) is CPU
    assert caplog.text.count(cause) == warnings
    with pytest.raises(UnusableGpuError, match=f"device='cuda'.*{cause}.*{cure}"):
        choose_backend("cuda", 0)
    assert choose_backend("cuda", 0, insist=False) is CPU
    assert usable_gpus() == []
    assert cause in describe_devices()[-1]


def test_without_cupy(caplog):
    with installed(None):
        assert_unusable(caplog, "not installed", "pip install", warnings=0)


def test_cupy_that_fails_at_import(caplog, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise OSError(30, 'Read-only file system')")
    monkeypatch.syspath_prepend(tmp_path)
    with installed(None):
        del sys.modules["cupy"]
        assert_unusable(caplog, "Read-only file system", "CUPY_CACHE_DIR")


@pytest.mark.parametrize(
    ("owner", "name", "cause", "cure"),
    [
        (cupy.cuda.runtime, "getDeviceCount", "cudaErrorInsufficientDriver", "driver"),
        (cupy.cuda.runtime, "getDeviceCount", "cudaErrorNoDevice", "CUDA_VISIBLE_DEVICES"),
        (cupy.cuda.runtime, "getDeviceCount", "cudaErrorInitializationError", "spawn"),
        (cupy.RawKernel, "__call__", "libnvrtc.so.13 not found", "pip install"),
        (cupy.linalg, "inv", "libcusolver.so.12 not found", "pip install"),
    ],
)
def test_cupy_that_fails_at_first_use(standin, caplog, monkeypatch, owner, name, cause, cure):
    monkeypatch.setattr(owner, name, failing(RuntimeError(cause)))
    assert_unusable(caplog, cause, cure)


def test_a_card_that_computes_nothing(standin, monkeypatch):
    monkeypatch.setattr(cupy.RawKernel, "__call__", lambda *args: None)
    with pytest.warns(RuntimeWarning, match="cuda:0 gave wrong results"):
        assert choose_backend("auto", MUCH_WORK) is CPU
    with pytest.raises(UnusableGpuError, match=r"device='cuda'.*wrong results"):
        choose_backend("cuda", 0)
    assert usable_gpus() == []


def test_a_full_card_is_tried_again(standin, caplog):
    standin.refuse = lambda size: True
    assert_unusable(caplog, "Out of memory", "nvidia-smi shows who")
    standin.refuse = lambda size: False
    assert choose_backend("cuda", 0).name == "cuda:0"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_card_alone(gpu, caplog):
    choose_backend(gpu, 0)
    if not (child := os.fork()):
        try:
            assert_unusable(caplog, "forked", "spawn")
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert choose_backend(gpu, 0) is not CPU
