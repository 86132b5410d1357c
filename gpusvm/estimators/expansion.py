"""A fitted model's sums Σ coef·k(support vector, x), for new rows, in bounded memory."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend
from gpusvm.backends.inputs import backend_for, check_finite, cpu_value_cost, host_array, on_gpu
from gpusvm.backends.rows import (
    Matrix,
    Rows,
    as_sparse,
    best_layout,
    terms_per_row,
    without_unused_features,
)
from gpusvm.backends.select import CPU, with_fallback
from gpusvm.estimators.normals import project, sum_normals
from gpusvm.estimators.votes import are_decided
from gpusvm.gram.base import Gram
from gpusvm.gram.checking import rows_to_check
from gpusvm.gram.computed import ComputedGram, make_rows, starts_in_float32
from gpusvm.gram.given import CallableGram, PrecomputedGram, count_rows, take_rows
from gpusvm.gram.scores import Sums
from gpusvm.gram.screening import screen
from gpusvm.kernels import Kernel, Linear
from gpusvm.kernels.algebra import RowFunction, row_factors

#: The most entries of X, or scores, that are worked on at once: 64 MB.
CHUNK_ENTRIES = 2**23
#: A model's first batch on a GPU is checked on the host, and after that those of this many rows.
LARGE_BATCH = 1000


@functools.lru_cache(maxsize=4)
def class_pairs(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the second class of each pair, in LIBSVM's order."""
    first, second = np.triu_indices(classes, 1)
    return first, second


class Election(NamedTuple):
    """What it takes to tell when a row's class is beyond doubt."""

    intercept: np.ndarray
    #: The largest ‖w‖ of the decision functions; infinite if that is not known.
    longest_normal: float


class Expansion:
    """Support vectors with their coefficients, in scikit-learn's layout.

    With more than two classes, `counts` has each class's support vectors, and row t of `coef`
    holds a support vector's coefficient against the t-th of the other classes. `support` is
    their rows, or their numbers for a precomputed kernel. Copies on a GPU belong to its backend,
    so a pickle has host arrays only.
    """

    def __init__(self, kernel: Any, support: Any, coef: np.ndarray, counts: np.ndarray) -> None:
        self.kernel, self.support, self.coef = kernel, support, coef
        self.edges = np.array(
            [0, *counts.cumsum()] if len(coef) > 1 else [0, coef.shape[1]], np.int64
        )
        self._prepared: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": {}}

    def _kept(self, backend: Backend) -> dict[Any, Any]:
        return backend.kept.setdefault(self, {}) if backend.remote else self._prepared

    def _once(self, key: Any, make: Any, backend: Backend = CPU) -> Any:
        kept = self._kept(backend)
        if key not in kept:
            made = make()
            backend.wait()  # Any thread may use it next.
            kept[key] = made
        return kept[key]

    def normals(self) -> Matrix:
        """For the linear kernel, each decision function's w, as sparse as the support vectors."""
        return self._once("normals", self._make_normals)

    def _make_normals(self) -> Matrix:
        coef = sparse.csr_array(self.coef)
        if len(self.coef) > 1:
            pair_of = np.zeros((self.edges.size - 1,) * 2, np.int64)
            first, second = class_pairs(len(pair_of))
            pair_of[first, second - 1] = pair_of[second, first] = np.arange(first.size)
            against, vector = self.coef.nonzero()
            pairs = pair_of[self.edges.searchsorted(vector, side="right") - 1, against]
            shape = (first.size, self.coef.shape[1])
            coef = sparse.csr_array((self.coef[against, vector], (pairs, vector)), shape)
        return sum_normals(coef, self.support)

    def scores(
        self,
        X: Any,
        device: str,
        precision: str,
        tolerance: float,
        election: Election | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield, for one chunk of X after another, a column of sums for each decision function.

        They are within `tolerance`; or, for an `election`, near enough to give the same class.
        """
        count = count_rows(X)
        entries = terms_per_row(X) if isinstance(self.kernel, Kernel | str) else 1
        step = max(1, int(CHUNK_ENTRIES / max(entries, len(self.coef) * (self.edges.size - 1))))
        for start in range(0, count, step):
            chunk = X if step >= count else take_rows(X, slice(start, start + step))
            with np.errstate(over="ignore", invalid="ignore"):
                if isinstance(self.kernel, Linear):
                    check_finite(chunk, start)
                    scores = project(chunk, self.normals(), device)
                else:
                    backend, single = self._plan(X, device, precision)
                    work = functools.partial(self._on, chunk, start, single, tolerance, election)
                    scores = with_fallback(work, backend, device)
            if not np.isfinite(scores).all():
                raise ValueError(
                    "The kernel overflows float64 on row "
                    f"{start + np.isfinite(scores).all(axis=1).argmin()} of X. Scale the features "
                    "as they were scaled for training."
                )
            yield scores

    def _on(
        self,
        X: Any,
        start: int,
        single: bool,
        tolerance: float,
        election: Election | None,
        backend: Backend,
    ) -> np.ndarray:
        """The scores of the chunk that begins at row `start`."""
        with backend.active():
            (gram, columns), rows = self._gram(backend, X, start, single), np.arange(count_rows(X))
            coef = self._once("coef", lambda: backend.mirror(self.coef), backend)
            edges = self._once("edges", lambda: backend.mirror(self.edges), backend)
            kept = self._kept(backend)
            checked = rows_to_check(rows.size) * (rows.size >= LARGE_BATCH or "checked" not in kept)
            sums = Sums(gram, columns, coef, edges, self._share_of(tolerance), checked)
            if election is None:
                scores = self._add_pairs(sums.accurate(rows))
            else:
                scores = self._decisive_sums(sums, rows, tolerance, election)
            kept["checked"] = True
            return scores

    def _plan(self, X: Any, device: str, precision: str) -> tuple[Backend, bool]:
        """The backend, and whether to try float32."""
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

    def _decisive_sums(
        self, sums: Sums, rows: np.ndarray, tolerance: float, vote: Election
    ) -> np.ndarray:
        """Each row's scores in the first precision that leaves no doubt about its class."""
        scores, left = np.empty((rows.size, vote.intercept.size)), np.arange(rows.size)
        gram, classes = sums.gram, len(self.coef) + 1
        if rough := screen(gram, self.coef, self.edges, vote.longest_normal):
            scores = self._add_pairs(rough[0])
            left = left[~are_decided(scores + vote.intercept, rough[1], classes)]
        for precision in range(gram.precisions):
            if not left.size:
                break
            found, noise = sums.rough(rows[left], precision)
            scores[left] = found = self._add_pairs(found)
            if (doubtful := ~(2**0.5 * noise <= tolerance)).any():
                doubtful &= ~are_decided(found + vote.intercept, 2**0.5 * noise, classes)
            left = left[doubtful]
        return scores

    def sums(
        self, gram: Gram, rows: np.ndarray, columns: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """The scores of `rows` of any Gram matrix that has the support vectors as `columns`."""
        checked = rows_to_check(rows.size)
        sums = Sums(gram, columns, self.coef, self.edges, self._share_of(tolerance), checked)
        return self._add_pairs(sums.accurate(rows))

    def _share_of(self, tolerance: float) -> float:
        """The tolerance of a sum. A pair's score adds two, whose roundings are independent."""
        return tolerance / 2**0.5 if len(self.coef) > 1 else tolerance

    def _add_pairs(self, sums: np.ndarray) -> np.ndarray:
        """From each class's sums against each other class, the score of each pair."""
        if len(self.coef) == 1:
            return sums[:, 0]
        first, second = class_pairs(self.edges.size - 1)
        sums, against = sums.reshape(len(sums), -1), len(self.coef)
        scores = sums.take(first * against + second - 1, axis=1)
        scores += sums.take(second * against + first, axis=1)
        return scores
