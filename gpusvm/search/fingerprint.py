"""A digest of data, estimators and functions that is the same in every process.

Checkpoints store these digests, so the digest of a value must never change.
"""

import functools
import inspect
import pickle
import types
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline

from gpusvm.host.hashing import PROTOCOLS, portable_hash
from gpusvm.search.wrappers import SVMS

#: These change how an SVM is fitted but not its answer, so they may change between attempts.
INCIDENTAL = ("device", "cache_size", "kernel_matrix", "verbose", "checkpoint")

_SVM = (
    "kernel degree gamma coef0 tol shrinking max_iter max_time pair_selection precision warm_start "
    "device cache_size kernel_matrix verbose checkpoint"
)
_CLASSIFIER = f"{_SVM} probability class_weight decision_function_shape break_ties random_state"
#: The parameters that our classes had in 0.2.0. Any other counts only when it is not at its
#: default, so that adding one changes no digest. Its default must keep the earlier behaviour.
_ORIGINAL_PARAMETERS = {
    "SVC": f"{_CLASSIFIER} C loss",
    "NuSVC": f"{_CLASSIFIER} nu",
    "SVR": f"{_SVM} C epsilon",
    "NuSVR": f"{_SVM} C nu",
    "OneClassSVM": f"{_SVM} nu",
    "SearchCV": "estimator param_grid scoring n_jobs refit cv verbose pre_dispatch error_score "
    "return_train_score checkpoint",
    "TableEncoder": "kinds decimal",
    "RBF": "gamma sigma",
    "Laplacian": "gamma sigma metric",
    "Polynomial": "gamma degree coef0",
    "Sigmoid": "gamma coef0",
    "Sum": "k1 k2",
    "Product": "k1 k2",
    "Scaled": "kernel weight",
    "Rescaled": "kernel g",
}


class Fingerprint:
    """Functions count with their code, defaults and closures, but not the globals they read."""

    def __init__(self, value: Any, protocol: int = PROTOCOLS[0], verbatim: bool = False) -> None:
        """The options give the digests that gpusvm 0.2.0 wrote beside newer software than its own.

        `protocol` is as in `portable_hash`. With `verbatim`, a Pipeline's `transform_input` counts
        as it is, although scikit-learn 1.10 changed its default.
        """
        self._value, self._protocol, self._verbatim = value, protocol, verbatim
        #: The packages whose version the digest depends on. A function's bytecode adds "python".
        self.depends_on: set[str] = set()
        self.digest = portable_hash(self._essence(value, ()))

    def matches(self, stored: str | None) -> bool:
        return stored == self.digest or stored in self.variants()

    def variants(self) -> set[str]:
        """Every digest under which a checkpoint may know this value."""
        forms = (False, True) if "sklearn" in self.depends_on else (False,)
        return {
            Fingerprint(self._value, protocol, verbatim).digest
            for protocol in PROTOCOLS
            for verbatim in forms
        }

    def _essence(self, value: Any, within: tuple[int, ...]) -> Any:
        """Nested lists of text that leave out addresses, caches and memory layouts."""
        if id(value) in within:
            return "itself"
        of = functools.partial(self._essence, within=(*within, id(value)))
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
            if array.dtype == object:
                return of(array.tolist())
            return portable_hash(array, self._protocol)
        if (package := _package(type(value))) != "gpusvm":
            self.depends_on.add("python" if package == "builtins" else package)
        if (parts := self._parts(value)) is not None:
            return [type(value).__name__, of(parts)]
        try:
            return portable_hash(value, self._protocol)
        except (TypeError, pickle.PicklingError):  # Such as a lock or an open file.
            return type(value).__name__

    def _parts(self, value: Any) -> Any:
        if hasattr(value, "get_params"):
            return self._parameters(value)
        if isinstance(value, types.FunctionType):
            self.depends_on.add(_package(value))
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return value.__qualname__, value.__code__, *defaults, cells
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, types.MethodType):
            return value.__func__, value.__self__
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        return None if isinstance(value, np.ufunc) else getattr(value, "__dict__", None) or None

    def _parameters(self, estimator: Any) -> dict[str, Any]:
        kind, parameters = type(estimator), dict(estimator.get_params(deep=False))
        if kind in SVMS:
            parameters = {name: parameters[name] for name in parameters if name not in INCIDENTAL}
        if any(_package(each) == "gpusvm" for each in (kind, kind.__init__)):
            known = (_ORIGINAL_PARAMETERS.get(base.__name__, "") for base in kind.__mro__)
            for name in parameters.keys() - " ".join(known).split():
                if _is_default(kind, name, parameters[name]):
                    del parameters[name]
                else:  # The command line may set a new parameter where it set nothing before.
                    self.depends_on.add("gpusvm")
        if (
            isinstance(estimator, Pipeline)
            and not self._verbatim
            and _is_default(kind, "transform_input", parameters.get("transform_input"))
        ):
            parameters["transform_input"] = None
        return parameters


def _package(definition: Any) -> str:
    return (getattr(definition, "__module__", None) or "builtins").partition(".")[0]


def _is_default(kind: type, name: str, value: Any) -> bool:
    parameter = inspect.signature(kind).parameters.get(name)
    return parameter is not None and repr(value) == repr(parameter.default)
