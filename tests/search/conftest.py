import numpy as np
import pytest
from sklearn.datasets import make_classification


@pytest.fixture
def binary():
    return make_classification(300, 6, flip_y=0.1, random_state=0)


@pytest.fixture
def multiclass():
    X, y = make_classification(300, 6, n_informative=4, n_classes=4, random_state=0)
    return X, np.array(list("abcd"))[y]


@pytest.fixture
def regression():
    random = np.random.default_rng(0)
    X = random.normal(size=(240, 3))
    return X, 5 + np.sin(X[:, 0]) + X[:, 1] / 2 + random.normal(0, 0.2, len(X))


@pytest.fixture
def spy(monkeypatch):
    """`spy(owner, name)` returns a list that gains the arguments of each call."""

    def watch(owner, name):
        calls, original = [], getattr(owner, name)

        def watched(*args, **kwargs):
            calls.append(args)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, watched)
        return calls

    return watch
