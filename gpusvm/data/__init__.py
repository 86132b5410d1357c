"""Data files in, features and labels out. Only tables import pandas and scikit-learn."""

from typing import TYPE_CHECKING

from gpusvm.data.files import read_data
from gpusvm.data.result import Data, DataError, Layout

if TYPE_CHECKING:
    from gpusvm.data.encoder import TableEncoder

__all__ = ["Data", "DataError", "Layout", "TableEncoder", "read_data"]


def __getattr__(name: str) -> type:
    if name == "TableEncoder":
        from gpusvm.data.encoder import TableEncoder

        return TableEncoder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
