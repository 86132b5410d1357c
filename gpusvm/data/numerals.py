"""A column's text as numbers: its decimal mark, its unit and its dashes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpusvm.data import cells, units
from gpusvm.data.result import Dash, DataError, quote


class Notation(NamedTuple):
    """How a table writes what a single column may leave unclear. None means that nobody knows."""

    decimal: str | None = None
    dash: Dash | None = None
    day_first: bool | None = None
    #: Whether "1.200" could be 1200, as it can in a file whose separator is not the comma.
    points_may_group: bool = False


@dataclass
class Numerals:
    """A column's distinct `texts`, which fill `counts` rows each.

    `error` makes an error of a cause and the texts at fault. If `is_typed`, the numbers were not
    text in the file, so their decimal mark is the point and says nothing of other columns.
    """

    texts: list[str]
    counts: np.ndarray
    is_typed: bool
    error: Callable[[str, np.ndarray], DataError]
    _parsed: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def _plain(self) -> np.ndarray | None:
        return cells.plain_numbers(self.texts)

    @cached_property
    def is_number(self) -> np.ndarray:
        """Which of `texts` are numbers under either decimal mark."""
        if self._plain is not None:
            return ~np.isnan(self._plain)
        return np.fromiter(map(cells.is_number, self.texts), bool, len(self.texts))

    @cached_property
    def words(self) -> dict[str, int]:
        """The rows of each text that is neither a number nor missing."""
        words: dict[str, int] = {}
        others = np.flatnonzero(~self.is_number)
        for at, rows in zip(others.tolist(), self.counts[others].tolist(), strict=True):
            if not cells.lacks_a_number(text := self.texts[at]):
                words[text] = words.get(text, 0) + rows
        return words

    @cached_property
    def _amounts(self) -> tuple[list[str], list[str]]:
        """`texts` without the words beside their numbers, and each one's unit."""
        numbers, found = self.texts.copy(), [""] * len(self.texts)
        if self._plain is None and (self.words or units.SIGN.search("".join(self.texts))):
            for at, text in enumerate(self.texts):
                if text in self.words and (amount := units.split(text)):
                    numbers[at], found[at] = amount.number, amount.unit
                elif self.is_number[at] and (sign := units.SIGN.search(text)):
                    found[at] = sign[0]
        return numbers, found

    @cached_property
    def unit(self) -> str:
        """The commonest currency sign or "%", or the word beside most numbers, or else ""."""
        if not any(self._amounts[1]):
            return ""
        rows = pd.Series(self.counts).groupby(np.array(self._amounts[1])).sum().drop("")
        unit = str(rows.idxmax())
        usual = rows.sum() > self.counts[self.is_number].sum()
        return unit if usual or units.SIGN.fullmatch(unit) else ""

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the column's own cells show it."""
        return None if self.is_typed else cells.shown_decimal(self._amounts[0])

    def parse(self, decimal: str | None) -> np.ndarray:
        """Each text's value, whatever its unit: NaN if it is missing, and inf if it is odd."""
        mark = "." if self.is_typed else self.decimal or decimal or "."
        if self._plain is not None and mark == ".":
            return self._plain
        if mark not in self._parsed:
            self._parsed[mark] = np.array([cells.to_number(x, mark) for x in self._amounts[0]])
        return self._parsed[mark]

    def read(self, notation: Notation, unit: str | None) -> np.ndarray:
        """`parse`, after refusing what is unclear and numbers that are not in the given `unit`."""
        if not (self.decimal or notation.decimal or self.is_typed):
            self._check_marks(notation.points_may_group)
        if unit is not None:
            self._check_unit(unit)
        values = self.parse(notation.decimal)
        if self._plain is not None:
            return values
        return self._read_dashes(self._in_one_unit(values), notation.dash)

    def _check_marks(self, points_may_group: bool) -> None:
        """Refuse a number with a mark, in a column where none shows what the marks mean."""
        numbers = self._amounts[0]
        joined = " ".join(numbers)
        # A program that writes 1.2 as 1.200 would not write 950 without a point.
        padded = re.search(r"\.\d\d0", joined) and any(
            re.fullmatch(r"\D*[1-9]\d*\D*", text) for text in numbers
        )
        for mark, name in ((",", "comma"), (".", "point")):
            if mark in joined and (mark == "," or points_may_group or padded):
                unclear = np.array([mark in text and cells.is_number(text) for text in numbers])
                if unclear.any():
                    cause = f"the {name} in {{}} may mark decimals or thousands"
                    raise self.error(f"{cause}; set --decimal to ',' or '.'", unclear)

    def _check_unit(self, expected: str) -> None:
        # A sign before plain numbers is a matter of the cells' format.
        harmless = not self.unit or (not expected and units.SIGN.fullmatch(self.unit))
        if not harmless and units.key(self.unit) != units.key(expected):
            before = f"were in {quote(expected)}" if expected else "had no unit"
            raise self.error(
                f"{{}} is in {quote(self.unit)}, and the training data's numbers {before}; "
                "convert them, or name the column in --numeric if the unit is the same",
                np.array(self._amounts[1]) == self.unit,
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
            raise self.error(cause, dashes)
        return np.where(dashes, 0.0 if dash == "zero" else np.nan, values)
