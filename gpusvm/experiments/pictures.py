"""The plots of an experiment."""

import importlib.util
from collections.abc import Callable
from pathlib import Path

import gpusvm
from gpusvm.workflow.training import Outcome


def draw(outcome: Outcome, folder: Path, tell: Callable[[str], None]) -> None:
    """Save each plot that suits the run. One that cannot be drawn does not cost the results."""
    if importlib.util.find_spec("matplotlib") is None:
        tell("there are no plots without matplotlib; install 'gpusvm[plot]'")
        return
    from matplotlib.figure import Figure

    plots = {"convergence": (gpusvm.plot.convergence, outcome.saved.svm)}
    if outcome.search is not None and len(outcome.search.cv_results_["params"]) > 1:
        plots["search"] = (gpusvm.plot.heat_map, outcome.search)
    for name, (plot, subject) in plots.items():
        # A figure made without pyplot needs no display.
        figure = Figure(layout="constrained")
        try:
            plot(subject, ax=figure.subplots())
        except ValueError as error:
            tell(f"there is no {name} plot: {error}")
        else:
            figure.savefig(folder / f"{name}.png", dpi=150)
