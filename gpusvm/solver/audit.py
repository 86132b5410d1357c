"""Checking a GPU's work on a fit, against its own in another order and against the host's.

A fault that depends on the place in a launch, such as a lost tile, shows when rows and columns are
taken backwards. One that is the same everywhere, such as a wrong constant, shows only on the host.
"""

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.backends.choosing import EMPTY
from gpusvm.backends.cpu import CPU
from gpusvm.gram import checking
from gpusvm.gram.active_set import Blocks
from gpusvm.host.ranking import pseudo_random
from gpusvm.solver.shrinking import WorkingSets
from gpusvm.solver.state import State

#: Errors that the host recomputes: of all those of a descent, and of a few among them.
SAMPLED, FEW_SAMPLED = 64, 8
#: They come from at most this many of the problems.
SAMPLED_PROBLEMS = 4
#: Rounds are checked at these turns, each half as late again as the last. So a fault that keeps a
#: fit from ending is found, at a cost that hardly grows with the fit.
CHECKED_TURNS = frozenset(int(41 * 1.5**power) for power in range(50))


def checked_errors(
    state: State,
    variables: np.ndarray,
    errors: np.ndarray,
    precision: int,
    tolerances: np.ndarray,
    sampled: int = FEW_SAMPLED,
) -> np.ndarray:
    """The errors of `variables`, computed anew in a `precision`.

    On a GPU they must agree with the `errors` that it had before, and a sample with the host's.
    `tolerances` has each problem's `tol`, in the units of its errors.
    """
    if not state.backend.remote:
        return state.fresh_errors(variables, precision)
    products = state.product(variables, state.coef, precision, afresh=True)
    fresh, harmless = (
        state.without_kernel(variables) + products,
        checking.HARMLESS_SHARE * tolerances,
    )
    edges, off = variables.searchsorted(state.problems.ends), np.abs(fresh - errors)
    for number in np.unique(
        edges.searchsorted((~(off <= harmless.repeat(np.diff(edges)))).nonzero()[0], "right") - 1
    ):
        part, span = state.part(number), slice(edges[number], edges[number + 1])
        own = variables[span] - state.problems.ends[number]
        amounts = np.maximum(np.abs(part.coef), np.abs(part.problems.start))
        allowed = _most_rounding(part, own, amounts, part.error_noise(own))
        what = "errors that it computed again differ"
        checking.require_agreement(
            state.backend, what, off[span], np.maximum(allowed, harmless[number])
        )

    present = np.diff(edges).nonzero()[0]
    numbers = present[checking.sample_of(present.size, SAMPLED_PROBLEMS)]
    for number in numbers:
        first, count = edges[number], edges[number + 1] - edges[number]
        some = first + checking.sample_of(count, max(sampled // numbers.size, 2))
        own = variables[some] - state.problems.ends[number]
        _compare_with_host(state.part(number), own, products[some], precision, harmless[number])
    return fresh


def _compare_with_host(
    part: State, variables: np.ndarray, products: np.ndarray, precision: int, harmless: float
) -> None:
    (columns, weights), rows = part.columns_of(part.coef), part.problems.rows[variables]
    sums = columns.items, weights[np.newaxis], columns.spans[0]
    off = np.abs(products - checking.host_sums(part.gram, rows, *sums, precision).ravel())
    if not (off <= harmless).all():
        allowed = _most_rounding(
            part, variables, part.coef, part.noise(variables, part.coef, precision)
        )
        what = "its errors differ from the host's"
        checking.require_agreement(part.backend, what, off, np.maximum(allowed, harmless))


def _most_rounding(
    part: State, variables: np.ndarray, amounts: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    magnitudes = part.magnitudes()
    sizes = magnitudes[variables] * (np.abs(amounts) * magnitudes).sum()
    sizes += np.abs(part.without_kernel(variables))
    return checking.most_rounding(part.gram, noise, int(np.count_nonzero(amounts)), sizes)


def check_round(
    state: State, chosen: WorkingSets, blocks: list[Blocks], numbers: np.ndarray, tol: float
) -> None:
    """Check the errors and the block from which each of these problems takes its pair steps."""
    ends = chosen.slots.edges[:: state.problems.groups_each]
    for some in blocks:
        for at in np.isin(some.numbers, numbers).nonzero()[0]:
            number, start = some.numbers[at], some.starts[at]
            span, side = slice(ends[number], ends[number + 1]), ends[number + 1] - ends[number]
            slots = (chosen.variables[span] != EMPTY).nonzero()[0]
            slots = slots[chosen.variables[span][slots].argsort()]
            part, own = (
                state.part(number),
                chosen.variables[span][slots] - state.problems.ends[number],
            )
            tolerances = tol * chosen.found["unit"][number : number + 1]
            checked_errors(part, own, chosen.slots.errors[span][slots], part.precision, tolerances)
            _check_block(
                part, own, slots, some.values[start : start + side * side].reshape(side, side)
            )


def _check_block(part: State, variables: np.ndarray, slots: np.ndarray, block: np.ndarray) -> None:
    """Compare the block's product with a vector to the one that the device computes without it."""
    amounts = np.zeros(part.coef.size)
    amounts[variables] = weights = 1 + pseudo_random(variables)
    every_slot = Lists.of(np.arange(len(block)))
    found = CPU.stored_products([block], every_slot, Lists.of(slots), weights, exact=True)[0, slots]
    off = np.abs(found - part.product(variables, amounts, part.precision, afresh=True))
    allowed = _most_rounding(
        part, variables, amounts, part.noise(variables, amounts, part.precision)
    )
    checking.require_agreement(
        part.backend, "a kernel block differs from its products", off, allowed
    )


def check_descent(state: State, numbers: np.ndarray, gaps: np.ndarray, tol: float) -> None:
    """Replace these problems' errors with checked ones. Their last working sets showed `gaps`."""
    found, variables = state.optimality(), state.variables_of(numbers)
    allowed = checking.HARMLESS_SHARE * tol + checking.DRIFT * np.abs(state.errors[variables]).max()
    off, what = found["gap"][numbers] - gaps, "its working set missed the worst violator"
    checking.require_agreement(state.backend, what, np.fmax(off, 0), np.full(off.size, allowed))
    before, tolerances = state.errors[variables], tol * found["unit"]
    fresh = checked_errors(state, variables, before, state.precision, tolerances, SAMPLED)
    state.replace_errors(variables, fresh)
