import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SearchCV
from gpusvm.kernels import RBF


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (SVC(), {"C", "gamma"}),
        (SVC(kernel="linear"), {"C"}),
        (SVC(kernel="poly", degree=2), {"C", "gamma"}),
        (SVC(kernel=RBF()), {"C", "kernel__gamma"}),
        (NuSVC(), {"nu", "gamma"}),
        (OneClassSVM(), {"nu", "gamma"}),
        (make_pipeline(StandardScaler(copy=False), SVC()), {"svc__C", "svc__gamma"}),
    ],
)
def test_finds_a_good_classifier_in_any_units(model, names):
    X, y = make_circles((100, 50), noise=0.05, factor=0.4, random_state=0)
    X = 1000 * (np.square(X) if names == {"C"} else X)
    given = X.copy()
    found = SearchCV(model, cv=2, scoring="roc_auc", refit=False, error_score="raise").fit(X, y)
    assert set(found.best_params_) == names
    assert found.best_score_ > 0.97
    assert (given == X).all()


def test_regression_follows_the_units_of_x_and_y(regression):
    X, y = regression
    plain = SearchCV(SVR(tol=1e-3), cv=2).fit(X, y)
    scaled = SearchCV(SVR(tol=1024e-3), cv=2).fit(X / 32, y * 1024)
    assert plain.best_score_ > 0.85
    assert scaled.best_params_ == {name: 1024 * each for name, each in plain.best_params_.items()}
    assert set(plain.best_params_) == {"C", "epsilon", "gamma"}


def test_a_transformed_target_sets_the_scale(regression):
    X, y = regression
    model = TransformedTargetRegressor(NuSVR(), transformer=StandardScaler())
    found = SearchCV(model, cv=2).fit(X, y * 1e6)
    assert found.best_score_ > 0.85
    assert found.best_params_["regressor__C"] < 2000


def test_refines_beyond_the_coarse_grid_and_repeats_nothing(binary):
    X, y = binary

    def nearness(model, X, y):
        return -abs(np.log2(model.C) + 5) - abs(np.log2(model.gamma) + 4)

    found = SearchCV(SVC(), cv=2, scoring=nearness).fit(X, y)
    assert found.best_params_ == {"C": 2**-5, "gamma": 2**-4}
    tried = [tuple(params.values()) for params in found.cv_results_["params"]]
    assert len(set(tried)) == len(tried)


def test_a_precomputed_kernel_has_only_c(binary):
    X, y = binary
    found = SearchCV(SVC(kernel="precomputed"), cv=2).fit(rbf_kernel(X), y)
    assert set(found.best_params_) == {"C"}
    assert found.best_score_ > 0.8
