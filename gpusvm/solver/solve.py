"""Solving a list of problems over one Gram matrix: sharing them out among threads and rounds."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.host.lanes import PADDING
from gpusvm.host.pool import SHORTEST_TASK_NS, parallel_map
from gpusvm.solver.pacing import batch_values, largest_single_block
from gpusvm.solver.problem import Problems, Round, Settings, Solutions, Status
from gpusvm.solver.progress import Observer, Progress
from gpusvm.solver.rounds import solve_in_rounds
from gpusvm.solver.small import solve_small
from gpusvm.solver.state import State
from gpusvm.solver.workspace import Workspace

#: The most problems that share their rounds, and the most variables unless one problem has more.
MOST_TOGETHER, VARIABLES_TOGETHER = 4096, 2**21
#: The clock is read only between batches of small problems, so a deadline makes them this many
#: times smaller. Tiny problems that take all their pair steps then overrun it by some milliseconds.
TIMED_BATCHES = 32


def solve(
    gram: Gram,
    problems: Problems,
    settings: Settings,
    observer: Observer | None = None,
    workspace: Workspace | None = None,
) -> Solutions:
    """Solve the problems: on the CPU one on each thread, and on a GPU many in each round."""
    workspace, remote = workspace or Workspace(), gram.backend.remote
    out, sizes = Solutions.starting(problems), np.diff(problems.ends)
    largest_small = 0
    workspace.expect(gram, problems)
    if problems.separable is None and not remote:
        largest_small = largest_single_block(gram, gram.backend.round_cost)

    def is_late() -> bool:
        return time.monotonic() >= settings.deadline

    def take_small(numbers: slice) -> None:
        if not is_late():
            with suppress(MemoryError):  # The rounds can do with less.
                solve_small(gram, problems, numbers, settings, out, workspace)
        for number in range(numbers.start, numbers.stop) if observer else ():
            if observer and out.summary["status"][number] != Status.UNSOLVED:
                latest = Round(*out.history[number][-1].tolist())
                observer(number, latest, out.coef[problems.span(number)])

    def take_alone(numbers: np.ndarray) -> None:
        if not is_late():
            _finish(gram, problems, numbers, settings, out, observer, workspace)

    def unsolved() -> np.ndarray:
        return (out.summary["status"] == Status.UNSOLVED).nonzero()[0]

    most_values = batch_values(gram) // (1 if settings.deadline == math.inf else TIMED_BATCHES)
    batches = list(_batches(problems, sizes.tolist(), largest_small, most_values))
    _run(gram, take_small, batches, sizes[sizes <= largest_small])
    if not remote and (numbers := unsolved()).size:
        _run(gram, take_alone, list(numbers[:, np.newaxis]), sizes[numbers])
    # On the CPU these are the problems that the deadline left, which only need their errors.
    for numbers in _together(unsolved(), sizes):
        _finish(gram, problems, numbers, settings, out, observer, workspace)
    return out


def _run[Task](
    gram: Gram, work: Callable[[Task], None], tasks: Sequence[Task], sizes: np.ndarray
) -> None:
    # Tiny tasks spend their time in Python, where threads would only wait for each other. Values
    # that are not repeatable must be asked for in a fixed order.
    cost = float(sizes @ sizes) * (gram.block_cost + 1)
    if tasks and gram.repeatable and cost >= len(tasks) * SHORTEST_TASK_NS:
        parallel_map(work, tasks)
    else:
        for task in tasks:
            work(task)


def _batches(
    problems: Problems, sizes: list[int], largest_small: int, most_values: int
) -> Iterator[slice]:
    """Runs of small problems whose blocks have up to `most_values` in all."""
    variants, padding, start, values = problems.variants, problems.groups_each * PADDING, 0, 0
    for number in range(0, len(sizes) if largest_small else 0, variants):
        size, block = sizes[number], (sizes[number] + padding) ** 2
        if values and (size > largest_small or values + block > most_values):
            yield slice(start, number)
            start, values = number, 0
        if size > largest_small:
            start = number + variants
        else:
            values += block
    if values:
        yield slice(start, len(sizes))


def _together(numbers: np.ndarray, sizes: np.ndarray) -> Iterator[np.ndarray]:
    """Cut these problems into lists that share their rounds."""
    while numbers.size:
        totals = sizes[numbers[:MOST_TOGETHER]].cumsum()
        count = max(1, int(totals.searchsorted(VARIABLES_TOGETHER, side="right")))
        yield numbers[:count]
        numbers = numbers[count:]


def _finish(
    gram: Gram,
    problems: Problems,
    numbers: np.ndarray,
    settings: Settings,
    out: Solutions,
    observer: Observer | None,
    workspace: Workspace,
) -> None:
    """Solve some problems in shared rounds, from as far as `out` has them."""

    def report(at: int, latest: Round, coef: np.ndarray) -> None:
        if observer:
            observer(int(numbers[at]), latest, coef)

    variables, some, summary = (
        problems.variables_of(numbers),
        problems.take(numbers),
        out.summary[numbers],
    )
    if summary["steps"].any():
        some = dataclasses.replace(some, known=None)
    state = State(gram, some, out.coef[variables], out.errors[variables])
    progress = Progress(settings, summary["steps"].copy(), observer and report)
    summary["status"] = solve_in_rounds(state, progress, workspace, int(numbers[0]))
    if problems.no_margin and (summary["status"] == Status.NO_MARGIN).any():
        raise ValueError(problems.no_margin)

    found = state.optimality()
    summary["steps"], summary["thresholds"] = progress.steps, found["thresholds"]
    summary["gap"], summary["unit"] = found["gap"] / found["unit"], found["unit"]
    summary["objective"], summary["squared_norm"] = state.objectives(), state.squared_norms()
    out.coef[variables], out.errors[variables] = state.coef, state.errors - state.slopes()
    out.summary[numbers] = summary
    for number, history in zip(numbers.tolist(), progress.histories(), strict=True):
        earlier = out.history[number]
        out.history[number] = np.append(earlier, history) if earlier.size else history
