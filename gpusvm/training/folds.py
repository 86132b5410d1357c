"""Which weight each fold of a calibration holds out.

A held-out row must stand to the other folds as a new row will stand to the training data. What
that takes depends on why rows repeat:

- In *discrete* data the copies of a row are separate observations, and new rows will be further
  copies. So the copies are dealt to the folds one by one.
- In other data they are one observation given several times, and new rows will be unlike any of
  them. So they are held out together, whatever their labels.

A weight counts as that many copies, so the two are told apart by the distinct rows and their
labels, and never by whether a row was repeated or weighted.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gpusvm.backends.inputs import beside, host_array, on_gpu
from gpusvm.training.sample import first_equal_rows

#: On five data sets, three folds gave the test log-loss of five to within 3%, and cost less.
FOLDS = 3
#: Data is discrete if this share of its repeated rows has several labels. A few mislabelled
#: duplicates stay below it.
MIN_CONFLICTING_SHARE = 0.05
#: Data is also discrete if its distinct rows are this share of all that its columns' values allow.
MIN_GRID_SHARE = 0.5
#: That is only checked for distinct rows with up to this many entries in all.
MAX_GRID_ENTRIES = 2**20
#: If this share of the distinct rows has the least weight, that weight is one observation's.
MIN_SINGLE_SHARE = 0.25
#: Observations assumed for the lightest entry of a table of frequencies, which has no counts.
RAREST_COUNT = 10
#: Rows that differ within this many leading columns need no further comparison.
LEADING_COLUMNS = 8


class Folds(NamedTuple):
    """Each array's last axis has an entry for each row of X."""

    #: For each fold, the share of the row's weight that it holds out.
    shares: np.ndarray
    #: The independent observations in a unit of the row's weight.
    observations: np.ndarray


def assign_folds(
    X: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    random: np.random.RandomState,
    stratify: bool = True,
) -> Folds:
    """Deal the rows of X, or of a Gram matrix, to the folds; if `stratify`, each class evenly.

    Equal rows with equal targets form a *group*, and get the same shares.
    """
    labels = targets if stratify else np.unique(targets, return_inverse=True)[1]
    X = _as_matrix(X, weights.size)
    first = _first_copies(X, weights)
    _, leaders, group_of = np.unique(
        first * (labels.max() + 1) + labels, return_index=True, return_inverse=True
    )
    totals = np.bincount(group_of, weights)
    used = totals.nonzero()[0]
    rows, strata = first[leaders[used]], labels[leaders[used]] * stratify

    shares, counts = np.zeros((FOLDS, totals.size)), np.zeros(totals.size)
    if _is_discrete(X, rows, totals[used]):
        copies = np.bincount(group_of, weights > 0)[used]
        counts[used] = _count_observations(rows, totals[used], copies)
        shares[:, used] = _deal_copies(counts[used], strata, random) / counts[used]
    else:
        _, once, row_of = np.unique(rows, return_index=True, return_inverse=True)
        counts[used] = shares[_deal(strata[once], random)[row_of], used] = 1
    counts[used] /= totals[used]
    return Folds(shares[:, group_of], counts[group_of])


def _as_matrix(X: Any, count: int) -> Any:
    """Numbers that are equal where the rows of X are, whatever a kernel function takes."""
    if sparse.issparse(X) or on_gpu(X):
        return X
    with suppress(TypeError, ValueError):  # Rows of unequal lengths, or that cannot be compared.
        array = np.asarray(X).reshape(count, -1)
        if array.dtype.kind in "biuf":
            return array
        return np.unique(array, return_inverse=True)[1].reshape(count, -1)
    return np.arange(count)[:, np.newaxis]


def _first_copies(X: Any, weights: np.ndarray) -> np.ndarray:
    """For each row, the first with the same features; if there is one, the first with weight."""
    everyone, unlabelled = np.arange(weights.size), np.zeros(weights.size)
    if not sparse.issparse(X):
        with beside(X):
            leading = host_array(X[:, :LEADING_COLUMNS])
        if first_equal_rows(leading, unlabelled) is None:
            return everyone
        X = host_array(X)
    if (first := first_equal_rows(X, unlabelled)) is None:
        return everyone
    weighted = weights.nonzero()[0]
    distinct, earliest = np.unique(first[weighted], return_index=True)
    everyone[distinct] = weighted[earliest]
    return everyone[first]


def _deal(strata: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """A fold for each item, such that every stratum is split evenly."""
    members = np.split(strata.argsort(kind="stable"), np.bincount(strata).cumsum()[:-1])
    folds = np.empty(strata.size, np.intp)
    folds[np.concatenate([random.permutation(each) for each in members])] = (
        np.arange(strata.size) % FOLDS
    )
    return folds


def _deal_copies(
    counts: np.ndarray, strata: np.ndarray, random: np.random.RandomState
) -> np.ndarray:
    """How many of each group's `counts` go to each fold: one by `_deal`, and the rest at random.

    An even split would leave the other folds with the held-out labels' own proportions.
    """
    dealt, left = np.zeros((FOLDS, counts.size)), counts.astype(np.int64) - 1
    dealt[_deal(strata, random), np.arange(counts.size)] = 1
    for fold in range(FOLDS):
        taken = random.binomial(left, 1 / (FOLDS - fold))
        dealt[fold] += taken
        left -= taken
    return dealt


def _is_discrete(X: Any, rows: np.ndarray, weights: np.ndarray) -> bool:
    """Whether new rows are likely to be copies, given each group's first row and its weight."""
    labels_each, totals = np.bincount(rows), np.bincount(rows, weights)
    if conflicting := np.count_nonzero(labels_each > 1):
        repeated = np.count_nonzero(totals > 1.5 * weights.min())
        if conflicting >= MIN_CONFLICTING_SHARE * repeated:
            return True
    # Where every row is given once, both kinds of data are dealt alike.
    return bool((weights != 1).any()) and _fills_its_grid(X, labels_each.nonzero()[0])


def _fills_its_grid(X: Any, rows: np.ndarray) -> bool:
    """Whether these distinct rows hold most combinations of their columns' few values."""
    if rows.size * X.shape[1] > MAX_GRID_ENTRIES:
        return False
    table = X[rows].toarray() if sparse.issparse(X) else host_array(X)[rows]
    # Neighbouring columns that are never unusual in the same row are one category, one-hot coded.
    cells, levels, taken = 1, 1, np.zeros(rows.size, bool)
    for column in table.T[(table != table[0]).any(axis=0)]:
        values, counts = np.unique(column, return_counts=True)
        unusual = column != values[counts.argmax()]
        if (unusual & taken).any():
            cells, levels, taken = cells * (levels - int(taken.all())), 1, np.zeros(rows.size, bool)
        levels, taken = levels + values.size - 1, taken | unusual
        if 2 * values.size > rows.size or MIN_GRID_SHARE * cells * (levels - 1) > rows.size:
            return False
    return bool(MIN_GRID_SHARE * cells * (levels - int(taken.all())) <= rows.size)


def _count_observations(rows: np.ndarray, weights: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """For each group of discrete data, from its first row, its weight and its rows in X."""
    lightest, whole = weights.min(), np.allclose(weights, weights.round(), rtol=1e-9, atol=0)
    if not whole and copies.max() > 1:
        return copies
    labels_each = np.bincount(rows)[rows]
    singles = (labels_each == 1) & (weights < 1.5 * lightest)
    if labels_each.max() > 1 and singles.mean() >= MIN_SINGLE_SHARE:
        unit = lightest
    else:
        unit = 1 if whole else lightest / RAREST_COUNT
    return np.minimum(weights / unit, 2**30).round()
