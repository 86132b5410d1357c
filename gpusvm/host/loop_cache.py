"""Compiled loops on disk, each valid only for the exact source that it was built from.

Numba's own cache watches a loop's own file, and misses a change to a function or a constant that
the loop takes from another. It also trusts its files, so a damaged one raises or crashes. Here
each signature has one file: a SHA-256 of the sources and the machine code, then that code.
"""

import functools
import hashlib
import logging
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize, sigutils
from numba.core.caching import CompileResultCacheImpl, NullCache

from gpusvm.host.atomic import replacing

logger = logging.getLogger("gpusvm")

_PACKAGE = Path(__file__).parents[1]
#: An import from this package: the dotted path after "gpusvm", and the names that it takes.
#: Parsing the files instead would add a tenth of a second to every start.
_IMPORT = re.compile(rb"\n *(?:from|import) gpusvm([.\w]*)(?: import (\([^)]*\)|.*))?")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
#: A folder that cannot take this much has no room for the loops of a fit.
_PROBE_BYTES = 2**20


class LoopCache(NullCache):
    """What a Numba dispatcher asks before and after compiling. No fault of the disk is an error."""

    announced = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._folder = function, None
        with suppress(OSError, RuntimeError):  # No source to read, or no writable folder.
            # Read now: by the first call, an upgrade may have replaced what was imported.
            files = sorted(sources(Path(function.__code__.co_filename)))
            versions = f"{numba.__version__} {llvmlite.__version__}".encode()
            self._stamp = b"".join([versions, *(_scan(file)[0] for file in files)])
            self._format = CompileResultCacheImpl(function)
            self._folder = Path(self._format.locator.get_cache_path())

    @property
    def cache_path(self) -> Path | None:
        return self._folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            stored = self._path(signature, context.codegen()).read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == self._checksum(code):
                # The code names the classes of its arguments, which may have moved since.
                with suppress(ImportError, AttributeError):
                    return self._format.rebuild(context, pickle.loads(code))
        self._announce()
        return None

    def save_overload(self, signature: Any, loop: Any) -> None:
        try:
            path = self._path(signature, loop.codegen)
            if self._format.check_cachable(loop):
                code = serialize.dumps(self._format.reduce(loop))
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(self._checksum(code) + code)
        except OSError as error:
            logger.info("The compiled %s was not kept: %s", self._function.__name__, error)

    def _checksum(self, code: bytes) -> bytes:
        return hashlib.sha256(self._stamp + code).digest()

    def _path(self, signature: Any, codegen: Any) -> Path:
        """The name leaves the source out, so that an upgrade overwrites what it outdates."""
        if self._folder is None:
            raise OSError("no folder is writable")
        function, (arguments, result) = self._function, sigutils.normalize_signature(signature)
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        variant = repr([*map(_layout, arguments), result, codegen.magic_tuple()]).encode()
        digest = hashlib.sha256(variant + serialize.dumps(enclosed)).hexdigest()[:16]
        name = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
        name = re.sub("[<>]", "", name)  # Of "<locals>", which Windows refuses.
        return self._folder / f"{name}.{sys.implementation.cache_tag}.{digest}.nbc"

    def _announce(self) -> None:
        """Explain the pause, once in a process."""
        if LoopCache.announced:
            return
        LoopCache.announced = True
        outlook = (
            "later runs skip this"
            if self._folder and _has_room(self._folder)
            else "it cannot keep them, so set NUMBA_CACHE_DIR to a writable folder with free space"
        )
        logger.warning("gpusvm is compiling its loops for this processor; %s.", outlook)


def sources(file: Path) -> set[Path]:
    """A file, and every file of this package that it imports, directly or through others."""
    found, waiting = {file}, [file]
    while waiting:
        imported = _scan(waiting.pop())[1] - found
        found |= imported
        waiting += imported
    return found


@functools.cache
def _scan(file: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files of this package that it imports."""
    text, imported = file.read_bytes(), set()
    for module, names in _IMPORT.findall(b"\n" + text):
        imported.add(found := _file_of(module))
        if found and found.name == "__init__.py":  # The names may be modules themselves.
            imported |= {_file_of(module + b"." + name) for name in re.findall(rb"\w+", names)}
    return hashlib.sha256(text).digest(), {each for each in imported if each}


@functools.cache
def _file_of(module: bytes) -> Path | None:
    path = _PACKAGE.joinpath(*module.decode().split("."))
    return next((f for f in (path / "__init__.py", path.with_suffix(".py")) if f.is_file()), None)


def _layout(kind: Any) -> Any:
    """A Numba type's name, with the fields of named tuples, which their names leave out."""
    if isinstance(kind, numba.types.BaseTuple):
        return str(kind), getattr(kind, "fields", None), [_layout(part) for part in kind]
    return str(kind)


def _has_room(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError:
        return False
    return True
