"""A run that version 0.2.0 recorded, on a table that is now read otherwise in every column.

It has a row counter, dates, dashes, codes in both cases, amounts, failed formulas, quoted labels,
and probabilities beside a threshold on the score.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from gpusvm import load
from gpusvm.cli import main
from gpusvm.experiments import verify

FOLDER = Path(__file__).parent / "format1"
MODEL, ROWS = FOLDER / "results" / "model.gpusvm", FOLDER / "rows.csv"
RECORDED = pd.read_csv(FOLDER / "results" / "predictions.csv")


def test_the_model_predicts_as_it_did(capsys):
    assert main(["predict", str(ROWS), str(MODEL), "-b", "1", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["predictions"] == RECORDED.prediction.tolist()
    assert report["correct"] == 34
    np.testing.assert_allclose(report["scores"], RECORDED["score_'yes'"], atol=1e-9)
    np.testing.assert_allclose(report["probabilities"], RECORDED.iloc[:, -2:], atol=1e-9)
    scores = load(MODEL).decision_function(pd.read_csv(ROWS))
    np.testing.assert_allclose(scores, RECORDED["score_'yes'"], atol=1e-9)


def test_the_run_is_repeated():
    # The probabilities follow the calibration, which the model's own tests judge.
    differences = verify(FOLDER / "results").differences
    assert [line for line in differences if not line.startswith("probability_")] == []
