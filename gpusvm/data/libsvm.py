"""LIBSVM text: ``label [qid:n] index:value ... [# comment]`` on each line.

One pattern checks a line and NumPy converts a whole batch of them, so no Python code runs for a
single value, and there is nothing to compile. Only a line that fails is taken apart, to say why.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
from scipy import sparse

from gpusvm.data.matrix import (
    MAX_FEATURES,
    compact,
    matrix_data,
    refuse_table_options,
    whole_if_possible,
)
from gpusvm.data.result import Data, DataError, Request, quote

NUMBER = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
PAIR = rf"\d++:{NUMBER}"
ROW = re.compile(rf"\s*+(?:({NUMBER})\s++)?(qid:\d++\s++)?((?:{PAIR}\s++)*+)", re.ASCII)
#: Lines converted at once: NumPy's overhead vanishes and their text stays small.
BATCH_LINES = 4096


def looks_like_libsvm(sample: list[str]) -> bool:
    """Whether some line is a row of pairs, or else no line has a table's separator."""
    lines = [line.partition("#")[0] for line in sample]
    # Several labels count too, so that such a file is refused for its real fault.
    has_pairs = re.compile(rf"\s*+(?:[-+.,\d]++\s++)?+(?:(?:qid:\d++|{PAIR})\s*+)++").fullmatch
    return any(map(has_pairs, lines)) or not any(re.search(r"[,;|\t]", line) for line in lines)


def read_libsvm(lines: Iterable[str], request: Request) -> Data:
    """Read LIBSVM text."""
    refuse_table_options(request, request.target)
    notes: dict[str, None] = {}
    rows = _rows(lines, request.labelled and request.like is None, notes)
    batches = [_convert(batch) for batch in batched(rows, BATCH_LINES)]
    if not batches:
        raise DataError("holds no rows")
    labels, counts, indices, values = map(np.concatenate, zip(*batches, strict=True))

    like = request.like
    first_index = like.first_index if like else int(indices.min(initial=1))
    indices -= first_index
    known = like.n_features if like else 0
    width = max(int(indices.max(initial=-1)) + 1, known)
    if (indices < 0).any():
        # Index 0 is new to a model that counts from 1: it joins the other extra features.
        indices[indices < 0] = width
        width += 1
        notes["has index 0, but the training file counted from 1; do both count alike?"] = None
    if 0 < known < width:
        notes[f"has {width} features, and the training file {known}"] = None
    starts = np.append(0, counts.cumsum())
    matrix = sparse.csr_matrix((values, indices, starts), shape=(len(counts), width))
    matrix.sort_indices()
    labelled = whole_if_possible(labels) if labels.size else None
    return matrix_data(compact(matrix), labelled, request, list(notes), first_index)


def _rows(
    lines: Iterable[str], training: bool, notes: dict[str, None]
) -> Iterator[tuple[int, str, str]]:
    """The line number, label and pairs of each row."""
    labelled = True if training else None
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0] + " "
        if text.isspace():
            if labelled is False and line.isspace():
                notes["empty lines are skipped; write a row of zeros as 1:0"] = None
            continue
        row = ROW.fullmatch(text)
        if not row:
            raise DataError(_fault(text), f"line {number}")
        label, query, pairs = row.groups("")
        if labelled is None:
            labelled = bool(label)
        if labelled != bool(label):
            cause = "has no label" if labelled else "has a label, unlike the rows above"
            raise DataError(f"the row {cause}; start every row with one", f"line {number}")
        if query:
            notes["qid is ignored: rows are not grouped by query"] = None
        yield number, label, pairs


def _convert(batch: tuple[tuple[int, str, str], ...]) -> tuple[np.ndarray, ...]:
    """The labels, and the counts, indices and values of the pairs, of well-formed rows."""
    numbers, label_texts, pair_texts = zip(*batch, strict=True)
    labels = np.array([float(label) for label in label_texts if label])
    counts = np.array([text.count(":") for text in pair_texts])
    indices, values = np.fromstring("".join(pair_texts).replace(":", " "), sep=" ").reshape(-1, 2).T
    lines = np.repeat(numbers, counts)

    def refuse(faulty: np.ndarray, cause: str) -> None:
        if faulty.any():
            at = faulty.argmax()
            raise DataError(f"feature {indices[at]:.15g} {cause}", f"line {lines[at]}")

    if np.isinf(labels).any():
        line = numbers[np.isinf(labels).argmax()]
        raise DataError("the label is too large for a float; rescale it", f"line {line}")
    refuse(indices > MAX_FEATURES, f"is past the limit of {MAX_FEATURES:,}; renumber the features")
    refuse(np.isinf(values), "is too large for a float; rescale it")
    if np.any((np.diff(indices) <= 0) & (np.diff(lines) == 0)):
        order = np.lexsort((indices, lines))
        indices, values = indices[order], values[order]
        refuse((np.diff(indices) == 0) & (np.diff(lines) == 0), "is given twice; keep one value")
    return labels, counts, indices.astype(np.int32), values.copy()


def _fault(text: str) -> str:
    """Why a line is not a row."""
    words = re.findall(r"\S+", text, re.ASCII)
    if ":" not in words[0]:
        label = words.pop(0)
        if re.fullmatch(r"\d+(,\d*)+", label):
            return f"several labels a row ({quote(label)}); train one model for each label"
        if not re.fullmatch(NUMBER, label, re.ASCII):
            return f"the label {quote(label)} is not a number, as LIBSVM text requires"
    if words and re.fullmatch(r"qid:[0-9]+", words[0]):
        del words[0]
    word = next(word for word in words if not re.fullmatch(PAIR, word, re.ASCII))
    index, colon, value = word.partition(":")
    if not colon:
        return (
            f"{quote(word)} has no colon; write index:value pairs, "
            "or separate a table's columns with commas, semicolons or tabs"
        )
    if not re.fullmatch("[0-9]+", index):
        return f"the index in {quote(word)} is not one of 0, 1, 2, ...; write index:value pairs"
    return f"feature {quote(index)} is {quote(value)}; write a finite number such as -1.5"
