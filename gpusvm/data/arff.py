"""Weka's ARFF, through the reader with which scikit-learn fetches OpenML's data.

SciPy's refuses quoted values unless the first row has one, and drops a long row's last cells.
"""

import re
from collections.abc import Iterable

import pandas as pd

from gpusvm.data.frames import columns_of
from gpusvm.data.result import Data, DataError, Request
from gpusvm.data.table import table_data
from gpusvm.sklearn_private import arff

#: The reader refuses dates, and cuts the decimals off an "integer", which to Weka is any number.
_READ_AS_TEXT = re.compile(
    r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)(?:(date)\b.*|integer\b.*)""", re.IGNORECASE
)


def read_arff(lines: Iterable[str], request: Request) -> Data:
    """Read a table from the lines of an ARFF file, dense or sparse."""
    lines = (_READ_AS_TEXT.sub(lambda x: x[1] + ("string" if x[2] else "real"), x) for x in lines)
    try:
        contents = arff.load(lines)
    except (arff.ArffException, ValueError) as error:
        raise DataError(f"cannot be read as ARFF ({error})") from error
    names, types = zip(*contents["attributes"], strict=True) if contents["attributes"] else ((), ())
    frame = pd.DataFrame(contents["data"], columns=list(names))
    nominal = [name for name, values in zip(names, types, strict=True) if isinstance(values, list)]
    return table_data(columns_of(frame.astype(dict.fromkeys(nominal, "category"))), request, [])
