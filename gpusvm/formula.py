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
    """What a step computes, from two rows x and z or from earlier values a and b."""

    DOT = 0  # Σ x·z
    SQUARED_DISTANCE = 1  # Σ (x − z)²
    MANHATTAN = 2  # Σ |x − z|
    FACTOR = 3  # g(x)·g(z), for the row factor g that `number` names
    EXPAND = 4  # max(0, ‖x‖² + ‖z‖² − 2a): the squared distance from the dot product a
    ROOT = 5  # √a
    EXP = 6  # exp(scale·a), for scale·a ≤ 0
    POWER = 7  # (scale·a + shift) ** number
    TANH = 8  # tanh(scale·a + shift)
    ADD = 9  # a + b
    MULTIPLY = 10  # a·b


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
def lower(formula: Formula, direct: bool) -> Program:
    """List the steps of `formula`; unless `direct`, distances come from the dot product."""
    positions: dict[tuple[float, ...], int] = {}
    _place(formula, direct, positions)
    return np.array(list(positions), dtype=STEP)


def _place(node: Formula, direct: bool, positions: dict[tuple[float, ...], int]) -> int:
    """The position of the node's step, added after its operands' if it is new."""
    if node.op == Op.SQUARED_DISTANCE and not direct:
        node = Formula(Op.EXPAND, (DOT,))
    a, b = [*(_place(operand, direct, positions) for operand in node.operands), 0, 0][:2]
    step = (int(node.op), a, b, node.number, node.scale, node.shift)
    return positions.setdefault(step, len(positions))
