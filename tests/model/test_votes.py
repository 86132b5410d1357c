"""Votes from the scores of class pairs, and the share of right ones."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import _ovr_decision_function

from gpusvm import SVC
from gpusvm.model import votes
from tests.estimators.examples import labels, normal


def test_ranks_are_those_of_scikit_learn():
    scores = normal(200, 21).round()  # With many of exactly 0.
    assert_allclose(votes.ranks(scores, 7), _ovr_decision_function(scores < 0, -scores, 7))


def test_a_score_of_zero_elects_the_second_class():
    assert_array_equal(votes.winners(np.array([[0.0, 0, 0], [1, -1, 1], [0, 1, 1]]), 3), [2, 0, 1])


def test_a_decided_winner_survives_any_noise():
    scores, noise = normal(2000, 6), np.full(2000, 0.3)
    decided, winners = votes.are_decided(scores, noise, 4), votes.winners(scores, 4)
    for shifts in itertools.product([-0.3, 0.3], repeat=6):
        assert_array_equal(votes.winners(scores + shifts, 4)[decided], winners[decided])
    assert decided.sum() > 1.3 * (np.abs(scores).min(axis=1) > noise).sum()


@pytest.mark.parametrize("names", [[3, 5, 9], ["a", "b", "c"], [0.0, 1.0, 2.0]])
def test_the_score_is_that_of_scikit_learn(names):
    X = normal(90, 3)
    y = np.array(names)[labels(X, 3)]
    model = SVC().fit(X[:60], y[:60])
    for given, weights in itertools.product([y, y.tolist()], [None, np.arange(90)]):
        expected = accuracy_score(given, model.predict(X), sample_weight=weights)
        assert model.score(X, given, weights) == expected < 1
    for wrong in (y[:1], np.array(y[0]), np.full(90, 0.5)):
        with pytest.raises((TypeError, ValueError)):
            model.score(X.tolist(), wrong)
