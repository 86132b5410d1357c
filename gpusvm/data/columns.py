"""What a column means. The table readers and `TableEncoder` both decide it here."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpusvm.data import cells
from gpusvm.data.result import DataError, Kind, quote

#: Text with more distinct values than this share names its rows; a few repeats do not change that.
UNIQUE_SHARE = 0.9
#: Fewer distinct values than this are a set of choices: 0, 1, 2, "3+", or a rarely filled flag.
FEW_VALUES = 8
#: "36 months" and "60 months" are choices. More values than this with one unit are measurements.
MOST_SIZES = 24
#: pandas' name for the index that it and R save unnamed, which gives away labels that are sorted.
SAVED_INDEX = "Unnamed: 0"


class Column:
    """One column of a table. Text is studied by its distinct values, so repeats cost nothing."""

    def __init__(self, name: str, values: pd.Series, place: Callable[[int], str]) -> None:
        self.name, self.values, self.place = name, values, place
        self.is_numeric = values.dtype.kind in "iuf"

    def error(self, cause: str, rows: np.ndarray) -> DataError:
        """An error at the first of the marked rows, with its cell in place of ``{}``."""
        row = int(rows.argmax())
        cell = quote(self.texts[self.codes[row]])
        return DataError(cause.format(cell), self.place(row), f"column {quote(self.name)}")

    @cached_property
    def _factors(self) -> tuple[np.ndarray, list[str]]:
        try:
            codes, distinct = pd.factorize(self.values)
        except TypeError:
            cause = "holds lists or records; drop it or spread it over columns"
            raise DataError(cause, f"column {quote(self.name)}") from None
        return codes, [cells.to_text(value) for value in distinct.tolist()] + [""]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `texts`; a null has −1."""
        return self._factors[0]

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells without their outer blanks, and last "" for nulls."""
        return [text.strip() for text in self._factors[1]]

    def original(self) -> list[str]:
        """Each row's text as it was written."""
        return np.array(self._factors[1], dtype=object)[self.codes].tolist()

    @cached_property
    def _plain(self) -> np.ndarray | None:
        return cells.plain_numbers(self.texts)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the column's own cells show it."""
        return None if self.is_numeric else cells.shown_decimal(self.texts)

    @cached_property
    def is_word(self) -> np.ndarray:
        """Which of `texts` are neither numbers nor missing."""
        if self._plain is not None:
            return np.zeros(len(self.texts), dtype=bool)
        return np.array([cells.is_word(text) for text in self.texts])

    def holds_numbers(self) -> bool:
        """Whether it is a column of numbers, in which a stray word is a mistake to report."""
        if self.is_numeric:
            return True
        if self._plain is not None:
            return any(self.texts)
        numbers = sum(map(cells.is_number, self.texts))
        return numbers > 0 and numbers >= FEW_VALUES * self.is_word.sum()

    def is_unique(self) -> bool:
        """Whether nearly every row has a value of its own."""
        return self.values.nunique() > UNIQUE_SHARE * len(self.values)

    def kind(self) -> Kind:
        """The reading that the cells suggest."""
        if isinstance(self.values.dtype, pd.CategoricalDtype):
            return "category"
        if self.holds_numbers():
            return "ignore" if self.name == SAVED_INDEX and self.is_unique() else "number"
        counts = self.words().value_counts().drop("", errors="ignore")
        many = len(counts) >= min(FEW_VALUES, len(self.values))
        unique = many and len(counts) > UNIQUE_SHARE * counts.sum()
        if len(counts) > MOST_SIZES and cells.share_a_unit(counts.index):
            return "number"  # Which refuses the unit, where categories would hide the order.
        return "ignore" if unique or counts.empty else "category"

    def numbers(self, decimal: str | None) -> np.ndarray:
        """The rows as floats, NaN where missing. `decimal` serves if the column shows none."""
        if self.is_numeric:
            numbers = self.values.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            numbers = self._parse(self.decimal or decimal)[self.codes]
        if np.isinf(numbers).any():
            cause = "{} is not a finite number like the others; correct it or leave it empty"
            raise self.error(cause + ", or declare the column categorical", np.isinf(numbers))
        return numbers

    def _parse(self, decimal: str | None) -> np.ndarray:
        if self._plain is not None and decimal != ",":
            return self._plain
        if decimal is None:
            unclear = np.array(["," in text and cells.is_number(text) for text in self.texts])
            if unclear.any():
                cause = "the comma in {} may mark decimals or thousands; set decimal to ',' or '.'"
                raise self.error(cause, unclear[self.codes])
        return np.array([cells.to_number(text, decimal or ".") for text in self.texts])

    def words(self, known: Iterable[str] = ()) -> pd.Categorical:
        """The rows as words, each in its known or else its commonest spelling; "" is missing."""
        counts = np.bincount(self.codes % len(self.texts), minlength=len(self.texts))
        keys = [cells.word_key(text) for text in self.texts]
        spelling = {cells.word_key(word): word for word in known} | {"": ""}
        for at in np.argsort(-counts, kind="stable"):
            spelling.setdefault(keys[at], self.texts[at])
        words = pd.Categorical([spelling[key] for key in keys])
        return words[self.codes].remove_unused_categories()


def columns_of(
    table: Any, place: Callable[[int], str] = lambda row: f"row {row + 1}"
) -> dict[str, Column]:
    """The columns of a pandas or polars frame, by name."""
    if not hasattr(table, "columns"):
        raise TypeError(f"expected a pandas or polars DataFrame, got {type(table).__name__}")
    names = [str(name).strip() for name in table.columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{count} columns are named {quote(name)}; give each its own name")
    series = (_as_pandas(table[label]) for label in table.columns)
    return {name: Column(name, values, place) for name, values in zip(names, series, strict=True)}


def _as_pandas(series: Any) -> pd.Series:
    if isinstance(series, pd.Series):
        return series
    # Polars' own to_pandas would need pyarrow.
    declared = str(series.dtype).startswith(("Categorical", "Enum"))
    return pd.Series(series.to_numpy(), dtype="category" if declared else None)


def match_columns(columns: dict[str, Column], wanted: Iterable[str]) -> dict[str, Column]:
    """The wanted columns, under the names by which they are wanted."""
    wanted = dict.fromkeys(wanted)
    spare = [name for name in columns if name not in wanted]
    found = {name: name if name in columns else cells.find_name(name, spare) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        near = difflib.get_close_matches(absent[0], spare)
        known = f"the nearest are {quote(near)}" if near else f"the columns are {quote([*columns])}"
        raise DataError(f"no column {quote(absent)[1:-1]}; {known}")
    return {name: columns[match] for name, match in found.items() if match is not None}


def table_decimal(columns: Iterable[Column]) -> str | None:
    """The decimal mark on which the columns agree, if they show one."""
    marks = {column.decimal for column in columns} - {None}
    return marks.pop() if len(marks) == 1 else None
