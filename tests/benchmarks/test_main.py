import json

import numpy as np
import pytest

from benchmarks import libraries
from benchmarks.__main__ import main, select


@pytest.fixture(autouse=True)
def scikit_learn_stands_in(monkeypatch):
    monkeypatch.setattr(libraries, "ours", lambda device: libraries.PEERS[-1])


def test_a_run_prints_a_table_and_writes_json(tmp_path, capsys):
    assert main(["iris", "--peers", "sklearn", "--json", str(tmp_path / "out.json")]) == 0
    assert "| iris | 150 × 4 |" in capsys.readouterr().out
    (result,) = json.loads((tmp_path / "out.json").read_text())["small"]
    assert result["ours"]["answer"] == result["peers"][0]["answer"] > 0.95
    assert 0 < result["ours"]["gap_over_tol"] < 2


def test_a_wrong_answer_fails_the_run(tmp_path, capsys):
    X, y = np.eye(2), [-1, 1]
    np.savez(tmp_path / "a9a.npz", X=X, y=y, X_test=X, y_test=y)
    assert main(["--data", str(tmp_path), "a9a", "--peers", "none"]) == 1
    assert "off by 0.15" in capsys.readouterr().out


def test_a_feature_brings_the_plain_fit():
    assert list(select(["probability"])["features"]) == ["plain", "probability"]


@pytest.mark.parametrize("arguments", [["a9b"], ["--peers", "a9b"], ["--json", "a9b/out.json"]])
def test_an_unknown_name_is_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["iris", *arguments])
    assert "a9b" in capsys.readouterr().err
