"""Dates: known by their shape in any language, and read by pandas."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gpusvm.data import cells

_DAY, _MONTH, _YEAR = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0?[1-9]|1[0-2])", r"(?:1[6-9]|2\d|99)\d\d"
_ANY_YEAR, _NTH_DAY = rf"(?:{_YEAR}|\d\d)", rf"{_DAY}(?:st|nd|rd|th|er|\.)?"
_NAME = r"(?:(?:de|of) )?[^\W\d]{3,10}[.,]*(?: de)?"
_ENGLISH_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ber|ary)|ch|il|e|y|ust|t)?"
)
_WEEKDAY = r"(?:[^\W\d]{2,12}[.,]* )??"
#: A full stop or a short word for "year" may end a date, and one for "at" may lead to its time.
_END = r"\.?(?: ?[^\W\d]\.)?(?:,? [^\W\d]{1,3}\.?(?= \d))?"
_CLOCK = r"(?:(?:T|,? +|:)\d\d?[:.]\d\d.{0,30})?"
#: The only shape in which the day and the month can change places.
_YEAR_LAST = re.compile(
    rf"(?!(?:\d\.\d\d?|\d\d\.\d)\.(?:0\d|1[0-4])$)"  # 1.2.10 is a version.
    rf"(?:{_WEEKDAY}(?=\S+\d{{4}}))?"
    rf"({_DAY})([-/.]) ?({_DAY})\2 ?({_ANY_YEAR}){_END}({_CLOCK})"
)
_OTHER_SHAPES = re.compile(
    rf"{_WEEKDAY}(?:"
    rf"{_YEAR}[-/.年년] ?(?:{_MONTH}|{_NAME})[-/.月월] ?{_DAY}[.日일]?"
    rf"|{_NTH_DAY}[- /]?{_NAME}(?:[-/]{_ANY_YEAR}| {_YEAR})"
    rf"|{_NTH_DAY} ?{_ENGLISH_MONTH},? ?{_ANY_YEAR}"
    rf"|{_NAME}[- ]{_NTH_DAY}(?: \d\d:\d\d:\d\d(?: \S+)?)?,?[- ]{_YEAR}"
    rf"|{_ENGLISH_MONTH}\.? {_NTH_DAY}, \d\d"
    rf"){_END}{_CLOCK}|{_YEAR}-W[0-5]\d|[KC]?W ?[0-5]?\d[-/ ]{_YEAR}"
    rf"|{_YEAR}(?:[- /]{_ENGLISH_MONTH}|M{_MONTH}|[年년] ?{_MONTH}[月월])|Q[1-4][- ]'?\d\d"
    rf"|{_ENGLISH_MONTH}\.?[- /]'?{_ANY_YEAR}|{_DAY}[- ]{_ENGLISH_MONTH}"
    rf"|{_YEAR}[-/](?:0[1-9]|1[0-2])|{_MONTH}[-/]{_YEAR}|{_YEAR}[- ]?Q[1-4]|Q[1-4][- /]{_YEAR}",
    re.IGNORECASE,
)

#: These are also numbers, 20240131 and 01.2024, so they are dates only if a whole column fits.
_DIGITS_ONLY = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])")
_MONTH_POINT_YEAR = re.compile(r"(0[1-9]|1[0-2])\.((?:19|20)\d\d)")
#: A word beside a year may be a month in another language, or a car.
_WORD_AND_YEAR = re.compile(
    rf"(?:{_NTH_DAY}[- ])?([^\W\d]{{3,12}})\.?(?:[-/ ]| de )'?({_ANY_YEAR}){_END}"
    rf"|({_YEAR})\.?[-/ ]([^\W\d]{{3,12}})\.?"
)


def are_written_as_numbers(texts: Sequence[str]) -> bool:
    """Whether a column's distinct cells, several of them, are all like 20240131 or 01.2024."""
    return any(
        all(shape.fullmatch(text) or cells.lacks_a_number(text) for text in texts)
        and sum(map(bool, map(shape.fullmatch, texts))) > 2
        for shape in (_DIGITS_ONLY, _MONTH_POINT_YEAR)
    )


def are_dates(texts: Sequence[str]) -> bool:
    """Whether most of a column's distinct words are dates."""
    return 2 * sum(map(is_date, texts)) > len(texts) or _name_months(texts)


def _name_months(texts: Sequence[str]) -> bool:
    """Whether the words beside years are months: twelve, or fewer that start like the English."""
    matches = [match for text in texts if (match := _WORD_AND_YEAR.fullmatch(text))]
    names = {(match[1] or match[4]).casefold() for match in matches}
    if 2 * len(matches) <= len(texts) or len(names) > 12:
        return False
    starts = [unicodedata.normalize("NFKD", name).encode("ascii", "ignore")[:3] for name in names]
    familiar = sum(bool(re.fullmatch(_ENGLISH_MONTH, start.decode())) for start in starts)
    full_years = all(len(match[2] or match[3]) == 4 for match in matches)
    return familiar >= max(2, len(names) / 3) or (len(names) == 12 and full_years)


def is_date(text: str) -> bool:
    """Whether the text has the shape of a date, with or without a time of day."""
    if match := _YEAR_LAST.fullmatch(text):
        return min(int(match[1]), int(match[3])) <= 12
    return _OTHER_SHAPES.fullmatch(text) is not None


def shown_orders(texts: Iterable[str]) -> set[bool]:
    """True if some date must have its day first, and False if some must have its month first."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    orders = {int(x[1]) > 12 for x in matches if max(int(x[1]), int(x[3])) > 12}
    # 24-01-30 may have its year first. It does not if the first number varies more than the last.
    if orders == {True} and all(len(x[4]) == 2 and x[2] != "." for x in matches):
        return orders if len({x[1] for x in matches}) > len({x[4] for x in matches}) else set()
    return orders or {True for match in matches if match[2] == "."}


def is_unclear(text: str) -> bool:
    """Whether the text is another date with its day and month exchanged."""
    match = _YEAR_LAST.fullmatch(text)
    return match is not None and int(match[1]) != int(match[3])


def to_times(texts: Sequence[str], day_first: bool) -> np.ndarray:
    """The texts as datetime64 in UTC, and NaT for those that are no dates."""

    def year_first(text: str) -> str | None:
        if match := _YEAR_LAST.fullmatch(text):
            first, _, second, year, clock = match.groups()
            day, month = (first, second) if day_first else (second, first)
            # Two digits are a year from 1969 to 2068, as in POSIX.
            year = year if len(year) == 4 else ("19" if year >= "69" else "20") + year
            return f"{year}-{month:0>2}-{day:0>2}{clock}" if int(month) <= 12 else None
        if match := _MONTH_POINT_YEAR.fullmatch(text):
            return f"{match[2]}-{match[1]}-01"
        # pandas would take the 24 of "Jan-24" for a day, and make up a year.
        has_year = re.search(r"\d{4}|\d\D+\d", text)
        known = (is_date(text) and has_year) or re.fullmatch(rf"{_YEAR}\d{{4}}", text)
        return text if known else None

    spelled = pd.Series([year_first(text) for text in texts], dtype=object)
    times = pd.to_datetime(spelled, format="mixed", errors="coerce", utc=True)
    return times.dt.tz_localize(None).to_numpy(dtype="datetime64[us]")
