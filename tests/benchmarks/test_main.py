import json
import sysconfig
import venv
from pathlib import Path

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


def test_a_peer_runs_in_the_python_that_has_it(tmp_path, capsys):
    venv.create(tmp_path, symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": tmp_path, "platbase": tmp_path})
    packages, python = Path(paths["purelib"]), str(Path(paths["scripts"], "python"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "sklearnex").mkdir()
    (packages / "sklearnex" / "__init__.py").write_text("print('a banner')")
    (packages / "sklearnex" / "svm.py").write_text(
        "from sklearn.dummy import DummyClassifier\nSVC = lambda **_: DummyClassifier()"
    )
    options = ["--peers", "intelex-f32-large", "--json", str(tmp_path / "out.json")]
    assert main(["iris", "--peer-python", python, *options]) == 1
    assert "for intelex-f32-large: Python 3." in capsys.readouterr().out
    (result,) = json.loads((tmp_path / "out.json").read_text())["small"]
    assert result["peers"][0]["answer"] == pytest.approx(1 / 3)


def test_a_wrong_answer_fails_the_run(tmp_path, capsys):
    X, y = np.eye(2), [-1, 1]
    np.savez(tmp_path / "a9a.npz", X=X, y=y, X_test=X, y_test=y)
    assert main(["--data", str(tmp_path), "a9a", "--peers", "none"]) == 1
    assert "off by 0.15" in capsys.readouterr().out


def test_a_feature_brings_the_plain_fit():
    assert list(select(["probability"])["features"]) == ["plain", "probability"]


@pytest.mark.parametrize(
    "arguments", [["a9b"], ["--peers", "a9b"], ["--json", "a9b/out.json"], ["--peer-python", "a9b"]]
)
def test_an_unknown_name_is_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["iris", *arguments])
    assert "a9b" in capsys.readouterr().err
