"""What the matrix formats share: their limit, their storage and their notes."""

from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.data.result import Data, DataError, Layout, OtherColumnsError, Request

#: Twice the widest public LIBSVM set (kdd2012); one float64 a feature is already 800 MB.
MAX_FEATURES = 100_000_000
#: CSR takes 12 bytes a value and a dense array 8 a cell, so from here on CSR saves little.
FULL_SHARE = 0.5
#: A column this many times narrower than another weighs 1/400 as much in a squared distance.
WIDE_RANGE_RATIO = 20


def compact(matrix: sparse.csr_matrix) -> Any:
    """The matrix as a dense array if it is mostly full."""
    rows, width = matrix.shape
    return matrix.toarray() if matrix.nnz >= FULL_SHARE * rows * width else matrix


def whole_if_possible(labels: np.ndarray) -> np.ndarray:
    """Float labels as integers if all are whole, so that they print as 1 and not 1.0."""
    whole = np.all((labels == np.trunc(labels)) & (np.abs(labels) <= 2**53))
    return labels.astype(np.int64) if whole else labels


def refuse_table_options(request: Request, *others: str | None) -> None:
    """Refuse options that a matrix could only ignore."""
    if request.like and request.like.kinds:
        cause = "is a matrix, but the training data was a table; give a table like it"
        raise OtherColumnsError(cause)
    named = (*request.drop, *request.keep, *request.categorical, *request.numeric, *request.time)
    for name in (*named, request.weight, *others):
        if name is not None:
            raise DataError(f"is a matrix, so it has no column {name!r}; names apply to tables")


def matrix_data(
    features: Any, labels: np.ndarray | None, request: Request, notes: list[str], first_index: int
) -> Data:
    """Finish the reading of a matrix."""
    if 0 in features.shape:
        raise DataError("holds no features" if features.shape[0] else "holds no rows")
    if request.like is None:
        notes = notes + _range_notes(features)
    layout = request.like or Layout(n_features=features.shape[1], first_index=first_index)
    return Data(features, labels, layout, tuple(notes))


def _range_notes(features: Any) -> list[str]:
    if sparse.issparse(features):
        # Rare features of sparse data are narrow by nature; only their size tells of units.
        ranges = np.abs(features.data)
    else:
        with np.errstate(over="ignore"):
            ranges = np.ptp(features, axis=0)
    ranges = ranges[ranges > 0]
    if not ranges.size:
        return []
    low, high = np.quantile(ranges, 0.25, method="lower"), ranges.max()
    # Within a range of 2, which is −1…1, data has been scaled already.
    if high <= 2 or high / WIDE_RANGE_RATIO < low:
        return []
    return [f"the columns' ranges differ widely ({low:.3g} to {high:.3g}); scaling may help"]
