"""The fitted attributes and the model behind them."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpusvm import SVC
from tests.estimators.examples import labels, normal

X = normal(40, 3)
#: Written by gpusvm 0.2.0: X, y, and for each estimator its fitted self and its methods' results.
PICKLED = Path(__file__).with_name("pickled-by-0.2.0.pkl")


def test_assigning_to_an_attribute_changes_the_predictions():
    model = SVC().fit(X, labels(X))
    scores = model.decision_function(X)
    model.intercept_ = model.intercept_ + 100
    assert_allclose(model.decision_function(X), scores + 100)
    model.classes_ = model.classes_[::-1]
    assert_array_equal(model.predict(X), model.classes_[[1] * 40])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_of_the_first_release_predict_and_can_be_fitted_again():
    rows, y, cases = pickle.loads(PICKLED.read_bytes())
    assert len(cases) == 7
    for model, results in cases:
        for method, expected in results.items():
            assert_allclose(getattr(model, method)(rows), expected, atol=1e-9)
        fresh = clone(model).fit(rows, y).predict(rows)
        assert_allclose(
            model.set_params(warm_start=True).fit(rows, y).predict(rows), fresh, atol=0.01
        )
