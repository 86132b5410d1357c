"""The rows to train on and those to test on."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpusvm.data import Data, DataError, Layout, read_data
from gpusvm.workflow.recipe import Reading, Recipe


@dataclass(frozen=True)
class Examples:
    """Some rows of a data file, with their `numbers` in it, counted from 1."""

    features: Any
    labels: np.ndarray | None
    numbers: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, data: Data) -> Self:
        return cls(data.features, data.labels, np.arange(data.features.shape[0]) + 1)

    def take(self, rows: np.ndarray) -> Self:
        parts = (x if x is None else getattr(x, "iloc", x)[rows] for x in vars(self).values())
        return type(self)(*parts)  # type: ignore[arg-type]


def read(path: Path, reading: Reading, **options: Any) -> Data:
    """`read_data`, with the user's settings."""
    given = {field.name: getattr(reading, field.name) for field in dataclasses.fields(Reading)}
    del given["allow"]  # It applies once the rows are compared with the model's.
    given["numeric"] = reading.numeric or ()
    return read_data(path, **given | options)


def read_training(
    path: Path, recipe: Recipe, like: Layout | None = None
) -> tuple[Examples, Layout, list[str]]:
    """The training file's rows, its layout, and notes on reading it."""
    grouping = [recipe.group] if recipe.group else []
    data = read(
        path,
        recipe,
        drop=[*(recipe.drop or ()), *grouping],
        keep=grouping,
        categorical=recipe.categorical or (),
        time=recipe.time or (),
        weight=recipe.weight,
        ignore_case=recipe.ignore_case,
        regression=recipe.task == "regression",
        labelled=recipe.task != "novelty",
        like=like,
    )
    examples = dataclasses.replace(Examples.of(data), weights=data.weights)
    for texts in data.kept.values():
        groups = np.unique([text.strip() for text in texts], return_inverse=True)[1]
        examples = dataclasses.replace(examples, groups=groups)
    return examples, data.layout, list(data.notes)


def gram_columns(features: Any, layout: Layout) -> np.ndarray:
    """A precomputed kernel's values, without the serial numbers that LIBSVM text puts first."""
    if layout.kinds:
        raise DataError("a precomputed kernel must be LIBSVM text or .npz, not a table")
    values = features if isinstance(features, np.ndarray) else features.toarray()
    return values if layout.first_index == 1 else values[:, 1:]


def own_columns(features: Any, layout: Layout) -> np.ndarray | None:
    """For each training row of a precomputed kernel, its column among the `gram_columns`.

    That is its serial number less 1. None if the rows are those of all the columns, in order.
    """
    if layout.kinds or layout.first_index == 1:
        return None
    serials, count = sparse.csr_array(features[:, [0]]).toarray().ravel(), features.shape[1] - 1
    if (wrong := (serials < 1) | (serials > count) | (serials % 1 != 0)).any():
        raise DataError(
            f"row {wrong.argmax() + 1} of the precomputed kernel has the serial number "
            f"{serials[wrong.argmax()]:g}; start each row with one of 0:1 to 0:{count}"
        )
    return None if np.array_equal(serials, np.arange(count) + 1) else serials.astype(np.int64) - 1


def hold_out(examples: Examples, recipe: Recipe) -> tuple[Examples, Examples]:
    """The rows to train on and those set aside, keeping groups whole or else classes' shares."""
    from sklearn import model_selection

    if not 0 < (recipe.holdout or 0) < 1:
        raise ValueError(f"the holdout is {recipe.holdout}; give a share such as 0.2")
    splitter = model_selection.ShuffleSplit
    if examples.groups is not None:
        splitter = model_selection.GroupShuffleSplit
    elif recipe.task == "classification" and _class_sizes(examples).min() > 1:
        splitter = model_selection.StratifiedShuffleSplit
    split = splitter(1, test_size=recipe.holdout, random_state=recipe.seed).split
    train, test = next(split(examples.numbers, examples.labels, examples.groups))
    return examples.take(np.sort(train)), examples.take(np.sort(test))


def make_folds(examples: Examples, recipe: Recipe) -> Any:
    """A splitter. Files are often sorted, so its folds are shuffled."""
    from sklearn import model_selection

    count, rows = 5 if recipe.folds is None else recipe.folds, len(examples.numbers)
    if not 2 <= count <= rows:
        raise ValueError(f"the number of folds is {count}; use 2 to {rows}, the number of rows")
    stratified = recipe.task == "classification" and count <= int(_class_sizes(examples).max())
    name = "Stratified" * stratified + "Group" * (examples.groups is not None) + "KFold"
    return getattr(model_selection, name)(count, shuffle=True, random_state=recipe.seed)


def _class_sizes(examples: Examples) -> np.ndarray:
    return np.unique(np.asarray(examples.labels), return_counts=True)[1]
