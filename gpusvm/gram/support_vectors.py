"""The Gram matrix of new rows against a model's support vectors, on whichever backend suits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import backend_for, check_finite, cpu_value_cost, host_array, on_gpu
from gpusvm.backends.rows import Matrix, Rows, as_sparse, best_layout, without_unused_features
from gpusvm.backends.select import CPU, with_fallback
from gpusvm.gram.base import Gram
from gpusvm.gram.checking import rows_to_check
from gpusvm.gram.computed import ComputedGram, make_rows, starts_in_float32
from gpusvm.gram.given import CallableGram, PrecomputedGram, count_rows
from gpusvm.gram.scores import Sums
from gpusvm.kernels import Kernel
from gpusvm.kernels.algebra import RowFunction, row_factors

#: A model's first batch on a GPU is checked on the host, and after that those of this many rows.
LARGE_BATCH = 1000


class SupportVectors:
    """Support vectors and their coefficients, laid out for each backend when it first needs them.

    Copies on a GPU belong to its backend, which drops them with this object or on request.
    """

    def __init__(self, kernel: Any, support: Any, coef: np.ndarray, edges: np.ndarray) -> None:
        self.kernel, self.support, self.coef, self.edges = kernel, support, coef, edges
        self._on_host: dict[Any, Any] = {}

    def evaluate(
        self,
        use: Callable[[Sums], np.ndarray],
        X: Any,
        start: int,
        plan: tuple[Backend, bool],
        device: str,
        tolerance: float,
    ) -> np.ndarray:
        """`use` the sums for X, a chunk that begins at row `start` of what was `plan`ned for.

        With `device="auto"`, the CPU takes over from a faulty card.
        """

        def work(backend: Backend) -> np.ndarray:
            with backend.active():
                gram, columns = self._gram(backend, X, start, single=plan[1])
                coef = self._once("coef", lambda: backend.mirror(self.coef), backend)
                edges = self._once("edges", lambda: backend.mirror(self.edges), backend)
                kept, count = self._kept(backend), count_rows(X)
                checked = rows_to_check(count) * (count >= LARGE_BATCH or "checked" not in kept)
                result = use(Sums(gram, columns, coef, edges, tolerance, checked))
                kept["checked"] = True
                return result

        return with_fallback(work, plan[0], device)

    def plan(self, X: Any, device: str, precision: str) -> tuple[Backend, bool]:
        """The backend on which to score X, and whether to try float32."""
        work = 0.0
        if isinstance(self.kernel, Kernel):
            work = cpu_value_cost(self._layout()) * X.shape[0] * self.coef.shape[1]
        elif callable(self.kernel) or not on_gpu(X):
            return CPU, False  # The values are on the host, where one pass adds them up.
        # A model must predict wherever it is loaded, whichever device it was fitted on.
        return backend_for(X, device, work, insist=False), starts_in_float32(precision, work)

    def _layout(self) -> Matrix:
        def lay_out() -> Matrix:
            return (
                sparse.csr_array(self.support)
                if sparse.issparse(self.support)
                else best_layout(self.support)
            )

        return self._once("layout", lay_out)

    def _gram(self, backend: Backend, X: Any, start: int, single: bool) -> tuple[Gram, np.ndarray]:
        """K[X, support vectors], and the support vectors' columns."""
        columns = np.arange(self.coef.shape[1])
        if backend is CPU or sparse.issparse(self.support):
            X = host_array(X)
        if isinstance(self.kernel, str):
            check_finite(X, start)
            return PrecomputedGram(backend, X), self.support.astype(np.int64)
        if not isinstance(self.kernel, Kernel):
            return CallableGram(backend, self.kernel, X, self.support), columns

        functions: list[RowFunction] = []
        formula = self.kernel.formula(functions)
        # A GPU takes dense rows with many zeros sooner than the host would compress them.
        compressed = sparse.issparse(X) or sparse.issparse(
            self.support if backend.remote else self._layout()
        )
        layout = as_sparse(X) if compressed else X
        check_finite(layout, start)
        support = (
            self._once("sparse", lambda: as_sparse(self._layout())) if compressed else self.support
        )
        layout, narrowed = without_unused_features(layout, support)

        def right_rows() -> Rows:
            factors = self._once("factors", lambda: row_factors(functions, self.support))
            return make_rows(backend, narrowed, factors, formula, single)

        keep = narrowed is support
        right = self._once((compressed, single), right_rows, backend) if keep else right_rows()
        left = Rows(backend, layout, row_factors(functions, X), right.centre)
        return ComputedGram(formula, left, right, single), columns

    def _kept(self, backend: Backend) -> dict[Any, Any]:
        return backend.kept.setdefault(self, {}) if backend.remote else self._on_host

    def _once(self, key: Any, make: Callable[[], Any], backend: Backend = CPU) -> Any:
        kept = self._kept(backend)
        if key not in kept:
            made = make()
            backend.wait()  # Any thread may use it next.
            kept[key] = made
        return kept[key]
