"""Parquet, through pyarrow."""

import re
from typing import IO

from gpusvm.data.frames import columns_of
from gpusvm.data.result import Data, DataError, Request, quote
from gpusvm.data.table import table_data


def read_parquet(file: IO[bytes], request: Request) -> Data:
    """Read a table from a Parquet file."""
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise DataError("reading Parquet needs pyarrow; install 'gpusvm[parquet]'") from None
    try:
        table = parquet.ParquetFile(file).read()
        table.validate(full=True)  # or text that is not UTF-8 fails later, at its first use
        # Integers beside nulls stay integers: as floats, long identifiers would lose digits.
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or quote(str(error))
        raise DataError(f"cannot be read as Parquet ({cause})") from error
    # pandas stores its index last, where it would pass for the target.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    names = sorted(frame.columns, key=lambda name: name not in index)
    names = [name for name in names if not re.fullmatch(r"__index_level_\d+__", name)]
    return table_data(columns_of(frame.loc[:, list(dict.fromkeys(names))]), request, [])
