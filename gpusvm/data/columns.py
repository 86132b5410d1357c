"""What a column means. The table readers and `TableEncoder` both decide it here."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from gpusvm.data import cells, dates, units
from gpusvm.data.numerals import Notation, Numerals
from gpusvm.data.result import DataError, Kind, quote

#: Text with more distinct values than this share names its rows; a few repeats do not change that.
UNIQUE_SHARE = 0.9
#: Fewer distinct values than this are a set of choices: 0, 1, 2, "3+", or a rarely filled flag.
FEW_VALUES = 8
#: Distinct words that decide whether a column holds dates or amounts.
SAMPLE_WORDS = 500
#: pandas' name for the index that it and R save unnamed, which gives away labels that are sorted.
SAVED_INDEX = "Unnamed: 0"


class Column:
    """One column of a table. Text is studied by its distinct values, so repeats cost nothing."""

    def __init__(self, name: str, values: pd.Series, place: Callable[[int], str]) -> None:
        self.name, self.values, self.place = name, values, place
        self.is_numeric = values.dtype.kind in "iuf"
        #: Whether we wrote its numbers as text ourselves, from a workbook's cells.
        self.is_typed = False

    def error(self, cause: str, rows: np.ndarray) -> DataError:
        """An error at the first of the marked rows, with its cell in place of ``{}``."""
        row = int(rows.argmax())
        cause = cause.replace("{}", quote(self.texts[self.codes[row]]), 1)
        return DataError(cause, self.place(row), f"column {quote(self.name)}")

    def take(self, rows: np.ndarray) -> "Column":
        """The column with only these rows."""
        column = Column(self.name, self.values.iloc[rows], lambda row: self.place(rows[row]))
        column.is_typed = self.is_typed
        return column

    @cached_property
    def _factors(self) -> tuple[np.ndarray, list[str]]:
        try:
            codes, distinct = pd.factorize(self.values)
        except TypeError:
            cause = "holds lists or records; drop it or spread it over columns"
            raise DataError(cause, f"column {quote(self.name)}") from None
        return codes, [x if type(x) is str else cells.to_text(x) for x in distinct.tolist()] + [""]

    @property
    def codes(self) -> np.ndarray:
        """Each row's position in `texts`; a null has −1."""
        return self._factors[0]

    @cached_property
    def texts(self) -> list[str]:
        """The distinct cells without their outer blanks and quotes, and last "" for nulls."""
        written = self._factors[1]
        joined = "".join(written)
        marked = "'" in joined or '="' in joined
        marked = marked or (not joined.isascii() and cells.INVISIBLE.search(joined) is not None)
        return list(map(cells.trimmed if marked else str.strip, written))

    @cached_property
    def counts(self) -> np.ndarray:
        """The rows of each of `texts`."""
        return np.bincount(self.codes % len(self.texts), minlength=len(self.texts))

    def original(self) -> list[str]:
        """Each row's text as it was written."""
        return np.array(self._factors[1], dtype=object)[self.codes].tolist()

    def _where(self, test: Callable[[str], object]) -> np.ndarray:
        """Which of `texts` pass the test."""
        return np.fromiter(map(bool, map(test, self.texts)), bool, len(self.texts))

    @cached_property
    def _numerals(self) -> Numerals:
        def error(cause: str, texts: np.ndarray) -> DataError:
            return self.error(cause, texts[self.codes])

        return Numerals(self.texts, self.counts, self.is_typed, error)

    @cached_property
    def _sample(self) -> list[str]:
        return list(self._numerals.words)[:: len(self._numerals.words) // SAMPLE_WORDS + 1]

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is mostly numbers, among which a word is a mistake to report."""
        if self.is_numeric:
            return True
        distinct, words = self._numerals.is_number.sum(), self._numerals.words
        if not distinct or not words:
            return distinct > 0
        rows = self.counts[self._numerals.is_number].sum()
        answers = [word for word in words if not cells.may_be_formula_error(word)]
        if distinct >= FEW_VALUES * len(answers):
            return True
        if rows <= sum(words.values()):
            return False
        numbers = [self.texts[at] for at in np.flatnonzero(self._numerals.is_number)]
        if len(answers) < len(words) or any(re.search(r"[.,]\d*[1-9]", x) for x in numbers):
            return True
        # Beside a few whole numbers, "3+" is one more choice, and so is an equally common word.
        common = max(FEW_VALUES, rows / distinct / 2)
        return distinct > units.MOST_CHOICES or not all(
            words[word] >= common or (distinct < FEW_VALUES and re.search(r"\d", word))
            for word in words
        )

    @cached_property
    def holds_dates(self) -> bool:
        """Whether it is mostly dates."""
        if self.values.dtype.kind in "iufM":
            return self.values.dtype.kind == "M"
        if dates.are_written_as_numbers(self.texts):
            return True
        return (
            dates.are_dates(self._sample)
            and len(self._numerals.words) >= self._numerals.is_number.sum()
        )

    @cached_property
    def words_are(self) -> units.Verdict:
        """Whether its words are numbers with a unit."""
        words = self._numerals.words
        return units.judge(self._sample, len(words), sum(words.values()))

    def is_unique(self) -> bool:
        """Whether nearly every row has a value of its own."""
        return self.values.nunique() > UNIQUE_SHARE * len(self.values)

    def kind(self) -> Kind:
        """The reading that the cells suggest."""
        if isinstance(self.values.dtype, pd.CategoricalDtype):
            return "category"
        if self.holds_dates:
            return "ignore"
        if self.holds_numbers:
            return "ignore" if self.name == SAVED_INDEX and self.is_unique() else "number"
        if self.words_are == "unclear":
            cause = "{} may be an amount or a code; name the column in --numeric, --categorical"
            raise self.error(f"{cause} or --drop", self._where(units.split)[self.codes])
        if self.words_are == "amounts":
            return "number"
        counts = self.words().value_counts().drop("", errors="ignore")
        many = len(counts) >= min(FEW_VALUES, len(self.values))
        unique = many and len(counts) > UNIQUE_SHARE * counts.sum()
        return "ignore" if unique or counts.empty else "category"

    @property
    def unit(self) -> str:
        """The unit or currency of its numbers, or ""."""
        return "" if self.is_numeric else self._numerals.unit

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the column's own cells show it."""
        return None if self.is_numeric else self._numerals.decimal

    def rough_numbers(self, decimal: str | None) -> np.ndarray:
        """The rows as floats, whatever their units; NaN where missing and inf where odd."""
        if self.is_numeric:
            return self.values.to_numpy(dtype=np.float64, na_value=np.nan)
        return self._numerals.parse(decimal)[self.codes]

    def numbers(
        self, notation: Notation, unit: str | None = None, declared: bool = False
    ) -> np.ndarray:
        """The rows as floats, NaN where missing.

        `unit` is the one that they had in training. In a column that is `declared` to be numbers,
        any one unit will do, and a cell that is no number is missing.
        """
        if self.is_numeric:
            numbers = self.rough_numbers(None)
        else:
            numbers = self._numerals.read(notation, None if declared else unit)[self.codes]
        odd = np.isinf(numbers)
        if odd.any() and not declared:
            shown = quote([self.texts[at] for at in pd.unique(self.codes[odd])[:5]])
            others = f" ({odd.sum():,} odd cells: {shown})" if odd.sum() > 1 else ""
            in_training = ", or in --categorical or --drop" if unit is None else ""
            raise self.error(
                f"{{}} is not a finite number like the others{others}; correct it, or name the "
                f"column in --numeric to count such cells as missing{in_training}",
                odd,
            )
        return np.where(odd, np.nan, numbers)

    @cached_property
    def day_first(self) -> bool | None:
        """Whether its dates have the day before the month, if they show it."""
        orders = set() if self.values.dtype.kind == "M" else dates.shown_orders(self.texts)
        return orders.pop() if len(orders) == 1 else None

    def times(self, notation: Notation) -> np.ndarray:
        """The rows as datetime64 in UTC, NaT where missing."""
        if self.values.dtype.kind == "M":
            return self.values.to_numpy(dtype="datetime64[us]")
        day_first = notation.day_first if self.day_first is None else self.day_first
        if day_first is None and (unclear := self._where(dates.is_unclear)).any():
            cause = (
                "the order of day, month and year in {} is unclear; give --day-first, or "
                "--no-day-first if the month comes first, or write dates like 2024-01-31"
            )
            raise self.error(cause, unclear[self.codes])
        times = dates.to_times(self.texts, bool(day_first))
        odd = np.isnat(times) & self._where(lambda x: cells.is_word(x) or cells.is_number(x))
        if odd.any():
            cause = "{} cannot be read as a date; write it like 2024-01-31, or leave it empty"
            raise self.error(cause, odd[self.codes])
        return times[self.codes]

    def words(self, known: Iterable[str] = (), ignore_case: bool | None = None) -> pd.Categorical:
        """The rows as words, each in its known or else its commonest spelling; "" is missing.

        Case counts only in codes of one or two letters. By default it does not if they are the two
        letters of a flag (y, Y, n, N), or if no two `known` words differ in it alone.
        """
        keys = [cells.word_key(text) for text in self.texts]
        spelling = {cells.word_key(word): word for word in known} | {"": ""}
        if ignore_case is None and len(spelling) > 1:
            ignore_case = len(set(map(str.casefold, spelling))) == len(spelling)
        elif ignore_case is None:
            letters = set(map(str.casefold, keys)) - {""}
            ignore_case = len(letters) == 2 and all(len(letter) == 1 for letter in letters)
        if ignore_case:
            keys = [key.casefold() for key in keys]
            spelling = {key.casefold(): word for key, word in spelling.items()}
        for at in np.argsort(-self.counts, kind="stable"):
            spelling.setdefault(keys[at], self.texts[at])
        words = pd.Categorical([spelling[key] for key in keys])
        return words[self.codes].remove_unused_categories()


def agreed[T](shown: Iterable[T | None]) -> T | None:
    """The decimal mark or date order on which the columns agree, if they show one."""
    values = set(shown) - {None}
    return values.pop() if len(values) == 1 else None
