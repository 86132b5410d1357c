"""From a table's columns to features and labels, whatever format held them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpusvm.data import cells
from gpusvm.data.columns import FEW_VALUES, Column, agreed
from gpusvm.data.frames import match_columns
from gpusvm.data.labels import are_text, near_spellings, read_labels
from gpusvm.data.numerals import Notation
from gpusvm.data.result import Data, DataError, Kind, Layout, OtherColumnsError, Request, quote
from gpusvm.data.totals import without_totals

IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|key|index|no|nr|number)$|^id[\W_])|[a-z]I[Dd]$")
#: Whole numbers count the rows if measurements in their range would tie this many times more often.
TIES_AVOIDED = 10
#: Fewer evenly spaced values than this are as likely the settings of an experiment.
MANY_ROWS = 20


def table_data(
    columns: dict[str, Column], request: Request, notes: list[str], separator: str = ""
) -> Data:
    """Type the features, and take out the labels and the columns to keep."""
    if not any(len(column.values) for column in columns.values()):
        raise DataError("holds no rows")
    like = request.like
    if like and not like.kinds:
        cause = "is a table, but the training data was a matrix; give LIBSVM text or .npz"
        raise OtherColumnsError(cause)
    columns = without_totals(columns, request, notes)
    target = _find_target(columns, request, notes)
    kinds = like.kinds if like else _kinds(columns, target, request, notes)
    used = match_columns(columns, (name for name, kind in kinds.items() if kind != "ignore"))
    weight = _named(columns, filter(None, [request.weight]))
    numeric = [column for name, column in used.items() if kinds[name] == "number"]
    declared = target in _named(columns, request.categorical)
    numeric += [*weight, target] if target and not are_text(target, declared, request) else weight
    dated = [column for name, column in used.items() if kinds[name] == "time"]
    notation = _notation(numeric, dated, request, separator)

    features = _features(columns, used, kinds, request, notation, notes)
    labels, gap = (
        read_labels(target, declared, request, notation, notes) if target else (None, None)
    )
    is_text = labels is not None and labels.dtype == object
    layout = like or Layout(
        kinds,
        list(columns),
        target.name if target else None,
        sorted(set(np.asarray(labels).tolist())) if is_text else [],
        notation.decimal,
        separator=separator,
        day_first=notation.day_first,
        dash=notation.dash,
        units={column.name: column.unit for column in numeric if column.unit},
    )
    if not like:
        notes += [f"{quote(x)} is read as numbers in {quote(y)}" for x, y in layout.units.items()]
    kept = {column.name: column.original() for column in _named(columns, request.keep)}
    weights = _weights(weight[0], notation) if weight else None
    return Data(features, labels, layout, tuple(notes), kept, weights, gap)


def _named(columns: dict[str, Column], names: Iterable[str]) -> list[Column]:
    """The columns that the user names; "3" also finds the unnamed "column3"."""
    names = (f"column{x}" if x not in columns and f"column{x}" in columns else x for x in names)
    return list(match_columns(columns, names).values())


def _find_target(columns: dict[str, Column], request: Request, notes: list[str]) -> Column | None:
    if request.target is not None:
        return _named(columns, [request.target])[0]
    if like := request.like:
        spare = [name for name in columns if name not in like.kinds]
        name = like.target and request.labelled and cells.find_name(like.target, spare)
        return columns[name] if name else None
    if not request.labelled:
        return None
    dropped = _named(columns, filter(None, [*request.drop, request.weight]))
    for column in reversed(columns.values()):
        if column not in dropped:
            notes.append(f"target: last column {quote(column.name)}")
            return column
    return None


def _kinds(
    columns: dict[str, Column], target: Column | None, request: Request, notes: list[str]
) -> dict[str, Kind]:
    """Each feature's reading, decided on the whole file so that every fold shares it."""
    dropped = _named(columns, filter(None, [*request.drop, request.weight]))
    declared: dict[Column, Kind] = dict.fromkeys(_named(columns, request.numeric), "number")
    declared |= dict.fromkeys(_named(columns, request.time), "time")
    declared |= dict.fromkeys(_named(columns, request.categorical), "category")
    kinds = {
        name: declared.get(column) or column.kind()
        for name, column in columns.items()
        if column is not target and column not in dropped
    }
    guessed = {name: columns[name] for name in kinds if columns[name] not in declared}
    dated = [name for name, x in guessed.items() if kinds[name] == "ignore" and x.holds_dates]
    notes += [f"{quote(x)} holds dates and is left out; --time reads it as time" for x in dated]
    # The only feature of a table is its x, even if it runs 1, 2, 3.
    alone = sum(kind != "ignore" for kind in kinds.values()) == 1 and not any(
        map(IDENTIFIER.search, guessed)
    )
    for name, column in guessed.items():
        if kinds[name] != "number":
            continue
        if not alone and _counts_rows(column):
            kinds[name] = "ignore"
            notes.append(f"{quote(name)} counts the rows and is left out; --numeric keeps it")
        elif IDENTIFIER.search(name) and column.is_unique():
            notes.append(f"{quote(name)} looks like an identifier; drop it unless it is a measure")
        elif not alone and _rises(column.rough_numbers(None)):
            notes.append(f"{quote(name)} follows the rows' order; drop it unless it is a measure")
    if set(kinds.values()) <= {"ignore"}:
        raise DataError(
            f"no column of {quote(list(columns))} is left as a feature; a table needs numbers or "
            "categories beside its target, separated by commas, semicolons or tabs"
            + "".join(f"; {note}" for note in notes if "is left out" in note)
        )
    return kinds


def _counts_rows(column: Column) -> bool:
    """Whether it numbers the rows, even if they were filtered or sorted afterwards."""
    values = column.rough_numbers(None)
    values = values[np.isfinite(values)]
    if len(values) < FEW_VALUES or (values != np.trunc(values)).any():
        return False
    steps = np.diff(values)
    if (np.abs(steps) == 1).all() and not np.ptp(steps):
        return True
    if _rises(values) and (not np.ptp(steps) or IDENTIFIER.search(column.name)):
        return True
    return _avoids_ties(values)


def _rises(values: np.ndarray) -> bool:
    """Whether each of many values is above the one before, or each below."""
    with np.errstate(all="ignore"):
        steps = np.diff(values)
    return len(values) >= MANY_ROWS and bool((steps > 0).all() or (steps < 0).all())


def _avoids_ties(values: np.ndarray) -> bool:
    """Whether whole numbers repeat far less than chance has them: n² / 2·range times."""
    ties = len(values) - len(pd.unique(values))
    by_chance = len(values) ** 2 / (2 * (values.max() - values.min() + 1))
    return ties <= len(values) / 50 and by_chance >= TIES_AVOIDED * (ties + 1)


def _notation(
    numeric: list[Column], dated: list[Column], request: Request, separator: str
) -> Notation:
    """What the user says, or else the file, or else a training file of the same separator."""
    decimal = request.decimal or agreed(column.decimal for column in numeric)
    day_first = request.day_first
    if day_first is None:
        day_first = agreed(column.day_first for column in dated)
    like, points_may_group = request.like, separator not in ("", ",")
    if like and like.separator in (separator, None):
        day_first = like.day_first if day_first is None else day_first
        if decimal is None and like.decimal == "," and separator == ",":
            # Between commas, "2.875" is seldom 2875: it takes a comma in a number to follow suit.
            if any("," in text for column in numeric for text in column.texts):
                decimal = ","
            points_may_group = like.separator is not None
        else:
            decimal = decimal or like.decimal
    dash = request.dash or (like.dash if like else None)
    return Notation(decimal, dash, day_first, points_may_group)


def _features(
    columns: dict[str, Column],
    used: dict[str, Column],
    kinds: dict[str, Kind],
    request: Request,
    notation: Notation,
    notes: list[str],
) -> pd.DataFrame:
    """Each column in the type of its kind."""
    like, features = request.like, {}
    numeric, categorical = _named(columns, request.numeric), _named(columns, request.categorical)
    for name, kind in kinds.items():
        if kind == "number":
            unit = like.units.get(name, "") if like else None
            features[name] = used[name].numbers(notation, unit, used[name] in numeric)
        elif kind == "time":
            features[name] = used[name].times(notation)
        elif kind == "category":
            # The table step matches a later file's words with those that it knows.
            as_written = like is not None or used[name] in categorical
            ignore_case = bool(request.ignore_case) if as_written else request.ignore_case
            features[name] = words = used[name].words(ignore_case=ignore_case)
            if not as_written and (pair := near_spellings(words.categories, ignore_case)):
                notes.append(f"in {quote(name)}, {quote(list(pair))} count as two categories")
        elif name in columns:
            features[name] = columns[name].values.to_numpy()
    return pd.DataFrame(features)


def _weights(column: Column, notation: Notation) -> np.ndarray:
    weights = column.numbers(notation)
    if not (weights >= 0).all():
        raise column.error("the weight {} is not a number of 0 or more", ~(weights >= 0))
    return weights
