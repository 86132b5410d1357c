"""Numbers that are written with a unit, such as "3.5 kg" and "USD 1200", and codes like them."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gpusvm.data import cells

Verdict = Literal["amounts", "unclear", "text"]

SIGN = re.compile(f"%|{cells.CURRENCY}")
_UNIT = r"(?P<unit>[^\d\s()+\-−.,<>=~≤≥#][^\d()+\-−#]{0,14}?"
_BEFORE = re.compile(rf"(?P<open>[-−(]?){_UNIT})(?P<gap>\s?)(?P<number>(?:(?<=\s)[-−–])?\d.*)")
_AFTER = re.compile(
    rf"(?P<number>.*?\d(?:[.,][-−–—]{{1,2}})?)(?P<gap>\s?){_UNIT}[23]?)(?P<close>\)?)"
)
#: "36 months" and "60 months" are choices. More values than this with a unit are measurements.
MOST_CHOICES = 24
#: With more words than this beside the numbers, they are no units: "12 Mill Lane".
MOST_UNITS = 8


class Amount(NamedTuple):
    """A cell taken apart. The unit is `joined` to the number if no blank stands between them."""

    number: str
    unit: str
    unit_first: bool
    joined: bool


def split(text: str) -> Amount | None:
    """The number and the word before or after it, if that is all of the text."""
    for pattern in (_AFTER, _BEFORE):
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            number = parts.get("open", "") + parts["number"] + parts.get("close", "")
            if cells.is_number(number):
                return Amount(number, parts["unit"].strip(), pattern is _BEFORE, not parts["gap"])
    return None


def key(unit: str) -> str:
    """What the spellings of a unit share: "Years" and "year", but not "mW" and "MW"."""
    return unit.casefold().removesuffix("s") if len(unit) > 2 else unit


def judge(texts: Sequence[str], distinct: int, rows: int) -> Verdict:
    """Whether words are amounts, or could be either those or codes such as "INV 1200".

    `texts` are a sample of the `distinct` words that fill `rows` cells.
    """
    amounts = [amount for text in texts if (amount := split(text))]
    units = {key(amount.unit) for amount in amounts}
    if 2 * len(amounts) <= len(texts) or len(units) > MOST_UNITS:
        return "text"
    numbers = [amount.number for amount in amounts]
    whole = all(map(str.isdecimal, numbers))
    unit, unit_first, joined = amounts[0][1:]
    is_currency_code = re.fullmatch("[A-Z]{3}", unit) is not None
    most_choices = MOST_CHOICES if whole and not is_currency_code else MOST_UNITS
    is_choice = distinct <= most_choices and (distinct < rows or distinct < 3)
    if is_choice or any(re.fullmatch(r"0\d+", number) for number in numbers):
        return "text"
    if not unit_first:
        seats = whole and joined and len(units) > 1 and all(re.match("[A-Z]$", x) for x in units)
        return "text" if seats else "amounts"
    if SIGN.search(unit) or (not whole and (is_currency_code or not joined)):
        return "amounts"
    if not whole:
        return "text"
    # Codes have a fixed width, or count up with few gaps.
    values = [float(number) for number in numbers]
    like_codes = len(set(map(len, numbers))) == 1 or max(values) - min(values) < 2 * distinct
    if joined:
        may_be_money = is_currency_code or unit.endswith(".")  # "USD1200", "Rs.1200"
        return "unclear" if may_be_money and not like_codes else "text"
    if is_currency_code:
        return "unclear" if like_codes else "amounts"
    return "text" if like_codes else "unclear"
