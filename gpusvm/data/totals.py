"""Rows that sum up a table's other rows, known by their values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpusvm.data import cells
from gpusvm.data.columns import Column, agreed
from gpusvm.data.result import DataError, Request, quote
from gpusvm.data.subtotals import find_subtotals

#: Rows at a table's end that may be summaries: the sum, mean, median, minimum and maximum.
LAST_ROWS = 5
#: What a row may hold of the others, beside their sum.
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}
#: With this many terms, a number is not their sum by chance.
MANY_TERMS = 8
#: Names that mark a summary even where its numbers no longer add up.
NAMES = {"total", "totals", "grand total", "sum"}


def without_totals(
    columns: dict[str, Column], request: Request, notes: list[str]
) -> dict[str, Column]:
    """The table without its summary rows, which are refused unless `request` says more."""
    if request.totals == "keep":
        return columns
    first = next(iter(columns.values()))
    count = len(first.values)
    decimal = request.decimal or agreed(x.decimal for x in columns.values() if x.holds_numbers)
    numbers = {x: x.rough_numbers(decimal) for x in columns.values() if x.holds_numbers}
    subtotals, names = find_subtotals({x.name: values for x, values in numbers.items()})
    found = dict.fromkeys(subtotals, f"the row sums up a group of rows in {quote(names)}")
    details, end = np.delete(np.arange(count), subtotals), count
    for row in [*range(max(count - LAST_ROWS, 1), count), 0, *_halves(numbers, details)]:
        if row in found:
            continue
        # What follows one summary is compared with the same rows as that one.
        is_last = row >= max(count - LAST_ROWS, 1)
        others = details[(details < (min(row, end) if is_last else end)) & (details != row)]
        if cause := _summarises(row, others, list(columns.values()), numbers, end < row):
            found[row], end = cause, min(row, end) if is_last else end
    if not found:
        return columns
    if request.totals is None:
        row, cause = next(iter(found.items()))
        raise DataError(f"{cause}; remove it, or set --totals to skip or keep", first.place(row))
    notes += [f"{first.place(row)} is skipped: {cause}" for row, cause in found.items()]
    rows = np.delete(np.arange(count), list(found))
    return {name: column.take(rows) for name, column in columns.items()}


def _halves(numbers: dict[Column, np.ndarray], rows: np.ndarray) -> list[int]:
    """The rows that hold half of a column's sum, as a total does wherever sorting has put it."""
    halves = set()
    for values in numbers.values():
        values = np.nan_to_num(values[rows], posinf=0, neginf=0)
        at = np.abs(values).argmax()
        with np.errstate(all="ignore"):
            is_half = abs(values.sum() / values[at] - 2) < 0.001
        if is_half and np.count_nonzero(values) > MANY_TERMS:
            halves.add(int(rows[at]))
    return sorted(halves)


def _summarises(
    row: int,
    others: np.ndarray,
    columns: list[Column],
    numbers: dict[Column, np.ndarray],
    follows_one: bool,
) -> str | None:
    """Why the row is a summary of the others, if it is one."""
    if row and str(columns[0].values.iloc[row]).strip().lower() in NAMES:
        first = columns[0]
        if first.counts[first.codes[row]] == 1:
            return f"the row {quote(first.texts[first.codes[row]])} sums up the others"
    # A typed column holds no word, and finding its distinct values would be slow.
    marked = follows_one or any(
        np.isnan(numbers[x][row]) and np.isnan(numbers[x]).sum() <= LAST_ROWS
        if x.is_numeric
        else _stands_out(x, row, x in numbers)
        for x in columns
    )
    sums, precise, filled, terms = [], set(), 0, 0
    matching: dict[str, list[str]] = {name: [] for name in STATISTICS}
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
            else:
                # Among a few whole numbers, any row may equal the mean or the maximum.
                precise |= {column.name} if step / 2 < above.std() / 20 else set()
                for name in STATISTICS if marked else ["mean"]:
                    if abs(value - STATISTICS[name](above)) <= step / 2:
                        matching[name].append(column.name)
    means = precise.intersection(matching["mean"])
    if sums and (marked or 4 * (len(sums) + len(means)) >= filled):
        # The less else sets the row apart, the more terms it takes to rule out chance.
        wide = 4 * len(sums) < filled
        if terms >= MANY_TERMS * (2 if wide else 1) or (marked and len(sums) == filled):
            return f"the row sums up the others in {quote(sums)}"
    for name, matches in matching.items():
        if marked and len(matches) == filled > 0 and (follows_one or len(precise) > 1):
            return f"the row is the {name} of the others in {quote(matches)}"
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
