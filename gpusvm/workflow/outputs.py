"""Predictions as a file's contents: a line each, or a table."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from gpusvm.data import cells, formats
from gpusvm.workflow.predictions import Predictions, in_libsvm_order
from gpusvm.workflow.wording import printable

Kept = Mapping[str, Sequence[Any]]

#: By suffix: the module that writes the format, and the extra that brings it.
_LIBRARIES = {".xlsx": ("xlsxwriter", "excel"), ".parquet": ("pyarrow", "parquet")}
#: The columns of a one-class model's probabilities.
_NOVELTY = ("outlier", "normal")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


@dataclass(frozen=True)
class Output:
    """How predictions are written: as a table if `suffix` names one, and perhaps compressed."""

    suffix: str | None
    compression: str | None

    @classmethod
    def named(cls, path: Path | None, has_kept: bool) -> Self:
        """What a file's name asks for. A format that cannot be written is refused."""
        suffix, compression = formats.split_suffixes(path) if path else ("", None)
        suffix = ".parquet" if suffix == ".pq" else suffix
        if suffix in _LIBRARIES and not find_spec(_LIBRARIES[suffix][0]):
            module, extra = _LIBRARIES[suffix]
            raise ValueError(f"writing {path} needs {module}; install 'gpusvm[{extra}]'")
        if suffix in _LIBRARIES or suffix in _SEPARATORS:
            return cls(suffix, compression)
        if format := formats.named_by(suffix):
            raise ValueError(
                f"{path} names {format}, and predictions are not written as {suffix}; "
                "end the name in .csv, .tsv, .xlsx, .parquet or .txt"
            )
        return cls(".csv" if has_kept else None, compression)

    def contents(self, predictions: Predictions, kept: Kept) -> bytes:
        if self.suffix is None:
            contents = as_lines(predictions).encode()
        elif self.suffix in _SEPARATORS:
            contents = as_table(predictions, kept, _SEPARATORS[self.suffix]).encode()
        else:
            write = _as_workbook if self.suffix == ".xlsx" else _as_parquet
            contents = write(_columns(predictions, kept))
        if self.compression:
            return formats.compressor(self.compression).compress(contents)
        return contents


def as_lines(predictions: Predictions) -> str:
    """One prediction a line. With probabilities, svm-predict's layout."""
    rows = [[value] for value in predictions.values.tolist()]
    if predictions.probabilities is not None:
        if predictions.classes is None:
            header, chances = ["label", *_NOVELTY[::-1]], predictions.probabilities[:, ::-1]
        else:
            classes, chances = in_libsvm_order(predictions)
            header = ["labels", *classes.tolist()]
        rows = [header, *(row + each for row, each in zip(rows, chances.tolist(), strict=True))]
    return "".join(" ".join(printable(cells.to_text(x)) for x in row) + "\n" for row in rows)


def as_table(predictions: Predictions, kept: Kept, separator: str = ",") -> str:
    """The predictions as CSV."""
    return delimited(_rows(_columns(predictions, kept)), separator)


def _columns(predictions: Predictions, kept: Kept) -> list[tuple[str, Sequence[Any]]]:
    """The kept columns, then predictions, scores and probabilities."""
    classes = [] if predictions.classes is None else predictions.classes.tolist()
    names = [cells.to_text(label) for label in classes]
    columns: dict[str, Any] = {"prediction": predictions.values}
    if (scores := predictions.scores) is not None and scores.ndim == 2:
        columns |= {f"score_{name}": x for name, x in zip(names, scores.T, strict=True)}
    elif scores is not None:
        columns[f"score_{cells.to_text(predictions.positive)}" if names else "score"] = scores
    if (chances := predictions.probabilities) is not None:
        columns |= {
            f"probability_{name}": x for name, x in zip(names or _NOVELTY, chances.T, strict=True)
        }
    inputs = [(f"input_{name}" if name in columns else name, x) for name, x in kept.items()]
    return [*inputs, *((name, column.tolist()) for name, column in columns.items())]


def _rows(columns: list[tuple[str, Sequence[Any]]]) -> Iterator[Sequence[Any]]:
    names, values = zip(*columns, strict=True)
    yield names
    yield from zip(*values, strict=True)


def _as_workbook(columns: list[tuple[str, Sequence[Any]]]) -> bytes:
    import xlsxwriter

    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("predictions")
        for row, values in enumerate(_rows(columns)):
            for column, value in enumerate(values):
                # A sheet keeps 15 digits of a number. `write` would make formulas of some text.
                is_number = type(value) is float or (type(value) is int and abs(value) < 10**15)
                write = sheet.write_number if is_number else sheet.write_string
                if write(row, column, value if is_number else cells.to_text(value)):
                    raise ValueError(
                        f"row {row + 1:,} does not fit in a sheet, which has 1,048,576 rows, "
                        "16,384 columns and 32,767 characters a cell; write .csv instead"
                    )
    return file.getvalue()


def _as_parquet(columns: list[tuple[str, Sequence[Any]]]) -> bytes:
    import pyarrow as pa
    from pyarrow import parquet

    file = io.BytesIO()
    names, values = zip(*columns, strict=True)
    parquet.write_table(pa.table(list(values), names=list(names)), file)
    return file.getvalue()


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
