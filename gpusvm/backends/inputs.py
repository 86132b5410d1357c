"""Users' arrays, from wherever they live, as the matrices that backends take."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.cpu import value_cost
from gpusvm.backends.rows import Matrix, terms_per_row
from gpusvm.backends.select import backend_holding, choose_backend, sound, with_fallback
from gpusvm.host.pool import parallel_map, strips

FLOATS = (np.float64, np.float32)


def on_gpu(array: Any) -> bool:
    """Whether this is a CuPy array, a CUDA tensor or the like."""
    if type(array) is np.ndarray:
        return False
    # PyTorch raises from its __cuda_array_interface__ for a tensor that requires a gradient.
    return getattr(array, "is_cuda", False) is True or hasattr(array, "__cuda_array_interface__")


def host_if_sparse(array: Any) -> Any:
    """A matrix of `cupyx.scipy.sparse` as SciPy's, in which form sparse rows are prepared."""
    if not type(array).__module__.startswith("cupyx.scipy.sparse"):
        return array
    with beside(array.data):
        return array.get()


def beside(array: Any) -> AbstractContextManager[None]:
    """Within this, operations run where `array` lies, which need not be the current card."""
    return backend_holding(array).active() if on_gpu(array) else nullcontext()


def backend_for(X: Any, device: str, nanoseconds: float, insist: bool = True) -> Backend:
    """As `choose_backend`, but "auto" leaves X on the card where it lies."""
    if device == "auto" and on_gpu(X):
        return with_fallback(sound, backend_holding(X), device)
    return choose_backend(device, nanoseconds, insist)


def cpu_value_cost(X: Matrix) -> float:
    """Nanoseconds that one core takes for a float32 kernel value of these rows."""
    return value_cost(terms_per_row(X), sparse.issparse(X), 4)


def host_array(array: Any) -> Any:
    """A GPU's array copied to the host; anything else as it is."""
    if not on_gpu(array):
        return host_if_sparse(array)
    backend = backend_holding(array)
    with backend.active():
        return backend.to_host(backend.to_device(array))


def float64_rows(X: Matrix, rows: np.ndarray) -> Matrix:
    """A copy of some rows, on the host."""
    if not isinstance(X, np.ndarray):
        with beside(X):
            return host_array(X[rows]).astype(float, copy=False)
    out = np.empty((rows.size, X.shape[1]))
    parallel_map(lambda part: np.copyto(out[part], X[rows[part]]), strips(*out.shape))
    return out


def _check_form(X: Any) -> None:
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(
            f"X must be a 2-D array of real numbers, with at least one row and one feature; "
            f"got shape {X.shape} and type {X.dtype}."
        )


def _as_floats(X: Any) -> Any:
    if not sparse.issparse(X):
        X = np.asarray(X)
        X = X.astype(float) if X.dtype == object else X
    _check_form(X)
    return X if X.dtype in FLOATS else X.astype(float)


def as_matrix(X: Any, as_floats: Callable[[Any], Any] = _as_floats) -> Matrix:
    """Check X and bring it to the form of a `Matrix`, with no copy if it has that form.

    `as_floats` converts, or refuses, whatever lies on the host and is not a 2-D array of floats.
    Values are not checked: `check_finite` does that, which is cheaper after `best_layout`.
    """
    if on_gpu(X):
        return _device_matrix(X)
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in FLOATS):
        X = host_array(X)
        # Converting to CSR would add repeated entries in the input's own, perhaps narrow, type.
        X = as_floats(X.astype(float) if sparse.issparse(X) and X.dtype.kind in "biu" else X)
    if not sparse.issparse(X):
        return np.ascontiguousarray(X)
    X = sparse.csr_array(X)
    if X.nnz and not 0 <= X.indices.min() <= X.indices.max() < X.shape[1]:
        raise ValueError(
            f"X is a damaged sparse matrix: an index lies outside its shape {X.shape}."
        )
    if (np.diff(X.indptr) < 0).any():
        raise ValueError("X is a damaged sparse matrix: its indptr decreases.")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _device_matrix(X: Any) -> Matrix:
    backend = backend_holding(X)
    with backend.active():
        X = backend.to_device(X)
        _check_form(X)
        X = X if X.dtype in FLOATS else backend.to_device(X, np.float64)
        backend.wait()
        return X


def check_finite(X: Matrix, first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the first."""
    values = X.data if sparse.issparse(X) else X
    with beside(values), np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(float(values.sum())):
            return
    values = host_array(values).reshape(-1)
    at = int(np.isfinite(values).argmin())
    if np.isfinite(values[at]):
        return  # Only the sum overflowed.
    if sparse.issparse(X):
        row, column = X.indptr.searchsorted(at, side="right") - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    raise ValueError(
        f"Input X contains {'NaN' if np.isnan(values[at]) else 'infinity'} in row "
        f"{first_row + row}, column {column}. "
        "Only finite numbers are allowed: impute the value or drop the row."
    )
