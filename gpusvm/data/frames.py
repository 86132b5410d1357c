"""The columns of a data frame, whichever library made it, and finding them by name."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import narwhals as nw
import pandas as pd

from gpusvm.data import cells
from gpusvm.data.columns import Column
from gpusvm.data.result import DataError, OtherColumnsError, quote


def columns_of(
    table: Any, place: Callable[[int], str] = lambda row: f"row {row + 1}"
) -> dict[str, Column]:
    """The columns of a pandas or polars frame or a pyarrow table, by name."""
    if isinstance(table, pd.DataFrame):
        named = list(table.items())
    else:
        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(
                f"expected a pandas or polars DataFrame or a pyarrow Table, got {type(table)}"
            )
        named = [(series.name, _as_pandas(series)) for series in frame.iter_columns()]
    names = [cells.trimmed(str(name)) for name, _ in named]
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"{count} columns are named {quote(name)}; give each its own name")
    return {name: Column(name, x, place) for name, (_, x) in zip(names, named, strict=True)}


def _as_pandas(series: nw.Series[Any]) -> pd.Series:
    """The series with its values intact. Its own `to_pandas` would need pyarrow."""
    dtype = series.dtype
    if dtype.is_integer() and series.null_count():
        # As floats, which is how NumPy holds a gap, long integers would lose digits.
        return pd.Series(series.to_list(), dtype=str(dtype) if dtype == nw.UInt64 else "Int64")
    if dtype.is_integer() or dtype.is_float() or dtype in (nw.Date, nw.Datetime):
        return pd.Series(series.to_numpy())
    return pd.Series(
        series.to_list(), dtype="category" if dtype in (nw.Categorical, nw.Enum) else object
    )


def match_columns(columns: dict[str, Column], wanted: Iterable[str]) -> dict[str, Column]:
    """The wanted columns, under the names by which they are wanted."""
    wanted = dict.fromkeys(wanted)
    spare = [name for name in columns if name not in wanted]
    found = {name: name if name in columns else cells.find_name(name, spare) for name in wanted}
    if absent := [name for name, match in found.items() if match is None]:
        near = difflib.get_close_matches(absent[0], spare)
        known = f"the nearest are {quote(near)}" if near else f"the columns are {quote([*columns])}"
        raise OtherColumnsError(f"no column {quote(absent)[1:-1]}; {known}")
    return {name: columns[match] for name, match in found.items() if match is not None}
