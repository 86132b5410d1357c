"""Stored machine code is used only while it is sound and its source is unchanged."""

import ast
import errno
import importlib
import importlib.util
import os
import sys
from pathlib import Path

import pytest
from numba import config
from numba.core.caching import CompileResultCacheImpl

import gpusvm
from gpusvm.host import loop_cache

SOURCES = {
    "loop": """
from gpusvm.host.jit import compiled
from gpusvm.trial import (
    inner,
)

@compiled
def loop(pair):
    return inner.scaled(pair.a)
""",
    "inner": """
from gpusvm.host.jit import subroutine
from gpusvm.trial.constants import FACTOR

@subroutine
def scaled(x):
    return FACTOR * x
""",
    "constants": "FACTOR = 2",
    "arguments": "import collections\nPair = collections.namedtuple('Pair', 'a b')",
    "unrelated": "OTHER = 2",
    "__init__": "",
}


class Trial:
    """A subpackage of gpusvm, in a temporary folder, that holds one loop."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        for name, text in SOURCES.items():
            (folder / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        (self.folder / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def forget(self):
        for name in [name for name in sys.modules if name.startswith("gpusvm.trial")]:
            del sys.modules[name]
        vars(gpusvm).pop("trial", None)
        loop_cache._scan.cache_clear()
        loop_cache._file_of.cache_clear()
        importlib.invalidate_caches()

    def run(self, after_import=lambda: None):
        """As a new process would. Return the answer, and whether the loop was compiled for it."""
        self.forget()
        loop_cache.LoopCache.announced = False
        loop = importlib.import_module("gpusvm.trial.loop").loop
        pair = importlib.import_module("gpusvm.trial.arguments").Pair(a=10, b=1000)
        after_import()
        return loop(pair), bool(loop.stats.cache_misses)

    def stored(self):
        return list(self.folder.rglob("*.nbc"))


@pytest.fixture
def trial(tmp_path, monkeypatch):
    trial = Trial(tmp_path / "gpusvm" / "trial")
    monkeypatch.setattr(gpusvm, "__path__", [*gpusvm.__path__, str(trial.folder.parent)])
    monkeypatch.setattr(loop_cache, "_PACKAGE", trial.folder.parent)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield trial
    trial.forget()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("loop", "pair.a", "pair.b"), (2000, True)),
        (("inner", "* x", "+ x"), (12, True)),
        (("constants", "2", "3"), (30, True)),
        (("arguments", "a b", "b a"), (20, True)),
        (("unrelated", "2", "3"), (20, False)),
    ],
)
def test_an_edit_takes_effect_wherever_it_is(trial, edit, expected, caplog):
    assert trial.run() == (20, True)
    assert "later runs skip this" in caplog.text
    trial.edit(*edit)
    assert trial.run() == expected
    assert trial.run() == (expected[0], False)


def test_a_process_that_outlives_an_upgrade_does_not_pass_its_code_off_as_new(trial):
    assert trial.run(lambda: trial.edit("constants", "2", "3")) == (20, True)
    assert trial.run() == (30, True)
    assert len(trial.stored()) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda code: b"",
        lambda code: code[: len(code) // 2],
        lambda code: code[:500] + bytes([code[500] ^ 1]) + code[501:],
    ],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_file_is_replaced(trial, damage):
    trial.run()
    (file,) = trial.stored()
    file.write_bytes(damage(file.read_bytes()))
    assert [trial.run(), trial.run()] == [(20, True), (20, False)]


def test_a_full_disk_costs_only_the_compiling(trial, monkeypatch, caplog):
    def fail(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill():
        patch.setattr(os, "fsync", fail)
        patch.setattr("tempfile.TemporaryFile", fail)

    trial.run()
    trial.edit("constants", "2", "3")
    caplog.clear()
    with monkeypatch.context() as patch:
        assert trial.run(fill) == (30, True)
    assert "cannot keep them" in caplog.text
    assert trial.run() == (30, True)


def test_with_no_writable_folder_nothing_is_promised(trial, monkeypatch, caplog):
    monkeypatch.setattr(CompileResultCacheImpl, "_locator_classes", [])
    assert [trial.run(), trial.run()] == [(20, True), (20, True)]
    assert "NUMBA_CACHE_DIR" in caplog.text
    assert "later runs" not in caplog.text


def test_the_scan_finds_every_import_that_the_parser_does():
    root = Path(gpusvm.__file__).parents[1]
    files = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (root / "gpusvm").rglob("*.py")
    }
    for file in files.values():
        names, package = set(), ".".join(file.parent.relative_to(root).parts)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
        assert {files[name] for name in names & files.keys()} <= loop_cache._scan(file)[1], file
