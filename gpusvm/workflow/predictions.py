"""Applying a saved model to the rows of a file."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.data import Data, DataError, Layout
from gpusvm.data.files import is_plain_list
from gpusvm.data.ranges import Ranges
from gpusvm.data.result import OtherColumnsError
from gpusvm.model_files import Saved
from gpusvm.model_files.svms import widened
from gpusvm.workflow.examples import gram_columns, read
from gpusvm.workflow.recipe import Reading, task_of
from gpusvm.workflow.thresholds import probabilities_of


@dataclass(frozen=True)
class Predictions:
    """What a model says of some rows.

    `scores` has a column for each class or, with a `positive` class, a number that grows with it.
    """

    task: str
    values: np.ndarray
    classes: np.ndarray | None = None
    positive: Any = None
    scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    #: The classes' places in the order of LIBSVM's model file, if that is not sorted.
    label_order: np.ndarray | None = None


def from_scores(saved: Saved, scores: np.ndarray) -> Predictions:
    """What the model predicts where its `decision_function` (a regressor's `predict`) is this."""
    task, classes = task_of(type(saved.svm).__name__), getattr(saved.svm, "classes_", None)
    if task == "regression":
        return Predictions(task, scores.ravel())
    if classes is None:
        return Predictions(task, np.where(scores > 0, 1, -1), scores=scores)
    if len(classes) != 2:
        # A class's score is its votes, plus less than a third of a vote.
        winners = (scores if saved.svm.break_ties else scores.round()).argmax(axis=1)
        return Predictions(task, classes[winners], classes, scores=scores)
    positive = classes.tolist()[1] if saved.positive is None else saved.positive
    second, threshold = scores >= 0, getattr(saved.model, "threshold", "auto")
    if threshold != "auto" and saved.model.response_method == "predict_proba":
        first = saved.model.pos_label == classes[0]
        chances = probabilities_of(saved.svm, -scores if first else scores, classes[int(not first)])
        second = (chances >= threshold) != first
    elif threshold != "auto":
        second = -scores < threshold if saved.model.pos_label == classes[0] else scores >= threshold
    towards = 1 if positive == classes[1] else -1
    return Predictions(task, classes[second.astype(int)], classes, positive, towards * scores)


def read_like(
    path: Path, saved: Saved, reading: Reading, keep: Sequence[str] = (), labelled: bool = True
) -> Data:
    """Read a file as the model's training file was read."""
    regression = task_of(type(saved.svm).__name__) == "regression"
    if saved.svm.kernel == "precomputed":
        like = Layout(first_index=int(path.suffix.lower() == ".npz"))
        data = read(path, reading, like=like, keep=keep, regression=regression)
        return replace(data, features=gram_columns(data.features, like))
    like = saved.layout or _implied_layout(saved)
    return read(path, reading, like=like, keep=keep, regression=regression, labelled=labelled)


def may_hold_features(path: Path, saved: Saved) -> bool:
    """Whether a file has the model's feature columns, or is too odd for us to tell."""
    try:
        one_column = saved.layout is not None and len(saved.layout.kinds) == 1
        if not path.stat().st_size or (is_plain_list(path) and not one_column):
            return False
        read_like(path, saved, Reading(totals="keep"), labelled=False)
    except DataError as error:
        return not isinstance(error, OtherColumnsError)
    return True


def _implied_layout(saved: Saved) -> Layout:
    """What a model that was fitted in Python shows of its data."""
    first, classes = saved.steps[0], getattr(saved.svm, "classes_", np.empty(0)).tolist()
    names = getattr(first, "feature_names_in_", ())
    if kinds := getattr(first, "kinds_", None) or dict.fromkeys(names, "number"):
        words = [label for label in classes if isinstance(label, str)]
        return Layout(
            kinds,
            classes=words,
            dash=getattr(first, "dash", None),
            units=getattr(first, "units_", {}),
        )
    return Layout(n_features=first.n_features_in_)


def predict(saved: Saved, features: Any, probabilities: bool = False) -> Predictions:
    """Predict for a file's features, with probabilities if they are wanted and to be had."""
    saved, features = _conform(saved, features)
    model, svm = saved.model, saved.svm
    if hasattr(svm, "decision_function_shape"):
        svm.decision_function_shape = "ovr"
    scores = getattr(model, "decision_function", model.predict)(features)
    result = from_scores(saved, scores)
    order = svm.model_.label_order
    by_scores = getattr(model, "response_method", "decision_function") == "decision_function"
    if order is not None or not by_scores:  # Then the scores do not tell how ties are settled.
        result = replace(result, values=model.predict(features), label_order=order)
    if probabilities and hasattr(model, "predict_proba"):
        result = replace(result, probabilities=model.predict_proba(features))
    return result


def _conform(saved: Saved, features: Any) -> tuple[Saved, Any]:
    """Make a matrix and the model agree in width and storage, with LIBSVM's results."""
    if hasattr(features, "columns"):
        return saved, features
    steps = saved.steps
    width = steps[0].n_features_in_
    if saved.svm.kernel_ == "precomputed":
        # LIBSVM's format forgets the training rows after the last support vector.
        exact = hasattr(saved.svm, "shape_fit_")
        if features.shape[1] < width or (exact and features.shape[1] > width):
            raise DataError(f"the rows have {features.shape[1]} kernel values, and need {width}")
    elif features.shape[1] > width and len(steps) == 1:
        # A feature that training never saw still adds to a row's distance from every vector.
        wider = {id(saved.svm): widened(saved.svm, features.shape[1])}
        return copy.deepcopy(saved, wider), features
    if features.shape[1] > width:  # No scale is known for it, so svm-scale drops it too.
        features = features[:, :width]
    if sparse.issparse(features) and not steps[0].__sklearn_tags__().input_tags.sparse:
        features = features.toarray()
    return saved, features


def in_libsvm_order(predictions: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and their columns of probabilities, as svm-predict would list them."""
    classes, chances = np.asarray(predictions.classes), np.asarray(predictions.probabilities)
    order = predictions.label_order
    return (classes, chances) if order is None else (classes[order], chances[:, order])


def likeliest(predictions: Predictions) -> Predictions:
    """Each row's most probable class in place of the one that its scores give, as in LIBSVM."""
    classes, chances = in_libsvm_order(predictions)
    return replace(predictions, values=classes[chances.argmax(axis=1)])


def laplace_scale(saved: Saved) -> float | None:
    """The scale of a regression's errors in its target's own units, if it was estimated."""
    scale = getattr(saved.svm, "laplace_scale_", None)
    if scale is not None and hasattr(saved.model, "transformer_"):
        return float(np.ptp(saved.model.transformer_.inverse_transform([[0], [scale]])))
    return scale


def scaled_by(ranges: Ranges, rows: Data) -> Data:
    """The rows as `svm-scale -r` would write them."""
    features = ranges.scale_features(rows.features, rows.layout.first_index)
    if ranges.labels is None:
        return replace(rows, features=features)
    labels = None if rows.labels is None else ranges.scale_labels(rows.labels)
    note = "the range file scales the labels too, so predictions and errors are in those units"
    return replace(rows, features=features, labels=labels, notes=(*rows.notes, note))


def takes_ranges(saved: Saved) -> bool:
    """Whether the model's rows are a matrix of features, which is all that svm-scale scales."""
    return saved.svm.kernel != "precomputed" and not (saved.layout or _implied_layout(saved)).kinds
