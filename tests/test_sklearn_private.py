"""If a new scikit-learn moves or changes a private name that we use, a test here names it."""

import inspect

import pytest
from sklearn.metrics import accuracy_score, check_scoring, get_scorer
from sklearn.svm import SVC

from gpusvm import sklearn_private as private

#: The arguments that we pass by position.
ARGUMENTS = {
    "check_method_params": "X params indices",
    "safe_indexing": "X indices",
    "safe_split": "estimator X y indices train_indices",
    "score": "estimator X_test y_test scorer score_params error_score",
    "insert_error_scores": "results error_score",
    "report_fit_failures": "results error_score",
    "select_best_index": "refit refit_metric results",
    "validate_params": "self",
    "get_scorers": "self",
    "route_params": "self params",
    "format_results": "self candidate_params n_splits out",
    "check_refit": "self scores",
}


@pytest.mark.parametrize("name", private.HOMES)
def test_it_is_where_it_was_and_takes_our_arguments(name):
    found = getattr(private, name)
    if inspect.isfunction(found):
        signature, ours = inspect.signature(found), ARGUMENTS[name].split()
        assert list(signature.parameters)[: len(ours)] == ours, f"{private.HOMES[name]} changed"
        signature.bind(*ours)


def test_scorers_have_the_types_and_parts_that_we_read():
    accuracy, several = get_scorer("accuracy"), check_scoring(SVC(), ["accuracy", "f1"])
    assert type(accuracy) is private.Scorer
    assert private.scorer_parts(accuracy) == (accuracy_score, "predict", 1, {})
    assert type(check_scoring(SVC())) is private.PassthroughScorer
    assert type(several) is private.MultimetricScorer
    assert list(private.named_scorers(several)) == ["accuracy", "f1"]


def test_a_name_that_has_gone_is_reported(monkeypatch):
    monkeypatch.setitem(private.HOMES, "gone", "sklearn.utils:_gone")
    with pytest.raises(ImportError, match=r"scikit-learn has no sklearn\.utils:_gone"):
        _ = private.gone
