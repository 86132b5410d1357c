"""How good predictions are."""

import difflib
from typing import Any

import numpy as np

from gpusvm.data.cells import to_text
from gpusvm.workflow.labels import positions
from gpusvm.workflow.predictions import Predictions

#: Scorers that need to be told which of two classes counts.
_ONE_SIDED = ("f1", "precision", "recall", "jaccard", "average_precision")


def make_scorer(name: str, positive: Any) -> Any:
    """scikit-learn's scorer of this name, for the positive class where that matters."""
    from sklearn import metrics

    names = metrics.get_scorer_names()
    if name not in names:
        near = difflib.get_close_matches(name, names, cutoff=0.4) or ["accuracy", "roc_auc", "r2"]
        raise ValueError(f"scikit-learn has no scorer {name!r}; try {', '.join(near)}")
    if name not in _ONE_SIDED:
        return name
    if positive is None:
        raise ValueError(f"the scorer {name!r} needs two classes; try f1_macro or accuracy")
    method = "decision_function" if name == "average_precision" else "predict"
    function = getattr(metrics, f"{name}_score")
    return metrics.make_scorer(function, response_method=method, pos_label=positive)


def measure(predictions: Predictions, labels: np.ndarray | None) -> dict[str, Any]:
    """The measures that suit the task, as plain data. One that is undefined is None."""
    values = predictions.values
    report: dict[str, Any] = {"rows": len(values)}
    if predictions.task == "novelty":
        report["inside"] = float(np.mean(values == 1))
        if labels is not None and set(labels.tolist()) <= {-1, 1}:
            marked = Predictions("", values, np.array([-1, 1]), 1, predictions.scores)
            report |= _classification(marked, labels)
    elif labels is not None and predictions.task == "regression":
        squared = float(np.mean((values - labels) ** 2))
        report["rmse"], report["mae"] = squared**0.5, float(np.abs(values - labels).mean())
        report["r2"] = 1 - squared / float(labels.var()) if np.ptp(labels) else None
    elif labels is not None:
        report |= _classification(predictions, labels)
    return report


def _classification(predictions: Predictions, labels: np.ndarray) -> dict[str, Any]:
    """A label that training never saw is a class that is always predicted wrongly."""
    classes = np.asarray(predictions.classes).tolist()
    distinct, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    known = np.array(positions(distinct.tolist(), classes))
    truth, size = known[which], len(classes)
    number = {label: at for at, label in enumerate(classes)}
    predicted = np.array([number[value] for value in predictions.values.tolist()])
    # The last row gathers the unseen labels.
    cells = np.bincount(truth % (size + 1) * size + predicted, minlength=(size + 1) * size)
    confusion = cells.reshape(size + 1, size)
    hits, actual, called = confusion.diagonal(), confusion.sum(axis=1)[:-1], confusion.sum(axis=0)
    report = {
        "correct": int(hits.sum()),
        "accuracy": float(hits.sum() / len(labels)),
        "majority": {
            "label": distinct.tolist()[counts.argmax()],
            "accuracy": float(counts.max() / len(labels)),
        },
    }
    scores, occurs = np.asarray(predictions.scores), actual + called > 0
    if predictions.positive is None:
        report["f1"] = float(np.mean(2 * hits[occurs] / (actual + called)[occurs]))
        areas = [_auc(truth == at, scores[:, at]) for at in range(size)]
        defined = [area for area in areas if area is not None]
        report["auc"] = float(np.mean(defined)) if defined else None
    else:
        at = number[predictions.positive]
        report |= {
            "positive": predictions.positive,
            "f1": _share(2 * hits[at], actual[at] + called[at]),
            "precision": _share(hits[at], called[at]),
            "recall": _share(hits[at], actual[at]),
            "auc": _auc(truth == at, scores),
        }
    unseen = zip(distinct[known < 0].tolist(), counts[known < 0].tolist(), strict=True)
    return report | {
        "classes": classes,
        "confusion": confusion[:-1].tolist(),
        "unseen_labels": {to_text(label): count for label, count in unseen},
    }


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _auc(is_positive: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    mixed = is_positive.any() and not is_positive.all()
    return float(roc_auc_score(is_positive, scores)) if mixed else None
