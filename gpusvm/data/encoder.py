"""The table step: a frame of numbers and words in, a matrix for an SVM out."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpusvm.data.columns import Column, columns_of, match_columns, table_decimal
from gpusvm.data.matrix import FULL_SHARE
from gpusvm.data.result import DataError, Kind, quote

#: Up to this width a dense row is 2 kB at most, and dense products are the faster ones.
DENSE_FEATURES = 256


@dataclass(frozen=True)
class Numbers:
    """A column that becomes one standardised feature."""

    median: float
    mean: float
    scale: float

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (self.median, self.mean, self.scale))) or self.scale <= 0:
            raise ValueError(f"cannot standardise with {self}; rescale the column")

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        median = float(np.nanmedian(values))
        filled = np.where(np.isnan(values), median, values)
        # A constant's computed deviation is rounding error, which must not be blown up to 1.
        return cls(median, float(filled.mean()), float(filled.std()) if np.ptp(filled) else 1.0)

    def names(self, name: str) -> list[str]:
        return [name]

    def encode(self, column: Column, decimal: str | None) -> tuple[Any, Any]:
        """Each row's feature, counted from the column's first, and its value."""
        values = column.numbers(decimal)
        return 0, (np.where(np.isnan(values), self.median, values) - self.mean) / self.scale

    def __str__(self) -> str:
        spread = f"mean {self.mean:.4g}, deviation {self.scale:.4g}"
        return f"number ({spread}; an empty cell counts as {self.median:.4g})"


@dataclass(frozen=True)
class Categories:
    """A column that becomes one feature for each of its words, where "" is a missing one."""

    words: list[str]

    def __post_init__(self) -> None:
        if not self.words or self.words != sorted(set(map(str, self.words))):
            raise ValueError(f"categories must be distinct, sorted text, not {quote(self.words)}")

    def names(self, name: str) -> list[str]:
        return [f"{name}={word}" for word in self.words]

    def encode(self, column: Column, decimal: str | None) -> tuple[Any, Any]:
        """Each row's feature and its value, which is 0 for a word that training never saw."""
        words = column.words(self.words)
        at = pd.Index(self.words).get_indexer(words.categories)[words.codes]
        return np.maximum(at, 0), at >= 0

    def __str__(self) -> str:
        return f"{len(self.words)} categories {quote(self.words)}"


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas or polars frame into a matrix, matching its columns by name.

    Numbers, also those written as text, are imputed by their median and standardised. Categories
    are one-hot encoded; a missing one is a category too. Text of unique values is left out.
    The result is a float64 array, or CSR if it is over 256 features wide and mostly zeros.

    Parameters
    ----------
    kinds : dict, optional
        "number", "category" or "ignore" for the columns whose reading is not left to their cells.
        Give the whole table's ``kinds_`` to fix every reading across cross-validation folds.
    decimal : {".", ","}, optional
        The decimal mark of columns that do not show theirs, as with "1,234".

    Attributes
    ----------
    kinds_ : dict
        How each column was read.
    feature_names_in_ : ndarray of str
    n_features_in_ : int

    Examples
    --------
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

    def __init__(self, kinds: Mapping[str, Kind] | None = None, decimal: str | None = None) -> None:
        self.kinds = kinds
        self.decimal = decimal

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
        decimal = self.decimal or table_decimal(columns[x] for x in kinds if kinds[x] == "number")
        steps: dict[str, Numbers | Categories] = {}
        for name, column in columns.items():
            if kinds[name] == "category" and len(X):
                steps[name] = Categories(sorted(column.words().categories))
            elif kinds[name] == "number" and not np.isnan(values := column.numbers(decimal)).all():
                steps[name] = Numbers.fit(values)
        return self._adopt(kinds, steps, decimal)

    def transform(self, X: Any) -> Any:
        """Encode the frame `X`. Its columns may be in any order, and others are ignored."""
        check_is_fitted(self)
        columns = match_columns(columns_of(X), self._steps)
        numeric = (columns[name] for name in columns if self.kinds_[name] == "number")
        decimal = self.decimal or table_decimal(numeric) or self._decimal
        # Every column gives each row one entry, so these arrays already are a CSR matrix.
        shape = len(X), len(columns)
        indices, values, width = np.empty(shape, dtype=np.int32), np.empty(shape), 0
        for at, (name, step) in enumerate(self._steps.items()):
            offsets, values[:, at] = step.encode(columns[name], decimal)
            indices[:, at] = width + offsets
            width += len(step.names(name))
        starts = np.arange(len(X) + 1) * len(columns)
        matrix = sparse.csr_matrix((values.ravel(), indices.ravel(), starts), (len(X), width))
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
        left_out = "left out (unique values, empty, or ignored on request)"
        return {name: str(self._steps.get(name, left_out)) for name in self.kinds_}

    def count_unseen(self, X: Any) -> dict[str, dict[str, int]]:
        """For each column of `X` that has any, the rows of each category that training lacked."""
        check_is_fitted(self)
        known = {name: x.words for name, x in self._steps.items() if isinstance(x, Categories)}
        unseen = {}
        for name, column in match_columns(columns_of(X), known).items():
            counts = column.words(known[name]).value_counts().drop(known[name], errors="ignore")
            if len(counts):
                unseen[name] = counts.sort_values(ascending=False, kind="stable").to_dict()
        return unseen

    def to_dict(self) -> dict[str, Any]:
        """The parameters and the fitted state as plain data, fit for JSON."""
        check_is_fitted(self)
        steps = {name: asdict(step) for name, step in self._steps.items()}
        return {
            "parameters": {"kinds": self.kinds and dict(self.kinds), "decimal": self.decimal},
            "decimal": self._decimal,
            # A list, because JSON does not promise to keep an object's order.
            "columns": [[name, kind, steps.get(name)] for name, kind in self.kinds_.items()],
        }

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """The fitted encoder that `to_dict` described. Damaged state raises `DataError`."""
        makers: dict[str, Any] = {"number": Numbers, "category": Categories}
        try:
            kinds = {name: kind for name, kind, _ in state["columns"]}
            steps = {name: makers[kind](**step) for name, kind, step in state["columns"] if step}
            encoder = cls(**state["parameters"])
            for checked in (encoder, cls(kinds, state["decimal"])):
                checked._check_parameters()
            return encoder._adopt(kinds, steps, state["decimal"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the table step's state is damaged ({error!r})") from error

    def _check_parameters(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal is {self.decimal!r}; use '.' or ','")
        for name, kind in (self.kinds or {}).items():
            if kind not in get_args(Kind):
                raise ValueError(f"the kind of {name!r} is {kind!r}; use one of {get_args(Kind)}")

    def _adopt(
        self, kinds: dict[str, Kind], steps: dict[str, Numbers | Categories], decimal: str | None
    ) -> Self:
        if not steps:
            raise DataError(f"no column of {quote(list(kinds))} holds numbers or categories")
        self.kinds_, self._steps, self._decimal = kinds, steps, decimal
        self.feature_names_in_ = np.array(list(kinds), dtype=object)
        self.n_features_in_ = len(kinds)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
