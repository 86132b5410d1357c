"""gpusvm run."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpusvm.cli import console
from gpusvm.cli.options import Json


def run(
    source: Annotated[
        Path,
        typer.Argument(metavar="EXPERIMENT", help="A TOML file or, with --verify, its results."),
    ],
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="FOLDER", help="A new folder. By default, ./NAME-results."),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Repeat a folder's run, and say what differs.")
    ] = False,
    json: Json = False,
) -> None:
    """Run an experiment into a folder, or verify such a folder."""
    from gpusvm import experiments
    from gpusvm.workflow.wording import training_lines

    progress = sys.stderr.isatty()
    if not verify:
        folder, report = experiments.run(source, folder, console.note, progress)
        if json:
            console.show_json(report | {"folder": folder})
        else:
            console.show([*training_lines(report), f"Saved {folder}"])
        return
    if folder:
        raise ValueError(f"--verify takes one folder, and {folder} is a second")
    verdict = experiments.verify(source, progress)
    if json:
        console.show_json({"matches": verdict.matches, **vars(verdict)})
    else:
        console.show(verdict.lines())
    raise typer.Exit(0 if verdict.matches else 1)
