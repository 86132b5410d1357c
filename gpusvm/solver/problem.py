"""What the solver takes and returns.

Many classes make thousands of small problems. So a list of problems, or of solutions, is held as
arrays that lie end to end, and nothing need be done in Python for each.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpusvm.solver.losses import Separable


@dataclass(frozen=True)
class Problem:
    """Minimise ½ βᵀKβ + linear·β + Σ g(βᵢ), with lower ≤ β ≤ upper and each group's sum fixed.

    β is the signed coefficient αy, and the derivative by βᵢ is that variable's *error*. A variable
    whose bounds are equal takes no part, but its error is found too, to within the tolerance.
    """

    #: The row of the Gram matrix that each variable belongs to.
    rows: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    #: A feasible β, which also sets each group's sum.
    start: np.ndarray
    #: Where each group starts, and the last one ends. A problem has one group or two.
    edges: np.ndarray
    #: The term g, if there is one.
    separable: Separable | None = None
    #: The gap is measured in this unit; None means ρ, half the distance of the groups' levels.
    unit: float | None = 1.0
    #: Whether it may have no answer: if w = 0 or, with a separable term, if βᵀKβ falls without end.
    needs_margin: bool = False
    #: Whether the second half of the variables has the rows of the first.
    repeats_rows: bool = False
    #: A β near `start` and its errors without g, which spare computing those of `start` afresh.
    known: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def split(self) -> int:
        """The first variable of the second group; 0 if there is none."""
        return int(self.edges[1]) if self.edges.size > 2 else 0


@dataclass(frozen=True)
class Problems(Problem):
    """Problems of one kind, end to end. Each is solved as if the others were not there."""

    groups_each: int = 1
    #: This many in a row have the same rows, and so the same kernel block.
    variants: int = 1
    #: If given, a problem that needs a margin and has none ends all with this ValueError.
    no_margin: str | None = None

    @property
    def ends(self) -> np.ndarray:
        """Where each problem starts, and the last one ends."""
        return self.edges[:: self.groups_each]

    def __len__(self) -> int:
        return self.ends.size - 1

    def span(self, number: int) -> slice:
        """A problem's variables."""
        return slice(*self.ends[number : number + 2].tolist())

    def __getitem__(self, number: int) -> Problem:
        span, first = self.span(number), number * self.groups_each
        return Problem(
            self.rows[span],
            self.linear[span],
            self.lower[span],
            self.upper[span],
            self.start[span],
            self.edges[first : first + self.groups_each + 1] - span.start,
            self.separable and self.separable.take(span),
            self.unit,
            self.needs_margin,
            self.repeats_rows,
            self.known and (self.known[0][span], self.known[1][span]),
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
        ("levels", "f8", 2),  # The error that a group's free variables share: the first, the last.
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
