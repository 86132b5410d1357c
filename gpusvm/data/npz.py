"""NumPy's ``.npz``: arrays X and y, or a matrix saved by SciPy. Nothing is unpickled."""

import zipfile
from typing import IO, Any

import numpy as np
from scipy import sparse

from gpusvm.data.matrix import (
    MAX_FEATURES,
    compact,
    matrix_data,
    refuse_table_options,
    whole_if_possible,
)
from gpusvm.data.result import Data, DataError, Request, quote

SPARSE_PARTS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "_is_array"}


def read_npz(file: IO[bytes], request: Request) -> Data:
    """Read an archive of one matrix and its labels."""
    refuse_table_options(request)
    arrays = _load(file)
    name = _choose(arrays, "X", ndim=2)
    if name is None:
        raise DataError(f"holds no matrix among {quote(list(arrays))}; save one as X")
    features = _features(arrays.pop(name), f"array {quote(name)}")
    rows, width = features.shape
    if request.like and request.like.n_features not in (0, width):
        raise DataError(
            f"has {width} features, but the training data had {request.like.n_features}"
        )

    name = request.target or _choose(arrays, "y", ndim=1)
    if name in arrays:
        labels = _labels(arrays[name], rows, request.regression, f"array {quote(name)}")
        notes = [] if request.like else [f"target: array {quote(name)}"]
        return matrix_data(features, labels, request, notes, 1)
    if request.target or (request.labelled and not request.like):
        raise DataError(f"holds no labels; save them as {name or 'y'!r} beside the matrix")
    return matrix_data(features, None, request, [], 1)


def _load(file: IO[bytes]) -> dict[str, Any]:
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays: dict[str, Any] = {name: np.asarray(archive[name]) for name in archive}
        if {"format", "shape", "data"} <= arrays.keys():
            file.seek(0)
            matrix = sparse.load_npz(file)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            arrays = {name: arrays[name] for name in arrays.keys() - SPARSE_PARTS} | {"X": matrix}
    except (ValueError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
        raise DataError(
            f"is not an archive of plain arrays ({error}); save numbers or str with numpy.savez"
        ) from error
    return arrays


def _choose(arrays: dict[str, Any], usual: str, ndim: int) -> str | None:
    """The array of the usual name, or else the only one with that many dimensions."""
    names = [name for name in arrays if name.lower() == usual.lower()]
    names = names or [name for name, array in arrays.items() if array.ndim == ndim]
    if len(names) > 1:
        raise DataError(f"any of {quote(names)} could be {usual}; save just one under that name")
    return names[0] if names else None


def _features(array: Any, place: str) -> Any:
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise DataError(f"is {array.dtype} of shape {array.shape}; save a matrix of numbers", place)
    if max(array.shape) > MAX_FEATURES:
        raise DataError(f"the shape {array.shape} is past the limit of {MAX_FEATURES:,}", place)
    array = array.astype(np.float64, copy=False)
    if sparse.issparse(array):
        array = compact(sparse.csr_matrix(array))
    if not np.isfinite(array.data if sparse.issparse(array) else array).all():
        cells = sparse.coo_matrix(array)
        at = np.isfinite(cells.data).argmin()
        row, column = f"row {cells.row[at] + 1}", f"column {cells.col[at] + 1}"
        raise DataError(f"the value is {cells.data[at]}; write a finite number", place, row, column)
    return array


def _labels(array: np.ndarray, rows: int, regression: bool, place: str) -> np.ndarray:
    if array.shape not in ((rows,), (rows, 1)):
        raise DataError(f"has shape {array.shape}; save one label for each of {rows} rows", place)
    if array.dtype.kind not in ("biuf" if regression else "biufU"):
        wanted = "numbers" if regression else "numbers or str"
        raise DataError(f"holds {array.dtype}; save the labels as {wanted}", place)
    labels = array.ravel()
    if labels.dtype.kind != "f":
        return labels
    if not np.isfinite(labels).all():
        at = np.isfinite(labels).argmin()
        raise DataError(f"the label is {labels[at]}; write a finite number", place, f"row {at + 1}")
    return whole_if_possible(labels.astype(np.float64))
