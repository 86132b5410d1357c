"""What the solver takes and returns."""

import itertools
import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from gpusvm.solver.losses import Separable


@dataclass(frozen=True)
class Problem:
    """Minimise ½ βᵀKβ + linear·β + Σ g(βᵢ), with lower ≤ β ≤ upper and each group's sum fixed.

    β is the signed coefficient αy, and the derivative by βᵢ is that variable's *error*.
    """

    #: The row of the Gram matrix that each variable belongs to.
    rows: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    #: A feasible β, which also sets each group's sum.
    start: np.ndarray
    #: The first variable of the second group, if there are two.
    split: int | None = None
    #: The term g, if there is one.
    separable: Separable | None = None
    #: The gap is measured in this unit; None means ρ, half the distance of the groups' levels.
    unit: float | None = 1.0
    #: The message of the ValueError for w = 0, if that leaves the problem without an answer.
    no_margin: str | None = None
    #: Whether a row has several variables.
    repeats_rows: bool = False
    #: A β near `start` and its errors without g, which spare computing those of `start` afresh.
    known: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def edges(self) -> list[int]:
        """Where each group starts, and the last one ends."""
        return [0, self.rows.size] if self.split is None else [0, self.split, self.rows.size]

    @property
    def groups(self) -> list[slice]:
        return [slice(*ends) for ends in itertools.pairwise(self.edges)]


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


class Status(Enum):
    """Why a solution is as it is."""

    CONVERGED = "converged"
    STEP_LIMIT = "max_iter"
    TIME_LIMIT = "max_time"
    PRECISION_LIMIT = "precision"


class Round(NamedTuple):
    """The state before a round. The gap is that of the variables which were not shrunk away."""

    steps: int
    gap: float
    objective: float


@dataclass(frozen=True)
class Solution:
    coef: np.ndarray
    #: Kβ + linear.
    errors: np.ndarray
    #: For each group, the error that its free variables share.
    levels: list[float]
    #: In the problem's unit.
    gap: float
    objective: float
    #: βᵀKβ = ‖w‖².
    squared_norm: float
    steps: int
    status: Status
    history: list[Round]
