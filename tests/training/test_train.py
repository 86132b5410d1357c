"""Training and the model, used without an estimator."""

import dataclasses

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal

from gpusvm.backends.select import CPU
from gpusvm.gram.sources import TrainingRows
from gpusvm.kernels import RBF
from gpusvm.model import Scoring
from gpusvm.training.dataset import Targets, make_dataset
from gpusvm.training.parameters import Parameters
from gpusvm.training.task import pose
from gpusvm.training.train import train
from gpusvm.training.warm_start import start_from
from tests.estimators.examples import normal, signal

X, KERNEL, HOW = normal(150, 3), RBF(0.5), Scoring(tol=1e-8)
DATA = TrainingRows(X, KERNEL)
SVR = Parameters("epsilon_svr", C=3, epsilon=0.1, tol=1e-8)


@pytest.fixture
def source():
    return DATA.source(CPU, KERNEL, single=False, balanced=True)


def posed(targets, parameters, source):
    return pose(make_dataset(DATA, KERNEL, targets, np.ones(150)), parameters, source.gram)


def test_one_gram_matrix_serves_several_targets(source):
    for y in (signal(X), np.sin(X[:, 1])):
        model = train(posed(Targets(y), SVR, source), source, SVR.settings()).model
        expected = sklearn.svm.SVR(C=3, gamma=0.5, tol=1e-8).fit(X, y).predict(X)
        assert_allclose(model.predict(X, HOW), expected, atol=1e-4)


def test_a_classifier_scores_and_votes_as_libsvm(source):
    classes, numbers = np.array(["a", "b", "c"]), X.argmax(axis=1)
    parameters = Parameters("c_svc", C=2, loss="hinge", tol=1e-8)
    task = posed(Targets(numbers, classes, np.ones(3)), parameters, source)
    model = train(task, source, parameters.settings()).model
    theirs = sklearn.svm.SVC(C=2, gamma=0.5, tol=1e-8, decision_function_shape="ovo")
    theirs.fit(X, classes[numbers])
    assert_allclose(model.scores(X, HOW), theirs.decision_function(X), atol=1e-4)
    assert_array_equal(model.predict(X, HOW), theirs.predict(X))
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.intercept = np.zeros(3)


def test_a_start_saves_steps_and_leaves_the_task_as_it_was(source):
    task = posed(Targets(signal(X)), SVR, source)
    cold = train(task, source, SVR.settings())
    warm = train(task, source, SVR.settings(), start_from(cold.model, task))
    assert warm.record.steps[0] < cold.record.steps[0] / 10
    assert_allclose(warm.record.objective, cold.record.objective)
    assert_array_equal(train(task, source, SVR.settings()).solutions.coef, cold.solutions.coef)
