"""How one column becomes features, and how its later cells compare with those of training."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gpusvm.data.columns import Column
from gpusvm.data.drift import Drift, beyond_chance
from gpusvm.data.numerals import Notation
from gpusvm.data.result import quote

#: A step stored without its range is taken to have spanned this many deviations on each side.
ASSUMED_DEVIATIONS = 5
EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True)
class Numbers:
    """A column that becomes one standardised feature.

    Training's values ran from `low` to `high`, 99% of those that were not 0 were at least `small`
    in size, and a share `empty` of the cells had none; `whole` says that none had decimals.
    Format 1 of the model file lacks these.
    """

    median: float
    mean: float
    scale: float
    low: float | None = None
    high: float | None = None
    small: float = 0.0
    empty: float = 0.5
    unit: str = ""
    whole: bool = False

    def __post_init__(self) -> None:
        values = self.median, self.mean, self.scale, *self.range, self.small, self.empty
        if not all(map(math.isfinite, values)) or self.scale <= 0:
            raise ValueError(f"cannot standardise with {self}; rescale the column")

    @classmethod
    def fit(cls, column: Column, notation: Notation) -> Self | None:
        """The step, unless the column is empty."""
        values = cls._read(column, notation, None)
        given = values[~np.isnan(values)]
        if not given.size:
            return None
        median, low, high = float(np.median(given)), float(given.min()), float(given.max())
        filled = np.where(np.isnan(values), median, values)
        # A constant's computed deviation is rounding error, which must not be blown up to 1.
        mean, scale = float(filled.mean()), float(filled.std()) if low < high else 1.0
        sizes = np.abs(given[given != 0])
        small = float(np.quantile(sizes, 0.01, method="lower")) if sizes.size else 0.0
        empty, whole = 1 - given.size / values.size, not (given % 1).any()
        return cls(median, mean, scale, low, high, small, empty, column.unit, whole)

    @staticmethod
    def _read(column: Column, notation: Notation, unit: str | None) -> np.ndarray:
        return column.numbers(notation, unit)

    @property
    def range(self) -> tuple[float, float]:
        if self.low is None or self.high is None:
            reach = ASSUMED_DEVIATIONS * self.scale
            return self.mean - reach, self.mean + reach
        return self.low, self.high

    def names(self, name: str) -> list[str]:
        return [name]

    def encode(self, column: Column, notation: Notation) -> tuple[Any, Any]:
        """Each row's feature, counted from the column's first, and its value."""
        values = self._read(column, notation, self.unit)
        return 0, (np.where(np.isnan(values), self.median, values) - self.mean) / self.scale

    def compare(self, column: Column, notation: Notation) -> Drift:
        """The cells that are empty, and those that are far from training's values."""
        values = self._read(column, notation, self.unit)
        given, (low, high) = values[~np.isnan(values)], self.range
        empty, nonzero = values.size - given.size, given != 0
        far = (given < low - self.scale) | (given > high + self.scale)
        # In a larger unit, values shrink towards 0, which is often within a deviation of the range.
        if self.small > self.scale / 20:
            far |= (np.abs(given) < self.small / 10) & (nonzero | (low > 0))
        tiny = nonzero & (np.abs(given) < self.small)
        shrunk = beyond_chance(tiny.sum(), nonzero.sum(), least_share=0.5)
        far |= tiny & shrunk
        # Some exports write 0 where they have no value.
        zeroed = not low <= 0 <= high and beyond_chance((~nonzero).sum(), given.size)
        far |= ~nonzero & zeroed
        # Months given as years stay within the range, but gather near 0 and gain decimals.
        low_rows = (np.abs(given) < abs(self.median) / 2).sum()
        all_low = low_rows == given.size and beyond_chance(low_rows, given.size, 0.5)
        shrunk |= all_low and self.whole and bool(np.mean(given % 1 != 0) > 0.5)
        cause = None
        if beyond_chance(empty, values.size, self.empty):
            cause = "is empty"
        elif zeroed:
            cause = "is filled with 0, which training never had"
        elif shrunk or beyond_chance(far.sum(), (nonzero | far).sum(), least_share=0.5):
            cause = (
                f"may be in other units: its median is {np.median(given):.4g}, "
                f"and training's was {self.median:.4g}"
            )
        return Drift(values.size, empty, int(far.sum()), {}, cause, bool(all_low))

    def __str__(self) -> str:
        spread = f"mean {self.mean:.4g}, deviation {self.scale:.4g}"
        return f"number ({spread}; an empty cell counts as {self.median:.4g})"


class Times(Numbers):
    """A column of dates that becomes one feature: the days since 1970, standardised."""

    @staticmethod
    def _read(column: Column, notation: Notation, unit: str | None) -> np.ndarray:
        return (column.times(notation) - EPOCH) / np.timedelta64(1, "D")

    def compare(self, column: Column, notation: Notation) -> Drift:
        """As for numbers, but later dates are expected, however many there are."""
        drift = super().compare(column, notation)
        return (
            drift
            if beyond_chance(drift.empty, drift.rows, self.empty)
            else drift._replace(cause=None)
        )

    def __str__(self) -> str:
        days = (EPOCH + np.timedelta64(math.floor(x), "D") for x in (*self.range, self.median))
        return "time ({} to {}; an empty cell counts as {})".format(*days)


@dataclass(frozen=True)
class Categories:
    """A column that becomes one feature for each of its words, where "" is a missing one.

    In training, a share `empty` of the rows had no word, and a share `rare` one of their own.
    The latter estimates how often a new row has a new word (Good, 1953).
    """

    words: list[str]
    empty: float = 0.5
    rare: float = 0.5

    def __post_init__(self) -> None:
        if not self.words or self.words != sorted(set(map(str, self.words))):
            raise ValueError(f"categories must be distinct, sorted text, not {quote(self.words)}")

    @classmethod
    def fit(cls, column: Column, notation: Notation) -> Self | None:
        """The step, unless the column has no rows."""
        settled = isinstance(column.values.dtype, pd.CategoricalDtype)
        counts = column.words(ignore_case=False if settled else None).value_counts()
        if not (rows := len(column.values)):
            return None
        empty, rare = float(counts.get("", 0) / rows), float((counts == 1).sum() / rows)
        return cls(sorted(counts.index), empty, rare)

    def names(self, name: str) -> list[str]:
        return [f"{name}={word}" for word in self.words]

    def encode(self, column: Column, notation: Notation) -> tuple[Any, Any]:
        """Each row's feature and its value, which is 0 for a word that training never saw."""
        words = column.words(self.words)
        at = pd.Index(self.words).get_indexer(words.categories)[words.codes]
        return np.maximum(at, 0), at >= 0

    def compare(self, column: Column, notation: Notation) -> Drift:
        """The cells that are empty, and the words that training lacked."""
        counts, rows = column.words(self.words).value_counts(), len(column.values)
        unseen = counts.drop(self.words, errors="ignore").sort_values(
            ascending=False, kind="stable"
        )
        empty, new = int(counts.get("", 0)), unseen.drop("", errors="ignore")
        cause = None
        if beyond_chance(empty, rows, self.empty if "" in self.words else 0):
            cause = "is empty"
        elif beyond_chance(new.sum(), rows - empty, self.rare):
            cause = f"is spelled otherwise: it has {quote(list(new.index))}, "
            cause += f"and training had {quote(self.words)}"
        return Drift(rows, empty if "" in self.words else 0, 0, unseen.to_dict(), cause)

    def __str__(self) -> str:
        return f"{len(self.words)} categories {quote(self.words)}"
