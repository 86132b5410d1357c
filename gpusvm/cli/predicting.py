"""gpusvm predict and gpusvm export."""

import dataclasses
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from gpusvm.cli import console, destinations
from gpusvm.cli.options import DataFile, Json, ModelFile, Quiet, with_settings
from gpusvm.workflow.recipe import Reading


@with_settings(Reading)
def predict(
    reading: Reading,
    data: DataFile,
    model: ModelFile,
    output: Annotated[
        Path | None,
        typer.Argument(
            metavar="OUTPUT",
            help="One prediction a line, or a table if it ends in .csv, .tsv, .xlsx or .parquet. "
            "By default, or as -, standard output.",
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
    range_file: Annotated[
        Path | None,
        typer.Option("--range", "-r", metavar="FILE", help="Scale DATA as svm-scale -r FILE does."),
    ] = None,
    positive: Annotated[str | None, typer.Option(help="The class to report on.")] = None,
    labels: Annotated[
        bool, typer.Option(help="Report on the file's labels, if it has any.")
    ] = True,
    force: Annotated[
        bool, typer.Option("--force", help="Replace OUTPUT even if it holds a model or data.")
    ] = False,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    json: Json = False,
    quiet: Quiet = False,
) -> None:
    """Predict for a data file, and report how well if it has labels."""
    from gpusvm.backends.select import choose_backend
    from gpusvm.data.ranges import Ranges
    from gpusvm.estimators.parameters import check_parameters
    from gpusvm.model_files import read_model
    from gpusvm.workflow import drift, metrics, outputs, predictions, wording
    from gpusvm.workflow.labels import choose_positive

    output = None if str(output) == "-" else output
    format = outputs.Output.named(output, bool(keep))
    saved = read_model(model)
    if output:
        inputs = [data, model, range_file] if range_file else [data, model]
        destinations.check_predictions_destination(
            output, inputs, lambda path: predictions.may_hold_features(path, saved), force
        )
    check_parameters(saved.svm.set_params(device=device))
    choose_backend(device, 0)  # A model falls back to the CPU, but a named card must work.
    classes = getattr(saved.svm, "classes_", None)
    default = getattr(saved.model, "pos_label", saved.positive)
    saved = dataclasses.replace(saved, positive=choose_positive(positive, classes, default))
    scale = predictions.laplace_scale(saved)
    if probability and scale is None and not hasattr(saved.model, "predict_proba"):
        raise ValueError(f"{model} gives no probabilities; train it with -b 1")
    if range_file and not predictions.takes_ranges(saved):
        raise ValueError(
            f"--range scales a matrix of features, and {model} takes none; leave it out"
        )
    ranges = Ranges.read(range_file) if range_file else None

    rows = predictions.read_like(data, saved, reading, keep or (), labels)
    rows = predictions.scaled_by(ranges, rows) if ranges else rows
    rows = (
        drift.without_placeholders(rows, classes)
        if labels
        else dataclasses.replace(rows, labels=None)
    )
    drift.check_labels(rows.labels, classes, data, ", or give --no-labels")
    differences = drift.compare_columns(saved.steps[0], rows.features, reading.allow or (), data)
    wanted = bool(format.suffix) if probability is None else probability
    result = predictions.predict(saved, rows.features, wanted)
    if probability and classes is not None and not hasattr(saved.model, "threshold"):
        result = predictions.likeliest(result)
    report = metrics.measure(result, rows.labels) | differences
    if wanted and scale is not None:
        report["laplace_scale"] = scale
    if output:
        _write(output, format.contents(result, rows.kept))
    elif json:
        report |= {"predictions": result.values, "scores": result.scores}
        report |= {"probabilities": result.probabilities, "kept": rows.kept}
    else:
        sys.stdout.write(format.contents(result, rows.kept).decode())

    # Skipped rows and filled cells change what the output means, so -q does not hide them.
    for note in rows.notes:
        console.note(note)
    if json:
        console.show_json(report | {"notes": rows.notes})
    if json or quiet:
        for line in wording.drift_lines(report):
            console.note(line.strip())
    else:
        heading = f"Predicted {report['rows']:,} rows" + (f" into {output}" if output else "")
        console.show([heading, *wording.measure_lines(report)], None if output else sys.stderr)


def _write(path: Path, contents: bytes) -> None:
    from gpusvm.host.atomic import replacing

    with path.open("wb") if destinations.is_stream(path) else replacing(path) as file:
        file.write(contents)


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file for svm-predict, or -.")],
) -> None:
    """Write a model in LIBSVM's format."""
    from gpusvm.model_files import read_model, write_model
    from gpusvm.workflow.thresholds import on_scores

    saved = on_scores(read_model(model))
    if str(out) == "-":
        with tempfile.TemporaryDirectory() as folder:
            write_model(saved, Path(folder, "model"), "libsvm")
            sys.stdout.write(Path(folder, "model").read_text())
        return
    destinations.check_model_destination(out, "libsvm")
    write_model(saved, out, "libsvm")
