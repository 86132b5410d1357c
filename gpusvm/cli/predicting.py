"""gpusvm predict and gpusvm export."""

import dataclasses
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpusvm.cli import console, destinations
from gpusvm.cli.options import DataFile, Json, ModelFile, Quiet, with_settings
from gpusvm.workflow.recipe import Reading

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


@with_settings(Reading)
def predict(
    reading: Reading,
    data: DataFile,
    model: ModelFile,
    output: Annotated[
        Path | None,
        typer.Argument(
            metavar="OUTPUT",
            help="One prediction a line, or a table if it ends in .csv or .tsv. "
            "By default, standard output.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy it into the table. May be repeated."),
    ] = None,
    probability: Annotated[
        bool | None,
        typer.Option(help="Add probabilities, and predict the likeliest class. Also -b 1."),
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The class to report on.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Predict for a data file, and report how well if it has labels."""
    from gpusvm.backends.select import choose_backend
    from gpusvm.estimators.parameters import check_parameters
    from gpusvm.model_files import read_model
    from gpusvm.workflow import labels, metrics, outputs, predictions, wording

    separator = _SEPARATORS.get(output.suffix.lower() if output else "", "," if keep else None)
    if output:
        destinations.check_predictions_destination(output, data)
    saved = read_model(model)
    check_parameters(saved.svm.set_params(device=device))
    choose_backend(device, 0)  # A model falls back to the CPU, but a named card must work.
    classes = getattr(saved.svm, "classes_", None)
    default = getattr(saved.model, "pos_label", saved.positive)
    saved = dataclasses.replace(saved, positive=labels.choose_positive(positive, classes, default))
    if probability and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"{model} gives no probabilities; train a classifier with -b 1")

    rows = predictions.read_like(data, saved, reading, keep or ())
    wanted = bool(separator) if probability is None else probability
    result = predictions.predict(saved, rows.features, wanted)
    if probability and not hasattr(saved.model, "threshold"):
        result = predictions.likeliest(result)
    report = metrics.measure(result, rows.labels)
    report["unseen_categories"] = predictions.unseen_categories(saved, rows.features)
    text = outputs.as_table(result, rows.kept, separator) if separator else outputs.as_lines(result)
    if output:
        _write(output, text)
    elif json:
        report |= {"predictions": result.values, "scores": result.scores}
        report |= {"probabilities": result.probabilities, "kept": rows.kept}
    else:
        sys.stdout.write(text)

    for note in () if quiet else rows.notes:
        console.note(note)
    if json:
        console.show_json(report | {"notes": rows.notes})
    elif not quiet:
        heading = f"Predicted {report['rows']:,} rows" + (f" into {output}" if output else "")
        console.show([heading, *wording.measure_lines(report)], None if output else sys.stderr)


def _write(path: Path, text: str) -> None:
    from gpusvm.host.atomic import replacing

    with path.open("wb") if destinations.is_stream(path) else replacing(path) as file:
        file.write(text.encode())


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file for svm-predict.")],
) -> None:
    """Write a model in LIBSVM's format."""
    from gpusvm.model_files import read_model, write_model

    saved = read_model(model)
    destinations.check_model_destination(out, "libsvm")
    write_model(saved, out, "libsvm")
