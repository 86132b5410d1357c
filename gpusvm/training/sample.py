"""The rows that a fit really trains on: those with weight, and equal ones merged into one."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.rows import Matrix, terms_per_row
from gpusvm.host.pool import parallel_map, strips

#: Entries of X that are copied at a time, to compare rows.
COMPARED_ENTRIES = 2**22


def first_equal_rows(X: Matrix, targets: np.ndarray) -> np.ndarray | None:
    """For each row, the first with the same features and target. None if it is always itself."""
    count = len(targets)
    if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
        return None
    probe = np.random.default_rng(0).random(X.shape[1])
    with np.errstate(all="ignore"):
        if sparse.issparse(X):
            products = [X @ probe]
        else:  # Not by BLAS, which may round equal rows differently.
            products = parallel_map(
                lambda part: np.einsum("ij,j->i", X[part], probe), strips(*X.shape)
            )
        keys = np.concatenate(products) + np.pi * targets
    ordered = np.sort(keys)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    first = firsts[which]
    suspects = np.flatnonzero(first != np.arange(count))
    entries = suspects.size * terms_per_row(X)
    for rows in np.array_split(suspects, 1 + int(entries // COMPARED_ENTRIES)):
        differs = (X[rows] != X[first[rows]]).sum(axis=1) + (targets[rows] != targets[first[rows]])
        first[rows[differs > 0]] = rows[differs > 0]
    return first


class _Copies(NamedTuple):
    """Every row that has weight, ordered by the row that stands for it."""

    rows: np.ndarray
    stand_ins: np.ndarray
    weights: np.ndarray
    #: The weight of the earlier rows with the same stand-in.
    before: np.ndarray
    #: For each row of X that stands for some: where those start, and how many they are.
    starts: np.ndarray
    counts: np.ndarray


class Sample:
    """`rows` of X that stand for all those with weight. `weights[row]` is what each stands for."""

    def __init__(self, weights: np.ndarray, first_equal: np.ndarray | None) -> None:
        self.rows, self.weights, self._copies = weights.nonzero()[0], weights, None
        #: Each row's own weight, before merging.
        self.unmerged_weights = weights
        if first_equal is None:
            return
        rows = self.rows[first_equal[self.rows].argsort(kind="stable")]
        starts = np.flatnonzero(np.diff(first_equal[rows], prepend=-1))
        sizes = np.diff(starts, append=rows.size)
        self.rows, stand_ins = first_equal[rows[starts]], first_equal[rows]
        self.weights = np.bincount(stand_ins, weights[rows], weights.size)
        earlier = weights[rows].cumsum() - weights[rows]
        before = earlier - earlier[starts].repeat(sizes)
        counts = np.bincount(stand_ins, minlength=weights.size)
        self._copies = _Copies(
            rows, stand_ins, weights[rows], before, counts.cumsum() - counts, counts
        )

    def merge(self, coef: np.ndarray) -> np.ndarray:
        """A coefficient for each row of X, gathered onto the rows that stand for them."""
        copies = self._copies
        return (
            coef if copies is None else np.bincount(copies.stand_ins, coef[copies.rows], coef.size)
        )

    def unmerge(
        self, rows: np.ndarray, coef: np.ndarray, bounds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Share coefficients among their rows' copies, filling one to its bound before the next.

        `bounds` are for a unit of weight. Returns rows, coefficients, and where each came from.
        """
        copies, origins = self._copies, np.arange(rows.size)
        if copies is None:
            return rows, coef, origins
        starts, sizes = copies.starts[rows], copies.counts[rows]
        if np.isinf(bounds).any():
            return copies.rows[starts], coef, origins
        alone = sizes == 1
        whole = copies.rows[starts[alone]], coef[alone], origins[alone]
        rows, coef, bounds, starts, sizes, shared = (
            each[~alone] for each in (rows, coef, bounds, starts, sizes, origins)
        )
        origins = np.arange(rows.size).repeat(sizes)
        at = np.arange(origins.size) + (starts - sizes.cumsum() + sizes)[origins]
        alpha, limit = np.abs(coef), bounds[origins] * copies.weights[at]
        full = (alpha >= bounds * self.weights[rows])[origins]
        left = alpha[origins] - bounds[origins] * copies.before[at]
        shares = np.where(full, limit, left.clip(0, limit))
        # Shares must add up to the coefficient, so the one free copy absorbs the rounding error.
        lost = (alpha - np.bincount(origins, shares, alpha.size))[origins]
        shares = np.where((shares > 0) & (shares < limit), (shares + lost).clip(0, limit), shares)
        kept = shares > 0
        split = copies.rows[at], np.copysign(shares, coef[origins]), shared[origins]
        rows, coef, origins = (np.append(a, b[kept]) for a, b in zip(whole, split, strict=True))
        return rows, coef, origins
