"""A digest of data, estimators and functions that is the same in every process."""

import functools
import pickle
import types
from collections.abc import Mapping
from numbers import Real
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from gpusvm.search.wrappers import SVMS

#: These change how an SVM is fitted but not its answer, so they may change between attempts.
INCIDENTAL = ("device", "cache_size", "kernel_matrix", "verbose", "checkpoint")


def fingerprint(value: Any) -> str:
    """Functions count with their code, defaults and closures, but not the globals they read."""
    return joblib.hash(_essence(value, ()))


def _essence(value: Any, within: tuple[int, ...]) -> Any:
    """Nested lists of text that leave out addresses, caches and memory layouts."""
    if id(value) in within:
        return "itself"
    of = functools.partial(_essence, within=(*within, id(value)))
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | Real | None):
        return repr(value)
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    if isinstance(value, Mapping):
        return sorted([repr(of(key)), of(part)] for key, part in value.items())
    if isinstance(value, list | tuple):
        return list(map(of, value))
    if isinstance(value, set | frozenset):
        return sorted(repr(of(part)) for part in value)
    if sparse.issparse(value):
        rows = value.tocsr()
        return of([rows.shape, rows.data, rows.indices.astype(int), rows.indptr.astype(int)])
    if hasattr(value, "columns") and hasattr(value, "shape"):
        return of([[str(name), np.asarray(value[name])] for name in value.columns])
    if hasattr(value, "__array__"):
        array = np.ascontiguousarray(value)
        return of(array.tolist()) if array.dtype == object else joblib.hash(array)
    if (parts := _parts(value)) is not None:
        return [type(value).__name__, of(parts)]
    try:
        return joblib.hash(value)
    except (TypeError, pickle.PicklingError):  # Such as a lock or an open file.
        return type(value).__name__


def _parts(value: Any) -> Any:
    if type(value) in SVMS:
        return {
            name: part for name, part in value.get_params(False).items() if name not in INCIDENTAL
        }
    if hasattr(value, "get_params"):
        return value.get_params(deep=False)
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__qualname__, value.__code__, value.__defaults__, value.__kwdefaults__, cells
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    return None if isinstance(value, np.ufunc) else getattr(value, "__dict__", None) or None
