"""What a report says of the data, the model and the search, as plain data."""

import json
import math
from typing import Any

import numpy as np

from gpusvm.data.cells import to_text
from gpusvm.model_files import Saved
from gpusvm.workflow.recipe import Recipe


def scoring(recipe: Recipe) -> str:
    return recipe.scoring or ("r2" if recipe.task == "regression" else "accuracy")


def of_data(saved: Saved, rows: int, labels: np.ndarray | None) -> dict[str, Any]:
    first, classes = saved.steps[0], {}
    if labels is not None and hasattr(saved.svm, "classes_"):
        names, counts = np.unique(labels, return_counts=True)
        classes = dict(zip(map(to_text, names.tolist()), counts.tolist(), strict=True))
    return {
        "rows": rows,
        "features": saved.svm.n_features_in_,
        "target": saved.layout and saved.layout.target,
        "classes": classes,
        "columns": first.describe() if hasattr(first, "describe") else {},
    }


def of_svm(saved: Saved) -> dict[str, Any]:
    svm, kernel = saved.svm, saved.svm.kernel_
    return {
        "type": type(svm).__name__,
        "kernel": " ".join(str(kernel).split()),
        "gamma": getattr(kernel, "gamma", None),
        **{name: getattr(svm, name) for name in ("C", "nu", "epsilon") if hasattr(svm, name)},
        "device": svm.device_,
        "support_vectors": len(svm.support_),
        "objective": float(svm.dual_objective_.sum()),
        "gap": float(svm.kkt_gap_.max()),
        "steps": int(np.sum(svm.n_iter_)),
        "converged": bool(svm.converged_.all()),
    }


def of_search(search: Any, prefix: str, recipe: Recipe) -> dict[str, Any]:
    def own_names(parameters: dict[str, Any]) -> dict[str, Any]:
        return {name.removeprefix(prefix): value for name, value in parameters.items()}

    results = search.cv_results_
    candidates = zip(results["params"], results["mean_test_score"].tolist(), strict=True)
    return {
        "scoring": scoring(recipe),
        "folds": search.n_splits_,
        "best_score": float(search.best_score_),
        "best_parameters": own_names(search.best_params_),
        "candidates": [{"parameters": own_names(x), "score": score} for x, score in candidates],
    }


def to_json(report: Any) -> str:
    """Strict JSON, in which NaN is null and infinity is "inf"."""
    return json.dumps(_plain(report), indent=2, default=str, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
