"""From a user's X and kernel to the Gram matrix that a fit trains on, and its backend."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import backend_for, check_finite, cpu_value_cost, host_array
from gpusvm.backends.rows import Matrix, best_layout, without_unused_features
from gpusvm.backends.select import CPU, choose_backend, usable_gpus, with_fallback
from gpusvm.formula import DOT
from gpusvm.gram.base import Gram
from gpusvm.gram.centring import centred_if_far
from gpusvm.gram.computed import ComputedGram, LinearGram, make_rows
from gpusvm.gram.given import CallableGram, PrecomputedGram, count_rows
from gpusvm.gram.plan import budget_bytes
from gpusvm.gram.stored import FullGram
from gpusvm.kernels import Kernel
from gpusvm.kernels.algebra import RowFunction, row_factors

#: A typical fit computes about this share of its problems' Gram matrices.
COMPUTED_SHARE = 0.5
#: Larger kernel values could overflow float64 when they are weighted and summed.
LARGEST_VALUE = 1e290


class Source(NamedTuple):
    """A Gram matrix. For the linear kernel it may be of the rows minus an `origin`."""

    gram: Gram
    origin: Matrix | None = None


class TrainingRows:
    """X as it was given, and as it is computed with.

    `kernel` only says what X is: a matrix of features, a precomputed Gram matrix, or whatever a
    kernel function takes. `layout` is X made sparse if it is mostly zeros, and `compact` is
    `layout` without unused features.
    """

    def __init__(self, X: Any, kernel: Any) -> None:
        self.X = self.layout = self.compact = X
        self.count, self.has_features = count_rows(X), isinstance(kernel, Kernel)
        if self.has_features:
            self.layout = best_layout(X)
            check_finite(self.layout)
            self.compact = without_unused_features(self.layout)[0]
        elif not callable(kernel):
            check_finite(X)
            if X.shape[0] != X.shape[1]:
                raise ValueError(
                    "Precomputed matrix must be a square matrix. "
                    f"Input is a {X.shape[0]}x{X.shape[1]} matrix."
                )

    def work(self, sizes: np.ndarray) -> float:
        """Roughly the nanoseconds that one core would compute for problems of these sizes."""
        if not self.has_features:
            return 0.0
        return COMPUTED_SHARE * cpu_value_cost(self.compact) * float(sizes @ sizes)

    def backend(self, device: str, sizes: np.ndarray, card: str | None = None) -> Backend:
        """The backend for problems of these sizes. If that is a GPU, `card` may say which."""
        backend = backend_for(self.X, device, self.work(sizes))
        return backend_for(self.X, card, self.work(sizes)) if card and backend.remote else backend

    def run[Result](
        self, work: Callable[[Backend], Result], device: str, sizes: np.ndarray
    ) -> Result:
        """`work(backend)`. With `device="auto"`, the CPU takes over from a faulty card."""
        return with_fallback(work, self.backend(device, sizes), device)

    def source(self, backend: Backend, kernel: Any, single: bool, balanced: bool) -> Source:
        """The Gram matrix of a resolved `kernel`.

        `single` allows float32, and `balanced` says that the coefficients will sum to zero.
        """
        X = host_array(self.compact) if backend is CPU else self.compact
        if not self.has_features:
            given = (
                CallableGram(backend, kernel, X, X)
                if callable(kernel)
                else PrecomputedGram(backend, X)
            )
            given.read_diagonal()
            if isinstance(given, PrecomputedGram):
                return Source(FullGram(given, np.arange(self.count), given.matrix))
            return Source(given)
        functions: list[RowFunction] = []
        formula, origin = kernel.formula(functions), None
        if formula == DOT and balanced:  # Then moving all rows changes only the intercept.
            moved, origin = centred_if_far(backend, self.layout if sparse.issparse(X) else X)
            X = X if origin is None else without_unused_features(moved)[0]
        rows = make_rows(backend, X, row_factors(functions, self.X), formula, single)
        gram = (
            LinearGram(rows, single)
            if formula == DOT
            else ComputedGram(formula, rows, rows, single)
        )
        if not gram.rounding(0)[0].magnitude.max() < LARGEST_VALUE**0.5:
            raise ValueError(
                f"The kernel {kernel!r} overflows float64 on this data: its values or the rows' "
                f"squared norms pass {LARGEST_VALUE:g}. "
                "Scale the features, or lower gamma or degree."
            )
        return Source(gram, origin)


def cards_for(devices: set[str], nanoseconds: float) -> list[str]:
    """The usable GPUs, unless all these `devices` would leave so much work to the CPU."""
    wanted = any(choose_backend(name, nanoseconds, insist=False).remote for name in devices)
    return usable_gpus() if wanted else []


def host_budget_bytes(cache_size: float | None) -> int:
    """The budget for kernel values that are kept on the host, whichever backend computed them."""
    return budget_bytes(CPU, cache_size)
