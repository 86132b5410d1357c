"""Solving a list of problems over one Gram matrix: sharing them out as tasks for the threads."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from gpusvm.gram.base import Gram
from gpusvm.host.pool import SHORTEST_TASK_NS, spread
from gpusvm.solver.pacing import batch_values, largest_single_block
from gpusvm.solver.problem import HISTORY, Problems, Round, Settings, Solutions, Status
from gpusvm.solver.progress import Progress, objective, squared_norm
from gpusvm.solver.rounds import solve_in_rounds
from gpusvm.solver.small import solve_small
from gpusvm.solver.subproblem import PADDING
from gpusvm.solver.workspace import Workspace

#: Is told a problem's number, its latest round and its coefficients, on that problem's thread.
Observer = Callable[[int, Round, np.ndarray], None]


def solve(
    gram: Gram,
    problems: Problems,
    settings: Settings,
    observer: Observer | None = None,
    workspace: Workspace | None = None,
) -> Solutions:
    """Solve the problems, as many at a time as there are threads."""
    workspace = workspace or Workspace()
    out, sizes = Solutions.starting(problems), np.diff(problems.ends).tolist()
    largest_small = largest_single_block(gram) if problems.separable is None else 0
    residing = workspace.resides(gram, problems)

    def run(numbers: slice) -> None:
        with gram.backend.active():
            if sizes[numbers.start] <= largest_small and time.monotonic() < settings.deadline:
                with suppress(MemoryError):  # The rounds can do with less.
                    solve_small(gram, problems, numbers, settings, out, workspace)
            unsolved = (out.summary["status"][numbers] == Status.UNSOLVED).tolist()
            for number, left in enumerate(unsolved, numbers.start):
                if left:
                    resident = residing and sizes[number] > largest_small
                    _finish(gram, problems, number, settings, out, observer, workspace, resident)
                elif observer:
                    latest = Round(*out.history[number][-1].tolist())
                    observer(number, latest, out.coef[problems.span(number)])

    tasks = list(_tasks(problems, sizes, largest_small, batch_values(gram)))
    # Tiny tasks spend their time in Python, where threads would only wait for each other. Values
    # that are not repeatable must be asked for in a fixed order.
    cost = sum(size * size for size in sizes) * (gram.block_cost + 1)
    if gram.repeatable and cost >= len(tasks) * SHORTEST_TASK_NS:
        spread(run, tasks)
    else:
        for task in tasks:
            run(task)
    return out


def _tasks(
    problems: Problems, sizes: list[int], largest_small: int, most_values: int
) -> Iterator[slice]:
    """Each large problem alone, and small ones in batches whose blocks have `most_values`."""
    variants, padding, start, values = problems.variants, problems.groups_each * PADDING, 0, 0
    for number in range(0, len(sizes), variants):
        size, block = sizes[number], (sizes[number] + padding) ** 2
        if values and (size > largest_small or values + block > most_values):
            yield slice(start, number)
            start, values = number, 0
        if size > largest_small:
            start = number + variants
            yield from (slice(variant, variant + 1) for variant in range(number, start))
        else:
            values += block
    if values:
        yield slice(start, len(sizes))


def _finish(
    gram: Gram,
    problems: Problems,
    number: int,
    settings: Settings,
    out: Solutions,
    observer: Observer | None,
    workspace: Workspace,
    resident: bool,
) -> None:
    """Solve one problem in rounds, from as far as `out` has it."""

    def report(latest: Round, coef: np.ndarray) -> None:
        if observer:
            observer(number, latest, coef)

    problem, span = problems[number], problems.span(number)
    earlier = [Round(*each) for each in out.history[number].tolist()]
    if earlier:
        problem = dataclasses.replace(problem, start=out.coef[span], known=None)
    progress = Progress(settings, report, earlier)
    resident_as = number if resident else None
    state, status = solve_in_rounds(gram, problem, progress, workspace, resident_as)

    if status is Status.NO_MARGIN and problems.no_margin:
        raise ValueError(problems.no_margin)

    found = state.survey()
    out.coef[span], out.errors[span] = state.coef, state.errors - state.slopes()
    out.history[number] = np.array(progress.history, HISTORY)
    summary = out.summary[number]
    summary["status"], summary["steps"] = status, progress.steps
    summary["gap"], summary["unit"] = found.gap / found.unit, found.unit
    summary["objective"], summary["squared_norm"] = objective(state), squared_norm(state)
    summary["levels"] = found.levels[0], found.levels[-1]
