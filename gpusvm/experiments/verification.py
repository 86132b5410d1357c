"""Repeating an experiment, and comparing."""

import csv
import json
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpusvm.experiments.definition import Experiment
from gpusvm.experiments.results import (
    MANIFEST,
    MANIFEST_FORMAT,
    METRICS,
    MODEL,
    PREDICTIONS,
    digest,
    record,
)
from gpusvm.model_files import read_model
from gpusvm.workflow.drift import EVERY_COLUMN

#: Two correct fits, say on two devices, give scores a few tol apart.
TOLS_APART = 10
#: These tell of the solver's path, and not of its answer.
_INCIDENTAL = ("seconds", "notes", "device", "steps", "gap", "support_vectors", "candidates")
#: The columns' readings are worded for people, and show in the features and the predictions.
_IGNORED = (*_INCIDENTAL, "columns")


@dataclass
class Verdict:
    """What `verify` found.

    Attributes
    ----------
    differences : list of str
        In the data or the results.
    surroundings : list of str
        Differences in versions and device, which may explain those.
    identical : bool
        Whether the model and the predictions are the same to the byte.
    """

    differences: list[str] = field(default_factory=list)
    surroundings: list[str] = field(default_factory=list)
    identical: bool = False

    @property
    def matches(self) -> bool:
        return not self.differences

    def lines(self) -> Iterator[str]:
        if not self.matches:
            yield "The results do not match:"
        elif self.identical:
            yield "The results match: the model and the predictions are identical."
        else:
            yield "The results match within the solver's tolerance."
        yield from (f"  {difference}" for difference in self.differences)
        if self.surroundings:
            yield "The surroundings have changed:"
            yield from (f"  {change}" for change in self.surroundings)


def verify(folder: str | Path, progress: bool = False) -> Verdict:
    """Repeat the run that a folder's manifest describes. The folder is only read.

    Examples
    --------
    >>> from gpusvm.experiments import run
    >>> path = getfixture("tmp_path") / "iris.toml"
    >>> _ = path.write_text('data.sample = "iris"\\nsplit.holdout = 0.2')
    >>> verify(run(path, path.with_name("results"))[0]).matches
    True
    """
    folder, verdict = Path(folder), Verdict()
    before, experiment = _read_manifest(folder)
    altered = [
        name
        for name in (MODEL, METRICS, PREDICTIONS)
        if not (folder / name).is_file()
        or digest(folder / name) != before["results_sha256"].get(name)
    ]
    verdict.differences += [f"{name} was changed or removed after the run" for name in altered]
    if before["format"] == 1:
        experiment = _as_in_format_1(experiment, None if MODEL in altered else folder / MODEL)
    with tempfile.TemporaryDirectory() as scratch:
        outcome, now = record(experiment, Path(scratch), lambda note: None, progress)
        tolerance = TOLS_APART * outcome.saved.svm.tol
        verdict.differences += _changes("SHA-256", before["data_sha256"], now["data_sha256"], 0)
        if METRICS not in altered:
            old, new = (json.loads(Path(at, METRICS).read_bytes()) for at in (folder, scratch))
            verdict.differences += _changes(
                "metrics", old, _as_far_as(old, new), tolerance, _IGNORED
            )
        if PREDICTIONS not in altered:
            old, new = (_columns(Path(at, PREDICTIONS)) for at in (folder, scratch))
            regression = experiment.recipe.task == "regression"
            verdict.differences += _changed_rows(old, new, tolerance, regression)
    verdict.identical = verdict.matches and all(
        before["results_sha256"][name] == now["results_sha256"][name]
        for name in (MODEL, PREDICTIONS)
    )
    for name in ("versions", "device"):
        verdict.surroundings += _changes(name, before[name], now[name], 0)
    return verdict


def _read_manifest(folder: Path) -> tuple[dict[str, Any], Experiment]:
    path = folder / MANIFEST
    if not path.is_file():
        raise ValueError(f"{folder} has no {MANIFEST}; name a folder that a run wrote")
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > MANIFEST_FORMAT:
            raise ValueError(f"it is of format {manifest['format']}; upgrade gpusvm")
        fields = {x: dict(manifest[x]) for x in ("data_sha256", "results_sha256", "versions")}
        # Verifying a folder must not reach a cluster or write a checkpoint on its say-so.
        settings = {**manifest["settings"], "resources": {}}
        fields |= {name: manifest[name] for name in ("device", "format")}
        return fields, Experiment.from_tables(settings, folder)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} cannot be used: {cause}") from None


def _as_in_format_1(experiment: Experiment, model: Path | None) -> Experiment:
    """The experiment with the settings that repeat a run of that format, as its model shows it."""
    layout = read_model(model).layout if model else None
    like = layout if layout and layout.kinds else None
    recipe = replace(
        experiment.recipe,
        threshold_on="score",
        dash="missing",
        totals="keep",
        allow=[EVERY_COLUMN],
        decimal=experiment.recipe.decimal or (like and not like.decimal and ".") or None,
    )
    return replace(experiment, recipe=recipe, like=like)


def _as_far_as(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The new report without the entries of its sections that the old one's version lacked."""
    return {
        name: {key: section[key] for key in section if key in old[name]}
        if isinstance(section, dict) and isinstance(old.get(name), dict)
        else section
        for name, section in new.items()
    }


def _changes(
    name: str, old: Any, new: Any, tolerance: float, ignored: tuple[str, ...] = ()
) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key not in ignored:
                yield from _changes(f"{name} {key}", old.get(key), new.get(key), tolerance, ignored)
    elif isinstance(old, float) and isinstance(new, float):
        if not math.isclose(old, new, rel_tol=tolerance):
            yield f"{name} was {old:.6g} and is now {new:.6g}"
    elif old != new:
        yield f"{name} was {old} and is now {new}"


def _columns(path: Path) -> dict[str, list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}


def _changed_rows(
    old: dict[str, list[str]], new: dict[str, list[str]], tolerance: float, regression: bool
) -> Iterator[str]:
    """Classes must be equal, and numbers within a share `tolerance` of their column's spread."""
    if old.keys() != new.keys() or old["row"] != new["row"]:
        yield f"{PREDICTIONS} has other rows or columns"
        return
    for name in old:
        differs = np.array(old[name]) != np.array(new[name])
        if name.startswith(("score", "probability")) or (regression and name == "prediction"):
            was, now = np.array(old[name], float), np.array(new[name], float)
            differs = np.abs(was - now) > tolerance * (was.std() if regression else 1)
        if differs.any():
            count, first = differs.sum(), old["row"][differs.argmax()]
            yield f"{name} differs in {count:,} of {differs.size:,} rows, first in row {first}"
