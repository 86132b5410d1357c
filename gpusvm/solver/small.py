"""A short cut for problems that are a single working set: one block, and nothing to choose.

With many classes there are thousands of these, and the bookkeeping of rounds would outlast their
pair steps. So several are solved in one call. Whatever that cannot finish and certify is left
unsolved, for the rounds to go on with.
"""

from typing import NamedTuple

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.gram.rounding import alignment
from gpusvm.gram.scores import CHANCE_SHARE, probed
from gpusvm.host.jit import compiled, keep_compact, subroutine
from gpusvm.host.streams import add_whole_rows
from gpusvm.solver.certificate import PROMISED_TOLS
from gpusvm.solver.pacing import AIM, DEEPEST_CUT, most_steps
from gpusvm.solver.pair_steps import Run, take_pair_steps
from gpusvm.solver.problem import HISTORY, Problems, Settings, Solutions, Status
from gpusvm.solver.subproblem import padded_rows, scratch_for, slot_of
from gpusvm.solver.survey import GAP_AND_UNIT, LEVELS, Terms, scan, terms_of
from gpusvm.solver.workspace import Workspace

#: Errors are recomputed between runs of pair steps, which track them only in the block's precision.
MOST_RUNS = 4


class _Batch(NamedTuple):
    """Some consecutive problems, in the form that compiled loops take."""

    #: The blocks' values end to end, and their sides. Variants share a block.
    kernels: np.ndarray
    sides: np.ndarray
    #: For each problem: where it starts and ends, its `Problem.split`, and its most steps.
    ends: np.ndarray
    splits: np.ndarray
    budgets: np.ndarray
    #: Of all problems' variables. Its `split` is not used.
    terms: Terms
    linear: np.ndarray


class _Room(NamedTuple):
    """Memory that serves one problem after another."""

    everyone: np.ndarray
    slots: np.ndarray
    weights: np.ndarray
    product: np.ndarray
    found: np.ndarray
    scratch: tuple[np.ndarray, np.ndarray]


def solve_small(
    gram: Gram,
    problems: Problems,
    numbers: slice,
    settings: Settings,
    out: Solutions,
    workspace: Workspace,
) -> None:
    """Take the problems with these `numbers` as far as their blocks allow."""
    each, variants, summary = problems.groups_each, problems.variants, out.summary[numbers]
    edges = problems.edges[numbers.start * each : numbers.stop * each + 1]
    ends = edges[::each].copy()
    rows, slot_edges = padded_rows(problems.rows[ends[0] : ends[-1]], edges - ends[0])
    sides = np.diff(slot_edges[::each])
    if variants > 1:
        rows, sides = rows[(np.arange(sides.size) % variants == 0).repeat(sides)], sides[::variants]
    batch = _Batch(
        workspace.blocks(gram, numbers, rows, sides),
        sides,
        ends,
        (edges[1::each] - ends[:-1]) * (each - 1),
        np.minimum(most_steps(np.diff(ends)), settings.max_steps).astype(np.int64),
        terms_of(problems),
        problems.linear,
    )
    side = int(sides.max())
    vectors = np.arange(side), np.empty(side, int), np.empty(side), np.empty(side)
    room = _Room(*vectors, np.zeros((4, 2)), scratch_for(side, gram.dtype(0)))
    history, runs = np.empty((summary.size, MOST_RUNS + 1), HISTORY), np.empty(summary.size, int)
    results = out.coef, out.errors, summary, history, runs
    _solve_each(batch, settings.tol, settings.second_order, results, room)
    out.history[numbers] = [
        rounds[: last + 1] for rounds, last in zip(history, runs.tolist(), strict=True)
    ]

    allowed_noise = (PROMISED_TOLS - 1) * settings.tol * summary["unit"] / 2
    quiet = _are_quiet(gram, problems, out, ends, allowed_noise)
    summary["status"][quiet & (summary["gap"] <= settings.tol)] = Status.CONVERGED


def _are_quiet(
    gram: Gram, problems: Problems, out: Solutions, ends: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """For each problem, whether rounding leaves its every error within `allowed` of the truth.

    If it might not, were all terms to round alike, some errors are tried on the next rung.
    """
    noise = gram.worst_noise(out.coef, ends)
    quiet, used = noise <= allowed, out.coef[ends[0] : ends[-1]] != 0
    if gram.rungs > 1:
        aligned = noise * alignment(np.add.reduceat(used, ends[:-1] - ends[0], dtype=float))
        for at in (quiet & (aligned > allowed)).nonzero()[0]:
            start, stop = ends[at : at + 2].tolist()
            support = start + out.coef[start:stop].nonzero()[0]
            tried = start + probed(stop - start)
            values = gram.block(problems.rows[tried], problems.rows[support], 1)
            exact = (gram.backend.to_host(values) * out.coef[support]).sum(axis=1)
            off = np.abs(exact + problems.linear[tried] - out.errors[tried]).max()
            quiet[at] = off <= CHANCE_SHARE * noise[at]
    return quiet


@compiled
def _solve_each(
    batch: _Batch, tol: float, second_order: bool, results: tuple[np.ndarray, ...], room: _Room
) -> None:
    keep_compact()
    all_coef, all_errors, summary, history, runs = results
    variants, offset, found = summary.size // batch.sides.size, 0, room.found
    for number in range(summary.size):
        span = slice(batch.ends[number], batch.ends[number + 1])
        side = batch.sides[number // variants]
        kernel = batch.kernels[offset : offset + side * side].reshape(side, side)
        offset += side * side if (number + 1) % variants == 0 else 0
        lower, upper, _, unit, repeats_rows = batch.terms
        terms = Terms(lower[span], upper[span], batch.splits[number], unit, repeats_rows)
        coef, errors, linear = all_coef[span], all_errors[span], batch.linear[span]
        everyone, result, steps = room.everyone[: coef.size], summary[number], 0

        for run in range(MOST_RUNS + 1):
            first = terms.split if terms.split else coef.size
            # Even for known errors: it brings the rows in use into the processor's cache.
            _multiply(kernel, first, coef, room)
            squared_norm = gain = 0.0
            for k in range(coef.size):
                product = room.product[slot_of(k, first)]
                errors[k] = linear[k] + product
                squared_norm, gain = squared_norm + coef[k] * product, gain + coef[k] * linear[k]
            result.squared_norm, result.objective = squared_norm, gain + squared_norm / 2
            scan(terms, coef, everyone, errors, errors, found)
            gap, unit = found[GAP_AND_UNIT, 0], found[GAP_AND_UNIT, 1]
            levels = found[LEVELS, 0], found[LEVELS, 1 if terms.split else 0]
            now, runs[number] = history[number, run], run
            now.steps, now.gap, now.objective = steps, gap / unit, result.objective
            if not tol < now.gap < np.inf or run == MOST_RUNS or steps >= batch.budgets[number]:
                break
            target = max(AIM * tol * unit, DEEPEST_CUT * gap)
            limits = Run(target, batch.budgets[number] - steps, second_order)
            steps += take_pair_steps(
                kernel, terms, None, everyone, coef, errors, levels, limits, room.scratch
            )[0]
        result.steps, result.gap, result.unit = steps, now.gap, unit
        result.levels[0], result.levels[1] = levels


@subroutine
def _multiply(kernel: np.ndarray, first: int, coef: np.ndarray, room: _Room) -> None:
    """Set `room.product` to Kβ, in float64. The first group has `first` variables."""
    keep_compact()
    product, used = room.product, 0
    for slot in range(len(kernel)):
        product[slot] = 0
    for k in range(coef.size):
        room.slots[used], room.weights[used] = slot_of(k, first), coef[k]
        used += coef[k] != 0
    add_whole_rows(kernel, room.slots[:used], room.weights, 0, len(kernel), product)
