"""A file holds its old contents or its new ones."""

import os
import subprocess
import sys
import time

import pytest

from gpusvm.host import atomic
from gpusvm.host.atomic import replacing

KILLED = """
import os, sys
from gpusvm.host import atomic
if sys.argv[2] == "named":
    atomic._open_unnamed = lambda folder: None
with atomic.replacing(sys.argv[1]) as file:
    file.write(b"new")
    file.flush()
    os._exit(9)
"""


@pytest.fixture(autouse=True, params=["unnamed", "named"])
def drafts(request, monkeypatch, tmp_path):
    if request.param == "named":
        monkeypatch.setattr(atomic, "_open_unnamed", lambda folder: None)
    elif file := atomic._open_unnamed(tmp_path):
        file.close()
    else:
        pytest.skip("this file system has no unnamed files")
    return request.param


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    return tmp_path / "file"


def test_the_old_contents_stay_until_the_end(path):
    path.chmod(0o600)
    mode = path.stat().st_mode
    with replacing(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), path.stat().st_mode) == (b"new", mode)


def test_an_interruption_leaves_only_the_old_file(path):
    with pytest.raises(KeyboardInterrupt), replacing(path):
        raise KeyboardInterrupt
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"old"]


def test_a_link_stays_a_link(path):
    link = path.with_name("link")
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"


def test_it_needs_no_hard_links(path, monkeypatch):
    def forbid(*args, **kwargs):
        raise PermissionError

    monkeypatch.setattr(os, "link", forbid)
    with replacing(path) as file:
        file.write(b"new")
    assert [each.read_bytes() for each in path.parent.iterdir()] == [b"new"]


def test_a_new_file_has_the_usual_permissions(path):
    with replacing(new := path.with_name("new")):
        pass
    assert new.stat().st_mode == path.stat().st_mode


def test_nothing_remains_of_a_killed_save(path, drafts):
    assert subprocess.run([sys.executable, "-c", KILLED, path, drafts]).returncode == 9
    assert path.read_bytes() == b"old"
    left = set(path.parent.iterdir()) - {path}
    assert len(left) == (drafts == "named")

    in_use, theirs = path.with_name(f".gpusvm-{'0' * 32}.tmp"), path.with_name(".gpusvm-my.tmp")
    in_use.touch()
    theirs.touch()
    for file in (*left, theirs):
        os.utime(file, (time.time() - 2 * atomic.ABANDONED_AFTER_SECONDS,) * 2)
    with replacing(path):
        pass
    assert set(path.parent.iterdir()) == {path, in_use, theirs}
