import subprocess
import sys

import pytest

from gpusvm import __version__


@pytest.mark.parametrize("words", [["--help"], ["train", "-h"], ["--version"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "gpusvm", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "sklearn", "numba", "pandas", "rich"}
    assert (__version__ if "--version" in words else "Usage") in done.stdout


def test_bad_usage(gpusvm):
    assert "--colour" in gpusvm("train --colour data", status=2).err


def test_demo(gpusvm):
    report = gpusvm("demo --rows 1000 --device cpu --json").json
    assert report["device"] == "cpu"
    assert report["accuracy"] > 0.7
    assert f"accuracy  {report['accuracy']:.1%}" in gpusvm("demo --rows 1000 --device cpu").out


def test_info(gpusvm, monkeypatch):
    monkeypatch.setenv("GPUSVM_NUM_THREADS", "3")
    assert "cpu: 3 threads" in gpusvm("info").out
    assert gpusvm("info --json").json["gpusvm"] == __version__


def test_a_warmup_that_cannot_keep_its_loops_fails(gpusvm, monkeypatch):
    monkeypatch.setattr("gpusvm.cli.warming.exercise_loops", lambda: None)
    monkeypatch.setattr("gpusvm.host.loop_cache.LoopCache.announced", True)
    assert "ready" in gpusvm("warmup").out
    monkeypatch.setattr("gpusvm.host.loop_cache.LoopCache.cache_path", None)
    result = gpusvm("warmup", status=1)
    assert (result.out, "NUMBA_CACHE_DIR" in result.err) == ("", True)
    monkeypatch.setattr("gpusvm.host.loop_cache.LoopCache.announced", False)  # All were stored.
    assert "ready" in gpusvm("warmup").out


def test_warmup(gpusvm):
    assert "ready" in gpusvm("warmup").out
