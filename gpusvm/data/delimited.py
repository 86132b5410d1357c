"""CSV and TSV: the `csv` module splits, and this file finds the table among the rows."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import pandas as pd

from gpusvm.data import cells
from gpusvm.data.columns import FEW_VALUES, SAVED_INDEX, columns_of
from gpusvm.data.result import Data, DataError, Layout, Request, quote
from gpusvm.data.table import table_data

#: In order of preference: "1,5;2,5" splits evenly at commas too, but the comma is then a decimal.
SEPARATORS = "\t;|,"
#: Rows compared with the first to tell whether it is a header.
SAMPLE_ROWS = 1000
SUMMARIES = {"total", "totals", "grand total", "sum"}


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def texts(self) -> list[str]:
        return [cell.strip() for cell in self.cells]

    def error(self, cause: str) -> DataError:
        return DataError(cause, f"line {self.line}")


def read_delimited(lines: Iterable[str], sample: list[str], request: Request) -> Data:
    """Read a table from its lines, of which `sample` repeats the first."""
    separator = max(SEPARATORS, key=lambda separator: _evenness(sample, separator))
    rows = list(_split(lines, separator if _evenness(sample, separator) else ","))
    filled = [row for row in rows if any(map(str.strip, row.cells))]
    if not filled:
        raise DataError("holds no rows")
    titles, header, body = _find_table(filled, request)
    if not body:
        raise DataError("holds a header but no rows")
    notes = [f"line {row.line} is a title and is skipped: {quote(row.texts[0])}" for row in titles]
    width = len(header.cells) if header else _usual_width(body)
    # In a table of one column an empty line is an empty cell, which deserves its prediction.
    inside = [row for row in rows if body[0].line <= row.line <= body[-1].line]
    if width == 1:
        body = [Row(row.line, row.cells or [""]) for row in inside]
    elif len(inside) > len(body):
        notes.append(f"empty rows skipped: {len(inside) - len(body)}")
    if header and not any(map(cells.is_word, header.texts)):
        notes.append(f"line {header.line} is taken as the header: {quote(header.texts)}")
    elif header and (repeats := sum(row.cells == header.cells for row in body)):
        body = [row for row in body if row.cells != header.cells]
        notes.append(f"repeats of the header skipped: {repeats}")
    _check_whole(body, width)
    # A separator that ends every line leaves a last column with no name and no cells.
    least = len(request.like.columns) if request.like and not header else 1
    everything = [header, *body] if header else body
    while width > max(least, 1) and not any(row.cells[width - 1].strip() for row in everything):
        notes.append(f"column {width} has no name and no cells, and is skipped")
        width -= 1
    if header:
        names = [name or f"column{at}" for at, name in enumerate(header.texts[:width], 1)]
        names[0] = header.texts[0] or SAVED_INDEX
    else:
        names = _positional_names(width, request.like)
        notes.append(f"no header: the columns are taken as {quote(names)}")
    frame = pd.DataFrame([row.cells[:width] for row in body], columns=names, dtype=object)
    return table_data(columns_of(frame, lambda at: f"line {body[at].line}"), request, notes)


def _evenness(sample: list[str], separator: str) -> int:
    """How many lines the separator splits into the usual number of cells, if that is several."""
    try:
        rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        widths = Counter(map(len, filter(None, rows)))
    except csv.Error:
        return 0
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return widths[width] if width > 1 else 0


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            yield Row(line, row)
            line = reader.line_num + 1
    except csv.Error as error:
        cause = f'the row cannot be split ({error}); close each quote, and double a " inside one'
        raise DataError(cause, f"line {line}") from None


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows[:SAMPLE_ROWS])
    return max(widths, key=lambda width: (widths[width], width))


def _find_table(rows: list[Row], request: Request) -> tuple[list[Row], Row | None, list[Row]]:
    """The titles, the header and the body."""
    width = _usual_width(rows)
    known = [*request.like.columns, *request.like.kinds] if request.like else []
    known += [request.target or "", *request.drop, *request.keep, *request.categorical]
    names = {cells.name_key(name) for name in known if cells.is_word(name)}
    firsts = Counter(row.texts[0] for row in rows[:SAMPLE_ROWS])

    def has_names(row: Row) -> bool:
        return not names.isdisjoint(map(cells.name_key, row.cells))

    def is_title(row: Row) -> bool:
        first, filled = row.texts[0], sum(map(bool, row.texts))
        short = len(row.cells) < width or 2 * filled <= width
        return short and cells.is_word(first) and not all_names(row) and not in_body(first)

    def in_body(first: str) -> bool:
        return firsts[first] > 1 and not first.startswith("#")

    def all_names(row: Row) -> bool:
        return names.issuperset(map(cells.name_key, row.cells))

    titles = list(takewhile(is_title, rows[:-1]))
    first, *rest = rows[len(titles) :]
    header = request.header
    if header is None:
        header = has_names(first) or _is_header(first, rest[:SAMPLE_ROWS])
    if header:
        return titles, first, rest
    # With no header below it, a short row of several cells is damaged data, not a title.
    titles = list(takewhile(lambda row: row.texts[0][0] == "#" or not any(row.texts[1:]), titles))
    return titles, None, rows[len(titles) :]


def _is_header(first: Row, rest: list[Row]) -> bool:
    """Whether the first row names the columns: each of its cells is compared with those below."""
    counting = [int(text) for text in first.texts if text.isdecimal() and len(text) < 9]
    if counting[:1] == [0] and len(counting) > 3 and counting == list(range(len(counting))):
        return True  # 0, 1, 2, 3, ... are the names that pandas gives.
    if not rest:
        return not any(map(cells.is_number, first.texts))
    like_name, like_data = [], []
    for at, top in enumerate(first.texts):
        below = Counter(
            row.cells[at].strip()
            for row in rest
            if at < len(row.cells) and row.cells != first.cells
        )
        numbers = sum(count for text, count in below.items() if cells.is_number(text))
        words = {
            cells.word_key(text): count for text, count in below.items() if cells.is_word(text)
        }
        if not cells.is_word(top):
            like_data += [top] * cells.is_number(top)
        elif cells.word_key(top) in words:
            like_data.append(top)
        elif numbers > sum(words.values()) or min(words.values(), default=0) >= FEW_VALUES:
            like_name.append(top)
    # One rare word among many cells that fit their columns is still a reason to ask.
    if like_name and like_data:
        raise first.error(
            f"{quote(like_name[0])} looks like a column's name but {quote(like_data[0])} like data;"
            " say whether the file has a header"
        )
    return not like_data


def _positional_names(width: int, like: Layout | None) -> list[str]:
    """Names for a headerless table: the training file's, with or without its label column."""
    if like is None:
        return [f"column{at}" for at in range(1, width + 1)]
    every = like.columns or list(like.kinds)
    for names in (every, [name for name in every if name != like.target]):
        if len(names) == width:
            return names
    raise DataError(
        f"has no header and {width} columns, but the training data had {len(every)}; add a header"
    )


def _check_whole(body: list[Row], width: int) -> None:
    """Refuse a row of another width, and a last row that sums up the others."""
    for row in body:
        if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
            raise row.error(
                f"the row has {len(row.cells)} cells and the table {width} columns; "
                "complete or remove it, and quote cells that hold the separator"
            )
    first = body[-1].texts[0] if body else ""
    if first.lower() in SUMMARIES and sum(row.cells[0].strip() == first for row in body) == 1:
        raise body[-1].error(f"the row {quote(first)} sums up the others; remove it")
