"""Dense rows as multiples of a step each, in int16, whose products are faster than float32's."""

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.host.jit import compiled, read_only
from gpusvm.host.pool import parallel_map, pieces

#: A row is this many steps long. So its entries fit int16 and, by Cauchy–Schwarz, products int32.
STEPS = 32_000


def integer_points(points: Points) -> Points:
    """Float32 `points` in the form that `Op.INTEGER_DOT` takes. The step is a last row factor."""
    X, steps = points.values.reshape(-1, points.width), np.sqrt(points.norms, dtype=float) / STEPS
    integers = np.empty((len(X), points.width + points.width % 2), np.int16)
    integers[:, -1], norms = 0, np.empty_like(points.norms)
    parallel_map(
        lambda part: _round(X[part], steps[part], part.start, integers[part], norms[part]),
        pieces(len(X), X.size),
    )
    return points._replace(
        values=read_only(integers.view(np.float32).reshape(-1)),
        width=integers.shape[1] // 2,
        norms=norms,
        factors=np.vstack([points.factors, steps]),
    )


@compiled
def _round(
    X: np.ndarray, steps: np.ndarray, first_row: int, out: np.ndarray, norms: np.ndarray
) -> None:
    """Round up or down by a fixed pseudo-random draw, so that equal values do not all err alike."""
    for row in range(len(X)):
        scale, squares = np.float32(1 / steps[row] if steps[row] else 0), 0
        for feature in range(X.shape[1]):
            bits = np.uint32(((first_row + row) * X.shape[1] + feature) * 0x9E3779B1)
            bits = np.uint32(np.uint32(bits ^ (bits >> 15)) * 0x85EBCA6B)
            bits = np.uint32(np.uint32(bits ^ (bits >> 13)) * 0xC2B2AE35)
            draw = np.float32(np.int32(bits >> 8)) * np.float32(2**-24)
            integer = np.int32(np.floor(X[row, feature] * scale + draw))
            out[row, feature], squares = integer, squares + int(np.int32(integer * integer))
        norms[row] = squares * steps[row] ** 2
