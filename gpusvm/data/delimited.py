"""CSV and TSV: choosing the separator, at which the `csv` module splits."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator

from gpusvm.data.result import Data, DataError, Request
from gpusvm.data.rows import Row, find_columns
from gpusvm.data.table import table_data

#: In order of preference: "1,5;2,5" splits evenly at commas too, but the comma is then a decimal.
SEPARATORS = "\t;|,"


def read_delimited(lines: Iterable[str], sample: list[str], request: Request) -> Data:
    """Read a table from its lines, of which `sample` repeats the first."""
    separator = max(SEPARATORS, key=lambda separator: _evenness(sample, separator))
    separator = separator if _evenness(sample, separator) else ","
    columns, notes = find_columns(list(_split(lines, separator)), request)
    return table_data(columns, request, notes, separator)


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
