"""What is drawn is read back from the Axes and held against the model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SearchCV, plot

X, Y = make_moons(80, noise=0.2, random_state=0)
#: Invalid as mathtext, and hidden from a legend by its underscore.
AWKWARD = ["$\\nonsense{$", "_low"]


@pytest.fixture
def ax():
    return pytest.importorskip("matplotlib.figure").Figure().subplots()


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def contour(ax, name):
    lines = [each for each in ax.collections if each.get_gid() == name]
    return np.vstack([path.vertices for line in lines for path in line.get_paths()])


def rings(ax):
    assert entries(ax)[-1] == "support vector"
    return ax.collections[-1].get_offsets()


def render(ax):
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize(
    "model",
    [SVC(), NuSVC(), SVC(kernel=lambda A, B: A @ B.T), make_pipeline(StandardScaler(), SVC())],
)
def test_boundary_margins_and_support_vectors_are_the_models(ax, model):
    assert plot.boundary(model.fit(X, Y), X, Y, ax) is ax
    assert model.decision_function(contour(ax, "boundary")) == pytest.approx(0, abs=0.01)
    assert set(model.decision_function(contour(ax, "margin")).round(1)) == {-1, 1}
    svm = model[-1] if hasattr(model, "steps") else model
    np.testing.assert_array_equal(rings(ax), X[svm.support_])


def test_of_several_classes_a_margin_is_a_lead_of_one_over_all_others(ax):
    X, y = make_blobs(90, centers=4, random_state=0)
    model = SVC().fit(X, y)
    plot.boundary(model, X, y, ax)
    assert model.decision_function_shape == "ovr"
    scores = model.set_params(decision_function_shape="ovo").decision_function(
        contour(ax, "margin")
    )
    against = np.full((len(scores), 4, 4), np.inf)
    first, second = np.triu_indices(4, 1)
    against[:, first, second], against[:, second, first] = scores, -scores
    assert against.min(axis=2).max(axis=1) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("rows", [X[::-1], X[:5]])
def test_other_rows_are_not_ringed(ax, rows):
    plot.boundary(SVC().fit(X, Y), rows, Y[: len(rows)], ax)
    assert "support vector" not in entries(ax)


def test_a_smooth_loss_has_no_margin_and_an_unseen_label_is_shown(ax):
    plot.boundary(SVC(loss="logistic").fit(X, Y), X, [7, *Y[1:]], ax)
    assert entries(ax) == ["0", "1", "7", "boundary"]


def test_a_step_that_works_in_place_changes_neither_rows_nor_picture(ax):
    model, rows = make_pipeline(StandardScaler(copy=False), SVC()).fit(X.copy(), Y), X.copy()
    plot.boundary(model, rows, Y, ax)
    np.testing.assert_array_equal(rows, X)
    assert model.decision_function(contour(ax, "boundary")) == pytest.approx(0, abs=0.01)


def test_one_class_needs_no_labels(ax):
    rows = sparse.csr_array(X)
    model = OneClassSVM(nu=0.2).fit(rows)
    plot.boundary(model, rows, ax=ax)
    assert entries(ax) == ["inside", "outside", "boundary", "support vector"]
    assert model.decision_function(contour(ax, "boundary")) == pytest.approx(0, abs=0.01)


def test_one_feature_is_cut_at_the_boundary(ax):
    x, y = [[0], [1], [3], [4]], AWKWARD[:1] * 2 + AWKWARD[1:] * 2
    plot.boundary(SVC(kernel="linear", C=100).fit(x, y), x, y, ax)
    assert contour(ax, "boundary")[:, 0] == pytest.approx(2)
    render(ax)


def test_the_tube_is_in_the_units_of_the_target(ax):
    x, y = X[:, :1], 100 * X[:, 1]
    model = TransformedTargetRegressor(SVR(epsilon=0.3), transformer=StandardScaler()).fit(x, y)
    plot.boundary(model, x, y, ax)
    at, curve = ax.lines[0].get_data()
    assert curve == pytest.approx(model.predict(at[:, np.newaxis]))
    edge = ax.collections[1].get_paths()[0].vertices
    assert np.abs(edge[:, 1] - model.predict(edge[:, :1])) == pytest.approx(0.3 * y.std(), rel=0.01)


def test_a_regression_of_two_features_is_a_surface(ax):
    y = X @ [1, 3]
    plot.boundary(NuSVR(kernel="linear", C=100).fit(X, y), X, y, ax)
    surface, dots = ax.collections[:2]
    corners = surface.get_coordinates().data
    centres = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    np.testing.assert_allclose(surface.get_array(), centres @ [1, 3], atol=0.02)
    assert dots.norm is surface.norm


@pytest.mark.filterwarnings("error", "ignore:Creating legend")
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_names_and_labels_stay_text(ax, library):
    frame = pytest.importorskip(library).DataFrame(dict(zip(AWKWARD, X.T, strict=True)))
    labels = np.array(AWKWARD)[Y]
    model = make_pipeline(StandardScaler(), SVC()).fit(frame, labels)
    plot.boundary(model, frame, labels, ax)
    assert entries(ax)[:2] == [ax.get_xlabel(), ax.get_ylabel()] == AWKWARD
    other = plot.convergence(model, ax.figure.add_subplot())
    assert entries(other)[0] == " against ".join(AWKWARD)
    render(ax)


def test_boundary_refuses_what_it_cannot_draw(ax):
    iris, fitted = load_iris(return_X_y=True), SVC().fit(X, Y)
    many = np.arange(80) % 21
    for error, words, arguments in [
        (ValueError, r"one or two features.*\(150, 4\)", (SVC().fit(*iris), *iris)),
        (ValueError, "expecting 4 features", (SVC().fit(*iris), X, Y)),
        (ValueError, "each of the 80 rows", (fitted, X, None)),
        (ValueError, "numeric", (fitted, pd.DataFrame({"a": ["x"], "b": [1]}), [0])),
        (ValueError, "at most 20 classes", (SVC().fit(X, many), X, many)),
        (ValueError, "precomputed", (SVC(kernel="precomputed").fit(X @ X.T, Y), X, Y)),
        (TypeError, "Pass a gpusvm SVM", (sklearn.svm.SVC().fit(X, Y), X, Y)),
        (NotFittedError, "not fitted", (SVC(), X, Y)),
    ]:
        with pytest.raises(error, match=words):
            plot.boundary(*arguments, ax)
    assert not ax.collections


def test_convergence_draws_each_pairs_history(ax):
    model = SVC().fit(*load_iris(return_X_y=True))
    assert plot.convergence(model, ax) is ax
    assert entries(ax) == ["0 against 1", "0 against 2", "1 against 2", "tol = 0.001"]
    for line, history in zip(ax.lines[1:], model.history_, strict=True):
        np.testing.assert_array_equal(line.get_data(), [history["steps"], history["gap"]])


def test_convergence_bundles_many_pairs(ax):
    plot.convergence(SVC().fit(X, np.arange(80) % 6), ax)
    assert entries(ax)[0] == "15 pairs of classes"
    assert np.isnan(ax.lines[1].get_ydata()).sum() == 15


def test_convergence_joins_no_ends_without_measurements_between(ax):
    model = SVC().fit(X, Y)
    model.history_ = [model.history_[0][[0, -1]]]
    assert plot.convergence(model, ax).lines[1].get_linestyle() == "None"


def test_convergence_needs_a_history(ax):
    with pytest.raises(ValueError, match="no history_"):
        plot.convergence(SVC.from_sklearn(sklearn.svm.SVC().fit(X, Y)), ax)


def cells(ax):
    """The heat map's scores, by the labels of their row and column."""
    rows, columns = ([t.get_text() for t in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    table = pd.DataFrame(ax.images[0].get_array(), rows, columns)
    return table.stack().dropna()


@pytest.mark.parametrize("kind", [SearchCV, GridSearchCV])
def test_heat_map_has_the_best_score_of_each_cell_and_frames_the_winner(ax, kind):
    grid = {"C": [1024, 0.1], "gamma": ["scale", 3], "class_weight": [None, {0: 9}]}
    search = kind(SVC(), grid, cv=2).fit(X, Y)
    assert plot.heat_map(search, ax) is ax
    expected = {}
    results = search.cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        key = str(params["C"]), str(params["gamma"])
        expected[key] = max(score, expected.get(key, 0))
    assert cells(ax).to_dict() == expected
    assert cells(ax).index[0] == ("0.1", "3")
    column, row = np.round(ax.patches[0].get_center()).astype(int)
    assert ax.images[0].get_array()[row, column] == search.best_score_
    assert ax.get_title() == "best over class_weight"


@pytest.mark.parametrize(("asked", "drawn"), [(None, AWKWARD[0]), ("f1", "f1")])
def test_heat_map_of_an_automatic_range_with_several_scorers(ax, asked, drawn):
    scoring = {"f1": "f1", AWKWARD[0]: "roc_auc"}
    search = SearchCV(
        make_pipeline(StandardScaler(), SVC()), scoring=scoring, refit=AWKWARD[0], cv=2
    )
    plot.heat_map(search.fit(X, Y), ax, scoring=asked)
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("C", "γ")
    assert sorted(cells(ax)) == sorted(search.cv_results_[f"mean_test_{drawn}"])
    render(ax)
    with pytest.raises(ValueError, match="got 'recall'"):
        plot.heat_map(search, ax, scoring="recall")


@pytest.mark.filterwarnings("ignore")
def test_heat_map_of_one_parameter_with_a_failure_and_close_values(ax):
    plot.heat_map(SearchCV(SVC(), {"C": [-1, 1, 1.0001]}, cv=2).fit(X, Y), ax)
    assert list(cells(ax).index) == [("", "1"), ("", "1.0001")]
    assert ax.texts[0].get_text() == "failed"
    assert ax.get_title() == "blank cells: failed"


def test_heat_map_explains_its_blanks_and_its_score(ax):
    grids = [{"C": [1], "gamma": [1]}, {"C": [2], "gamma": [2]}]
    plot.heat_map(SearchCV(SVC(), grids, scoring="f1", cv=2).fit(X, Y), ax)
    assert ax.get_title() == "blank cells: not tried"
    assert ax.images[0].colorbar.ax.get_ylabel() == "cross-validated f1"


def test_heat_map_needs_a_fitted_search(ax):
    with pytest.raises(NotFittedError):
        plot.heat_map(SearchCV(SVC()), ax)
    with pytest.raises(TypeError, match="needs a search"):
        plot.heat_map(SVC().fit(X, Y), ax)


def test_without_matplotlib_only_drawing_fails_and_says_what_to_install():
    code = (
        "import sys; sys.modules['matplotlib'] = None; from gpusvm import SVC, plot;"
        "plot.convergence(SVC().fit([[0], [1]], [0, 1]))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("pip install 'gpusvm[plot]'\n")
