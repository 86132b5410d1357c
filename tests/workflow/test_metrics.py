import numpy as np
import pytest
from sklearn import metrics

from gpusvm.workflow.metrics import measure
from gpusvm.workflow.predictions import Predictions
from gpusvm.workflow.thresholds import GOALS, best_threshold


def test_many_classes_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    y = random.integers(3, size=100)
    scores = random.normal(size=(100, 3)) + np.eye(3)[y]
    predicted = scores.argmax(axis=1)
    found = measure(Predictions("classification", predicted, np.arange(3), scores=scores), y)
    assert found["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert found["f1"] == pytest.approx(metrics.f1_score(y, predicted, average="macro"))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(np.eye(3)[y], scores))


def test_labels_match_across_types_and_strangers_are_wrong():
    predictions = Predictions(
        "classification", np.array([1, 1, 2]), np.array([1, 2]), 2, np.ones(3)
    )
    found = measure(predictions, np.array(["+1", "x", "2.0"]))
    assert (found["correct"], found["unseen_labels"]) == (2, {"x": 1})


def test_regression():
    predictions = Predictions("regression", np.array([1.0, 5.0]))
    expected = {"rows": 2, "rmse": 2**0.5, "mae": 1, "r2": -1}
    assert measure(predictions, np.array([1, 3])) == expected
    assert measure(predictions, np.array([3, 3]))["r2"] is None


@pytest.mark.parametrize("goal", GOALS)
def test_no_cut_beats_the_chosen_one(goal):
    random = np.random.default_rng(1)
    y = random.random(80) < 0.2
    scores = (random.normal(size=80) + y).round(1)
    quality = getattr(metrics, goal if goal == "matthews_corrcoef" else f"{goal}_score")
    best = max(quality(y, scores >= cut) for cut in [*np.unique(scores), np.inf])
    assert quality(y, scores >= best_threshold(scores, y, goal)) == pytest.approx(best)
