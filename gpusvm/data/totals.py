"""Rows that sum up a table's other rows, known by their values."""

import numpy as np

from gpusvm.data import cells
from gpusvm.data.columns import Column, agreed
from gpusvm.data.result import DataError, Request, quote

#: Rows at a table's end that may be summaries: a sum, a mean and one more.
LAST_ROWS = 3
#: With this many terms, a number is not their sum by chance.
MANY_TERMS = 8
#: Names that mark a summary even where its numbers no longer add up.
NAMES = {"total", "totals", "grand total", "sum"}


def without_totals(
    columns: dict[str, Column], request: Request, notes: list[str]
) -> dict[str, Column]:
    """The table without its rows of sums or means, which are refused unless `request` says more."""
    if request.totals == "keep":
        return columns
    first = next(iter(columns.values()))
    count = len(first.values)
    decimal = request.decimal or agreed(x.decimal for x in columns.values() if x.holds_numbers)
    numbers = {x: x.rough_numbers(decimal) for x in columns.values() if x.holds_numbers}
    found: dict[int, str] = {}
    end = count
    for row in [*range(max(count - LAST_ROWS, 1), count), 0]:
        # What follows one summary is compared with the same rows as that one.
        others = slice(0, min(row, end)) if row else slice(1, end)
        if cause := _summarises(row, others, list(columns.values()), numbers, end < row):
            found[row], end = cause, min(row, end)
    if not found:
        return columns
    if request.totals is None:
        row, cause = next(iter(found.items()))
        raise DataError(f"{cause}; remove it, or set --totals to skip or keep", first.place(row))
    notes += [f"{first.place(row)} is skipped: {cause}" for row, cause in found.items()]
    rows = np.delete(np.arange(count), list(found))
    return {name: column.take(rows) for name, column in columns.items()}


def _summarises(
    row: int,
    others: slice,
    columns: list[Column],
    numbers: dict[Column, np.ndarray],
    follows_one: bool,
) -> str | None:
    """Why the row is a summary of the others, if it is one."""
    if row and str(columns[0].values.iloc[row]).strip().lower() in NAMES:
        first = columns[0]
        if first.counts[first.codes[row]] == 1:
            return f"the row {quote(first.texts[first.codes[row]])} sums up the others"
    sums, means, filled, terms = [], [], 0, 0
    for column, values in numbers.items():
        value, above = values[row], values[others]
        if not np.isfinite(value) or value == 0:
            continue
        above = above[np.isfinite(above)]
        filled, nonzero = filled + 1, np.count_nonzero(above)
        if nonzero < 2:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            total, step = above.sum(), _last_digit(value)
            # A sheet adds its cells before they are rounded for display.
            rounding = min(step * np.sqrt(nonzero), abs(value) / 1000) + 1e-9 * abs(value)
            if abs(value - total) <= rounding and not (above == value).any():
                sums.append(column.name)
                # Among numbers of both signs, a sum that is no larger than its terms may be chance.
                largest = abs(value) > np.abs(above).max()
                terms += int(nonzero) if largest else min(int(nonzero), MANY_TERMS // 2)
            elif abs(value - total / above.size) <= step / 2 < above.std() / 20:
                means.append(column.name)
    if not sums and len(means) < 2:
        return None
    marked = follows_one or any(_stands_out(column, row, column in numbers) for column in columns)
    if sums and (marked or 4 * (len(sums) + len(means)) >= filled):
        # The less else sets the row apart, the more terms it takes to rule out chance.
        wide = 4 * len(sums) < filled
        if terms >= MANY_TERMS * (2 if wide else 1) or (marked and len(sums) == filled):
            return f"the row sums up the others in {quote(sums)}"
    if marked and len(means) == filled:
        return f"the row is the mean of the others in {quote(means)}"
    return None


def _last_digit(value: float) -> float:
    """The worth of the number's last decimal, or 1 if it is whole."""
    return 10.0 ** -len(np.format_float_positional(value, 12).partition(".")[2].rstrip("0"))


def _stands_out(column: Column, row: int, of_numbers: bool) -> bool:
    """Whether the cell is a gap in a full column, a word among numbers, or a word's only row."""
    text, rows = column.texts[column.codes[row]], column.counts[column.codes[row]]
    if not text:
        return rows <= LAST_ROWS
    if of_numbers:
        return cells.is_word(text)
    only_rows = np.count_nonzero(column.counts == 1)
    return bool(rows == 1 and only_rows <= min(LAST_ROWS, len(column.values) / 4))
