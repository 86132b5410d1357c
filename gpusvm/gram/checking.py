"""Telling a device's fault from its rounding, by sums that the host computes again in float64."""

import itertools

import numpy as np

from gpusvm.backends.base import Backend
from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment
from gpusvm.host.pool import strips

#: The values that the host holds at once.
HOST_VALUES = 2**20
#: Two sums that differ by less than this share of the tolerance agree, whatever their rounding.
HARMLESS_SHARE = 0.1
#: A difference is a fault from this many times the most that rounding should do. A sound card's is
#: about a hundredth of that, and a lost tile's or a wrong constant's over a hundred times it.
FAULT_MARGIN = 4
#: What many float64 additions may lose in all, relative to the sum of the terms' sizes.
DRIFT = 1e-11
#: The host scores a row in each of a GPU's tiles of rows, within these limits.
ROWS_PER_CHECKED, FEWEST_CHECKED, MOST_CHECKED = 128, 16, 1024


def rows_to_check(count: int) -> int:
    """How many of a batch's rows the host scores too."""
    return min(max(count // ROWS_PER_CHECKED + 2, FEWEST_CHECKED), MOST_CHECKED)


def sample_of(count: int, size: int) -> np.ndarray:
    """Up to `size` of `count` rows, evenly spaced from the first to the last."""
    if count <= size:
        return np.arange(count)
    return np.arange(size) * (count - 1) // (size - 1)


def host_sums(
    gram: Gram,
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    edges: np.ndarray,
    precision: int,
) -> np.ndarray:
    """`gram.sums` of a few rows from `gram.host_block`, which is quicker for so few."""
    out = np.zeros((rows.size, edges.size - 1, len(weights)))
    for strip in strips(columns.size, rows.size, HOST_VALUES):
        values, factors = gram.host_block(rows, columns[strip], precision), weights[:, strip]
        for segment, ends in enumerate(itertools.pairwise((edges - strip.start).clip(0))):
            span = slice(*ends)
            out[:, segment] += np.einsum("ij,tj->it", values[:, span], factors[:, span])
    return out


def most_rounding(gram: Gram, noise: np.ndarray, terms: int, sizes: np.ndarray) -> np.ndarray:
    """The most that a sound device's sums can be off, by their `noise` and terms' `sizes`."""
    return FAULT_MARGIN * alignment(terms) * noise + (DRIFT + gram.variation) * sizes


def require_agreement(backend: Backend, what: str, off: np.ndarray, allowed: np.ndarray) -> None:
    """Give up the device if its sums are further `off` than `allowed`, or are not numbers."""
    wrong = ~(off <= allowed) & (allowed != np.inf)
    if wrong.any():
        at = wrong.argmax()
        raise backend.failed(f"{what} by {off[at]:.2g}, where rounding explains {allowed[at]:.2g}")
