"""What the text of one cell means: nothing, a number or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
#: These stand for a missing number, but among words they can be an answer ("none") or a sign.
NO_NUMBER = MISSING | {"none", "missing", "unknown", "-", "--", "–", "—", "."}
CURRENCY = "[$€£¥₹]"


def _number_pattern(point: str, comma: str) -> re.Pattern[str]:
    group = f"[{comma} '’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    whole = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+|\d+"
    amount = rf"(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(
        rf"(?P<debt>\()?(?:{CURRENCY}\s?)?(?P<sign>[-+−])?(?:{CURRENCY}\s?)?(?P<amount>{amount})"
        rf"\s?(?P<unit>%|{CURRENCY})?(?(debt)\))"
    )


#: By decimal mark: numbers as spreadsheets show them, such as -1.5e3, $1,200.50, 12 % and (40).
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())


def is_word(text: str) -> bool:
    """Whether the text is neither a number nor the lack of one."""
    return text.lower() not in NO_NUMBER and not is_number(text)


def share_a_unit(texts: Iterable[str]) -> bool:
    """Whether each text is a number and then the same word, as in "3.5 kg"."""
    parts = [re.fullmatch(r"(.*\d)\s*(\D+)", text) for text in texts]
    units = {part[2] if part and is_number(part[1]) else None for part in parts}
    return len(units) == 1 and None not in units


def shown_decimal(texts: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for text in texts:
        if "." in text or "," in text:
            marks = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(text)]
            if len(marks) == 1:
                return marks[0]
    return None


def plain_numbers(texts: Sequence[str]) -> np.ndarray | None:
    """The usual case, all at once: numbers as programs write them, NaN for "". Otherwise None."""
    if re.search(r"[^0-9eE.+-]", "".join(texts)):
        return None
    try:
        return np.array([text or "nan" for text in texts], dtype=np.float64)
    except ValueError:
        return None


def to_number(text: str, decimal: str) -> float:
    """The text's value: NaN if it is missing, infinite if it is no usable number."""
    match = NUMBER[decimal].fullmatch(text)
    if not match:
        return math.nan if text.lower() in NO_NUMBER else math.inf
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", match["amount"]).replace(",", "."))
    if match["debt"] or match["sign"] in ("-", "−"):
        value = -value
    return value / 100 if match["unit"] == "%" else value


def to_text(value: object) -> str:
    """Any value as a cell's text; 2.0 is "2", since a gap turns a column of integers to floats."""
    text = str(value)
    return text.removesuffix(".0") if isinstance(value, float | np.floating) else text


def word_key(text: str) -> str:
    """What the spellings of one word share, whatever their case and blanks; "" if missing."""
    text = unicodedata.normalize("NFKC", " ".join(text.split()))
    folded = text.casefold()
    if folded in MISSING:
        return ""
    # In a short code the case is the meaning: the letters a and A, the genotypes Aa and AA.
    return folded if len(text) > 2 or folded == "no" else text


def name_key(name: str) -> str:
    """What the spellings of one column name share: "Total charges" and "total_charges"."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The name itself among the names, or else its only other spelling."""
    if name in names:
        return name
    alike = [other for other in names if name_key(other) == name_key(name)]
    return alike[0] if len(alike) == 1 else None
