"""A report in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpusvm.data.result import quote

#: A wider confusion matrix no longer fits a terminal. JSON always has it.
MOST_SHOWN_CLASSES = 12
_NAMES = {"f1": "F1", "precision": "precision", "recall": "recall", "auc": "AUC"}


def printable(value: Any) -> str:
    """Text from the data with its control characters escaped, so that it stays on its line."""
    text = str(value)
    return (
        text
        if text.isprintable()
        else "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    )


def _settings(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )


def training_lines(report: Mapping[str, Any]) -> Iterator[str]:
    """The report of `training.train`."""
    data, model = report["data"], report["model"]
    target = f", target {quote(data['target'])}" if data["target"] else ""
    yield f"Data: {data['rows']:,} rows, {data['features']:,} features{target}"
    width = max((len(printable(name)) for name in data["columns"]), default=0)
    for name, reading in data["columns"].items():
        yield f"  {printable(name):{width}}  {reading}"
    if classes := data["classes"]:
        sizes = [f"{quote(name)} ({count:,})" for name, count in classes.items()]
        more = f" and {len(sizes) - MOST_SHOWN_CLASSES:,} more" * (len(sizes) > MOST_SHOWN_CLASSES)
        yield f"Classes: {', '.join(sizes[:MOST_SHOWN_CLASSES])}{more}"
    search = report.get("search")
    if search and len(search["candidates"]) > 1:
        best = _settings(search["best_parameters"])
        yield f"Search: the best of {len(search['candidates'])} candidates is {best}"
    shown = ("kernel", "C", "nu", "epsilon", "gamma")
    settings = {name: model[name] for name in shown if model.get(name) is not None}
    if "gamma" in settings and model["kernel"].count("=") == 1:
        settings["kernel"] = model["kernel"].partition("(")[0]
    yield f"Model: {model['type']} with {_settings(settings)}"
    yield (
        f"  {model['support_vectors']:,} support vectors, objective {model['objective']:.6g}, "
        f"gap {model['gap']:.2g}{'' if model['converged'] else ' (not converged)'}, "
        f"{report['seconds']:.2f} s on {model['device']}"
    )
    if threshold := report.get("threshold"):
        origin = f", the best out of fold for {threshold['goal']}" if threshold["goal"] else ""
        cut = f"a {threshold['on']} of {threshold['value']:.4g}"
        yield f"Threshold: {quote(threshold['positive'])} from {cut} on{origin}"
    if search:
        yield f"Cross-validation in {search['folds']} folds:"
        yield f"  mean {search['scoring']} {search['best_score']:.4f}" + (
            " (without the threshold)" if threshold else ""
        )
        yield from measure_lines(report["cross_validation"])
    if "test" in report:
        yield f"Test on {report['test']['rows']:,} rows:"
        yield from measure_lines(report["test"])


def measure_lines(measures: Mapping[str, Any]) -> Iterator[str]:
    """The report of `metrics.measure`."""
    if "inside" in measures:
        yield f"  {measures['inside']:.3%} inside the boundary"
    if "rmse" in measures:
        yield "  RMSE {rmse:.6g}, MAE {mae:.6g}, R² ".format_map(measures) + _four(measures["r2"])
    if "laplace_scale" in measures:
        yield f"  an error z has the density exp(-|z|/σ)/2σ, with σ = {measures['laplace_scale']:g}"
    if "accuracy" in measures:
        majority = measures["majority"]
        yield (
            "  accuracy {accuracy:.3%} ({correct:,} of {rows:,}); ".format_map(measures)
            + f"always saying {quote(majority['label'])} gives {majority['accuracy']:.1%}"
        )
        shown = (
            f"{word} {_four(measures[key])}" for key, word in _NAMES.items() if key in measures
        )
        whose = (
            f"for {quote(measures['positive'])}" if "positive" in measures else "mean of classes"
        )
        yield f"  {', '.join(shown)} ({whose})"
        if len(measures["classes"]) <= MOST_SHOWN_CLASSES:
            yield from _confusion_lines(measures["classes"], measures["confusion"])
    yield from drift_lines(measures)


def drift_lines(measures: Mapping[str, Any]) -> Iterator[str]:
    """The part of that report on how the rows differ from training's."""
    if labels := measures.get("unseen_labels"):
        yield f"  labels that training never saw, counted as wrong: {_counts(labels)}"
    for column, words in measures.get("unseen_categories", {}).items():
        yield f"  categories of {quote(column)} that training never saw: {_counts(words)}"
    for column, rows in measures.get("empty_cells", {}).items():
        yield f"  empty cells of {quote(column)}, filled in as in training: {_rows(rows)}"
    for column, rows in measures.get("far_values", {}).items():
        yield f"  values of {quote(column)} far outside training's range: {_rows(rows)}"
    for column in measures.get("low_columns", ()):
        yield f"  values of {quote(column)} are all under half of training's median; check the unit"


def _four(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}"


def _counts(counts: Mapping[str, int]) -> str:
    return f"{quote(list(counts))} in {_rows(sum(counts.values()))}"


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count > 1)}"


def _confusion_lines(classes: list[Any], confusion: list[list[int]]) -> Iterator[str]:
    names = [printable(label) for label in classes]
    table = [["true \\ predicted", *names]]
    table += [[name, *map(str, row)] for name, row in zip(names, confusion, strict=True)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        yield "  " + "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
