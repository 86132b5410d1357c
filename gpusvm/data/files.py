"""Open a data file and hand it to the reader of its format."""

import contextlib
import dataclasses
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Literal

from gpusvm.data import formats
from gpusvm.data.libsvm import looks_like_libsvm, read_libsvm
from gpusvm.data.npz import read_npz
from gpusvm.data.result import Dash, Data, DataError, Layout, Request, quote

#: The name that stands for standard input or output.
STANDARD_STREAM = Path("-")
#: Lines that decide a text's format and separator: enough to outvote a title and comments.
SAMPLE_LINES = 100


def read_data(
    path: str | os.PathLike[str],
    target: str | None = None,
    drop: Sequence[str] = (),
    *,
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    time: Sequence[str] = (),
    weight: str | None = None,
    like: Layout | None = None,
    regression: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    dash: Dash | None = None,
    day_first: bool | None = None,
    ignore_case: bool | None = None,
    totals: Literal["skip", "keep"] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8-sig",
    labelled: bool = True,
) -> Data:
    """Read LIBSVM text, CSV, TSV, a workbook, ARFF, Parquet or ``.npz``, compressed or not.

    An error's advice names options of the command line, such as --day-first for `day_first`.

    Parameters
    ----------
    path : path
        "-" is standard input.
    target : str, optional
        The label column of a table, by default the last, or the label array of an ``.npz``.
        Columns without a name are "column1", "column2" and so on; "1" and "2" find them too.
    drop, keep, categorical : sequence of str
        Columns to leave out, to return as written in `Data.kept`, and to read as categories.
    numeric, time : sequence of str
        Columns to read as numbers, in which any other cell is missing, and dates to read as time.
    weight : str, optional
        The column to return as `Data.weights`.
    like : Layout, optional
        The layout of the training file. Columns are then matched by name, labels may be absent,
        and a LIBSVM matrix is at least as wide as the training one (wider if it has more features).
    regression : bool
        Refuse labels that are not numbers.
    header : bool, optional
        Whether a table's first row holds names. By default its cells decide.
    decimal : {".", ","}, optional
        The decimal mark of columns that do not show theirs, as with "1,234".
    dash : {"zero", "missing"}, optional
        What "-" among numbers means.
    day_first : bool, optional
        The order of dates that do not show theirs, as with "01/02/2024".
    ignore_case : bool, optional
        Whether codes of one or two letters are the same in either case.
    totals : {"skip", "keep"}, optional
        What to do with a row that holds the sums or means of the others. By default it is refused.
    sheet : str, optional
        The sheet of a workbook that has several.
    encoding : str
        The encoding of a text file.
    labelled : bool
        If false, a file needs no labels, and a table has them only if `target` is given.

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
    for name, value, choices in (
        ("the decimal mark", decimal, (".", ",")),
        ("dash", dash, ("zero", "missing")),
        ("totals", totals, ("skip", "keep")),
    ):
        if value not in (None, *choices):
            raise DataError(f"{name} is {value!r}; use {choices[0]!r} or {choices[1]!r}")
    drop, keep, categorical, numeric, time = (
        [names] if isinstance(names, str) else names
        for names in (drop, keep, categorical, numeric, time)
    )
    request = Request(
        *(target, drop, keep, categorical, like, regression, header, decimal, labelled),
        *(numeric, time, weight, dash, day_first, ignore_case, totals, sheet),
    )
    with _opened(Path(path)) as file:
        return _read(file, formats.split_suffixes(Path(path))[0], request, encoding)


def is_plain_list(path: Path) -> bool:
    """Whether the file starts as text with neither a table's separators nor LIBSVM's pairs."""
    with _opened(path) as file:
        head = _head(file)
    return formats.shown_by(head) is None and not re.search(rb"[,;|\t\0]|\d:[-+.\d]", head)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed and seekable. Errors in the block are given its name."""
    name = "standard input" if path == STANDARD_STREAM else os.fspath(path)
    damage: type[Exception] = OSError
    try:
        with contextlib.ExitStack() as stack:
            file: IO[bytes]
            if path == STANDARD_STREAM:
                file = io.BytesIO(sys.stdin.buffer.read())
            elif not (file := stack.enter_context(path.open("rb"))).seekable():
                file = io.BytesIO(file.read())
            if compression := formats.compression_of(_head(file)):
                damage = formats.damage_error(compression)
                file = stack.enter_context(formats.compressor(compression).open(file))
            yield file
    except DataError as error:
        raise type(error)(error.cause, name, *error.place) from None
    except (OSError, EOFError, UnicodeError, MemoryError, damage) as error:
        cause = getattr(error, "strerror", None) or str(error) or "out of memory"
        raise DataError(f"cannot be read ({cause})", name) from error


def _head(file: IO[bytes]) -> bytes:
    head = file.read(formats.HEAD_BYTES)
    file.seek(0)
    return head


def _read(file: IO[bytes], suffix: str, request: Request, encoding: str) -> Data:
    head, named = _head(file), formats.named_by(suffix)
    if not head:
        raise DataError("holds no rows")
    format = formats.shown_by(head)
    # Text under another format's name is read as text: many an .xls is tab-separated.
    if format == formats.ZIP or (not format and (b"\0" in head or named in formats.STRICTLY_NAMED)):
        format = named or format
    match format:
        case None | formats.ARFF:
            return _read_text(file, suffix, format, request, encoding)
        case formats.NPZ:
            return read_npz(file, request)
        case formats.PARQUET:
            from gpusvm.data.parquet import read_parquet

            return read_parquet(file, request)
        case formats.WORKBOOK:
            from gpusvm.data.workbook import read_workbook

            return read_workbook(file, request)
    raise DataError(
        f"is {format}, which is not read as data; give CSV, TSV, a workbook, ARFF, Parquet, .npz "
        "or LIBSVM text"
    )


def _read_text(
    file: IO[bytes], suffix: str, format: str | None, request: Request, encoding: str
) -> Data:
    try:
        lines = _decoded(io.TextIOWrapper(file, encoding=encoding, errors="replace"))
    except LookupError:
        raise DataError(f"unknown encoding {encoding!r}; name one such as cp1252") from None
    if format == formats.ARFF:
        from gpusvm.data.arff import read_arff

        return read_arff(lines, request)
    sample = list(islice(lines, SAMPLE_LINES))
    lines = chain(sample, lines)
    if suffix in (".csv", ".tsv") or not looks_like_libsvm(sample):
        from gpusvm.data.delimited import read_delimited

        return read_delimited(lines, sample, request)
    if request.like is None:
        return read_libsvm(lines, request)
    skipped: list[int] = []
    data = read_libsvm(_noting_skipped(lines, skipped), request)
    note = f"lines without a row skipped: {len(skipped)}, at lines {quote(skipped)}"
    return dataclasses.replace(data, notes=(*data.notes, note)) if skipped else data


def _noting_skipped(lines: Iterable[str], skipped: list[int]) -> Iterator[str]:
    """Pass on LIBSVM text, and add to `skipped` each empty or comment line that a row follows."""
    pending: list[int] = []
    for number, line in enumerate(lines, 1):
        if line.lstrip()[:1] in ("", "#"):
            pending.append(number)
        elif pending:
            skipped += pending
            pending = []
        yield line


def _decoded(lines: Iterable[str]) -> Iterator[str]:
    """Stop at the first line that did not decode, which a strict decoder could not name."""
    for number, line in enumerate(lines, 1):
        if "\N{REPLACEMENT CHARACTER}" in line or "\0" in line:
            raise DataError(
                "not text in the expected encoding; save the file as UTF-8, or give --encoding",
                f"line {number}",
            )
        yield line
