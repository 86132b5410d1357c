"""Writing a file so that a reader sees the old contents or the new, never a part."""

import functools
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DRAFT_NAME = ".gpusvm-{}.tmp"
#: A draft that nobody has written to for this long was left by a process that was killed.
ABANDONED_AFTER_SECONDS = 3600
_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` only if the block ends without an error.

    On Linux it has no name until it is complete, so a killed process leaves nothing behind.
    Elsewhere it is a hidden draft, which a later process removes when it writes in that folder.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)} is a folder or a device. Give the name of a file.")
    _remove_abandoned_drafts(target.parent)
    draft = target.with_name(_DRAFT_NAME.format(uuid.uuid4().hex))
    try:
        unnamed = _open_unnamed(target.parent)
        file = unnamed or draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                _give_name(file.fileno(), draft)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file that vanishes with the process unless it is linked, if the file system has such."""
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _give_name(descriptor: int, name: Path) -> None:
    unnamed = _OPEN_FILES / str(descriptor)
    try:  # Python 3.12 follows the link in /proc only if given some `src_dir_fd`.
        os.link(unnamed, name, src_dir_fd=descriptor)
    except OSError:  # Hard links are forbidden here.
        shutil.copyfile(unnamed, name)
        with name.open("ab") as copy:
            os.fsync(copy.fileno())


@functools.cache  # Once in a process, because listing a large folder takes longer than a save.
def _remove_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(_DRAFT_NAME.format("[0-9a-f]" * 32)):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                draft.unlink()
