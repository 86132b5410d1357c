"""The arguments of `Backend.choose`, which ends one round and chooses the next working sets.

The active variables of one or more problems lie end to end, group by group, and are known by
their *position*. A working set is a row of *slots*, each of which holds a variable or is empty.

Sorting all errors would be slow on a GPU. Instead a group's variables are dealt into *buckets*,
like cards, and only the worst violator of each bucket is ranked. With several times more buckets
than violators wanted, that finds nearly all of the worst, and always the very worst.
"""

from typing import Any, NamedTuple

import numpy as np

#: The bits of a variable's `status`. KEPT is set only during a call.
CAN_RISE, CAN_FALL, KEPT = 1, 2, 4
#: In place of a position: a slot that stays empty, and one that a violator is to fill.
EMPTY, VACANT = -1, -2

#: What to choose from one group. It has the same layout as the struct in choosing.cu.
GROUP = np.dtype(
    [
        ("start", "i8"),  # Its positions.
        ("stop", "i8"),
        ("first_slot", "i8"),
        ("end_slot", "i8"),
        ("wanted", "i8"),  # Violators that can rise, and as many that can fall.
        ("first_vacancy", "i8"),  # Where the slots for those are listed, the risers' first.
        ("buckets", "i8"),  # The stride times at least `wanted`; 0 if nothing in it has moved.
        ("first_bucket", "i8"),  # The buckets of all earlier groups.
        ("stride", "i8"),  # But for the very worst, only one bucket in this many is ranked,
        ("phase", "i8"),  # starting with this one.
    ]
)


class Variables(NamedTuple):
    """What the device holds of each active variable."""

    errors: Any  # float64
    status: Any  # int32: which ways its bounds let it move
    rows: Any  # int64: its row of the Gram matrix


class Update(NamedTuple):
    """What the last round's steps did. Any array may be empty."""

    #: On the device: (parts, entries), whose sum over the parts is added to the errors.
    product: Any
    #: On the device: each variable's entry of the product, unless that is its position.
    entries: Any
    #: The positions that moved, group by group, and where each group's start.
    moved: np.ndarray
    edges: np.ndarray
    #: For each of those: its new status, and what a separable term adds to its error.
    status: np.ndarray
    slopes: np.ndarray


class Request(NamedTuple):
    """The working sets to complete, on the host."""

    groups: np.ndarray
    #: For each slot: the position that is kept there, EMPTY or VACANT.
    slots: np.ndarray
    #: The VACANT slots.
    vacancies: np.ndarray
    #: Equal errors are told apart by a fixed pseudo-random amount of up to this size.
    tie_break: float


class Choice(NamedTuple):
    """The completed working sets, on the device. A variable may stand in several slots."""

    #: For each slot: a position or EMPTY, and its error.
    positions: Any
    errors: Any
    #: Each slot's row, and after those each vacancy's again. An empty slot has its group's first.
    rows: Any
