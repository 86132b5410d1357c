"""SearchCV gives GridSearchCV's results."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as reference
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import LinearSVC

import gpusvm
from gpusvm import SVC, SVR, NuSVC, SearchCV
from gpusvm.estimators.base import BaseSVM
from gpusvm.kernels import RBF, Linear

GRID = {"C": [8, 0.5, 2], "gamma": [0.05, "scale"]}
# Tight enough that no held-out row changes sides, so scores can be compared closely.
TOL = 1e-6


def prefixed(prefix, grid=GRID):
    return {f"{prefix}__{name}": values for name, values in grid.items()}


def assert_same(ours, theirs, atol=1e-4):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, values in theirs.cv_results_.items():
        if name.startswith(("split", "mean_te", "mean_tr", "std_te")):
            assert_allclose(ours.cv_results_[name], values, atol=atol, err_msg=name)


@pytest.fixture
def compare(spy):
    """Search with both. If `shared`, no fit but the refit may have been made on its own."""

    def run(model, grid, X, y, fit=None, theirs=None, shared=True, **options):
        options, fit = {"cv": 3} | options, fit or {}
        expected = GridSearchCV(model if theirs is None else theirs, grid, **options)
        expected.fit(X, y, **fit)
        fits = spy(BaseSVM, "_fit")
        found = SearchCV(model, grid, **options).fit(X, y, **fit)
        assert_same(found, expected)
        assert not shared or len(fits) == bool(found.refit)
        return found, expected

    return run


@pytest.mark.parametrize(
    ("name", "data", "grid"),
    [
        ("SVC", "binary", GRID),
        ("SVC", "multiclass", GRID | {"class_weight": [None, "balanced"]}),
        ("SVC", "binary", {"C": [0.1, 1], "kernel": ["linear", "poly"], "degree": [2, 3]}),
        ("NuSVC", "multiclass", {"nu": [0.7, 0.3, 0.5], "gamma": [0.1, "auto"]}),
        ("SVR", "regression", GRID | {"epsilon": [0.05, 0.3]}),
        ("SVR", "regression", {"epsilon": [0.05, 0.3, 0.1]}),
        ("NuSVR", "regression", {"C": [1, 4], "nu": [0.2, 0.6]}),
        ("NuSVR", "regression", {"nu": [0.2, 0.6]}),
        ("OneClassSVM", "binary", {"nu": [0.1, 0.5, 0.3], "gamma": [0.05, "scale"]}),
    ],
)
def test_matches_scikit_learn(name, data, grid, compare, request, device):
    X, y = request.getfixturevalue(data)
    ours, theirs = getattr(gpusvm, name)(tol=TOL, device=device), getattr(reference, name)(tol=TOL)
    scoring = "roc_auc" if name == "OneClassSVM" else None
    found, expected = compare(ours, grid, X, y, theirs=theirs, scoring=scoring)
    assert found.best_params_ == expected.best_params_
    assert found.best_index_ == expected.best_index_
    assert found.best_score_ == pytest.approx(expected.best_score_, abs=1e-4)
    assert found.score(X, y) == pytest.approx(expected.score(X, y), abs=2e-3)
    assert {name for name in vars(expected) if name[0] != "_"} <= set(vars(found))


@pytest.mark.parametrize(
    "grid",
    [
        {"C": [1, 4], "loss": ["logistic", "exponential"]},
        {"kernel": [RBF() + Linear(), "laplacian"], "C": [1, 2]},
        {"kernel": ["sigmoid"], "C": [1, 30]},
        {"gamma": [3], "C": [1, np.inf, np.inf]},
        [{"kernel": [RBF()], "kernel__gamma": [0.1, 1]}, {"kernel": ["linear"], "C": [0.1, 1]}],
    ],
)
def test_other_losses_and_kernels(grid, compare, binary):
    compare(SVC(tol=TOL), grid, *binary, scoring="roc_auc")


def test_linear_kernel_far_from_the_origin(compare, regression):
    X, y = regression
    compare(SVR(kernel="linear", tol=TOL), {"C": [0.1, 1]}, X + 1e4, y)


def test_several_scorers_groups_weights_and_training_scores(compare, binary):
    random = np.random.default_rng(0)
    fit = {"groups": random.integers(0, 9, 300), "sample_weight": random.integers(0, 4, 300)}
    options = {"scoring": ["accuracy", "roc_auc"], "refit": "roc_auc", "return_train_score": True}
    found, _ = compare(SVC(tol=TOL), GRID, *binary, fit, cv=GroupKFold(3), **options)
    assert found.multimetric_
    assert set(found.scorer_) == {"accuracy", "roc_auc"}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "scoring",
    [
        "accuracy",
        make_scorer(accuracy_score, greater_is_better=False),
        make_scorer(accuracy_score, normalize=False),
    ],
)
def test_accuracy_in_each_of_its_forms(scoring, weighted, compare, multiclass):
    X, y = multiclass
    fit = {"sample_weight": 1 + np.arange(len(y)) % 3} if weighted else {}
    compare(SVC(tol=TOL), {"C": [1, 4]}, X, y, fit, scoring=scoring, return_train_score=True)


def test_a_scorer_gets_the_model_of_an_ordinary_fit(compare, binary):
    X, y = binary
    frame = pd.DataFrame(X, columns=list("abcdef"))

    def scorer(model, rows, labels):
        assert list(model.feature_names_in_) == list("abcdef")
        rows.iloc[:, 0] *= 2  # Known scores must not be served for rows that have changed.
        return {
            "changed": model.decision_function(rows).mean(),
            "other": model.decision_function(frame[:7]).mean(),
            "support": model.support_.mean() + model.shape_fit_[0] + model.C,
        }

    cv = ShuffleSplit(2, random_state=0)
    compare(SVC(tol=1e-8), GRID, frame, y, scoring=scorer, refit=False, cv=cv, error_score="raise")


def test_probabilities(compare, multiclass):
    model = SVC(tol=TOL, probability=True, random_state=np.random.RandomState(0))
    compare(model, {"C": [1, 4]}, *multiclass, scoring="neg_log_loss")


def test_sparse_rows_with_copies_in_other_folds(compare, binary):
    X, y = binary
    compare(SVC(tol=TOL), GRID, sparse.coo_matrix(np.tile(X, (2, 1))), list(y) * 2)


def test_folds_that_lack_a_class_or_repeat_rows(compare, multiclass):
    X, y = multiclass
    random, rows = np.random.default_rng(0), np.arange(len(y))
    cv = [
        (rows[50:][y[50:] != "b"], rows[:50]),
        (random.choice(200, 200), random.choice(rows[200:], 80)),
        (rows >= 100, (rows >= 50) & (rows < 100)),
    ]
    found, _ = compare(SVC(tol=TOL, class_weight="balanced"), GRID, X, y, cv=cv)
    assert_array_equal(np.isnan(found.best_oof_scores_[:50]).all(axis=0), [0, 1, 0, 0])


def test_kernels_that_the_user_computes(compare, binary):
    X, y = binary
    compare(SVC(kernel="precomputed"), {"C": [1, 4]}, rbf_kernel(X), y, shared=False)
    compare(SVC(kernel=rbf_kernel), {"C": [1, 4]}, X, y, shared=False)


def test_pipeline_does_not_leak(compare):
    """Features chosen with the held-out rows in view would score far above chance on noise."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(90, 2000)), np.arange(90) % 2

    def model(svm):
        return make_pipeline(StandardScaler(copy=False), SelectKBest(), svm(tol=TOL))

    grid = prefixed("svc") | {"selectkbest__k": [10, 20]}
    found, _ = compare(model(SVC), grid, X, y, theirs=model(reference.SVC))
    assert found.best_score_ < 0.7


def test_pipelines_of_frames_and_text(compare, binary):
    X, y = binary
    frame = pd.DataFrame(
        {"x": X[:, 0], "kind": (X[:, 1] > 0).astype(str), "id": np.arange(300) % 9}
    )
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), (TargetEncoder(cv=KFold(2)), ["id"]), remainder="passthrough"
    )
    compare(make_pipeline(encode, SVC(tol=TOL)), prefixed("svc"), frame, pd.Series(y))
    texts = [" ".join(f"w{i}x{round(value)}" for i, value in enumerate(row)) for row in X]
    compare(make_pipeline(TfidfVectorizer(), SVC(tol=TOL)), prefixed("svc"), texts, y)


def test_candidates_that_replace_steps(compare, binary):
    model = Pipeline([("reduce", "passthrough"), ("last", SVC(tol=TOL))])
    grid = [
        {"reduce": ["passthrough", PCA(2)], "last__C": [1, 4]},
        {"last": [LinearSVC(random_state=0), SVC(kernel="linear", tol=TOL)], "last__C": [0.1, 1]},
        {"last": [NuSVC(tol=TOL)], "last__nu": [0.4, 0.6]},
    ]
    compare(model, grid, *binary, shared=False)


def test_transformed_targets(compare, regression):
    fit = {"sample_weight": np.arange(240) % 3 + 1.0}
    model = TransformedTargetRegressor(SVR(tol=TOL), transformer=StandardScaler())
    compare(model, prefixed("regressor"), *regression, fit)
    inner = make_pipeline(StandardScaler(), SVR(tol=TOL))
    model = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    compare(
        model, prefixed("regressor__svr"), *regression, {"svr__sample_weight": fit["sample_weight"]}
    )


def test_weights_reach_a_pipelines_svm_and_the_scorer(compare, binary):
    fit, grid = {"sample_weight": np.arange(300) % 4}, prefixed("svc")
    found = SearchCV(make_pipeline(StandardScaler(), SVC(tol=TOL)), grid, cv=3).fit(*binary, **fit)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            SVC(tol=TOL).set_fit_request(sample_weight=True),
        )
        scoring = get_scorer("accuracy").set_score_request(sample_weight=True)
        _, expected = compare(model, grid, *binary, fit, scoring=scoring)
    assert_same(found, expected)


@pytest.mark.parametrize("data", ["binary", "multiclass", "regression"])
def test_out_of_fold_scores(data, request):
    X, y = request.getfixturevalue(data)
    svm, method = (SVR, "predict") if data == "regression" else (SVC, "decision_function")
    model, cv = (
        make_pipeline(StandardScaler(), svm(tol=TOL)),
        KFold(3, shuffle=True, random_state=0),
    )
    found = SearchCV(model, prefixed(svm.__name__.lower()), cv=cv).fit(X, y)
    expected = cross_val_predict(clone(found.best_estimator_), X, y, cv=cv, method=method)
    assert_allclose(found.best_oof_scores_, expected, atol=1e-3)


def test_rows_held_out_never_or_often(regression):
    X, y = regression
    found = SearchCV(SVR(), {"C": [1]}, cv=TimeSeriesSplit(3)).fit(X, y)
    assert_array_equal(np.isnan(found.best_oof_scores_), np.arange(240) < 60)
    splits = list(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0).split(X))
    found = SearchCV(SVR(), {"C": [1]}, cv=splits).fit(X, y)
    repeats = [cross_val_predict(SVR(), X, y, cv=part) for part in (splits[:2], splits[2:])]
    assert_allclose(found.best_oof_scores_, np.mean(repeats, axis=0), atol=5e-3)


def test_refit_may_choose(binary):
    found = SearchCV(SVC(), GRID, cv=3, refit=lambda results: 2).fit(*binary)
    assert found.best_estimator_.C == 0.5
    assert not hasattr(found, "best_score_")
    assert not hasattr(found.set_params(refit=False).fit(*binary), "best_estimator_")


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -1])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (NuSVC(tol=TOL), {"nu": [0.4, 0.99, 1.5]}),
        (SVC(tol=TOL), {"C": [1, -1, "large", 2], "gamma": [0.1, -1]}),
        (SVC(kernel="linear", tol=TOL), {"C": [1, np.inf]}),
    ],
)
def test_failures_follow_error_score(model, grid, error_score, binary):
    X, y = binary[0], binary[1] * (np.arange(300) % 3 > 0)
    options = {"cv": 2, "error_score": error_score, "scoring": ["accuracy", "f1"], "refit": "f1"}
    with pytest.warns(FitFailedWarning):
        found = SearchCV(model, grid, **options).fit(X, y)
    with pytest.warns(FitFailedWarning):
        assert_same(found, GridSearchCV(model, grid, **options).fit(X, y))
    with pytest.raises(ValueError, match=r"nu|'C'|'gamma'|hard margin"):
        SearchCV(model, grid, error_score="raise").fit(X, y)


def test_a_limited_fit_starts_cold_and_warns(binary):
    model, grid = SVC(max_iter=30), {"C": [1, 2, 4]}
    with pytest.warns(ConvergenceWarning) as caught:
        found = SearchCV(model, grid, cv=2, scoring="roc_auc").fit(*binary)
    assert any("6 of 6 fits ended before" in str(each.message) for each in caught)
    with pytest.warns(ConvergenceWarning):
        assert_same(found, GridSearchCV(model, grid, cv=2, scoring="roc_auc").fit(*binary))


def test_bad_input(binary):
    X, y = binary
    for search, message in [
        (SearchCV(SVC(), {"c": [1]}), "Invalid parameter 'c'"),
        (SearchCV(SVC(), {"C": []}), "non-empty sequence"),
        (SearchCV(SVC(), []), "No fits"),
        (SearchCV(SVC(), GRID, cv=[]), "No fits"),
        (SearchCV(SVC(), GRID, checkpoint=3), "'checkpoint' parameter"),
        (SearchCV(LogisticRegression()), "Pass a param_grid"),
    ]:
        with pytest.raises(ValueError, match=message):
            search.fit(X, y)
    with pytest.raises(ValueError, match="contains NaN"):
        SearchCV(SVC(), GRID).fit(np.where(X > 1, np.nan, X), y)


def test_one_progress_bar(binary, capsys):
    SearchCV(SVC(verbose=True), GRID, cv=3, verbose=1, refit=False).fit(*binary)
    lines = capsys.readouterr().err.splitlines()
    assert all(line.startswith("SearchCV") for line in lines)
    assert "100%" in lines[-1]
    assert "18 of 18 fits" in lines[-1]


def test_is_an_ordinary_estimator(binary):
    X, y = binary
    found = clone(SearchCV(SVC(), GRID, cv=2)).fit(X, y, groups=None, sample_weight=None)
    assert_array_equal(pickle.loads(pickle.dumps(found)).predict(X), found.predict(X))
    assert_array_equal(found.classes_, [0, 1])
