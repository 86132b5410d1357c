"""Usage: fit_and_predict.py FOLDER. Every estimator must give scikit-learn's answers."""

import platform
import sys
from pathlib import Path

import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

import benchmarks.gpu_check  # noqa: F401  It must at least import.
import gpusvm

folder = Path(sys.argv[1])
X, y = make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)

for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
    ours, theirs = (getattr(each, name)(tol=1e-6).fit(X, y) for each in (gpusvm, svm))
    method = "predict" if name.endswith("SVR") else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3, err_msg=name)
    gpusvm.save(ours, folder / name)
    assert_array_equal(gpusvm.load(folder / name).predict(X), ours.predict(X), err_msg=name)

likeliest = gpusvm.SVC(probability=True, random_state=0).fit(X, y).predict_proba(X).argmax(axis=1)
assert (likeliest == svm.SVC().fit(X, y).predict(X)).mean() > 0.95

grid = {"C": [0.5, 4], "gamma": [0.03, 0.3]}
ours = gpusvm.SearchCV(gpusvm.SVC(tol=1e-6), grid, checkpoint=folder / "search.db").fit(X, y)
theirs = GridSearchCV(svm.SVC(tol=1e-6), grid).fit(X, y)
assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])

print(f"It fits on Python {platform.python_version()} with scikit-learn {sklearn.__version__}.")
