"""Seeded families of data, on which probabilities are compared with other libraries'."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import log_loss

TEST_ROWS = 2000


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    test_X: np.ndarray
    test_y: np.ndarray
    parameters: dict

    def log_loss(self, kind):
        """The test log-loss of a class like `SVC`."""
        model = kind(probability=True, random_state=0, **self.parameters)
        found = model.fit(self.X, self.y, self.weights).predict_proba(self.test_X)
        return log_loss(self.test_y, found, labels=model.classes_)


def _split(X, y, **parameters):
    return Case(X[:-TEST_ROWS], y[:-TEST_ROWS], None, X[-TEST_ROWS:], y[-TEST_ROWS:], parameters)


def blobs(random, sizes, features=5, distance=1.0, **parameters):
    """Normal classes with these numbers of training rows."""
    sizes = np.array(sizes)
    test = random.choice(sizes.size, TEST_ROWS, p=sizes / sizes.sum())
    y = np.append(random.permutation(np.arange(sizes.size).repeat(sizes)), test)
    centres = distance * random.normal(size=(sizes.size, features))
    return _split(centres[y] + random.normal(size=(y.size, features)), y, **parameters)


def cells(random, rows, columns, noise=0.16, classes=2, levels=2, **parameters):
    """Categorical columns. Each combination has its own class, and some labels are then changed."""
    count = levels**columns
    cell = random.integers(count, size=rows + TEST_ROWS)
    X = cell[:, np.newaxis] // levels ** np.arange(columns) % levels
    X = X if levels == 2 else np.eye(levels)[X].reshape(cell.size, -1)
    y = random.permutation(np.arange(count) % classes)[cell]
    y += (random.random(y.size) < noise) * random.integers(1, classes, size=y.size)
    return _split(X.astype(float), y % classes, **parameters)


def survey(random, rows, columns, **parameters):
    """Yes/no columns, each of which adds to the log-odds."""
    X = random.integers(2, size=(rows + TEST_ROWS, columns)).astype(float)
    odds = (X - 0.5) @ random.normal(size=columns) * 3 / columns**0.5 - 0.5
    return _split(X, (random.logistic(size=odds.size) < odds).astype(int), **parameters)


def counted(case):
    """The distinct rows, with counts for weights."""
    table, counts = np.unique(np.column_stack([case.X, case.y]), axis=0, return_counts=True)
    return case._replace(X=table[:, :-1], y=table[:, -1].astype(int), weights=1.0 * counts)


def repeated(case, times):
    return case._replace(X=case.X.repeat(times, axis=0), y=case.y.repeat(times))


def weighted(case, weights):
    return case._replace(weights=np.ones(case.y.size) * weights)


def scaled(case, factor):
    """The same fit, with the weights multiplied and C divided."""
    weights = np.ones(case.y.size) if case.weights is None else case.weights
    parameters = case.parameters | {"C": case.parameters.get("C", 1) / factor}
    return case._replace(weights=factor * weights, parameters=parameters)


def points(random, classes, each, copies):
    """Classes of a few rows, each given many times. New rows are further copies."""
    X, y = random.normal(size=(classes * each, 4)), np.arange(classes * each) % classes
    return repeated(Case(X, y, None, X, y, {}), copies)


def noisy(random):
    return blobs(random, [100, 100], 10, 0.25, C=10)


FAMILIES = {
    "discrete": lambda r: cells(r, 1000, 3),
    "discrete, few rows": lambda r: cells(r, 120, 3),
    "discrete, counted": lambda r: counted(cells(r, 1000, 3)),
    "discrete, as frequencies": lambda r: scaled(counted(cells(r, 1000, 3)), 1e-3),
    "discrete, no noise": lambda r: cells(r, 400, 3, noise=0),
    "discrete, one-hot": lambda r: cells(r, 600, 2, classes=3, levels=4),
    "discrete, one-hot, no noise": lambda r: cells(r, 400, 3, noise=0, levels=3),
    "discrete, few copies": lambda r: cells(r, 600, 8, C=100),
    "discrete, only noise": lambda r: cells(r, 600, 7, noise=0.5, C=100),
    "discrete, additive": lambda r: survey(r, 800, 4),
    "discrete, mostly single": lambda r: survey(r, 500, 10, C=10),
    "discrete, tripled": lambda r: repeated(survey(r, 250, 10, C=10), 3),
    "discrete, weighted": lambda r: weighted(survey(r, 500, 8, C=10), r.uniform(0.2, 3, 500)),
    "duplicated": lambda r: repeated(noisy(r), 3),
    "duplicated unevenly": lambda r: repeated(noisy(r), r.integers(1, 6, 200)),
    "unbalanced": lambda r: blobs(r, [380, 20], distance=0.7),
    "unbalanced, small C": lambda r: blobs(r, [300, 100], C=0.003),
    "unbalanced, class weights": lambda r: blobs(r, [270, 30], class_weight="balanced"),
    "weighted": lambda r: weighted(noisy(r), r.lognormal(size=200)),
    "weights that sum to 1": lambda r: scaled(blobs(r, [100, 100]), 1 / 200),
    "large weights": lambda r: scaled(blobs(r, [30, 30], distance=1.5), 1000),
    "tiny classes": lambda r: blobs(r, [1, 2, 3, 5, 40], distance=2),
    "tiny classes that overlap": lambda r: blobs(r, [2, 2, 2, 2], distance=0.3),
    "a tiny class of noise": lambda r: blobs(r, [2, 100], distance=0, C=100),
    "classes of one point": lambda r: points(r, 6, 1, 10),
    "classes of two points": lambda r: points(r, 4, 2, 10),
    "many classes": lambda r: blobs(r, [12] * 15, distance=1.5),
    "noise": lambda r: blobs(r, [40, 40], distance=0),
}
SEEDS = range(5)


def mean_log_loss(kind, family):
    cases = (FAMILIES[family](np.random.default_rng(seed)) for seed in SEEDS)
    return float(np.mean([case.log_loss(kind) for case in cases]))
