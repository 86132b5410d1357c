"""A fitted model's sums Σ coef·k(support vector, x), for new rows, in bounded memory."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.inputs import check_finite
from gpusvm.backends.rows import Matrix, terms_per_row
from gpusvm.gram.base import Gram
from gpusvm.gram.checking import rows_to_check
from gpusvm.gram.given import count_rows, take_rows
from gpusvm.gram.linear import project, weight_vectors
from gpusvm.gram.scores import Sums, probed
from gpusvm.gram.screening import screen
from gpusvm.gram.support_vectors import SupportVectors
from gpusvm.kernels import Kernel, Linear
from gpusvm.model.votes import are_decided, class_pairs

#: The most entries of X, or scores, that are worked on at once: 64 MB.
CHUNK_ENTRIES = 2**23


class LabelsOnly(NamedTuple):
    """Says that scores need only be exact enough to settle each row's class."""

    intercept: np.ndarray
    #: The largest ‖w‖ of the decision functions; infinite if that is not known.
    largest_norm: float


class Expansion:
    """Support vectors with their coefficients, in scikit-learn's layout.

    With more than two classes, `counts` has each class's support vectors, and row t of `coef`
    holds a support vector's coefficient against the t-th of the other classes. `vectors` is
    their rows, or their numbers for a precomputed kernel.
    """

    def __init__(self, kernel: Any, vectors: Any, coef: np.ndarray, counts: np.ndarray) -> None:
        self.kernel, self.vectors, self.coef, self.counts = kernel, vectors, coef, counts
        self.edges = np.array(
            [0, *counts.cumsum()] if len(coef) > 1 else [0, coef.shape[1]], np.int64
        )
        self._prepared = SupportVectors(kernel, vectors, coef, self.edges)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle leaves out what was prepared for a backend."""
        return Expansion, (self.kernel, self.vectors, self.coef, self.counts)

    def with_vectors(self, vectors: Any) -> "Expansion":
        return Expansion(self.kernel, vectors, self.coef, self.counts)

    def widened(self, width: int) -> "Expansion":
        """The same for rows of more features, in which the support vectors are zero."""
        wider = sparse.csr_array(self.vectors, copy=True)
        wider.resize(wider.shape[0], width)
        return self.with_vectors(wider)

    @functools.cached_property
    def weights(self) -> Matrix:
        """For the linear kernel, each decision function's w, as sparse as the support vectors."""
        coef = sparse.csr_array(self.coef)
        if len(self.coef) > 1:
            pair_of = np.zeros((self.edges.size - 1,) * 2, np.int64)
            first, second = class_pairs(len(pair_of))
            pair_of[first, second - 1] = pair_of[second, first] = np.arange(first.size)
            against, vector = self.coef.nonzero()
            pairs = pair_of[self.edges.searchsorted(vector, side="right") - 1, against]
            shape = (first.size, self.coef.shape[1])
            coef = sparse.csr_array((self.coef[against, vector], (pairs, vector)), shape)
        return weight_vectors(coef, self.vectors)

    @functools.cached_property
    def sampled_range(self) -> float:
        """The least range of a decision function over a few support vectors."""
        kernel, count = self.kernel, self.coef.shape[1]
        if not (isinstance(kernel, Kernel) and count) or isinstance(kernel, Linear):
            return 1.0  # It cannot matter: such scores are always computed in float64.
        chunks = self.scores(self.vectors[probed(count)], "cpu", "float64", math.inf)
        ranges = np.ptp(np.concatenate(list(chunks)), axis=0)
        return float(ranges.min(where=ranges > 0, initial=ranges.max()))

    def scores(
        self,
        X: Any,
        device: str,
        precision: str,
        tolerance: float,
        labels_only: LabelsOnly | None = None,
    ) -> Iterator[np.ndarray]:
        """Yield, for one chunk of X after another, a column of sums for each decision function.

        They are within `tolerance`; or, for `labels_only`, near enough to give the same class.
        """
        count = count_rows(X)
        entries = terms_per_row(X) if isinstance(self.kernel, Kernel | str) else 1
        step = max(1, int(CHUNK_ENTRIES / max(entries, len(self.coef) * (self.edges.size - 1))))
        for start in range(0, count, step):
            chunk = X if step >= count else take_rows(X, slice(start, start + step))
            with np.errstate(over="ignore", invalid="ignore"):
                if isinstance(self.kernel, Linear):
                    check_finite(chunk, start)
                    scores = project(chunk, self.weights, device)
                else:
                    plan = self._prepared.plan(X, device, precision)
                    use = functools.partial(self._chunk_scores, chunk, tolerance, labels_only)
                    scores = self._prepared.evaluate(
                        use, chunk, start, plan, device, self._sum_tolerance(tolerance)
                    )
            if not np.isfinite(scores).all():
                raise ValueError(
                    "The kernel overflows float64 on row "
                    f"{start + np.isfinite(scores).all(axis=1).argmin()} of X. Scale the features "
                    "as they were scaled for training."
                )
            yield scores

    def _chunk_scores(
        self, X: Any, tolerance: float, labels_only: LabelsOnly | None, sums: Sums
    ) -> np.ndarray:
        rows = np.arange(count_rows(X))
        if labels_only is None:
            return self._add_pairs(sums.accurate(rows))
        return self._decisive_scores(sums, rows, tolerance, *labels_only)

    def _decisive_scores(
        self,
        sums: Sums,
        rows: np.ndarray,
        tolerance: float,
        intercept: np.ndarray,
        largest_norm: float,
    ) -> np.ndarray:
        """Each row's scores in the first precision that leaves no doubt about its class."""
        scores, left = np.empty((rows.size, intercept.size)), np.arange(rows.size)
        gram, classes = sums.gram, len(self.coef) + 1
        if rough := screen(gram, self.coef, self.edges, largest_norm):
            scores = self._add_pairs(rough[0])
            left = left[~are_decided(scores + intercept, rough[1], classes)]
        for precision in range(gram.precisions):
            if not left.size:
                break
            found, noise = sums.rough(rows[left], precision)
            scores[left] = found = self._add_pairs(found)
            if (doubtful := ~(2**0.5 * noise <= tolerance)).any():
                doubtful &= ~are_decided(found + intercept, 2**0.5 * noise, classes)
            left = left[doubtful]
        return scores

    def sums(
        self, gram: Gram, rows: np.ndarray, columns: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """The scores of `rows` of any Gram matrix that has the support vectors as `columns`."""
        checked = rows_to_check(rows.size)
        sums = Sums(gram, columns, self.coef, self.edges, self._sum_tolerance(tolerance), checked)
        return self._add_pairs(sums.accurate(rows))

    def _sum_tolerance(self, tolerance: float) -> float:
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
