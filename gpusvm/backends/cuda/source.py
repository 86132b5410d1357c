"""CUDA sources: the files beside this one, behind definitions written from a `Program`."""

import functools
from enum import IntEnum
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends import choosing
from gpusvm.backends.cuda.costs import LOOKUP_COST, MERGE_COST
from gpusvm.formula import MEASURES, STEP, Op, Program

#: Only the multiply-adds that the source asks for are fused, so that a value has the same bits
#: wherever it is computed.
OPTIONS = ("--std=c++17", "--fmad=false")
#: Threads in every block: 16 × 16 over a tile, each with 8 × 4 values, which take 32 multiply-adds
#: for three 16-byte loads from shared memory.
THREADS, TILE_ROWS, TILE_COLUMNS = 256, 128, 64
#: Threads that read one row together: eight values fill a 32-byte sector of memory.
TEAM = 8
#: Stored rows whose weights a block holds in shared memory at once.
BATCH = 64
#: Buckets of a block: a warp's threads then read neighbouring errors.
BUCKETS_EACH = 32


class Walk(IntEnum):
    """The ways through the features of a tile; see measures.cu."""

    SLABS = 0
    LOOKUP = 1
    MERGE = 2


class Source(NamedTuple):
    """A compilation unit, and the NumPy types of its `real` and `given`."""

    text: str
    real: np.dtype
    given: np.dtype


_TERMS = {
    Op.DOT: "fma(x, z, m.dot)",
    Op.SQUARED_DISTANCE: "fma(x - z, x - z, m.squared_distance)",
    Op.MANHATTAN: "m.manhattan + fabs(x - z)",
}
_LINEAR = "fma(v{a}, c.steps[{at}].scale, c.steps[{at}].shift)"
_STEPS = {
    **{op: f"m.{op.name.lower()}" for op in MEASURES},
    Op.FACTOR: "(real)left.factors[{number} * left.total + row]"
    " * (real)right.factors[{number} * right.total + column]",
    Op.EXPAND: "not_negative(fma(v{a}, (real)-2, left.norms[row] + right.norms[column]))",
    Op.ROOT: "sqrt(v{a})",
    Op.EXP: "exp(v{a} * c.steps[{at}].scale)",
    Op.POWER: f"power({_LINEAR}, {{number}})",
    Op.TANH: f"tanh({_LINEAR})",
    Op.ADD: "v{a} + v{b}",
    Op.MULTIPLY: "v{a} * v{b}",
}
_FORMULA = """
struct Measures {{ real {measures}; }};
struct Constants {{ struct {{ real scale, shift; }} steps[{count}]; }};

__device__ inline void add_term(Measures& m, real x, real z) {{
    {terms}
}}

__device__ inline real kernel_value(
    const Measures& m, const Side& left, i64 row, const Side& right, i64 column, const Constants& c
) {{
    {steps}
    return v{last};
}}
"""


def sparse_walk(program: Program, width: int, terms: float) -> tuple[Walk, float]:
    """The cheapest way through sparse rows of `terms` entries, and its instructions a value."""
    differences = {Op.SQUARED_DISTANCE, Op.MANHATTAN} & set(program["op"].tolist())
    walk, cost = (Walk.MERGE, MERGE_COST) if differences else (Walk.LOOKUP, LOOKUP_COST)
    return (Walk.SLABS, width) if width <= cost * terms else (walk, cost * terms)


def tile_source(program: Program, real: Any, sparse: bool, walk: Walk) -> Source:
    """`blocks` and `weigh` for a program's steps, whatever their scales and shifts."""
    steps = tuple(step[:4] for step in program.tolist())
    return _tile_source(steps, np.dtype(real), sparse, walk)


def constants(program: Program, real: Any) -> np.ndarray:
    """The program's scales and shifts, as the struct `Constants`."""
    return _constants(program.tobytes(), np.dtype(real))


@functools.lru_cache(maxsize=256)
def _constants(steps: bytes, real: np.dtype) -> np.ndarray:
    program = np.frombuffer(steps, STEP)
    packed = np.empty(1, [("steps", real, (program.size, 2))])
    packed["steps"][0].T[...] = program["scale"], program["shift"]
    return packed


@functools.cache
def sums_source(real: np.dtype, given: np.dtype | None = None, exact: bool = False) -> Source:
    """The primitives for matrices of `real`; `lay_out` reads rows of `given`.

    Unless `exact`, float32 values are summed in pairs of floats instead of in float64.
    """
    macros = {"BATCH": BATCH} | ({"FLOAT_PAIRS": False} if exact else {})
    return _source(real, real if given is None else given, macros, _read("sums.cu"))


@functools.cache
def choosing_source() -> Source:
    names, real = ("CAN_RISE", "CAN_FALL", "KEPT", "EMPTY", "VACANT"), np.dtype(np.float64)
    macros = {name: getattr(choosing, name) for name in names} | {"BUCKETS_EACH": BUCKETS_EACH}
    return _source(real, real, macros, _read("choosing.cu"))


@functools.lru_cache(maxsize=256)
def _tile_source(
    steps: tuple[tuple[int, ...], ...], real: np.dtype, sparse: bool, walk: Walk
) -> Source:
    measures = {Op(op).name.lower(): _TERMS[Op(op)] for op, *_ in steps if op in MEASURES}
    formula = _FORMULA.format(
        measures=", ".join(measures) or "unused",
        count=len(steps),
        terms="\n    ".join(f"m.{name} = {term};" for name, term in measures.items()),
        steps="\n    ".join(
            f"const real v{at} = {_STEPS[Op(op)].format(at=at, a=a, b=b, number=number)};"
            for at, (op, a, b, number) in enumerate(steps)
        ),
        last=len(steps) - 1,
    )
    macros = {"TILE_ROWS": TILE_ROWS, "TILE_COLUMNS": TILE_COLUMNS, "SPARSE": sparse, "WALK": walk}
    macros |= Walk.__members__
    return _source(real, real, macros, formula, _read("measures.cu"), _read("tiles.cu"))


def _source(real: np.dtype, given: np.dtype, macros: dict[str, int], *parts: str) -> Source:
    names = {"f": "float", "d": "double"}
    macros = {"THREADS": THREADS, "TEAM": TEAM, "FLOAT_PAIRS": real.itemsize == 4} | macros
    lines = [f"#define {name} ({int(value)})" for name, value in macros.items()]
    lines += [f"typedef {names[real.char]} real;", f"typedef {names[given.char]} given;"]
    return Source("\n".join([*lines, _read("common.cu"), *parts]), real, given)


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("ascii")
