"""What a reader is asked, what it returns, and how it fails."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Kind = Literal["number", "category", "time", "ignore"]
Dash = Literal["zero", "missing"]

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlist = 60, 12
#: A value as a message shows it: on one line, cut short, control characters escaped.
quote = _brief.repr


class DataError(ValueError):
    """Data that cannot be read. The message is one line with the place and the cause.

    Examples
    --------
    >>> from gpusvm.data import read_data
    >>> try:
    ...     read_data("absent.csv")
    ... except DataError as error:
    ...     print(error)
    absent.csv: cannot be read (No such file or directory)
    """

    def __init__(self, cause: str, *place: str) -> None:
        place = tuple(filter(None, place))
        super().__init__(f"{', '.join(place)}: {cause}" if place else cause)
        self.cause, self.place = cause, place


class OtherColumnsError(DataError):
    """The data lacks columns that are asked for, or is not of the training data's kind."""


@dataclass(frozen=True)
class Layout:
    """How a training file was read, so that later files are read the same way.

    Every field is plain data: ``Layout(**dataclasses.asdict(layout))`` survives JSON.

    Attributes
    ----------
    kinds : dict
        A table's feature columns, each "number", "category", "time" or "ignore". Empty for a
        matrix.
    columns : list of str
        All of a table's columns in the file's order, which names those of a headerless file.
    target : str or None
        A table's label column.
    classes : list of str
        A table's labels if they are text, so that "1" stays text where "3+" is absent.
    decimal : {".", ","} or None
        The decimal mark, if the table showed one.
    n_features : int
        A matrix's width.
    first_index : {0, 1}
        The LIBSVM index of a matrix's first column.
    separator : str or None
        What separated a table's cells: "" unless it was text, and None if that is not known.
    day_first : bool or None
        Whether 01/02/2024 was the first of February, if the table showed it.
    dash : {"zero", "missing"} or None
        What a dash among numbers means. With None, one is refused.
    units : dict
        The unit or currency of each column whose numbers had one.

    Examples
    --------
    >>> Layout(n_features=123).first_index
    1
    """

    kinds: dict[str, Kind] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    target: str | None = None
    classes: list[str] = field(default_factory=list)
    decimal: str | None = None
    n_features: int = 0
    first_index: int = 1
    separator: str | None = None
    day_first: bool | None = None
    dash: Dash | None = "missing"
    units: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Data:
    """The contents of a data file.

    Attributes
    ----------
    features : ndarray, csr_matrix or pandas.DataFrame
        A float64 matrix, or a table for `TableEncoder`.
    labels : ndarray or None
        Integers, floats or text. None only in a file read ``like`` another, or not ``labelled``.
    layout : Layout
        To pass as ``like`` when reading a file to predict.
    notes : tuple of str
        What the user should know about the reading, one line each.
    kept : dict
        The original text of each column named in ``keep``.
    weights : ndarray or None
        The numbers of the column named in ``weight``.
    label_gap : str or None
        Where a label is missing, if that is why a file read ``like`` another has no `labels`.

    Examples
    --------
    >>> Data(np.eye(2), np.array([1, -1]), Layout(n_features=2)).is_table
    False
    """

    features: Any
    labels: np.ndarray | None
    layout: Layout
    notes: tuple[str, ...] = ()
    kept: dict[str, list[str]] = field(default_factory=dict)
    weights: np.ndarray | None = None
    label_gap: str | None = None

    @property
    def is_table(self) -> bool:
        """Whether the features are a table rather than a matrix."""
        return bool(self.layout.kinds)


@dataclass(frozen=True)
class Request:
    """The options of `read_data`, as the readers receive them."""

    target: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    like: Layout | None = None
    regression: bool = False
    header: bool | None = None
    decimal: str | None = None
    labelled: bool = True
    numeric: Sequence[str] = ()
    time: Sequence[str] = ()
    weight: str | None = None
    dash: Dash | None = None
    day_first: bool | None = None
    ignore_case: bool | None = None
    totals: Literal["skip", "keep"] | None = None
    sheet: str | None = None
