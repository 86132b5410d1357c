"""Open a data file and hand it to the reader of its format."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO

from gpusvm.data.libsvm import looks_like_libsvm, read_libsvm
from gpusvm.data.npz import read_npz
from gpusvm.data.result import Data, DataError, Layout, Request

OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: Lines that decide a text's format and separator: enough to outvote a title and comments.
SAMPLE_LINES = 100


def read_data(
    path: str | os.PathLike[str],
    target: str | None = None,
    drop: Sequence[str] = (),
    *,
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    like: Layout | None = None,
    regression: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    labelled: bool = True,
) -> Data:
    """Read LIBSVM text, CSV, TSV, Parquet or ``.npz``; text may be ``.gz``, ``.bz2`` or ``.xz``.

    Parameters
    ----------
    path : path
    target : str, optional
        The label column of a table, by default the last, or the label array of an ``.npz``.
        Columns without a name are "column1", "column2" and so on; "1" and "2" find them too.
    drop, keep, categorical : sequence of str
        Columns to leave out, to return as written in `Data.kept`, and to read as categories.
    like : Layout, optional
        The layout of the training file. Columns are then matched by name, labels may be absent,
        and a LIBSVM matrix is at least as wide as the training one (wider if it has more features).
    regression : bool
        Refuse labels that are not numbers.
    header : bool, optional
        Whether a table's first row holds names. By default its cells decide.
    decimal : {".", ","}, optional
        The decimal mark of columns that do not show theirs, as with "1,234".
    encoding : str
        The encoding of a text file.
    labelled : bool
        If false, a training file needs no labels, and a table has them only if `target` is given.

    Returns
    -------
    Data

    Raises
    ------
    DataError
        If the file is unreadable, malformed or ambiguous.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "pets.csv"
    >>> _ = path.write_text("weight;barks\\n4,5;no\\n31;yes\\n")
    >>> data = read_data(path)
    >>> data.features["weight"].tolist(), data.labels.tolist(), data.notes
    ([4.5, 31.0], ['no', 'yes'], ("target: last column 'barks'",))
    """
    if decimal not in (None, ".", ","):
        raise DataError(f"the decimal mark is {decimal!r}; use '.' or ','")
    drop, keep, categorical = ([x] if isinstance(x, str) else x for x in (drop, keep, categorical))
    request = Request(target, drop, keep, categorical, like, regression, header, decimal, labelled)
    try:
        return _read(Path(path), request, encoding)
    except DataError as error:
        raise DataError(error.cause, os.fspath(path), *error.place) from None
    except (OSError, EOFError, UnicodeError, MemoryError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or str(error) or "out of memory"
        raise DataError(f"cannot be read ({cause})", os.fspath(path)) from error


def _read(path: Path, request: Request, encoding: str) -> Data:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return read_npz(path, request)
    if suffix in (".parquet", ".pq"):
        from gpusvm.data.parquet import read_parquet

        return read_parquet(path, request)

    opener = OPENERS.get(suffix, open)
    try:
        stream = opener(path, "rt", encoding=encoding, errors="replace")
    except LookupError:
        raise DataError(f"unknown encoding {encoding!r}; name one such as cp1252") from None
    with stream:
        lines = _decoded(stream)
        sample = list(islice(lines, SAMPLE_LINES))
        if {".csv", ".tsv"}.isdisjoint(map(str.lower, path.suffixes)) and looks_like_libsvm(sample):
            return read_libsvm(chain(sample, lines), request)
        from gpusvm.data.delimited import read_delimited

        return read_delimited(chain(sample, lines), sample, request)


def _decoded(lines: Iterable[str]) -> Iterator[str]:
    """Stop at the first line that did not decode, which a strict decoder could not name."""
    for number, line in enumerate(lines, 1):
        if "\N{REPLACEMENT CHARACTER}" in line or "\0" in line:
            raise DataError(
                "not text in the expected encoding; save the file as UTF-8 or name its encoding",
                f"line {number}",
            )
        yield line
