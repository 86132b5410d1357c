"""gpusvm train and gpusvm search."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpusvm.cli import console
from gpusvm.cli.destinations import check_model_destination
from gpusvm.cli.options import DataFile, Json, Quiet, with_settings
from gpusvm.workflow.recipe import Recipe

if TYPE_CHECKING:
    from gpusvm.workflow.fitting import Grid

NewModel = Annotated[
    Path | None,
    typer.Argument(metavar="MODEL", help="Where to save it. By default, ./DATA.gpusvm."),
]


@with_settings(Recipe)
def train(
    recipe: Recipe, data: DataFile, model: NewModel = None, json: Json = False, quiet: Quiet = False
) -> None:
    """Train a model on a data file.

    As in LIBSVM, -v only cross-validates, unless MODEL is named.
    """
    if model is None and recipe.folds is None:
        model = _default_name(data)
    _carry_out(recipe, None, data, model, json, quiet)


@with_settings(Recipe)
def search(
    recipe: Recipe,
    data: DataFile,
    model: NewModel = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B,...",
            help="Values to try, as in --grid C=1,10 --grid gamma=0.1,1. By default, a range "
            "around the data's own scale.",
        ),
    ] = None,
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Choose parameters by cross-validation, and train the best model."""
    values: dict[str, list[str]] = {}
    for item in grid or ():
        name, _, choices = item.partition("=")
        if not choices:
            raise ValueError(f"the grid has {item!r}; write a name and values, as in C=1,10,100")
        values.setdefault(name.strip(), []).extend(map(str.strip, choices.split(",")))
    _carry_out(recipe, values or "auto", data, model or _default_name(data), json, quiet)


def _default_name(data: Path) -> Path:
    return Path("stdin.gpusvm" if str(data) == "-" else f"{data.name}.gpusvm")


def _carry_out(
    recipe: Recipe, grid: "Grid | None", data: Path, model: Path | None, json: bool, quiet: bool
) -> None:
    from gpusvm.model_files import write_model
    from gpusvm.workflow import training, wording

    if model:
        check_model_destination(model)
    tell = (lambda note: None) if quiet else console.note
    outcome = training.train(data, recipe, grid, tell, not quiet and sys.stderr.isatty())
    if model:
        write_model(outcome.saved, model)
    if json:
        console.show_json(outcome.report | {"saved": model})
    elif quiet:
        for trial in outcome.trials:
            console.show(wording.measure_lines(outcome.report[trial]))
    else:
        console.show(wording.training_lines(outcome.report))
        console.show([f"Saved {model}" if model else "No model is saved; name MODEL to keep it."])
