import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpusvm import load
from gpusvm.cli import main
from gpusvm.experiments import run, verification, verify

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def results():
    X = np.random.default_rng(0).normal(size=(80, 2))
    Path("project").mkdir()
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.where(X[:, 0] > 0, "up", "down")})
    table.to_csv("project/rows.csv", index=False)
    Path("project/trial.toml").write_text(
        'data.path = "rows.csv"\nmodel = {C = inf, gamma = 0.5, class_weight = {up = 2}}'
    )
    return run("project/trial.toml", "project/results")[0]


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("name", "measure", "least"), [("breast-cancer", "auc", 0.98), ("diabetes", "r2", 0.25)]
)
def test_examples(name, measure, least, capsys):
    assert main(["run", str(EXAMPLES / f"{name}.toml"), "--json"]) == 0
    report, folder = json.loads(capsys.readouterr().out), Path(f"{name}-results")
    assert report["test"][measure] > least
    assert len(pd.read_csv(folder / "predictions.csv")) == report["test"]["rows"]
    if name == "breast-cancer":
        assert main(["run", "--verify", str(folder)]) == 0
        assert "identical" in capsys.readouterr().out
    pytest.importorskip("matplotlib")
    assert {path.name for path in folder.glob("*.png")} == {"convergence.png", "search.png"}


def test_folder_records_the_run_and_moves_with_its_data(results):
    manifest = json.loads((results / "manifest.json").read_text())
    sha = hashlib.sha256(Path("project/rows.csv").read_bytes()).hexdigest()
    assert manifest["data_sha256"] == {"data": sha}
    assert manifest["versions"]["numpy"] == np.__version__
    assert load(results / "model.gpusvm")[-1].class_weight == {"up": 2}
    assert pd.read_csv(results / "predictions.csv").row.tolist() == list(range(1, 81))
    shutil.move("project", "elsewhere")
    assert verify("elsewhere/results").identical


def test_changed_data_is_told(results, capsys):
    rows = Path("project/rows.csv")
    rows.write_text(rows.read_text().replace("up", "down", 5))
    assert main(["run", "--verify", str(results)]) == 1
    out = capsys.readouterr().out
    for words in ("do not match", "SHA-256 data was", "accuracy was", "label differs in 5 of 80"):
        assert words in out


def test_changed_results_and_settings_are_told(results):
    edit_manifest(results, lambda manifest: manifest["settings"]["model"].update(gamma=2))
    (results / "model.gpusvm").unlink()
    differences = verify(results).differences
    assert "model.gpusvm was changed or removed after the run" in differences
    assert any(line.startswith("score_up differs") for line in differences)


def test_another_path_to_the_same_answer_matches(results):
    def change(manifest):
        manifest["settings"]["model"]["pair_selection"] = "max_error_gap"
        manifest["versions"]["numpy"] = "1.0"

    edit_manifest(results, change)
    verdict = verify(results)
    assert (verdict.differences, verdict.identical) == ([], False)
    assert verdict.surroundings == [f"versions numpy was 1.0 and is now {np.__version__}"]


def test_newer_manifest_is_refused(results):
    edit_manifest(
        results, lambda manifest: manifest.update(format=verification.MANIFEST_FORMAT + 1)
    )
    with pytest.raises(ValueError, match="upgrade"):
        verify(results)


def test_results_are_never_replaced(results):
    with pytest.raises(ValueError, match="never replaced"):
        run("project/trial.toml", results)
    Path("trial-results").mkdir()
    assert run("project/trial.toml")[0] == Path("trial-results-2")
    assert verify(run("project/trial.toml", "trial-results")[0]).identical


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[model", "line 2"),
        ("model.gama = 1", "try gamma"),
        ("model.c = 1", "try C"),
        ("seed = 1", r"move it to \[split\]"),
        ("[modle]", "try model"),
        ('model.C = "big"', "model.C is 'big'; give a number"),
        ("model.degree = true", "a whole number"),
        ('preprocessing.scale = "unit"', "use one of"),
        ("grid.C = 1", "give a list"),
        ('data.path = "rows.csv"', "either a path"),
        ('data.target = "nope"', "no column 'nope'"),
    ],
)
def test_bad_experiment_leaves_nothing(text, cause):
    Path("bad.toml").write_text(f'data.sample = "iris"\n{text}\n')
    with pytest.raises(ValueError, match=cause):
        run("bad.toml")
    assert list(Path().iterdir()) == [Path("bad.toml")]
