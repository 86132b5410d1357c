"""Finding the table among the rows of a text file or a sheet."""

from collections import Counter
from itertools import takewhile
from typing import NamedTuple

import pandas as pd

from gpusvm.data import cells
from gpusvm.data.columns import FEW_VALUES, SAVED_INDEX, Column
from gpusvm.data.frames import columns_of
from gpusvm.data.result import DataError, Layout, OtherColumnsError, Request, quote

#: Rows compared with the first to tell whether it is a header.
SAMPLE_ROWS = 1000


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def texts(self) -> list[str]:
        return [cells.trimmed(cell) for cell in self.cells]

    def error(self, cause: str) -> DataError:
        return DataError(cause, f"line {self.line}")


def find_columns(rows: list[Row], request: Request) -> tuple[dict[str, Column], list[str]]:
    """The table's columns, and notes on every row that is skipped."""
    filled = [row for row in rows if any(map(str.strip, row.cells))]
    if not filled:
        raise DataError("holds no rows")
    titles, header, body = _find_table(filled, request)
    if not body:
        raise DataError("holds a header but no rows")
    notes = [f"line {row.line} is a title and is skipped: {quote(row.texts[0])}" for row in titles]
    width = len(header.cells) if header else _usual_width(body)
    # In a table of one column an empty line is an empty cell, which deserves its prediction.
    start, end = header.line + 1 if header and width == 1 else body[0].line, body[-1].line
    inside = [row for row in rows if start <= row.line <= end]
    if width == 1:
        body = [Row(row.line, row.cells or [""]) for row in inside]
    elif len(inside) > len(body):
        empty = [row.line for row in inside if not any(row.texts)]
        notes.append(f"empty rows skipped: {len(inside) - len(body)}, at lines {quote(empty)}")
    if header and not any(map(cells.is_word, header.texts)):
        notes.append(f"line {header.line} is taken as the header: {quote(header.texts)}")
    elif header and (repeats := [row.line for row in body if row.cells == header.cells]):
        body = [row for row in body if row.cells != header.cells]
        notes.append(f"repeats of the header skipped: {len(repeats)}, at lines {quote(repeats)}")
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
    return columns_of(frame, lambda at: f"line {body[at].line}"), notes


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows[:SAMPLE_ROWS])
    return max(widths, key=lambda width: (widths[width], width))


def _find_table(rows: list[Row], request: Request) -> tuple[list[Row], Row | None, list[Row]]:
    """The titles, the header and the body."""
    width = _usual_width(rows)
    known = [*request.like.columns, *request.like.kinds] if request.like else []
    known += [request.target or "", *request.drop, *request.keep, *request.categorical]
    known += [*request.numeric, *request.time, request.weight or ""]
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
    # A column may be named like one of its values, as with y above y and n.
    if len(like_name) >= len(like_data) > 0 and not any(map(cells.is_number, first.texts)):
        return True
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
    raise OtherColumnsError(
        f"has no header and {width} columns, but the training data had {len(every)}; add a header"
    )


def _check_whole(body: list[Row], width: int) -> None:
    """Refuse a row of another width."""
    for row in body:
        if len(row.cells) < width or any(map(str.strip, row.cells[width:])):
            raise row.error(
                f"the row has {len(row.cells)} cells and the table {width} columns; "
                "complete or remove it, and quote cells that hold the separator"
            )
