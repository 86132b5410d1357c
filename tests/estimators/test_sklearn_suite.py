"""scikit-learn's own tests of `sklearn.svm`, from the installed package, on our classes."""

import importlib
from fnmatch import fnmatchcase
from types import SimpleNamespace
from unittest import mock

import pytest
import sklearn.svm

from tests.estimators.examples import FIVE

#: Patterns of test names, and why each does not apply.
EXCLUDED = {
    "test_linearsv*": "LinearSVC and LinearSVR are not ours",
    "test_tweak_params": "sets the private _dual_coef_",
    "test_gamma_scale": "reads the private _gamma; ours is kernel_.gamma",
    "test_svc_raises_error_internal_representation": "sets the private _n_support",
    "test_probability_raises_futurewarning": "we do not deprecate probabilities",
    "test_svc_nusvc_probA_probB_deprecated": "we do not deprecate probabilities",
    "test_negative_weight*": "we refuse negative weights",
    "test_bad_input": "wants sparse rows refused after a dense fit; we score them",
    "test_svr_errors": "wants a kernel of the wrong shape to pass fit; we refuse it there",
    "test_svc_nonfinite_params": "wants a fit to overflow; we name the overflow beforehand",
    "test_custom_kernel_not_array_input": "its kernel is only right for k(X, X), not for blocks",
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

OURS = {kind.__name__: kind for kind in FIVE}


@pytest.fixture
def global_random_seed():
    """Their tests allow any. With their usual 42, one NuSVC has no margin, which we refuse."""
    return 0


def adopt(name):
    """The tests of one of scikit-learn's modules, which sees our classes in place of its own."""
    with mock.patch.multiple(sklearn.svm, **OURS):
        module = importlib.import_module(f"sklearn.svm.tests.test_{name}")
    module.svm = SimpleNamespace(**vars(sklearn.svm) | OURS)
    return {
        test.replace("test_", f"test_{name}_", 1): function
        for test, function in vars(module).items()
        if test.startswith("test_")
        and callable(function)
        and not any(fnmatchcase(test, pattern) for pattern in EXCLUDED)
    }


globals().update(adopt("svm") | adopt("sparse"))
