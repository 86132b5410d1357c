"""A file holds its old contents or its new ones."""

import pytest

from gpusvm.host.atomic import replacing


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
