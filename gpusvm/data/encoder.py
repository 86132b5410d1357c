"""The table step: a frame of numbers and words in, a matrix for an SVM out."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self, get_args

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpusvm.data.columns import Column, agreed
from gpusvm.data.drift import Drift
from gpusvm.data.frames import columns_of, match_columns
from gpusvm.data.matrix import FULL_SHARE
from gpusvm.data.numerals import Notation
from gpusvm.data.result import Dash, DataError, Kind, quote
from gpusvm.data.steps import Categories, Numbers, Times

#: Up to this width a dense row is 2 kB at most, and dense products are the faster ones.
DENSE_FEATURES = 256
STEPS: dict[str, Any] = {"number": Numbers, "category": Categories, "time": Times}


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas, polars or pyarrow table into a matrix, matching its columns by name.

    Numbers, also those written as text, are imputed by their median and standardised. Categories
    are one-hot encoded; a missing one is a category too. Text of unique values is left out,
    and so are dates, with a warning, unless their kind is "time".
    The result is a float64 array, or CSR if it is over 256 features wide and mostly zeros.

    Parameters
    ----------
    kinds : dict, optional
        "number", "category", "time" or "ignore" for columns whose reading is not left to the cells.
        Give the whole table's ``kinds_`` to fix every reading across cross-validation folds.
    decimal : {".", ","}, optional
        The decimal mark of columns that do not show theirs, as with "1,234".
    dash : {"zero", "missing"}, optional
        What "-" among numbers means. By default it is refused.
    day_first : bool, optional
        The order of dates that do not show theirs, as with "01/02/2024".

    Attributes
    ----------
    kinds_ : dict
        How each column was read.
    units_ : dict
        The unit or currency of each column whose numbers had one.
    feature_names_in_ : ndarray of str
    n_features_in_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"kg": ["1,5", "?", "4,5"], "pet": ["cat", "dog", " Cat"]})
    >>> encoder = TableEncoder().fit(table)
    >>> encoder.get_feature_names_out().tolist()
    ['kg', 'pet=cat', 'pet=dog']
    >>> later = pd.DataFrame({"pet": ["dog", "eel"], "kg": [3, None]})
    >>> encoder.transform(later).tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    >>> encoder.count_unseen(later)
    {'pet': {'eel': 1}}
    """

    def __init__(
        self,
        kinds: Mapping[str, Kind] | None = None,
        decimal: str | None = None,
        dash: Dash | None = None,
        day_first: bool | None = None,
    ) -> None:
        self.kinds = kinds
        self.decimal = decimal
        self.dash = dash
        self.day_first = day_first

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how to read and encode each column of the frame `X`."""
        columns = columns_of(X)
        self._check_parameters()
        given = self.kinds or {}
        # A column to ignore need not be there, in fitting or later.
        declared = match_columns(columns, (name for name in given if given[name] != "ignore"))
        fixed = {column.name: given[name] for name, column in declared.items()}
        kinds = {
            name: fixed.get(name) or given.get(name) or columns[name].kind() for name in columns
        }
        left_out = [name for name in kinds if kinds[name] == "ignore" and name not in given]
        if dated := [name for name in left_out if columns[name].holds_dates]:
            cure = "Give their kinds as 'time' or 'ignore'."
            warnings.warn(f"The dates in {quote(dated)} are left out. {cure}", stacklevel=2)
        notation = self._notation(columns, kinds, Notation())
        used = {name: STEPS[kind] for name, kind in kinds.items() if kind != "ignore"}
        steps = {name: step.fit(columns[name], notation) for name, step in used.items()}
        return self._adopt(kinds, {name: step for name, step in steps.items() if step}, notation)

    def transform(self, X: Any) -> Any:
        """Encode the frame `X`. Its columns may be in any order, and others are ignored."""
        check_is_fitted(self)
        columns = match_columns(columns_of(X), self._steps)
        notation = self._notation(columns, self.kinds_, self._fitted_notation)
        # Every column gives each row one entry, so these arrays already are a CSR matrix.
        rows = len(next(iter(columns.values())).values)
        shape = rows, len(columns)
        indices, values, width = np.empty(shape, dtype=np.int32), np.empty(shape), 0
        for at, (name, step) in enumerate(self._steps.items()):
            offsets, values[:, at] = step.encode(columns[name], notation)
            indices[:, at] = width + offsets
            width += len(step.names(name))
        starts = np.arange(rows + 1) * len(columns)
        matrix = sparse.csr_matrix((values.ravel(), indices.ravel(), starts), (rows, width))
        matrix.eliminate_zeros()
        dense = width <= DENSE_FEATURES or len(columns) >= FULL_SHARE * width
        return matrix.toarray() if dense else matrix

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The features' names: a number's column, or ``column=category``."""
        check_is_fitted(self)
        names = [feature for name, step in self._steps.items() for feature in step.names(name)]
        return np.array(names, dtype=object)

    def describe(self) -> dict[str, str]:
        """For each column, a line on how it was read."""
        check_is_fitted(self)
        left_out = "left out (identifiers, dates, empty, or ignored on request)"
        return {name: str(self._steps.get(name, left_out)) for name in self.kinds_}

    def compare(self, X: Any) -> dict[str, Drift]:
        """For each column in use, how the rows of `X` differ from those of training."""
        return self._compare(X, (Numbers, Categories))

    def count_unseen(self, X: Any) -> dict[str, dict[str, int]]:
        """For each column of `X` that has any, the rows of each category that training lacked."""
        return {name: x.unseen for name, x in self._compare(X, (Categories,)).items() if x.unseen}

    def _compare(self, X: Any, types: tuple[type, ...]) -> dict[str, Drift]:
        check_is_fitted(self)
        wanted = (name for name, step in self._steps.items() if isinstance(step, types))
        columns = match_columns(columns_of(X), wanted)
        notation = self._notation(columns, self.kinds_, self._fitted_notation)
        return {name: self._steps[name].compare(x, notation) for name, x in columns.items()}

    def to_dict(self) -> dict[str, Any]:
        """The parameters and the fitted state as plain data, fit for JSON."""
        check_is_fitted(self)
        steps = {name: asdict(step) for name, step in self._steps.items()}
        return {
            "parameters": self.get_params() | {"kinds": self.kinds and dict(self.kinds)},
            "decimal": self._fitted_notation.decimal,
            "day_first": self._fitted_notation.day_first,
            # A list, because JSON does not promise to keep an object's order.
            "columns": [[name, kind, steps.get(name)] for name, kind in self.kinds_.items()],
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """The fitted encoder that `to_dict` described. Damaged state raises `DataError`."""
        try:
            kinds = {name: kind for name, kind, _ in state["columns"]}
            steps = {name: STEPS[kind](**step) for name, kind, step in state["columns"] if step}
            # Format 1 of the model file has no `dash`: a dash was always missing.
            encoder = cls(**{"dash": "missing"} | state["parameters"])
            for checked in (encoder, cls(kinds, state["decimal"])):
                checked._check_parameters()
            return encoder._adopt(
                kinds, steps, Notation(state["decimal"], None, state.get("day_first"))
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the table step's state is damaged ({error!r})") from error

    def _check_parameters(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {self.decimal!r}; use '.' or ','")
        if self.dash not in (None, *get_args(Dash)):
            raise ValueError(f"dash is {self.dash!r}; use 'zero' or 'missing'")
        for name, kind in (self.kinds or {}).items():
            if kind not in get_args(Kind):
                raise ValueError(f"the kind of {name!r} is {kind!r}; use one of {get_args(Kind)}")

    def _notation(
        self, columns: dict[str, Column], kinds: dict[str, Kind], earlier: Notation
    ) -> Notation:
        """What the parameters say, or else the columns, or else the `earlier` table."""
        decimal = agreed(x.decimal for name, x in columns.items() if kinds[name] == "number")
        shown = agreed(x.day_first for name, x in columns.items() if kinds[name] == "time")
        orders = (x for x in (self.day_first, shown, earlier.day_first) if x is not None)
        return Notation(self.decimal or decimal or earlier.decimal, self.dash, next(orders, None))

    def _adopt(
        self, kinds: dict[str, Kind], steps: dict[str, Numbers | Categories], notation: Notation
    ) -> Self:
        if not steps:
            raise DataError(f"no column of {quote(list(kinds))} holds numbers or categories")
        self.kinds_, self._steps, self._fitted_notation = kinds, steps, notation
        self.units_ = {
            name: x.unit for name, x in steps.items() if isinstance(x, Numbers) and x.unit
        }
        self.feature_names_in_ = np.array(list(kinds), dtype=object)
        self.n_features_in_ = len(kinds)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
