"""scikit-learn's contract, and the tools that are built on it."""

import copy
import pickle

import joblib
import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from gpusvm import SVC, NuSVC
from gpusvm.kernels import RBF, Linear
from tests import oracle
from tests.estimators.examples import FIVE, labels, normal, scores, targets

X = normal(120, 4)
Y = labels(X, 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # They set max_iter.
@pytest.mark.filterwarnings("ignore:With these class weights")
@pytest.mark.parametrize("kind", FIVE)
def test_check_estimator_has_no_failures(kind):
    # The weighted classes of one check allow a ν of at most 0.35.
    model = NuSVC(nu=0.35) if kind is NuSVC else kind()
    results = check_estimator(model.set_params(tol=1e-10), on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert not failed
    passed = {each["check_name"] for each in results if each["status"] == "passed"}
    assert {f"check_sample_weight_equivalence_on_{x}_data" for x in ("dense", "sparse")} <= passed


@pytest.mark.parametrize("kind", FIVE)
def test_parameters_have_the_defaults_of_scikit_learn(kind):
    ours, theirs = kind().get_params(), getattr(sklearn.svm, kind.__name__)().get_params()
    assert {name for name in theirs if ours[name] != theirs[name]} <= {"cache_size", "probability"}


@pytest.mark.parametrize(
    ("wrap", "method"),
    [
        (lambda svm: make_pipeline(StandardScaler(), svm), "decision_function"),
        (lambda svm: GridSearchCV(svm, {"C": [0.01, 3]}, cv=3), "decision_function"),
        (lambda svm: CalibratedClassifierCV(svm, cv=3), "predict_proba"),
        (OneVsRestClassifier, "decision_function"),
    ],
    ids=["Pipeline", "GridSearchCV", "CalibratedClassifierCV", "OneVsRestClassifier"],
)
def test_wrappers_give_what_they_give_around_scikit_learn(wrap, method):
    ours, theirs = (wrap(kind(tol=1e-7)).fit(X, Y) for kind in (SVC, sklearn.svm.SVC))
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    given = cross_val_predict(SVC(kernel="precomputed"), oracle.kernel_matrix(X, X, gamma=0.2), Y)
    assert_array_equal(given, cross_val_predict(SVC(gamma=0.2), X, Y))


def test_grid_search_reaches_into_a_composite_kernel():
    kernel = 2 * RBF(gamma=1) + Linear()
    grid = {"kernel__k1__kernel__gamma": [1e-6, 0.5], "kernel__k1__weight": [0, 2]}
    search = GridSearchCV(SVC(kernel=kernel), grid, cv=3).fit(X, np.hypot(*X.T[:2]) > 1.2)
    assert search.best_estimator_.kernel_ == 2 * RBF(gamma=0.5) + Linear()
    assert kernel == 2 * RBF(gamma=1) + Linear()


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize("kernel", ["linear", RBF() + Linear()], ids=str)
def test_copies_score_alike(kind, kernel, device, tmp_path):
    model = kind(kernel=kernel, device=device).fit(X, targets(kind(), X))
    unused_size, expected = len(pickle.dumps(model)), scores(model, X)
    assert len(pickle.dumps(model)) <= 1.1 * unused_size
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), mapped):
        assert_array_equal(scores(other, X), expected)
