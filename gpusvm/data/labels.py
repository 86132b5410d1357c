"""A table's label column."""

import re
from collections.abc import Iterable

import numpy as np

from gpusvm.data import cells
from gpusvm.data.columns import FEW_VALUES, Column
from gpusvm.data.matrix import whole_if_possible
from gpusvm.data.numerals import Notation
from gpusvm.data.result import DataError, Request, quote

#: What a number would spoil: a code with a leading zero, or more digits than a float holds.
CODE = re.compile(r"0\d+|\d{16,}")


def read_labels(
    column: Column, declared: bool, request: Request, notation: Notation, notes: list[str]
) -> tuple[np.ndarray | None, str | None]:
    """The labels, or else None and where one is missing. `declared` ones are text as written."""
    like = request.like
    if are_text(column, declared, request):
        ignore_case = False if declared and request.ignore_case is None else request.ignore_case
        words = column.words(like.classes if like else (), ignore_case)
        labels = np.asarray(words, dtype=object)
        failed = [word for word in words.categories if cells.FORMULA_ERROR.fullmatch(word)]
        missing = np.asarray(words.isin([""] if declared or like else ["", *failed]))
        if not like and len(set(labels) - {""}) < len(set(filter(cells.word_key, column.texts))):
            notes.append("labels that differ only in letter case or blanks are one class")
        if not (like or declared) and (pair := near_spellings(words.categories, ignore_case)):
            raise DataError(
                f"the labels {quote(pair[0])} and {quote(pair[1])} may be one class; spell them "
                "alike (for letter case, give --ignore-case), or name the column in --categorical",
                f"column {quote(column.name)}",
            )
    else:
        labels = column.numbers(notation, like.units.get(like.target or "") if like else None)
        missing = np.isnan(labels)
    if not missing.any():
        return labels if labels.dtype == object else whole_if_possible(labels), None
    cause = f"the label {{}} is missing ({missing.sum():,} in all)"
    if not like:
        raise column.error(f"{cause}; fill it in or remove the row", missing)
    gap = str(column.error(cause, missing))
    if not missing.all():
        notes.append(f"{gap}, so no labels are used")
    return None, gap


def are_text(column: Column, declared: bool, request: Request) -> bool:
    """Whether the labels are read as text, and not as numbers."""
    if request.regression:
        return False
    if request.like and request.like.columns:
        return bool(request.like.classes)
    if declared or column.is_numeric:
        return declared
    if not column.holds_numbers and column.words_are == "amounts":
        return False
    if any(map(CODE.fullmatch, column.texts)) or not column.holds_numbers:
        return True
    # Classes such as 1, 2 and "other" are no mistake, as the word would be among measurements.
    return sum(map(cells.is_number, column.texts)) < FEW_VALUES and any(
        map(cells.is_word, column.texts)
    )


def near_spellings(words: Iterable[str], ignore_case: bool | None) -> tuple[str, str] | None:
    """Two words that differ only in a final full stop or, unless that is settled, in case."""
    seen: dict[str, str] = {}
    for word in filter(None, words):
        key = cells.word_key(word.removesuffix("."))
        is_genotype = len(key) == 2 and len(set(key.casefold())) == 1
        other = seen.setdefault(
            key.casefold() if ignore_case is None and not is_genotype else key, word
        )
        if key and other != word:
            return other, word
    return None
