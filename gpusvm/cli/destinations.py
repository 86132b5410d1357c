"""Checking, before the work starts, that a file can be written and that nothing is lost by it."""

import os
from collections.abc import Callable
from pathlib import Path


def _check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise ValueError(f"{path} is a folder; name a file")
    if not folder.is_dir():
        raise ValueError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"cannot write {path}: permission denied")


def _model_format(path: Path) -> str | None:
    from gpusvm.model_files.files import format_of

    if not path.is_file():
        return None
    with path.open("rb") as file:
        return format_of(file)


def check_model_destination(path: Path, format: str = "gpusvm") -> None:
    """A model replaces only a model of its format, so that a slip cannot cost a data file."""
    if str(path) == "-":
        raise ValueError("a model is not written to standard output; name a file")
    _check_writable(path)
    empty = path.is_file() and not path.stat().st_size
    if path.exists() and not empty and _model_format(path) != format:
        raise ValueError(
            f"{path} exists and is not a {format} model, so it is not replaced; name another file"
        )


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, such as /dev/null, which is written to and not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_predictions_destination(
    path: Path, inputs: list[Path], holds_features: Callable[[Path], bool], force: bool
) -> None:
    """Predictions never replace their own inputs, and other models and data only by force."""
    if is_stream(path):
        return
    _check_writable(path)
    if not path.exists():
        return
    if any(file.exists() and path.samefile(file) for file in inputs):
        raise ValueError(
            f"{path} is the model or the data, so it is not replaced; name another file"
        )
    if not force and (_model_format(path) or holds_features(path)):
        raise ValueError(
            f"{path} holds a model or may hold data for this one, so it is not replaced; "
            "name another file, or give --force"
        )
