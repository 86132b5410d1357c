"""Fitted models to and from `sklearn.svm`."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from gpusvm import SVC, SVR
from gpusvm.kernels import RBF, Polynomial
from tests.estimators.examples import FIVE, labels, normal, scores, targets

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

X = normal(90, 4) * (normal(90, 4, seed=1) > -1)


def assert_alike(ours, theirs, rows):
    assert_allclose(scores(ours, rows), scores(theirs, rows), atol=1e-8)
    clear = np.abs(scores(ours, rows)).reshape(rows.shape[0], -1).min(axis=1) > 1e-8
    assert_allclose(ours.predict(rows)[clear], theirs.predict(rows)[clear], atol=1e-8)
    assert_array_equal(ours.n_support_, theirs.n_support_)


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "precomputed"])
def test_both_ways(kind, kernel):
    for rows in [X @ X.T + 9] if kernel == "precomputed" else [X, sparse.csr_matrix(X)]:
        for classes in (2, 3) if is_classifier(kind()) else (2,):
            y, options = targets(kind(), X, classes), {"kernel": kernel, "coef0": 0.1}
            options |= {"nu": 0.8} if "nu" in kind().get_params() else {}
            ours = kind(**options).fit(rows, y)
            theirs = getattr(sklearn.svm, kind.__name__)(**options).fit(rows, y)
            assert type(ours.to_sklearn()) is type(theirs)
            assert_alike(ours, ours.to_sklearn(), rows)
            assert_alike(kind.from_sklearn(theirs), theirs, rows)
            assert_alike(kind.from_sklearn(theirs).to_sklearn(), theirs, rows)


@pytest.mark.skipif("probability" not in sklearn.svm.SVC().get_params(), reason="it was removed")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("options", [{"probability": True}, {"loss": "logistic"}], ids=str)
def test_probabilities_carry_over(classes, options):
    ours = SVC(**options).fit(X, labels(X, classes))
    theirs = ours.to_sklearn()
    # LIBSVM stops coupling at 0.005/classes.
    assert_allclose(theirs.predict_proba(X), ours.predict_proba(X), atol=1e-2)
    assert_array_equal(SVC.from_sklearn(theirs).predict_proba(X), ours.predict_proba(X))


@pytest.mark.parametrize("kernel", [RBF(sigma=2), Polynomial(2, 0.1, 1), "polynomial"], ids=str)
def test_a_kernel_object_becomes_a_name_that_scikit_learn_can_fit(kernel):
    ours = SVC(kernel=kernel, tol=1e-7).fit(X, labels(X))
    assert_alike(ours, ours.to_sklearn(), X)
    assert_allclose(
        scores(clone(ours.to_sklearn()).fit(X, labels(X)), X), scores(ours, X), atol=1e-4
    )


@pytest.mark.parametrize("kind", FIVE)
def test_scikit_learns_default_parameters_fit(kind):
    theirs, y = getattr(sklearn.svm, kind.__name__)(), targets(kind(), X)
    ours = kind(**theirs.get_params()).fit(X, y)
    assert_allclose(scores(ours, X), scores(theirs.fit(X, y), X), atol=0.02)
    assert not hasattr(ours, "predict_proba")
    assert_alike(ours, ours.to_sklearn(), X)


def test_conversions_work_when_scikit_learn_has_no_probability(monkeypatch):
    names = [name for name in sklearn.svm.SVC().get_params() if name != "probability"]
    monkeypatch.setattr(sklearn.svm.SVC, "_get_param_names", lambda *_: names)
    ours = SVC(probability=True).fit(X, labels(X, 3))
    with pytest.warns(UserWarning, match="scores and labels only"):
        theirs = ours.to_sklearn()
    assert_alike(ours, theirs, X)
    assert_alike(SVC.from_sklearn(theirs), theirs, X)
    assert not hasattr(SVC.from_sklearn(theirs), "predict_proba")


def test_a_model_with_no_support_vector():
    ours = SVR().fit(X, np.ones(90))
    assert_alike(ours, ours.to_sklearn(), X)


def test_a_class_without_weight_is_never_predicted_by_either():
    ours = SVC().fit(X, labels(X, 3), labels(X, 3) != 1)
    assert_alike(ours, ours.to_sklearn(), X)


def test_what_cannot_be_carried_over_is_refused():
    with pytest.raises(ValueError, match="got Laplacian"):
        SVC(kernel="laplacian").fit(X, labels(X)).to_sklearn()
    with pytest.raises(ValueError, match=r"needs a sklearn\.svm\.SVC"):
        SVC.from_sklearn(sklearn.svm.SVR().fit(X, X[:, 0]))
    with pytest.raises(NotFittedError):
        SVC().to_sklearn()
    with pytest.raises(NotFittedError):
        SVC.from_sklearn(sklearn.svm.SVC())


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_a_linear_model_far_from_the_origin_keeps_its_scores(layout):
    near = normal(300, 4)
    far = layout(near + 1e7)
    model = SVC(kernel="linear").fit(far, labels(near, 3))
    theirs = model.to_sklearn()
    assert_allclose(theirs.decision_function(far), model.decision_function(far), atol=model.tol)
