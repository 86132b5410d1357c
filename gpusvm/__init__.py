"""Exact kernel SVMs, trained by SMO on a GPU or a CPU.

>>> from gpusvm import SVC
>>> SVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]])
array(['yes'], dtype='<U3')
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpusvm.backends.select import free_gpu_memory
    from gpusvm.data import TableEncoder
    from gpusvm.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM
    from gpusvm.model_files import load, save
    from gpusvm.search import SearchCV

__version__ = "0.3.0"
__all__ = [
    "SVC",
    "SVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "SearchCV",
    "TableEncoder",
    "free_gpu_memory",
    "load",
    "save",
]

# Each name is imported at its first use, so that `gpusvm --help` does not wait for scikit-learn.
_HOMES = dict.fromkeys(["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"], "estimators")
_HOMES |= {"TableEncoder": "data", "load": "model_files", "save": "model_files"}
_HOMES |= {"SearchCV": "search", "free_gpu_memory": "backends.select"}
_MODULES = ("kernels", "plot")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"gpusvm.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"gpusvm.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'gpusvm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
