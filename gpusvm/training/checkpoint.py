"""A fit's coefficients on disk, from which the same call goes on.

The file is a NumPy `.npz` with `format`, the `parameters` as JSON, a digest of the `data`, and
every problem's `coef` end to end. Errors are recomputed on resuming, so the device may change.
"""

import functools
import hashlib
import json
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.host.atomic import replacing
from gpusvm.host.hashing import PROTOCOLS, portable_hash
from gpusvm.solver import Problems, Round
from gpusvm.solver.start import restarted
from gpusvm.training.task import Task

FORMAT = 1
SECONDS_BETWEEN_SAVES = 60.0
#: The parameters that define the problem and its answer. The rest may change between attempts.
DEFINING = ("C", "nu", "epsilon", "loss", "tol")


class Checkpoint:
    """Watches a fit, and saves it now and then and when it ends, however that happens."""

    def __init__(self, task: Task) -> None:
        dataset, given = task.dataset, task.parameters._asdict()
        self.path, self.problems = Path(given["checkpoint"]), task.formulation.problems
        self.parameters = {
            name: _describe(given[name]) for name in DEFINING if given[name] is not None
        }
        self.parameters |= {"estimator": given["name"], "kernel": _describe(dataset.kernel)}
        self._digest = functools.partial(
            _digest, dataset.data.X, dataset.targets.values, dataset.sample.weights
        )
        self.data = self._digest(protocol=PROTOCOLS[0])
        self._lock, self._saved_at = threading.Lock(), time.monotonic()

    def start(self, problems: Problems) -> Problems:
        """The problems from where the file left them. With no file, save `problems` as they are."""
        if not self.path.exists():
            self._keep(problems.start)
            self.close()  # A path that cannot be written should fail now, not after a minute.
            return problems
        self._keep(saved := self._read(problems.rows.size))
        return restarted(self.problems, saved)

    def _keep(self, coef: np.ndarray) -> None:
        self.coef = np.split(coef, self.problems.ends[1:-1])

    def __call__(self, number: int, latest: Round, coef: np.ndarray) -> None:
        self.coef[number] = coef
        if time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES:
            self.close()

    def close(self) -> None:
        """Save. Coefficients caught in mid-update do no harm: resuming makes them feasible."""
        self._saved_at = time.monotonic()
        with self._lock, replacing(self.path) as file:
            described = {"parameters": json.dumps(self.parameters), "data": self.data}
            np.savez(
                file, allow_pickle=False, format=FORMAT, coef=np.concatenate(self.coef), **described
            )

    def _read(self, size: int) -> np.ndarray:
        with self.path.open("rb") as stream:
            try:
                file = np.lib.npyio.NpzFile(stream)
                if (version := int(file["format"])) == FORMAT:
                    theirs = dict(json.loads(str(file["parameters"])))
                    data, coef = str(file["data"]), file["coef"]
            except Exception as error:  # A damaged archive raises errors of a dozen kinds.
                raise self._refusal(f"is damaged, or no checkpoint ({error})") from None
        if version != FORMAT:
            raise self._refusal(f"has format {version}, from a newer gpusvm")
        if data != self.data and data != self._digest(protocol=PROTOCOLS[1]):
            raise self._refusal("is of other data, targets or weights")
        for name, value in self.parameters.items():
            if theirs.get(name) != value:
                raise self._refusal(
                    f"is of other parameters: its {name} is {theirs.get(name)}, not {value}"
                )
        if coef.shape != (size,) or coef.dtype != float or not np.isfinite(coef).all():
            raise self._refusal("is damaged: its coefficients do not fit the problem")
        return coef

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {reason}. Choose another path, or delete it to start anew."
        )


def _describe(value: Any) -> str:
    """Text that is the same in every process, for a number, a name, a kernel or a function."""
    if hasattr(value, "get_params"):
        parts = (f"{name}={_describe(part)}" for name, part in value.get_params(deep=False).items())
        return f"{type(value).__name__}({', '.join(parts)})"
    if callable(value):
        return getattr(value, "__qualname__", type(value).__name__)
    return str(value) if value is None or isinstance(value, str) else f"{value:.12g}"


def _digest(X: Any, *others: np.ndarray, protocol: int) -> str:
    digest = hashlib.sha256()
    if sparse.issparse(X):
        arrays = [X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)]
    elif isinstance(X, np.ndarray) and X.dtype != object:
        arrays = [X]
    else:
        arrays = [np.array(portable_hash(X, protocol))]
    for array in (*arrays, *others):
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
