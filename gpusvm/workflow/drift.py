"""Accounting for how new rows differ from the training rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpusvm.data import Data, DataError, cells
from gpusvm.data.result import quote
from gpusvm.workflow.labels import positions

#: In place of a column's name, this allows every column to differ.
EVERY_COLUMN = "*"


def compare_columns(
    encoder: Any, features: Any, allowed: Sequence[str], file: object
) -> dict[str, Any]:
    """Each column's empty, far and unseen cells, if `encoder` is a fitted table step.

    A column that is wholly unlike training's is refused, unless it is `allowed`.
    """
    drifts = encoder.compare(features) if hasattr(encoder, "compare") else {}
    excused = {cells.find_name(name, list(drifts)) for name in allowed}
    causes = [
        f"column {quote(name)} {drift.cause}"
        for name, drift in drifts.items()
        if drift.cause and name not in excused
    ]
    if causes and EVERY_COLUMN not in allowed:
        cure = "correct the file, or name each such column in --allow to predict regardless"
        raise DataError("; ".join([*causes, cure]), str(file))
    return {
        "empty_cells": {name: x.empty for name, x in drifts.items() if x.empty},
        "far_values": {name: x.far for name, x in drifts.items() if x.far},
        "low_columns": [name for name, x in drifts.items() if x.all_low],
        "unseen_categories": {name: x.unseen for name, x in drifts.items() if x.unseen},
    }


def check_labels(
    labels: np.ndarray | None, classes: np.ndarray | None, file: object, cure: str = ""
) -> None:
    """Refuse labels of which training saw none, since every prediction would count as wrong."""
    if labels is None or classes is None:
        return
    distinct = np.unique(labels).tolist()
    if max(positions(distinct, classes.tolist())) < 0:
        raise DataError(
            f"none of the labels {quote(distinct)} is among the model's classes "
            f"{quote(classes.tolist())}; spell them as in training{cure}",
            str(file),
        )


def without_placeholders(data: Data, classes: np.ndarray | None) -> Data:
    """LIBSVM's tools need a label on every row, so files without any repeat one number there."""
    if data.is_table or data.labels is None or classes is None:
        return data
    distinct = np.unique(data.labels).tolist()
    if len(distinct) > 1 or positions(distinct, classes.tolist()) != [-1]:
        return data
    note = f"every label is {quote(distinct[0])}, which is no class, so no labels are used"
    return replace(data, labels=None, notes=(*data.notes, note))
