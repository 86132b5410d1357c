"""A weight counts as that many copies of a row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpusvm import SVC, NuSVC
from tests.estimators.examples import FIVE, fit_right, labels, normal, scores, targets

X = normal(150, 4)
Y = labels(X, 3)
COUNTS = np.random.default_rng(1).integers(4, size=150)


@pytest.mark.parametrize("model", [SVC(), SVC(loss="logistic"), NuSVC(nu=0.01)], ids=repr)
def test_class_weights_are_sample_weights(model, device):
    weights, options = np.array([0.1, 10, 0.5]), {"gamma": 2, "device": device}
    by_row = fit_right(model.set_params(class_weight=None, **options), X, Y, weights[Y])
    expected = by_row.decision_function(X)
    by_class = fit_right(model.set_params(class_weight=dict(enumerate(weights))), X, Y)
    assert_array_equal(by_class.decision_function(X), expected)


@pytest.mark.parametrize(
    "model",
    [*(kind() for kind in FIVE), SVC(class_weight="balanced"), SVC(loss="exponential")],
    ids=repr,
)
def test_integer_weights_are_repeated_rows(model, device):
    y, repeats = targets(model, X), np.arange(150).repeat(COUNTS)
    model.set_params(device=device).fit(X[repeats], None if y is None else y[repeats])
    expected = scores(model, X)
    fit_right(model, X, y, COUNTS)
    assert_allclose(scores(model, X), expected, atol=5 * model.tol)
    assert_array_equal(X[model.support_], model.support_vectors_)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("absent", range(3))
@pytest.mark.parametrize("by", ["class", "row"])
def test_a_class_without_weight_keeps_its_column_and_never_wins(kind, absent, by, device):
    model, kept = kind(gamma=0.3, probability=True, device=device), absent != Y
    without = kind(gamma=0.3, device=device).fit(X[kept], Y[kept]).predict(X)
    if by == "class":
        model.set_params(class_weight={absent: 0}).fit(X, Y)
    else:
        model.fit(X, Y, kept)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.predict(X), without)
    assert_array_equal(model.decision_function(X).argmin(axis=1), absent)
    assert_array_equal(model.predict_proba(X)[:, absent], 0)
    assert_array_equal(model.set_params(break_ties=True).predict(X), without)


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (np.zeros(150), "zero"),
        (np.where(np.arange(150) == 7, -1, 1), "entry 7 is -1"),
        (np.full(150, np.nan), "entry 0 is nan"),
        (np.full(150, np.inf), "entry 0 is inf"),
        (np.ones(149), "149"),
    ],
    ids=["zero", "negative", "nan", "inf", "short"],
)
def test_impossible_weights_are_refused(kind, weights, words):
    with pytest.raises(ValueError, match=words):
        kind().fit(X, Y, weights)


@pytest.mark.parametrize("heavy", [0, 1])
def test_class_weights_beyond_what_nu_allows_go_on_favouring_their_class(heavy):
    shares = []
    for weight in (3.01, 5, 1000):
        with pytest.warns(UserWarning, match="nu must be below"):
            model = NuSVC(class_weight={heavy: weight}).fit(X, labels(X))
        shares.append((model.predict(X) == heavy).mean())
    assert 0.5 < shares[0] < shares[1] < shares[2] == 1


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_probabilities_do_not_change_a_balanced_model(kind, device):
    plain, calibrated = (
        kind(class_weight="balanced", probability=flag, device=device).fit(X, Y > 0)
        for flag in (False, True)
    )
    assert_array_equal(plain.dual_coef_, calibrated.dual_coef_)
    assert_allclose(plain.class_weight_, [1.5, 0.75])
