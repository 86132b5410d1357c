"""Predictions as text: a line each, or a table."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpusvm.data import cells
from gpusvm.workflow.predictions import Predictions
from gpusvm.workflow.wording import printable


def as_lines(predictions: Predictions) -> str:
    """One prediction a line. With probabilities, svm-predict's layout."""
    rows = [[value] for value in predictions.values.tolist()]
    if predictions.probabilities is not None:
        chances = predictions.probabilities.tolist()
        rows = [row + each for row, each in zip(rows, chances, strict=True)]
        rows.insert(0, ["labels", *np.asarray(predictions.classes).tolist()])
    return "".join(" ".join(printable(cells.to_text(x)) for x in row) + "\n" for row in rows)


def as_table(
    predictions: Predictions, kept: Mapping[str, Sequence[Any]], separator: str = ","
) -> str:
    """The kept columns, then predictions, scores and probabilities."""
    classes = [] if predictions.classes is None else predictions.classes.tolist()
    names = [cells.to_text(label) for label in classes]
    columns: dict[str, Any] = {"prediction": predictions.values}
    if (scores := predictions.scores) is not None and scores.ndim == 2:
        columns |= {f"score_{name}": x for name, x in zip(names, scores.T, strict=True)}
    elif scores is not None:
        columns[f"score_{cells.to_text(predictions.positive)}" if names else "score"] = scores
    if (chances := predictions.probabilities) is not None:
        columns |= {f"probability_{name}": x for name, x in zip(names, chances.T, strict=True)}
    header = [*(f"input_{name}" if name in columns else name for name in kept), *columns]
    rows = zip(*kept.values(), *(column.tolist() for column in columns.values()), strict=True)
    return delimited([header, *rows], separator)


def delimited(rows: Iterable[Iterable[Any]], separator: str = ",") -> str:
    """Rows as CSV in which no cell is a formula."""
    text = io.StringIO()
    # With this line ending the csv module quotes a cell that holds either of its characters.
    csv.writer(text, delimiter=separator).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(value: Any) -> str:
    """A spreadsheet runs a cell that starts with =, +, - or @, unless an apostrophe comes first."""
    text = cells.to_text(value)
    risky = isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky and len(text) > 1 and not cells.is_number(text.strip()) else text
