import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from gpusvm import SVC, TableEncoder, load, save
from gpusvm.workflow import pipeline


@pytest.fixture
def expected(gpusvm, customers):
    gpusvm("train churn.csv model")
    return load("model").predict(customers).tolist()


def test_a_line_each_and_the_report_apart(gpusvm, expected):
    out, err = gpusvm("predict churn.csv model")
    assert out.split() == expected
    assert "always saying 'stay'" in err
    assert "true \\ predicted" in gpusvm("predict churn.csv model out").out
    assert Path("out").read_text() == out
    assert gpusvm("predict churn.csv model --json").json["predictions"] == expected


def test_columns_are_matched_by_name_and_labels_are_optional(gpusvm, customers, expected):
    customers[["plan", "bill", "months"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    assert gpusvm("predict -q new.csv model") == ("\n".join(expected) + "\n", "")


def test_unseen_labels_and_categories_are_counted(gpusvm, customers, expected):
    customers.loc[:2, "plan"], customers.loc[:1, "status"] = "gold", "paused"
    customers.to_csv("new.csv", index=False)
    out = gpusvm("predict new.csv model out").out
    assert "counted as wrong: ['paused'] in 2 rows" in out
    assert "'plan' that training never saw: ['gold'] in 3 rows" in out


def test_text_stays_text(gpusvm, customers):
    customers["status"] = customers.status.map({"churn": "=1+1", "stay": "a\nb\x1b[2J"})
    customers.loc[:3, "id"] = ["@SUM(A1)", "007", "-5", 'x,"y']
    customers.to_csv("odd.csv", index=False)
    assert "\x1b" not in gpusvm("train odd.csv model --test odd.csv").out
    assert gpusvm("predict odd.csv model").out.count("\n") == 300
    gpusvm("predict odd.csv model out.csv --keep id")
    with open("out.csv", newline="") as file:
        _, *rows = csv.reader(file)
    assert [row[0] for row in rows[:4]] == ["'@SUM(A1)", "007", "-5", 'x,"y']
    assert {row[1] for row in rows} == {"'=1+1", "a\nb\x1b[2J"}


def test_many_classes(gpusvm, customers):
    customers["row_set"] = pd.cut(customers.months, 3, labels=["new", "mid", "old"]).astype(str)
    customers.to_csv("row_sets.csv", index=False)
    gpusvm("train -b 1 row_sets.csv model")
    gpusvm("predict row_sets.csv model out.tsv")
    out = pd.read_csv("out.tsv", sep="\t")
    assert out.prediction.tolist() == load("model").predict(customers).tolist()
    assert out.probability_old[customers.row_set == "old"].mean() > 0.9
    assert out.score_new[customers.row_set == "new"].mean() > 1.9


@pytest.mark.parametrize("columns", [["months", "plan"], ["months"]])
def test_model_fitted_in_python(columns, gpusvm, customers):
    model = make_pipeline(TableEncoder(), SVC()) if "plan" in columns else SVC()
    save(model.fit(customers[columns], customers.status), "model")
    report = gpusvm("predict churn.csv model --target status --json").json
    assert report["predictions"] == model.predict(customers[columns]).tolist()
    assert report["accuracy"] == model.score(customers[columns], customers.status)


@pytest.mark.parametrize("cells", [1, pipeline.MOST_DENSE_CELLS])
@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_sparse_rows_are_scaled(scale, cells, gpusvm, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_DENSE_CELLS", cells)
    Path("train").write_text("".join(f"{row % 2} {row % 6 + 1}:{row + 50}\n" for row in range(30)))
    Path("test").write_text("0 1:60 9:1000\n1 2:60\n")
    assert ("not shifted" in gpusvm(f"train --scale {scale} train model").err) == (cells == 1)
    assert gpusvm("predict test model").out == "0\n1\n"


def test_precomputed_npz(gpusvm):
    X, y = np.array([[-2.0], [-1], [1], [2]]), np.array([3, 3, 8, 8])
    np.savez("gram.npz", X=X @ X.T, y=y)
    np.savez("wide.npz", X=np.ones((1, 5)))
    gpusvm("train -t 4 gram.npz model")
    gpusvm("export model theirs")
    for model in ("model", "theirs"):
        assert gpusvm(f"predict gram.npz {model}").out == "3\n3\n8\n8\n"
    assert "need 4" in gpusvm("predict wide.npz model", status=1).err


def test_output_may_be_a_device(gpusvm, expected):
    assert "accuracy" in gpusvm(f"predict churn.csv model {os.devnull}").out
    assert not Path(os.devnull).is_file()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict churn.csv model churn.csv", "not replaced"),
        ("predict churn.csv model model", "not replaced"),
        ("predict model churn.csv", "churn.csv: not a model"),
        ("predict churn.csv absent", "absent: No such file"),
        ("predict numbers.svm model", "was a table"),
        ("predict churn.csv model -b 1", "no probabilities"),
        ("predict churn.csv model --keep nope", "no column 'nope'"),
        ("predict churn.csv model --device tpu", "'device' parameter"),
        ("export model out", "cannot hold a TableEncoder"),
        ("export model model", "not replaced"),
    ],
)
def test_refusals_change_nothing(command, cause, gpusvm, expected):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = gpusvm(command, status=1).err.splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
