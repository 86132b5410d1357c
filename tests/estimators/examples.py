"""Data for the estimators' tests, and the one check that nearly all of them make."""

import numpy as np
from sklearn.base import is_classifier, is_regressor

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from tests import oracle

FIVE = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def normal(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def signal(X, noise=0.5):
    """A smooth function of the first two features, with noise."""
    return X[:, 0] + np.sin(2 * X[:, 1]) + noise * normal(len(X), 1, seed=99).ravel()


def labels(X, classes=2, noise=0.5):
    """Overlapping classes of equal size."""
    return signal(X, noise).argsort().argsort() * classes // len(X)


def targets(model, X, classes=2):
    """What `model` takes as y."""
    if is_classifier(model):
        return labels(X, classes)
    return signal(X) if is_regressor(model) else None


def scores(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def fit_right(model, X, y=None, sample_weight=None, **options):
    """Fit, and assert the promise: no warning, feasible, and a true gap of at most 2·tol."""
    model.fit(X, y, sample_weight=sample_weight)
    assert model.converged_.all()
    assert oracle.true_gap(model, X, y, sample_weight, **options).max() <= 2 * model.tol
    return model
