"""A checkpoint outlives upgrades of gpusvm, of Python and of scikit-learn."""

import inspect
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import f_classif
from sklearn.metrics import make_scorer, precision_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import FunctionTransformer

from gpusvm import SVC, SVR, SearchCV, TableEncoder
from gpusvm.kernels import RBF
from gpusvm.search.trial import Trial
from tests.search.stored_searches import TWO, C, X, searches

#: Under another Python or scikit-learn, these are known only by fitting them again.
REFITTED = {"kernel-function", "row-function", "step-function", "library-function", "new-parameter"}


@pytest.fixture
def stored(tmp_path):
    def open_search(name, python="3.11"):
        with zipfile.ZipFile(Path(__file__).with_name("checkpoints-1.zip")) as archive:
            path = Path(archive.extract(f"{python}/{name}.db", tmp_path))
        search, rows, y, fit = searches()[name]
        search.set_params(checkpoint=path)
        return search, lambda: search.fit(rows, y, **fit)

    return open_search


@pytest.fixture
def folds_fitted(spy):
    judged = spy(Trial, "judge")

    def since_last_asked():
        folds = [fold for _, _, _, fold, *_ in judged]
        judged.clear()
        return [folds.count(fold) for fold in range(3)]

    return since_last_asked


@pytest.mark.parametrize("python", ["3.11", "3.15"])
@pytest.mark.parametrize("name", sorted(searches().keys() - {"scorer-of-the-model"}))
def test_a_checkpoint_of_0_2_0_resumes(name, python, stored, folds_fitted):
    search, fit = stored(name, python)
    results, scores = fit().cv_results_, search.best_oof_scores_
    first, *others = folds_fitted()
    count = len(results["params"])
    assert others == [0, count]
    assert first in ((0, count) if name in REFITTED else (0,))
    fit()
    assert folds_fitted() == [0, 0, 0]
    if name != "unseeded":
        search.set_params(checkpoint=None)
        assert_allclose(results["mean_test_score"], fit().cv_results_["mean_test_score"], atol=2e-3)
        assert_allclose(scores, search.best_oof_scores_, atol=0.01 * scores.std())


def test_candidates_that_hold_functions_are_fitted_again(stored, folds_fitted):
    search, fit = stored("library-function")
    search.set_params(param_grid={"selectkbest__score_func": [f_classif]})
    fit()
    assert folds_fitted() == [1, 1, 1]


def add_parameter(kind, monkeypatch):
    """Give a class the parameter `novel=0`, as a later version might."""
    original = kind.__init__

    def init(self, *args, novel=0, **kwargs):
        original(self, *args, **kwargs)
        self.novel = novel

    signature = inspect.signature(original)
    novel = inspect.Parameter("novel", inspect.Parameter.KEYWORD_ONLY, default=0)
    init.__signature__ = signature.replace(parameters=[*signature.parameters.values(), novel])
    monkeypatch.setattr(kind, "__init__", init)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("plain", SVC), ("scaled-target", SVR), ("kernel-objects", RBF), ("table", TableEncoder)],
)
def test_it_resumes_after_we_add_a_parameter(name, kind, stored, folds_fitted, monkeypatch):
    add_parameter(kind, monkeypatch)
    stored(name)[1]()
    assert folds_fitted()[:2] == [0, 0]


def test_a_new_parameter_counts_once_it_is_set(tmp_path, monkeypatch):
    add_parameter(SVC, monkeypatch)
    search = SearchCV(SVC(), C, checkpoint=tmp_path / "db").fit(X, TWO)
    with pytest.raises(ValueError, match="differs in its estimator"):
        search.set_params(estimator__novel=1).fit(X, TWO)


def test_a_splitter_that_gains_an_attribute_is_known_by_its_folds(
    tmp_path, monkeypatch, folds_fitted
):
    search = SearchCV(SVC(), C, cv=KFold(3), checkpoint=tmp_path / "db").fit(X, TWO)
    folds_fitted()
    monkeypatch.setattr("sklearn.__version__", "99.0")
    search.cv.novel = 0
    search.fit(X, TWO)
    assert folds_fitted() == [0, 0, 0]


@pytest.mark.parametrize(
    ("name", "change", "part"),
    [
        ("plain", {"estimator__tol": 1e-4}, "estimator"),
        ("plain", {"cv": KFold(3)}, "cv"),
        ("plain", {"scoring": "f1_macro"}, "scoring"),
        ("frame", {"estimator__svc__gamma": 0.3}, "estimator"),
        ("scaled-target", {"estimator__regressor__epsilon": 0.15}, "estimator"),
        (
            "kernel-function",
            {"estimator__kernel": lambda A, B: (A @ B.T / 4 + 1) ** 3},
            "estimator",
        ),
        ("kernel-function", {"estimator__kernel": lambda A, B: 1 / 0}, "estimator"),
        ("step-function", {"estimator__functiontransformer": FunctionTransformer()}, "estimator"),
        ("new-parameter", {"estimator__svc__gamma": 2, "param_grid": {"svc__C": [7]}}, "estimator"),
        ("made-scorer", {"scoring": make_scorer(precision_score, pos_label="yes")}, "scoring"),
        ("made-scorer", {"return_train_score": True}, "scoring"),
    ],
)
def test_another_search_is_still_refused(name, change, part, stored):
    search, fit = stored(name)
    before = search.set_params(**change).checkpoint.read_bytes()
    with pytest.raises(ValueError, match=f"differs in its {part}"):
        fit()
    assert search.checkpoint.read_bytes() == before


def test_a_scorer_that_needs_the_model_is_refused_with_the_reason(stored):
    with pytest.raises(ValueError, match=r"another Python.* function is known by its bytecode"):
        stored("scorer-of-the-model")[1]()
