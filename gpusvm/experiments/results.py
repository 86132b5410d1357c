"""Running an experiment into a folder."""

import hashlib
import itertools
import tempfile
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gpusvm.experiments.definition import Experiment
from gpusvm.experiments.pictures import draw
from gpusvm.model_files import write_model
from gpusvm.workflow import outputs, training
from gpusvm.workflow.environment import versions
from gpusvm.workflow.summary import to_json

MANIFEST, MODEL, METRICS, PREDICTIONS = (
    "manifest.json",
    "model.gpusvm",
    "metrics.json",
    "predictions.csv",
)
#: In format 1 a threshold was always a score, and fewer readings of a table were refused.
MANIFEST_FORMAT = 2


def run(
    path: str | Path,
    folder: str | Path | None = None,
    tell: Callable[[str], None] = lambda note: None,
    progress: bool = False,
) -> tuple[Path, dict[str, Any]]:
    """Run a TOML file's experiment. The folder appears complete or not at all.

    Parameters
    ----------
    path : path
    folder : path, optional
        A new or empty folder. By default NAME-results, or NAME-results-2 if that is taken.
    tell : callable, optional
        Receives the notes on how the data was read.
    progress : bool, default=False

    Returns
    -------
    folder : Path
    report : dict
        The contents of metrics.json.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "iris.toml"
    >>> _ = path.write_text('data.sample = "iris"\\nsplit.holdout = 0.2')
    >>> folder, report = run(path, path.with_name("results"))
    >>> report["test"]["rows"], (folder / "model.gpusvm").exists()
    (30, True)
    """
    path = Path(path)
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a TOML file, or verify the folder")
    source = path.read_bytes()
    try:
        experiment = Experiment.from_tables(tomllib.loads(source.decode("utf-8-sig")), path.parent)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    folder = Path(folder) if folder else _free_name(f"{path.stem}-results")
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(
            f"{folder} is not empty, and results are never replaced; name a new folder"
        )
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point, which cannot be renamed over.
    home = target if target.exists() else target.parent
    with tempfile.TemporaryDirectory(prefix=".gpusvm-", dir=home) as scratch:
        draft = Path(scratch, "results")
        draft.mkdir()
        outcome, manifest = record(experiment, draft, tell, progress)
        (draft / "experiment.toml").write_bytes(source)
        draw(outcome, draft, tell)
        manifest["settings"] = experiment.to_tables(target)
        (draft / MANIFEST).write_text(to_json(manifest) + "\n")
        if home is target:
            for file in draft.iterdir():
                file.rename(target / file.name)
        else:
            draft.rename(target)
    return folder, outcome.report


def _free_name(stem: str) -> Path:
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(Path(name) for name in names if not Path(name).exists())


def digest(path: Path) -> str:
    """A file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def record(
    experiment: Experiment, folder: Path, tell: Callable[[str], None], progress: bool
) -> tuple[training.Outcome, dict[str, Any]]:
    """Train, and write the model, metrics and predictions. Return them and a manifest."""
    data, recipe = experiment.data, experiment.recipe
    data = data if isinstance(data, Path) else _write_sample(data, folder)
    hashes = {role: digest(path) for role, path in (("data", data), ("test", recipe.test)) if path}
    outcome = training.train(data, recipe, experiment.grid, tell, progress, experiment.like)
    write_model(outcome.saved, folder / MODEL)
    (folder / METRICS).write_text(to_json(outcome.report) + "\n")
    examples, predictions = outcome.trials.get("test") or outcome.trials["cross_validation"]
    known = {"row": examples.numbers, "label": examples.labels}
    kept = {name: column.tolist() for name, column in known.items() if column is not None}
    (folder / PREDICTIONS).write_bytes(outputs.as_table(predictions, kept).encode())
    return outcome, {
        "format": MANIFEST_FORMAT,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "data_sha256": hashes,
        "results_sha256": {name: digest(folder / name) for name in (MODEL, METRICS, PREDICTIONS)},
        "versions": versions(),
        "device": outcome.saved.svm.device_,
    }


def _write_sample(name: str, folder: Path) -> Path:
    """A sample as a table, which is then read and hashed like anyone's."""
    from sklearn import datasets

    sample = getattr(datasets, f"load_{name}")(**{"scaled": False} if name == "diabetes" else {})
    target = sample.target_names[sample.target] if "target_names" in sample else sample.target
    rows = ([*x, y] for x, y in zip(sample.data.tolist(), target.tolist(), strict=True))
    path = folder / f"{name}.csv"
    path.write_bytes(outputs.delimited([[*sample.feature_names, "target"], *rows]).encode())
    return path
