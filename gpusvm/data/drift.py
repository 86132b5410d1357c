"""How a column of new rows differs from the training rows."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

Count = int | np.integer

#: What would happen by chance less often than this did not happen by chance.
CHANCE = 2e-5
#: New rows are seldom a random sample, so any kind of cell is granted this share of them.
#: It then takes five rows to rule out chance.
LEAST_EXPECTED = 0.1


class Drift(NamedTuple):
    """A column's rows, and how many of them are empty, far outside training's range, or unseen.

    `cause` says what is wrong if the column as a whole is unlike training's. `all_low` means
    that many rows lie in a small part of the range, near 0: a subset, or perhaps a larger unit.
    """

    rows: int
    empty: int
    far: int
    unseen: dict[str, int]
    cause: str | None
    all_low: bool = False


def beyond_chance(count: Count, rows: Count, expected: float = 0, least_share: float = 0.9) -> bool:
    """Whether over `least_share` of the rows are odd, too many for the share that is `expected`."""
    if count <= least_share * rows:
        return False
    return bool(bdtrc(min(int(count), int(rows)) - 1, rows, max(expected, LEAST_EXPECTED)) < CHANCE)
