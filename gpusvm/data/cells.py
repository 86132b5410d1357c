"""What the text of one cell means: nothing, a number or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"})
#: These stand for a missing number, but among words they can be an answer ("none") or a sign.
NO_NUMBER = MISSING | {"none", "missing", "unknown", "."}
#: Unicode's signs for money.
CURRENCY = "[$¢-¥֏؋৳฿៛₠-₿﷼＄￠￡￥￦]"
#: Accounting formats write zero as a dash, and people write one where they have no number.
DASH = re.compile(rf"{CURRENCY}?\s*(?:--?|[–—−])\s*(?:%|{CURRENCY})?")
#: A spreadsheet's failed formula, in any language: #DIV/0!, #WERT!, #NV, Err:502, ####.
FORMULA_ERROR = re.compile(r"#\S+[!?]|#N[A-Z]|#[^\W\d]/[^\W\d]|#{3,}|Err:\d+")

#: Zero-width spaces and marks of writing direction, which come along with text copied from a page.
INVISIBLE = re.compile("[\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


def _number_pattern(point: str, comma: str) -> re.Pattern[str]:
    group = rf"(?:[{comma}'’]|[^\S\t-\r])"
    whole = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}})+|\d+"
    amount = rf"(?:(?:{whole})(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?"
    return re.compile(
        rf"(?:{CURRENCY}\s*+)?(?P<debt>\()?(?P<sign>[-+−–])?(?:{CURRENCY}\s*+)?(?P<amount>{amount})"
        # A dash straight after the decimal mark stands for no cents: "1.200,-" is not negative.
        rf"(?:(?<=[{point}])[-−–—]{{1,2}}|(?(sign)|(?P<late_minus>[-−–])?))"
        rf"\s?(?P<unit>%|{CURRENCY})?(?(debt)\))"
    )


#: By decimal mark: numbers as spreadsheets show them, such as -1.5e3, $1,200.50, 12 % and (40).
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_number(text: str) -> bool:
    """Whether the text is a number under either decimal mark."""
    return not text[:1].isalpha() and bool(
        NUMBER["."].fullmatch(text) or NUMBER[","].fullmatch(text)
    )


def is_word(text: str) -> bool:
    """Whether the text is neither a number nor the lack of one."""
    return not (is_number(text) or lacks_a_number(text))


def lacks_a_number(text: str) -> bool:
    """Whether the text is a way to leave a number out."""
    return text.lower() in NO_NUMBER or DASH.fullmatch(text) is not None


def may_be_formula_error(text: str) -> bool:
    """Whether it is one, or at least capitals after a "#", as in some languages' #N/A."""
    return bool(FORMULA_ERROR.fullmatch(text) or (re.fullmatch(r"#\D+", text) and text.isupper()))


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
    """The text's value: NaN if it is missing, infinite if it is a dash or no usable number."""
    match = NUMBER[decimal].fullmatch(text)
    if not match:
        return math.nan if text.lower() in NO_NUMBER else math.inf
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", match["amount"]).replace(",", "."))
    if match["debt"] or match["late_minus"] or match["sign"] not in (None, "+"):
        value = -value
    return value / 100 if match["unit"] == "%" else value


def to_text(value: object) -> str:
    """Any value as a cell's text; 2.0 is "2", since a gap turns a column of integers to floats."""
    text = str(value)
    return text.removesuffix(".0") if isinstance(value, float | np.floating) else text


def trimmed(text: str) -> str:
    """The text without outer blanks, Weka's single quotes, or Excel's marks on digits."""
    text = (text if text.isascii() else INVISIBLE.sub("", text)).strip()
    if text[:1] not in ("'", "="):
        return text
    if marked := re.fullmatch(r"""'(-?\d[\d.,]*)|="([^"]*)\"""", text):
        return (marked[1] or marked[2]).strip()
    while len(text) > 1 and text[0] == "'" == text[-1]:
        text = text[1:-1].replace("\\'", "'").strip()
    return text


def word_key(text: str) -> str:
    """What the spellings of one word share, whatever their case and blanks; "" if missing."""
    text = unicodedata.normalize("NFKC", " ".join(trimmed(text).split()))
    text = text.removesuffix(" 00:00:00")  # One library's date is another's midnight.
    folded = text.casefold()
    if folded in MISSING:
        return ""
    # In a short code the case can be the meaning: the letters a and A, the genotypes Aa and AA.
    return folded if len(text) > 2 or folded == "no" else text


def name_key(name: str) -> str:
    """What the spellings of one column name share: "Total charges" and "total_charges"."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", trimmed(name))).casefold()


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The name itself among the names, or else its only other spelling."""
    if name in names:
        return name
    alike = [other for other in names if name_key(other) == name_key(name)]
    return alike[0] if len(alike) == 1 else None
