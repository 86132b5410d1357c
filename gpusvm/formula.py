"""The language in which kernels state their formula and backends evaluate it.

A kernel writes a `Formula` once. `lower` turns it into a `Program`, a list of steps in which
each distinct measure and term stands once. The CPU backend runs those steps over a tile, and
the CUDA backend writes them into a kernel's source.
"""

import functools
from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Op(IntEnum):
    """What a step computes, from two rows x and z or from earlier values a and b.

    The CPU's loop relies on the order: measures, then steps with a term for each row, then maps.
    """

    INTEGER_DOT = 0  # Σ x·z of rows that hold two int16 in each entry
    DOT = 1  # Σ x·z
    SQUARED_DISTANCE = 2  # Σ (x − z)²
    MANHATTAN = 3  # Σ |x − z|
    FACTOR = 4  # g(x)·g(z), for the row factor g that `number` names
    EXPAND = 5  # max(0, ‖x‖² + ‖z‖² − 2a): the squared distance from the dot product a
    ROOT = 6  # √a
    EXP = 7  # exp(scale·a), for scale·a ≤ 0
    POWER = 8  # (scale·a + shift) ** number
    TANH = 9  # tanh(scale·a + shift)
    ADD = 10  # a + b
    MULTIPLY = 11  # a·b


#: Those that a formula may state.
MEASURES = (Op.DOT, Op.SQUARED_DISTANCE, Op.MANHATTAN)


class Formula(NamedTuple):
    """An operation and the formulas of its operands."""

    op: Op
    operands: tuple["Formula", ...] = ()
    scale: float = 1.0
    shift: float = 0.0
    number: int = 0

    def ops(self) -> set[Op]:
        """Every operation in the formula."""
        return {self.op}.union(*(operand.ops() for operand in self.operands))

    def is_definite(self) -> bool:
        """Whether the kernel is sure to be positive semi-definite."""
        doubtful = self.op == Op.TANH or (self.op == Op.POWER and self.shift < 0)
        return not doubtful and all(operand.is_definite() for operand in self.operands)


DOT = Formula(Op.DOT)
SQUARED_DISTANCE = Formula(Op.SQUARED_DISTANCE)
MANHATTAN = Formula(Op.MANHATTAN)
DISTANCE = Formula(Op.ROOT, (SQUARED_DISTANCE,))

STEP = np.dtype(
    [("op", "i8"), ("a", "i8"), ("b", "i8"), ("number", "i8"), ("scale", "f8"), ("shift", "f8")]
)

#: An array of STEP. `a` and `b` are the positions of earlier steps; the last step is the kernel.
Program = np.ndarray


@functools.lru_cache(maxsize=256)
def lower(formula: Formula, direct: bool, step_factor: int | None = None) -> Program:
    """List the steps of `formula`; unless `direct`, distances come from the dot product.

    For rows of integers, `step_factor` numbers the row factor that is their unit.
    """
    positions: dict[tuple[float, ...], int] = {}
    dot = DOT
    if step_factor is not None:
        dot = Formula(
            Op.MULTIPLY, (Formula(Op.INTEGER_DOT), Formula(Op.FACTOR, number=step_factor))
        )
    _place(formula, direct, dot, positions)
    return np.array(list(positions), dtype=STEP)


def _place(
    node: Formula, direct: bool, dot: Formula, positions: dict[tuple[float, ...], int]
) -> int:
    """The position of the node's step, added after its operands' if it is new."""
    if node.op == Op.SQUARED_DISTANCE and not direct:
        node = Formula(Op.EXPAND, (DOT,))
    node = dot if node == DOT else node
    a, b = [*(_place(operand, direct, dot, positions) for operand in node.operands), 0, 0][:2]
    step = (int(node.op), a, b, node.number, node.scale, node.shift)
    return positions.setdefault(step, len(positions))
