"""Helpers for picking the best few of many values inside compiled loops."""

import numpy as np

from gpusvm.host.jit import keep_compact, subroutine


@subroutine
def pseudo_random(indices: np.ndarray) -> np.ndarray:
    """A fixed number in [0, 1) for each index, such that neighbours land far apart."""
    return (indices * 2654435769 & 0xFFFFFFFF) * 2.0**-32  # 2³² over the golden ratio


@subroutine
def cut_off(values: np.ndarray, size: int, count: int) -> tuple[float, int]:
    """The `count` smallest of `values[:size]` are those under a limit and some that equal it.

    Returns the limit, and how many equal ones belong. The values are overwritten.
    """
    keep_compact()
    if count >= size or count <= 0:
        return (np.inf if count > 0 else -np.inf), 0
    while True:  # Quickselect, with no branch that depends on a value.
        a, b, c = values[size // 4], values[size // 2], values[size - 1 - size // 4]
        pivot, below, equal = max(min(a, b), min(max(a, b), c)), 0, 0
        for at in range(size):
            below += values[at] < pivot
            equal += values[at] == pivot
        if below < count <= below + equal:
            return pivot, count - below
        sign, left = (1.0 if count <= below else -1.0), 0
        for at in range(size):
            values[left] = value = values[at]
            left += sign * value < sign * pivot
        size, count = left, count if count <= below else count - below - equal
