"""Options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

DataFile = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="LIBSVM text, CSV, TSV, Excel, ARFF, Parquet or .npz; - is standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model of ours or LIBSVM's.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only what was asked for.")]

_METAVARS = dict.fromkeys(
    ("target", "drop", "categorical", "numeric", "time", "weight", "group", "allow"), "COLUMN"
)
_METAVARS |= {"class_weight": "LABEL=WEIGHT", "positive": "LABEL", "test": "FILE"}


def with_settings(settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each field of a dataclass, which it receives first."""
    fields = dataclasses.fields(settings)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            values = {field.name: given.pop(field.name) for field in fields}
            command(settings(**values), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*own, *map(_option, fields)]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _option(field: dataclasses.Field[Any]) -> inspect.Parameter:
    name = "cost" if field.name == "C" else field.name.replace("_", "-")
    flags = [f"--{name}/--no-{name}" if field.type == bool | None else f"--{name}"]
    flags += filter(None, [field.metadata["short"]])
    option = typer.Option(*flags, help=field.metadata["help"], metavar=_METAVARS.get(field.name))
    return inspect.Parameter(
        field.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=field.default,
        annotation=Annotated[field.type, option],
    )
