"""The steps of a program that follow its measures, over one tile."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from gpusvm.backends.base import Points
from gpusvm.formula import Op
from gpusvm.host.jit import subroutine
from gpusvm.host.lanes import (
    absolute,
    copysign,
    count,
    load,
    load_line,
    maximum,
    multiply_add,
    peek,
    repeated,
    shift_into_exponent,
    sqrt,
    store,
)

LOG2_E = math.log2(math.e)


def exp2_parts(x: Any) -> Any:
    """Return (p, s) with 2**x = p·(1 + s) and p a power of two, for lanes of x ≤ 0."""


@overload(exp2_parts, jit_options={"forceinline": True})
def _exp2_parts(x):  # type: ignore[no-untyped-def]  # Numba wants the inner function's signature.
    # (2**r − 1)/r on [−½, ½], as a polynomial that is exact to the last bit. `lowest` keeps
    # results, and in float32 their products, clear of denormals, which are slow.
    series = np.polynomial.Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 14)])
    if x.dtype.bitwidth == 32:
        series = np.polynomial.Chebyshev.interpolate(series, 5, domain=(-0.5, 0.5))
        series = series.convert(kind=np.polynomial.Polynomial)
        lowest, rounder = -60.0, 1.5 * 2**23 + 127
    else:
        lowest, rounder = -1000.0, 1.5 * 2**52 + 1023
    coefficients = tuple(series.coef[::-1].tolist())
    terms = len(coefficients)

    def parts(x):  # type: ignore[no-untyped-def]
        x = maximum(lowest, x)
        rounded = x + rounder  # Leaves round(x) plus the exponent's bias in the lowest bits.
        r = x - (rounded - rounder)
        s = repeated(coefficients[0], x)
        for k in range(1, terms):
            s = multiply_add(s, r, coefficients[k])
        return shift_into_exponent(rounded), s * r

    return parts


@subroutine
def apply_map(step: Any, tiles: np.ndarray, a: int, b: int, out: int, size: int) -> None:
    """Compute `size` values at offset `out` of `tiles` from those at offsets `a` and `b`."""
    lanes, scale, shift = count(load(tiles, 0)), step.scale, step.shift
    if step.op == Op.EXP:
        for at in range(0, size, lanes):
            power, rest = exp2_parts(load(tiles, a + at) * (scale * LOG2_E))
            store(tiles, out + at, multiply_add(power, rest, power))
    elif step.op == Op.TANH:
        for at in range(0, size, lanes):
            x = multiply_add(load(tiles, a + at), scale, shift)
            power, rest = exp2_parts(absolute(x) * (-2 * LOG2_E))
            less_one = multiply_add(power, rest, power - 1)  # exp(−2|x|) − 1, without cancelling
            store(tiles, out + at, copysign(less_one / (less_one + 2), x))
    elif step.op == Op.POWER:
        degree = step.number
        for at in range(0, size, lanes):
            base = multiply_add(load(tiles, a + at), scale, shift)
            result, remaining = repeated(1, base), degree
            while remaining:
                if remaining & 1:
                    result = result * base
                base, remaining = base * base, remaining >> 1
            store(tiles, out + at, result)
    elif step.op == Op.ROOT:
        for at in range(0, size, lanes):
            store(tiles, out + at, sqrt(load(tiles, a + at)))
    elif step.op == Op.ADD:
        for at in range(0, size, lanes):
            store(tiles, out + at, load(tiles, a + at) + load(tiles, b + at))
    else:
        for at in range(0, size, lanes):
            store(tiles, out + at, load(tiles, a + at) * load(tiles, b + at))


@subroutine
def apply_row_terms(
    step: Any, left: Points, rows: np.ndarray, z: Any, tiles: np.ndarray, a: int, out: int
) -> None:
    """Compute a step that needs a norm or a factor of each row, and of each column: `z`."""
    for row in range(rows.size):
        at = row * count(z)
        if step.op == Op.EXPAND:
            squares = multiply_add(load_line(tiles, a + at), -2, z + peek(left.norms, rows[row]))
            store(tiles, out + at, maximum(0, squares))
        else:
            store(tiles, out + at, z * left.factors[step.number, rows[row]])
