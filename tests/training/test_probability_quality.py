"""Probabilities are as good as other libraries', and right where the truth is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpusvm import SVC, NuSVC
from tests.training import families
from tests.training.families import FAMILIES, blobs, cells, counted, points, repeated, scaled

#: `families.mean_log_loss` for the SVC of scikit-learn 1.10, and for that of gpusvm 0.2.0. They are
#: recorded because scikit-learn is dropping `probability`. Record them again if a family changes.
REFERENCE_LOG_LOSSES = {
    "discrete": (0.4551, 3.136),
    "discrete, few rows": (0.4647, 3.203),
    "discrete, counted": (1.507, 2.823),
    "discrete, as frequencies": (1.507, 0.8392),
    "discrete, no noise": (0.004985, 5.858),
    "discrete, one-hot": (0.585, 4.239),
    "discrete, one-hot, no noise": (0.005116, 0.7147),
    "discrete, few copies": (0.5996, 0.8727),
    "discrete, only noise": (0.6985, 0.9071),
    "discrete, additive": (0.5602, 1.71),
    "discrete, mostly single": (0.6091, 0.6133),
    "discrete, tripled": (0.9087, 0.6229),
    "discrete, weighted": (0.6103, 0.6707),
    "duplicated": (1.452, 0.66),
    "duplicated unevenly": (1.159, 0.6551),
    "unbalanced": (0.1445, 0.1463),
    "unbalanced, small C": (0.2115, 0.2331),
    "unbalanced, class weights": (0.1922, 0.1923),
    "weighted": (0.6474, 0.659),
    "weights that sum to 1": (0.2335, 0.5553),
    "large weights": (0.1113, 0.1013),
    "tiny classes": (0.3166, 0.273),
    "tiny classes that overlap": (1.525, 1.516),
    "a tiny class of noise": (0.1053, 0.1066),
    "classes of one point": (0.3376, 3.42),
    "classes of two points": (0.1141, 3.345),
    "many classes": (1.128, 1.095),
    "noise": (0.6979, 0.7015),
}


def seeded(seed=0):
    return np.random.default_rng(seed)


def fitted(case, kind=SVC, **parameters):
    model = kind(probability=True, random_state=0, **case.parameters | parameters)
    return model.fit(case.X, case.y, case.weights)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_log_loss_is_within_five_percent_of_the_better_reference(family):
    assert families.mean_log_loss(SVC, family) <= 1.05 * min(REFERENCE_LOG_LOSSES[family])


@pytest.mark.parametrize("form", [lambda case: case, counted], ids=["repeated", "counted"])
@pytest.mark.parametrize("rows", [400, 1000])
@pytest.mark.parametrize(
    ("kind", "parameters"),
    [(SVC, {}), (NuSVC, {}), (SVC, {"loss": "exponential"}), (SVC, {"class_weight": {0: 2}})],
)
def test_discrete_data_gets_each_cells_share(form, rows, kind, parameters):
    case = cells(seeded(), rows, 3)
    model, table = fitted(form(case), kind, **parameters), np.unique(case.X, axis=0)
    shares = [case.y[(row == case.X).all(axis=1)].mean() for row in table]
    assert np.abs(model.predict_proba(table)[:, 1] - shares).mean() < 0.06


@pytest.mark.parametrize("layout", ["sparse", "precomputed", "function", "texts"])
def test_discrete_data_is_told_in_every_layout(layout, device):
    case = counted(cells(seeded(), 1000, 3))
    expected = fitted(case, gamma=1).predict_proba(case.X)

    def rbf(A, B):
        return np.exp(-np.square(A[:, np.newaxis] - B).sum(axis=2))

    X, kernel = {
        "sparse": (sparse.csr_array(case.X), "rbf"),
        "precomputed": (rbf(case.X, case.X), "precomputed"),
        "function": (case.X, rbf),
        "texts": (
            [" ".join(map(str, row)) for row in case.X],
            lambda A, B: rbf(np.loadtxt(A, ndmin=2), np.loadtxt(B, ndmin=2)),
        ),
    }[layout]
    model = fitted(case._replace(X=X), kernel=kernel, gamma=1, device=device)
    assert_allclose(model.predict_proba(X), expected, atol=0.01)


@pytest.mark.parametrize("rows", [150, 900])
def test_weights_equal_copies_in_discrete_data(rows):
    case, weights = cells(seeded(), rows, 5, gamma=1, tol=1e-7), np.arange(rows) % 3
    expected = fitted(repeated(case, weights)).predict_proba(case.X)
    found = fitted(families.weighted(case, weights)).predict_proba(case.X)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("factor", [1e-3, 1 / 600, 1e3])
def test_the_scale_of_the_weights_hardly_matters_on_continuous_data(factor):
    case = repeated(families.noisy(seeded()), 3)
    expected = fitted(case).predict_proba(case.test_X)
    assert_allclose(fitted(scaled(case, factor)).predict_proba(case.test_X), expected, atol=0.01)


def test_a_few_mislabelled_duplicates_do_not_make_data_discrete():
    case = repeated(families.noisy(seeded()), 3)
    y = case.y.copy()
    y[:12:3] ^= 1
    assert case._replace(y=y).log_loss(SVC) < 1.03 * case.log_loss(SVC)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize(("each", "copies"), [(1, 1), (1, 10), (2, 1), (2, 10)])
def test_probabilities_follow_the_scores_of_classes_too_small_to_hold_out(
    kind, classes, each, copies
):
    case = points(seeded(), classes, each, copies)
    model = fitted(case, kind, gamma=3)
    assert_array_equal(model.predict_proba(case.X).argmax(axis=1), case.y)


@pytest.mark.parametrize("seed", range(6))
def test_no_sigmoid_falls_as_its_score_rises(seed):
    case = blobs(seeded(seed), [20] * 5, distance=0)
    assert (fitted(case).probA_ < 0).all()
    model = fitted(case._replace(y=case.y % 2))
    order = model.decision_function(case.test_X).argsort()
    assert (np.diff(model.predict_proba(case.test_X[order])[:, 1]) > 0).all()
