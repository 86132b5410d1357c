"""The private names of scikit-learn that the search and the ARFF reader depend on.

None has a public equivalent that behaves the same. Each is looked up when it is first imported
from here, so one that a new scikit-learn drops breaks only its own user, with a clear message.
tests/test_sklearn_private.py says which has moved or changed.
"""

import pkgutil
from typing import Any

_SEARCH = "sklearn.model_selection:GridSearchCV"
#: Our name for each, and where scikit-learn keeps it.
HOMES = {
    "arff": "sklearn.externals._arff",
    "check_method_params": "sklearn.utils.validation:_check_method_params",
    "safe_indexing": "sklearn.utils:_safe_indexing",
    "safe_split": "sklearn.utils.metaestimators:_safe_split",
    "MultimetricScorer": "sklearn.metrics._scorer:_MultimetricScorer",
    "PassthroughScorer": "sklearn.metrics._scorer:_PassthroughScorer",
    "Scorer": "sklearn.metrics._scorer:_Scorer",
    "score": "sklearn.model_selection._validation:_score",
    "insert_error_scores": "sklearn.model_selection._validation:_insert_error_scores",
    "report_fit_failures": "sklearn.model_selection._validation:_warn_or_raise_about_fit_failures",
    "search_constraints": f"{_SEARCH}._parameter_constraints",
    "select_best_index": f"{_SEARCH}._select_best_index",
    # These are methods, and take the search as their first argument.
    "validate_params": f"{_SEARCH}._validate_params",
    "get_scorers": f"{_SEARCH}._get_scorers",
    "route_params": f"{_SEARCH}._get_routed_params_for_fit",
    "format_results": f"{_SEARCH}._format_results",
    "check_refit": f"{_SEARCH}._check_refit_for_multimetric",
}


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        globals()[name] = pkgutil.resolve_name(HOMES[name])
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"This version of scikit-learn has no {HOMES[name]}, which gpusvm needs. "
            "Upgrade gpusvm, or install an earlier scikit-learn."
        ) from error
    return globals()[name]


def named_scorers(scorer: Any) -> Any:
    """The dictionary of scorers inside a `MultimetricScorer`."""
    return scorer._scorers


def scorer_parts(scorer: Any) -> tuple[Any, Any, int, dict[str, Any]]:
    """A `Scorer`'s metric, the method or methods that it asks of a model, its sign and options."""
    return scorer._score_func, scorer._response_method, scorer._sign, scorer._kwargs
