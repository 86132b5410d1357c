"""From a table's columns to features and labels, whatever format held them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpusvm.data import cells
from gpusvm.data.columns import Column, match_columns, table_decimal
from gpusvm.data.matrix import whole_if_possible
from gpusvm.data.result import Data, DataError, Kind, Layout, Request, quote

IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number)$|^id[\W_])|[a-z]I[Dd]$")
#: What a number would spoil: a code with a leading zero, or more digits than a float holds.
CODE = re.compile(r"0\d+|\d{16,}")


def table_data(columns: dict[str, Column], request: Request, notes: list[str]) -> Data:
    """Type the features, and take out the labels and the columns to keep."""
    if not any(len(column.values) for column in columns.values()):
        raise DataError("holds no rows")
    like = request.like
    if like and not like.kinds:
        raise DataError("is a table, but the training data was a matrix; give LIBSVM text or .npz")
    target = _find_target(columns, request, notes)
    kinds = like.kinds if like else _kinds(columns, target, request, notes)
    used = match_columns(columns, (name for name, kind in kinds.items() if kind != "ignore"))
    numeric = [column for name, column in used.items() if kinds[name] == "number"]
    decimal = request.decimal or table_decimal([*numeric, target] if target else numeric)
    decimal = decimal or (like.decimal if like else None)

    features: dict[str, object] = {}
    for name, kind in kinds.items():
        if kind == "number":
            features[name] = used[name].numbers(decimal)
        elif kind == "category":
            features[name] = used[name].words()
        elif name in columns:
            features[name] = columns[name].values.to_numpy()
    declared = target in _named(columns, request.categorical)
    labels = _labels(target, declared, request, decimal, notes) if target else None
    classes = np.unique(labels).tolist() if labels is not None and labels.dtype == object else []
    target_name = target.name if target else None
    layout = like or Layout(kinds, list(columns), target_name, classes, decimal)
    kept = {column.name: column.original() for column in _named(columns, request.keep)}
    return Data(pd.DataFrame(features), labels, layout, tuple(notes), kept)


def _named(columns: dict[str, Column], names: Iterable[str]) -> list[Column]:
    """The columns that the user names; "3" also finds the unnamed "column3"."""
    names = (f"column{x}" if x not in columns and f"column{x}" in columns else x for x in names)
    return list(match_columns(columns, names).values())


def _find_target(columns: dict[str, Column], request: Request, notes: list[str]) -> Column | None:
    if request.target is not None:
        return _named(columns, [request.target])[0]
    if like := request.like:
        spare = [name for name in columns if name not in like.kinds]
        name = like.target and cells.find_name(like.target, spare)
        return columns[name] if name else None
    if not request.labelled:
        return None
    dropped = _named(columns, request.drop)
    for column in reversed(columns.values()):
        if column not in dropped:
            notes.append(f"target: last column {quote(column.name)}")
            return column
    return None


def _kinds(
    columns: dict[str, Column], target: Column | None, request: Request, notes: list[str]
) -> dict[str, Kind]:
    """Each feature's reading, decided on the whole file so that every fold shares it."""
    dropped, declared = _named(columns, request.drop), _named(columns, request.categorical)
    kinds: dict[str, Kind] = {}
    for name, column in columns.items():
        if column is target or column in dropped:
            continue
        kinds[name] = "category" if column in declared else column.kind()
        if kinds[name] == "number" and IDENTIFIER.search(name) and column.is_unique():
            notes.append(f"{quote(name)} looks like an identifier; drop it unless it is a measure")
    if set(kinds.values()) <= {"ignore"}:
        raise DataError(
            f"no column of {quote(list(columns))} is left as a feature; a table needs numbers or "
            "categories beside its target, separated by commas, semicolons or tabs"
        )
    return kinds


def _labels(
    column: Column, declared: bool, request: Request, decimal: str | None, notes: list[str]
) -> np.ndarray | None:
    like = request.like
    if request.regression:
        is_text = False
    elif like and like.columns:
        is_text = bool(like.classes)
    else:
        is_code = column.values.dtype.kind not in "iuf" and any(map(CODE.fullmatch, column.texts))
        is_text = declared or is_code or not column.holds_numbers()
    if is_text:
        labels = np.asarray(column.words(like.classes if like else ()), dtype=object)
        missing = labels == ""
        if len(set(labels) - {""}) < len({text for text in column.texts if cells.word_key(text)}):
            notes.append("labels that differ only in letter case or blanks are one class")
    else:
        labels = column.numbers(decimal)
        missing = np.isnan(labels)
    if not missing.any():
        return labels if is_text else whole_if_possible(labels)
    if not like:
        cause = f"the label {{}} is missing ({missing.sum()} in all); fill it in or remove the row"
        raise column.error(cause, missing)
    if not missing.all():
        notes.append(str(column.error("the label {} is missing, so no labels are used", missing)))
    return None
