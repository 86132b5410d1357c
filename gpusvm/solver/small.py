"""A short cut for problems that are a single working set: one block, and nothing to choose.

With many classes there are thousands of these, and the bookkeeping of rounds would outlast their
pair steps. So the CPU solves several in one call. Whatever that cannot finish and certify is left
unsolved, for the rounds to go on with.
"""

from typing import NamedTuple

import numpy as np

from gpusvm.backends.base import Lists
from gpusvm.backends.choosing import EMPTY
from gpusvm.gram.base import Gram
from gpusvm.host.jit import compiled, keep_compact, subroutine
from gpusvm.host.streams import add_whole_rows
from gpusvm.solver.certificate import are_quiet
from gpusvm.solver.optimality import OPTIMALITY, Box, Terms, gather, scan
from gpusvm.solver.pacing import AIM, DEEPEST_CUT, most_steps
from gpusvm.solver.problem import HISTORY, Problems, Settings, Solutions, Status
from gpusvm.solver.smo.pair_steps import Run, WorkingSet, take_pair_steps
from gpusvm.solver.smo.subproblem import padded_rows, scratch_for
from gpusvm.solver.state import State
from gpusvm.solver.workspace import Workspace

#: Errors are recomputed between runs of pair steps, which track them only in the block's precision.
MOST_RUNS = 4
#: A run would show in the history as one straight line, so up to this many of its steps are listed
#: too, unless there are more problems than a plot could show.
TRACED_STEPS, MOST_TRACED_PROBLEMS = 60, 50


class _Batch(NamedTuple):
    """Some problems, in the form that compiled loops take."""

    #: The blocks' values end to end. Variants share a block.
    kernels: np.ndarray
    variants: int
    #: Where each group starts, among the variables and among the slots.
    edges: np.ndarray
    slot_edges: np.ndarray
    terms: Terms
    box: Box
    linear: np.ndarray


class _Scratch(NamedTuple):
    """Memory that serves one problem after another, mostly with an entry for each slot."""

    integers: np.ndarray
    numbers: np.ndarray
    edges: np.ndarray
    found: np.ndarray
    subproblem: tuple[np.ndarray, np.ndarray]


def solve_small(
    gram: Gram,
    problems: Problems,
    numbers: slice,
    settings: Settings,
    out: Solutions,
    workspace: Workspace,
) -> None:
    """Take the problems with these `numbers` as far as their blocks allow."""
    variants, summary = problems.variants, out.summary[numbers]
    entries = MOST_RUNS + 1 + TRACED_STEPS * (len(problems) <= MOST_TRACED_PROBLEMS)
    span = slice(problems.ends[numbers.start], problems.ends[numbers.stop])
    problems = problems.take(np.arange(numbers.start, numbers.stop))
    state = State(gram, problems, out.coef[span], out.errors[span])
    rows, slot_edges = padded_rows(problems.rows, problems.edges)
    ends = slot_edges[:: problems.groups_each]
    sides = ends[1:] - ends[:-1]
    if variants > 1:
        rows = rows[(np.arange(sides.size) % variants == 0).repeat(sides)]
        ends = np.append(0, sides[::variants].cumsum())
    kernels = workspace.blocks(gram, numbers, Lists.of(rows, ends))
    batch = _Batch(
        kernels, variants, problems.edges, slot_edges, state.terms, state.box, problems.linear
    )
    side = int(sides.max())
    vectors = np.empty((2, side), int), np.empty((5, side))
    scratch = _Scratch(
        *vectors, np.zeros(3, int), np.empty(1, OPTIMALITY), scratch_for(side, kernels.dtype)
    )
    history, lengths = np.empty((summary.size, entries), HISTORY), np.empty(summary.size, int)
    limits = float(settings.tol), float(settings.max_steps), settings.second_order
    _solve_each(batch, *limits, (state.errors, summary, history, lengths), scratch)
    out.history[numbers] = [
        rounds[:length] for rounds, length in zip(history, lengths.tolist(), strict=True)
    ]
    certain = are_quiet(state, summary["unit"], summary["gap"] <= settings.tol, settings.tol)
    summary["status"][certain] = Status.CONVERGED


@compiled
def _solve_each(
    batch: _Batch,
    tol: float,
    max_steps: float,
    second_order: bool,
    results: tuple[np.ndarray, ...],
    scratch: _Scratch,
) -> None:
    keep_compact()
    all_errors, summary, history, lengths = results
    terms, each, offset, edges = batch.terms, batch.terms.groups_each, 0, scratch.edges
    found = scratch.found[0]
    for number in range(summary.size):
        _give_slots(batch, number, scratch)
        side, result, steps = edges[each], summary[number], 0
        variables, errors = scratch.integers[0, :side], scratch.numbers[0, :side]
        box = Box(scratch.numbers[1, :side], scratch.numbers[2, :side], scratch.numbers[3, :side])
        gather(batch.box, variables, box)
        kernel = batch.kernels[offset : offset + side * side].reshape(side, side)
        offset += side * side if (number + 1) % batch.variants == 0 else 0
        size = batch.edges[number * each + each] - batch.edges[number * each]
        budget, rounds, length = int(min(most_steps(size), max_steps)), history[number], 0
        traced = 0

        for run in range(MOST_RUNS + 1):
            # Even for known errors: it brings the rows in use into the processor's cache.
            _multiply(kernel, box.coef, scratch.integers[1], scratch.numbers[4], errors)
            squared_norm = gain = 0.0
            for slot in range(side):
                k, coef = variables[slot], box.coef[slot]
                if k != EMPTY:
                    squared_norm += coef * errors[slot]
                    gain += coef * batch.linear[k]
                    errors[slot] += batch.linear[k]
                    batch.box.coef[k], all_errors[k] = coef, errors[slot]
            result.squared_norm, result.objective = squared_norm, gain + squared_norm / 2
            scan(terms, box, edges, errors, errors, scratch.found)
            for at in range(length, length + traced):  # ρ is known only now.
                rounds[at].gap /= found.unit
            now, length = rounds[length + traced], length + traced + 1
            now.steps, now.gap, now.objective = steps, found.gap / found.unit, result.objective
            if not tol < now.gap < np.inf or run == MOST_RUNS or steps >= budget:
                break
            target = max(AIM * tol * found.unit, DEEPEST_CUT * found.gap)
            chosen = WorkingSet(
                box, errors, kernel, edges[1], (found.thresholds[0], found.thresholds[1])
            )
            limits = Run(target, budget - steps, second_order)
            trace = rounds[length : rounds.size - (MOST_RUNS - run)]
            more, _, traced = take_pair_steps(
                chosen, None, limits, box.coef, trace, scratch.subproblem
            )
            for at in range(traced):
                trace[at].steps += steps
                trace[at].objective += now.objective
            steps += more
        lengths[number] = length
        result.steps, result.gap, result.unit = steps, now.gap, found.unit
        result.thresholds[0], result.thresholds[1] = found.thresholds[0], found.thresholds[1]


@subroutine
def _give_slots(batch: _Batch, number: int, scratch: _Scratch) -> None:
    """List a problem's variables by slot, and its groups' edges among the slots."""
    keep_compact()
    first, edges = number * batch.terms.groups_each, scratch.edges
    for group in range(batch.terms.groups_each):
        edges[group + 1] = batch.slot_edges[first + group + 1] - batch.slot_edges[first]
        start, stop = batch.edges[first + group], batch.edges[first + group + 1]
        for at in range(edges[group + 1] - edges[group]):
            scratch.integers[0, edges[group] + at] = start + at if start + at < stop else EMPTY


@subroutine
def _multiply(
    kernel: np.ndarray, coef: np.ndarray, support: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to Kβ, in float64. `support` and `weights` are scratch."""
    keep_compact()
    used = 0
    for slot in range(len(kernel)):
        support[used], weights[used], out[slot] = slot, coef[slot], 0
        used += coef[slot] != 0
    add_whole_rows(kernel, support[:used], weights, 0, len(kernel), out)
