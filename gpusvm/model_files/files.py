"""Saving and loading, whatever the format."""

import dataclasses
import os
from typing import Any, BinaryIO, Literal

from gpusvm.data import Layout
from gpusvm.host.atomic import replacing
from gpusvm.model_files import archive, libsvm
from gpusvm.model_files.models import build, describe
from gpusvm.model_files.saved import ModelFileError, Saved

FilePath = str | os.PathLike[str]
Format = Literal["gpusvm", "libsvm"]


def save(model: Any, path: FilePath, format: Format = "gpusvm") -> None:
    """Write a fitted model. If that fails, an earlier file at `path` is left as it was.

    Parameters
    ----------
    model : estimator
        One of our SVMs, alone or in a Pipeline behind `TableEncoder` or scikit-learn's scalers,
        perhaps inside a TransformedTargetRegressor or a FixedThresholdClassifier. Of a search,
        the best estimator is written.
    path : path
    format : "gpusvm" or "libsvm", default="gpusvm"
        LIBSVM's format holds only an SVM on its own, with whole numbers for classes.

    Raises
    ------
    ModelFileError
        Naming the part that the format cannot hold, such as a function.

    Examples
    --------
    >>> import gpusvm
    >>> path = getfixture("tmp_path") / "model.gpusvm"
    >>> gpusvm.save(gpusvm.SVC().fit([[0], [1]], ["no", "yes"]), path)
    >>> gpusvm.load(path).predict([[0.9]])
    array(['yes'], dtype='<U3')
    """
    if isinstance(model, str | os.PathLike):
        raise ModelFileError(f"the model comes first, not the path {model!r}: save(model, path)")
    write_model(Saved(getattr(model, "best_estimator_", model)), path, format)


def load(path: FilePath) -> Any:
    """Read a model in our format or LIBSVM's. Nothing in the file is run.

    Raises
    ------
    ModelFileError
        If the file is no model, damaged, oversized, or of a newer format.

    Examples
    --------
    >>> import gpusvm
    >>> path = getfixture("tmp_path") / "line.model"
    >>> model = gpusvm.SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 3])
    >>> gpusvm.save(model, path, format="libsvm")
    >>> gpusvm.load(path).predict([[4]])
    array([4.5])
    """
    return read_model(path).model


def write_model(saved: Saved, path: FilePath, format: Format = "gpusvm") -> None:
    """`save`, with the training file's layout and the positive class."""
    if format not in ("gpusvm", "libsvm"):
        raise ValueError(f"format must be 'gpusvm' or 'libsvm'; got {format!r}.")
    with replacing(path) as file:
        if format == "libsvm":
            libsvm.write(saved, file)
            return
        layout = saved.layout and dataclasses.asdict(saved.layout)
        if layout:  # JSON does not promise to keep an object's order.
            layout["kinds"] = list(layout["kinds"].items())
        contents = {"model": describe(saved.model), "layout": layout, "positive": saved.positive}
        archive.write(contents, file)


def format_of(file: BinaryIO) -> Format | None:
    """The format that a file's first bytes announce."""
    head = file.read(64)
    file.seek(0)
    if archive.announces_model(head):
        return "gpusvm"
    return "libsvm" if head.removeprefix(b"\xef\xbb\xbf").split()[:1] == [b"svm_type"] else None


def read_model(path: FilePath) -> Saved:
    """`load`, with the training file's layout and the positive class."""
    with open(path, "rb") as file:
        try:
            return _read(file)
        except ModelFileError as error:
            raise ModelFileError(f"{os.fspath(path)}: {error}") from None
        except archive.DAMAGE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ModelFileError(
                f"{os.fspath(path)}: the model is damaged ({cause[:200]}); copy or train it again"
            ) from error


def _read(file: BinaryIO) -> Saved:
    format = format_of(file)
    if format is None:
        raise ModelFileError("not a model; give a file that gpusvm or svm-train wrote")
    if format == "libsvm":
        return libsvm.read(file)
    contents = archive.read(file)
    fields = contents["layout"]
    layout = Layout(**fields | {"kinds": dict(fields["kinds"])}) if fields else None
    saved = Saved(build(contents["model"]), layout, contents["positive"])
    if not hasattr(saved.svm, "support_"):
        raise ValueError("it does not end in an SVM")
    return saved
