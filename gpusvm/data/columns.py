"""What a column means. The table readers and `TableEncoder` both decide it here."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusvm.data import cells, dates, units
from gpusvm.data.result import Dash, DataError, Kind, quote

#: Text with more distinct values than this share names its rows; a few repeats do not change that.
UNIQUE_SHARE = 0.9
#: Fewer distinct values than this are a set of choices: 0, 1, 2, "3+", or a rarely filled flag.
FEW_VALUES = 8
#: Distinct words that decide whether a column holds dates or amounts.
SAMPLE_WORDS = 500
#: pandas' name for the index that it and R save unnamed, which gives away labels that are sorted.
SAVED_INDEX = "Unnamed: 0"


class Notation(NamedTuple):
    """How a table writes what a single column may leave unclear. None means that nobody knows."""

    decimal: str | None = None
    dash: Dash | None = None
    day_first: bool | None = None
    #: Whether "1.200" could be 1200, as it can in a file whose separator is not the comma.
    points_may_group: bool = False


class Column:
    """One column of a table. Text is studied by its distinct values, so repeats cost nothing."""

    def __init__(self, name: str, values: pd.Series, place: Callable[[int], str]) -> None:
        self.name, self.values, self.place = name, values, place
        self.is_numeric = values.dtype.kind in "iuf"
        #: Whether we wrote its numbers as text ourselves, from a workbook's cells.
        self.is_typed = False
        self._parsed: dict[str, np.ndarray] = {}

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
        return list(map(cells.trimmed if "'" in joined or '="' in joined else str.strip, written))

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
    def _plain(self) -> np.ndarray | None:
        return cells.plain_numbers(self.texts)

    @cached_property
    def _is_number(self) -> np.ndarray:
        return self._where(cells.is_number) if self._plain is None else ~np.isnan(self._plain)

    @cached_property
    def _words(self) -> dict[str, int]:
        """The rows of each text that is neither a number nor missing."""
        words: dict[str, int] = {}
        others = np.flatnonzero(~self._is_number)
        for at, rows in zip(others.tolist(), self.counts[others].tolist(), strict=True):
            if not cells.lacks_a_number(text := self.texts[at]):
                words[text] = words.get(text, 0) + rows
        return words

    @cached_property
    def _sample(self) -> list[str]:
        return list(self._words)[:: len(self._words) // SAMPLE_WORDS + 1]

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is mostly numbers, among which a word is a mistake to report."""
        if self.is_numeric:
            return True
        distinct, words = self._is_number.sum(), self._words
        if not distinct or not words:
            return distinct > 0
        rows = self.counts[self._is_number].sum()
        answers = [word for word in words if not cells.FORMULA_ERROR.fullmatch(word)]
        if distinct >= FEW_VALUES * len(answers):
            return True
        if rows <= sum(words.values()):
            return False
        numbers = [self.texts[at] for at in np.flatnonzero(self._is_number)]
        if len(answers) < len(words) or any(re.search(r"[.,]\d*[1-9]", x) for x in numbers):
            return True
        # Beside a few whole numbers, "3+" is a choice like them, and so is a word as common as they.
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
        found = sum(map(dates.is_date, self._sample))
        return 2 * found > len(self._sample) and len(self._words) >= self._is_number.sum()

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
        verdict = units.judge(self._sample, len(self._words), sum(self._words.values()))
        if verdict == "unclear":
            cause = "{} may be an amount or a code; name the column in --numeric, --categorical"
            raise self.error(f"{cause} or --drop", self._where(units.split)[self.codes])
        if verdict == "amounts":
            return "number"
        counts = self.words().value_counts().drop("", errors="ignore")
        many = len(counts) >= min(FEW_VALUES, len(self.values))
        unique = many and len(counts) > UNIQUE_SHARE * counts.sum()
        return "ignore" if unique or counts.empty else "category"

    @cached_property
    def _amounts(self) -> tuple[list[str], list[str]]:
        """`texts` without the words beside their numbers, and each one's unit."""
        numbers, found = self.texts.copy(), [""] * len(self.texts)
        if self._plain is None and (self._words or units.SIGN.search("".join(self.texts))):
            for at, text in enumerate(self.texts):
                if text in self._words and (amount := units.split(text)):
                    numbers[at], found[at] = amount.number, amount.unit
                elif self._is_number[at] and (sign := units.SIGN.search(text)):
                    found[at] = sign[0]
        return numbers, found

    @cached_property
    def unit(self) -> str:
        """The commonest currency sign or "%", or the word beside most numbers, or else ""."""
        if self.is_numeric or not any(self._amounts[1]):
            return ""
        rows = pd.Series(self.counts).groupby(np.array(self._amounts[1])).sum().drop("")
        unit = str(rows.idxmax())
        usual = rows.sum() > self.counts[self._is_number].sum()
        return unit if usual or units.SIGN.fullmatch(unit) else ""

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the column's own cells show it."""
        return None if self.is_numeric or self.is_typed else cells.shown_decimal(self._amounts[0])

    def rough_numbers(self, decimal: str | None) -> np.ndarray:
        """The rows as floats, whatever their units; NaN where missing and inf where odd."""
        if self.is_numeric:
            return self.values.to_numpy(dtype=np.float64, na_value=np.nan)
        return self._parse(decimal)[self.codes]

    def _parse(self, decimal: str | None) -> np.ndarray:
        mark = "." if self.is_typed else self.decimal or decimal or "."
        if self._plain is not None and mark == ".":
            return self._plain
        if mark not in self._parsed:
            self._parsed[mark] = np.array([cells.to_number(x, mark) for x in self._amounts[0]])
        return self._parsed[mark]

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
            if not (self.decimal or notation.decimal or self.is_typed):
                self._check_marks(notation.points_may_group)
            if unit is not None and not declared:
                self._check_unit(unit)
            values = self._parse(notation.decimal)
            if self._plain is None:
                values = self._read_dashes(self._in_one_unit(values), notation.dash)
            numbers = values[self.codes]
        odd = np.isinf(numbers)
        if odd.any() and not declared:
            shown = quote([self.texts[at] for at in pd.unique(self.codes[odd])[:5]])
            others = f" ({odd.sum():,} odd cells: {shown})" if odd.sum() > 1 else ""
            raise self.error(
                f"{{}} is not a finite number like the others{others}; correct it, or name the "
                "column in --numeric to count such cells as missing, or in --categorical or --drop",
                odd,
            )
        return np.where(odd, np.nan, numbers)

    def _check_marks(self, points_may_group: bool) -> None:
        """Refuse a number with a mark, in a column where none shows what the marks mean."""
        numbers = self._amounts[0]
        joined = " ".join(numbers)
        # What writes 1.2 as 1.200 would not write 950 without a point.
        padded = re.search(r"\.\d\d0", joined) and any(
            re.fullmatch(r"\D*[1-9]\d*\D*", text) for text in numbers
        )
        for mark, name in ((",", "comma"), (".", "point")):
            if mark in joined and (mark == "," or points_may_group or padded):
                unclear = np.array([mark in text and cells.is_number(text) for text in numbers])
                if unclear.any():
                    cause = f"the {name} in {{}} may mark decimals or thousands"
                    raise self.error(f"{cause}; set --decimal to ',' or '.'", unclear[self.codes])

    def _check_unit(self, expected: str) -> None:
        # A sign before plain numbers is a matter of the cells' format.
        harmless = not self.unit or (not expected and units.SIGN.fullmatch(self.unit))
        if not harmless and units.key(self.unit) != units.key(expected):
            before = f"were in {quote(expected)}" if expected else "had no unit"
            raise self.error(
                f"{{}} is in {quote(self.unit)}, and the training data's numbers {before}; "
                "convert them, or name the column in --numeric if the unit is the same",
                (np.array(self._amounts[1]) == self.unit)[self.codes],
            )

    def _in_one_unit(self, values: np.ndarray) -> np.ndarray:
        """The values, with inf for those that are not in the column's unit."""
        if not any(self._amounts[1]):
            return values
        found = np.array([units.key(unit) for unit in self._amounts[1]])
        # Beside "$5" a bare 7 is in dollars. Beside "1.2k" it is not in thousands, and beside "5%"
        # it is a share only if it is at most 1.
        largest_bare = 1 if self.unit == "%" else np.inf if units.SIGN.search(self.unit) else 0
        bare = (found == "") & ~(np.abs(values) > largest_bare)
        return np.where(bare | (found == units.key(self.unit)), values, np.inf)

    def _read_dashes(self, values: np.ndarray, dash: Dash | None) -> np.ndarray:
        dashes = np.isinf(values)
        dashes[dashes] = [bool(cells.DASH.fullmatch(self.texts[x])) for x in np.flatnonzero(dashes)]
        if dashes.any() and dash is None:
            cause = "{} may mean zero or a missing number; set --dash to zero or missing"
            raise self.error(cause, dashes[self.codes])
        return np.where(dashes, 0.0 if dash == "zero" else np.nan, values)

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
