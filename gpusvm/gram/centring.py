"""Moving rows towards the origin, so that their digits go to what differs between them."""

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import host_array
from gpusvm.backends.rows import Matrix, sample
from gpusvm.backends.select import CPU

#: Rows are far from the origin if their squared distance from it is this many times their spread.
#: Nearer than that, a centred copy would cost more than its digits are worth.
FAR_FROM_ORIGIN = 30
#: Nearer than this, centring would not even lower the rounding of float32 rows.
NEAR_ORIGIN = 0.1


def find_centre(X: Matrix) -> np.ndarray:
    """The median of some dense rows, which outliers do not drag away."""
    rows = np.sort(host_array(sample(X)), axis=0)
    return rows[len(rows) // 2].astype(float)


def useful_centre(X: Matrix) -> np.ndarray | None:
    """`find_centre`, unless the origin is as good. Float32 rows then need no copy."""
    rows = host_array(sample(X))
    centre = find_centre(rows)
    return None if _is_within(NEAR_ORIGIN, centre, rows) else centre


def _is_within(times_spread: float, centre: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the centre's squared norm is at most this many times the rows' spread around it."""
    with np.errstate(over="ignore"):
        spread = np.sort(np.square(rows - centre).sum(axis=1))[len(rows) // 2]
        return not np.square(centre).sum() > times_spread * spread


def centred_if_far(backend: Backend, X: Matrix) -> tuple[Matrix, Matrix | None]:
    """X less a centre, in float64, and that centre as one row; or X and None if it is near enough.

    Of sparse rows, only the columns that are mostly filled are moved.
    """
    if not X.shape[0]:
        return X, None
    rows = host_array(sample(X))
    if sparse.issparse(X):
        columns, which, counts = np.unique(rows.indices, return_inverse=True, return_counts=True)
        filled = 2 * counts > rows.shape[0]
        rows = sparse.csr_array((rows.data, which, rows.indptr), (rows.shape[0], columns.size))
        columns, rows = columns[filled], rows[:, filled].toarray()
    centre = find_centre(rows)
    if _is_within(FAR_FROM_ORIGIN, centre, rows):
        return X, None
    if not sparse.issparse(X):
        return backend.dense_rows(X, np.float64, centre)[0], centre[np.newaxis]
    row = sparse.csr_array((centre, columns, [0, columns.size]), (1, X.shape[1]))
    return X - row[np.zeros(X.shape[0], np.int64)], row


def centred_on_host(X: Matrix) -> Matrix:
    """The rows of `centred_if_far`, for a host matrix."""
    return centred_if_far(CPU, X)[0]
