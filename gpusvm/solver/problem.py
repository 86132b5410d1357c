"""What the solver takes and returns.

Many classes make thousands of small problems. So a list of problems, or of solutions, is held as
arrays that lie end to end, and nothing need be done in Python for each.
"""

import dataclasses
import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusvm.solver.losses import Separable

_PER_VARIABLE = "rows", "linear", "lower", "upper", "start"


@dataclass(frozen=True)
class Problems:
    """Minimise ½ βᵀKβ + linear·β + Σ g(βᵢ), with lower ≤ β ≤ upper and each group's sum fixed.

    β is the signed coefficient αy, and the derivative by βᵢ is that variable's *error*. A variable
    whose bounds are equal takes no part, but its error is found too, to within the tolerance.

    Problems of one kind lie end to end, and each is solved as if the others were not there.
    """

    #: The row of the Gram matrix that each variable belongs to.
    rows: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    #: A feasible β, which also sets each group's sum.
    start: np.ndarray
    #: Where each group starts, and the last one ends.
    edges: np.ndarray
    #: The term g, if there is one.
    separable: Separable | None = None
    #: The gap is measured in this unit; None means ρ, half the distance of the groups' thresholds.
    unit: float | None = 1.0
    #: Whether it may have no answer: if w = 0 or, with a separable term, if βᵀKβ falls without end.
    needs_margin: bool = False
    #: Whether the second half of a problem's variables has the rows of the first.
    repeats_rows: bool = False
    #: A β near `start` and its errors without g, which spare computing those of `start` afresh.
    known: tuple[np.ndarray, np.ndarray] | None = None
    #: A problem has one group or two.
    groups_each: int = 1
    #: This many in a row have the same rows, and so the same kernel block.
    variants: int = 1
    #: If given, a problem that needs a margin and has none ends all with this ValueError.
    no_margin: str | None = None

    @cached_property
    def ends(self) -> np.ndarray:
        """Where each problem starts, and the last one ends."""
        return self.edges[:: self.groups_each].copy()

    @property
    def split(self) -> int:
        """Of a single problem, the first variable of its second group, or else its size."""
        return int(self.edges[1])

    def __len__(self) -> int:
        return self.ends.size - 1

    def span(self, number: int) -> slice:
        """A problem's variables."""
        return slice(*self.ends[number : number + 2].tolist())

    def variables_of(self, numbers: np.ndarray) -> slice | np.ndarray:
        """The variables of the problems with these increasing `numbers`."""
        if numbers[-1] - numbers[0] == numbers.size - 1:
            return slice(int(self.ends[numbers[0]]), int(self.ends[numbers[-1] + 1]))
        sizes = self.ends[numbers + 1] - self.ends[numbers]
        return np.arange(sizes.sum()) + (self.ends[numbers + 1] - sizes.cumsum()).repeat(sizes)

    def take(self, numbers: np.ndarray) -> "Problems":
        """The problems with these increasing `numbers`."""
        if numbers.size == len(self):
            return self
        some, sizes = self.variables_of(numbers), np.diff(self.edges).reshape(len(self), -1)
        arrays = {name: getattr(self, name)[some] for name in _PER_VARIABLE}
        return dataclasses.replace(
            self,
            **arrays,
            edges=np.append(0, sizes[numbers].cumsum()),
            separable=self.separable and self.separable.take(some),
            known=self.known and (self.known[0][some], self.known[1][some]),
            variants=1,
        )

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each problem, the sum of its variables' `values`."""
        return np.add.reduceat(values, self.ends[:-1], dtype=float)

    def for_variables(self, values: np.ndarray) -> np.ndarray:
        """For each variable, the value of its problem."""
        return values.repeat(np.diff(self.ends), axis=0)


@dataclass(frozen=True)
class Settings:
    """How far and how long to solve."""

    tol: float = 1e-3
    shrinking: bool = True
    second_order: bool = True
    #: Pair steps for each problem.
    max_steps: float = math.inf
    #: A value of `time.monotonic()`.
    deadline: float = math.inf


class Status(IntEnum):
    """Why a solution is as it is."""

    UNSOLVED = 0
    CONVERGED = 1
    STEP_LIMIT = 2
    TIME_LIMIT = 3
    PRECISION_LIMIT = 4
    #: The problem needs a margin, and there is none.
    NO_MARGIN = 5


class Round(NamedTuple):
    """The state before a round. The gap is that of the variables which were not shrunk away."""

    steps: int
    gap: float
    objective: float


HISTORY = np.dtype([("steps", "i8"), ("gap", "f8"), ("objective", "f8")])
SUMMARY = np.dtype(
    [
        ("status", "i8"),
        ("steps", "i8"),
        ("gap", "f8"),  # In the next field's unit.
        ("unit", "f8"),
        ("objective", "f8"),
        ("squared_norm", "f8"),  # βᵀKβ = ‖w‖².
        (
            "thresholds",
            "f8",
            2,
        ),  # The error that a group's free variables share: the first, the last.
    ]
)


class Solutions(NamedTuple):
    """The solver fills these in."""

    #: For each variable: β, and Kβ + linear.
    coef: np.ndarray
    errors: np.ndarray
    #: For each problem: a SUMMARY, and its rounds as an array of HISTORY.
    summary: np.ndarray
    history: list[np.ndarray]

    @classmethod
    def starting(cls, problems: Problems) -> "Solutions":
        count, start = len(problems), problems.start
        history = [np.empty(0, HISTORY)] * count
        return cls(start.copy(), np.empty(start.size), np.zeros(count, SUMMARY), history)
