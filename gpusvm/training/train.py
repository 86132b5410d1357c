"""The training function, which a fit, a search, calibration and the pilot all call."""

from gpusvm.gram.sources import Source
from gpusvm.solver import Problems, Settings
from gpusvm.solver.progress import Observer
from gpusvm.solver.workspace import Workspace
from gpusvm.training.resolution import solve_to_scale
from gpusvm.training.results import Trained
from gpusvm.training.task import Task


def train(
    task: Task,
    source: Source,
    settings: Settings,
    start: Problems | None = None,
    observer: Observer | None = None,
    workspace: Workspace | None = None,
) -> Trained:
    """Solve a task over a Gram matrix, whose backend must be active.

    `start` is the task's problems with another feasible β: see `solver.start.restarted`.
    `observer` sees every round, and `workspace` keeps kernel blocks from one call to the next.
    """
    gram, formulation = source.gram, task.formulation
    start = formulation.problems if start is None else start
    solutions = solve_to_scale(gram, formulation, start, settings, observer, workspace)
    return Trained(task, source, solutions)
