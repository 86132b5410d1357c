"""predict accounts for rows that differ from the training rows, and writes what a name says."""

import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpusvm.data import read_data


@pytest.fixture
def expected(gpusvm, customers):
    gpusvm("train churn.csv model")
    return gpusvm("predict churn.csv model").out.split()


@pytest.mark.parametrize(
    ("column", "change", "cause", "report"),
    [
        ("bill", lambda x: np.nan, "is empty", "empty cells of 'bill'"),
        ("bill", lambda x: x * 100, "may be in other units", "values of 'bill' far outside"),
        ("bill", lambda x: x / 1000, "may be in other units", "values of 'bill' far outside"),
        ("months", lambda x: x * 30, "may be in other units", "values of 'months' far outside"),
        ("plan", lambda x: x.str[:3], "is spelled otherwise", "categories of 'plan'"),
        ("plan", lambda x: "", "is empty", "categories of 'plan'"),
    ],
)
def test_a_changed_column(column, change, cause, report, gpusvm, customers, expected):
    changed = customers.assign(**{column: change(customers[column])})
    changed.to_csv("new.csv", index=False)
    for command in ("predict new.csv model out", "train churn.csv other --test new.csv"):
        assert f"column '{column}' {cause}" in gpusvm(command, status=1).err
        assert report in "".join(gpusvm(f"{command} -q --allow {column}"))
    changed[customers.months > 30][:1].to_csv("one.csv", index=False)
    assert report in gpusvm("predict -q one.csv model").err


def test_a_column_of_zeros(gpusvm, customers):
    customers.assign(months=customers.months + 1).to_csv("old.csv", index=False)
    customers.assign(months=0).to_csv("new.csv", index=False)
    gpusvm("train old.csv model")
    assert "'months' is filled with 0" in gpusvm("predict new.csv model", status=1).err
    report = gpusvm("predict new.csv model --allow months --json").json
    assert report["far_values"] == {"months": 300}


def test_a_larger_unit_that_stays_within_the_range(gpusvm, customers, expected):
    customers.assign(months=(customers.months / 6).round(1)).to_csv("new.csv", index=False)
    assert "'months' may be in other units" in gpusvm("predict new.csv model", status=1).err
    customers[customers.months < 10].to_csv("recent.csv", index=False)
    assert "'months' are all under half" in gpusvm("predict -q recent.csv model").err


def test_later_dates_are_reported_and_not_refused(gpusvm, customers):
    days = pd.date_range("2024-01-01", periods=300)
    customers.assign(day=days).to_csv("dated.csv", index=False)
    customers.assign(day=days + pd.Timedelta(days=900)).to_csv("new.csv", index=False)
    assert "time (2024-01-01 to" in gpusvm("train dated.csv model --target status --time day").out
    assert gpusvm("predict new.csv model --json").json["far_values"] == {"day": 300}


def test_round_prices_as_classes_get_a_hint(gpusvm, customers):
    customers.assign(status=1000 + customers.index % 7 * 250).to_csv("rents.csv", index=False)
    assert "-s 3 would fit a regression" in gpusvm("train rents.csv model").err
    customers.assign(status=customers.index % 7).to_csv("grades.csv", index=False)
    assert "regression" not in gpusvm("train grades.csv model").err


def test_a_compression_that_cannot_be_written(gpusvm, expected):
    assert "LZ4" in gpusvm("predict churn.csv model out.csv.lz4", status=1).err


def test_labels_that_training_never_saw(gpusvm, customers, expected):
    customers.assign(status=customers.status + ".").to_csv("new.csv", index=False)
    for command in ("predict new.csv model", "train churn.csv --test new.csv"):
        assert "none of the labels ['churn.', 'stay.']" in gpusvm(command, status=1).err
    assert gpusvm("predict new.csv model --no-labels").out.split() == expected


def test_libsvms_placeholder_label_gives_no_accuracy(gpusvm, customers):
    gpusvm("train numbers.svm model")
    Path("new.svm").write_text("0 1:3 2:50000\n\n0 1:50 2:20000\n")
    report = gpusvm("predict new.svm model --json").json
    assert (len(report["predictions"]), "accuracy" in report) == (2, False)
    assert "skipped: 1, at lines [2]" in gpusvm("predict -q new.svm model").err


def test_missing_labels_and_skipped_rows_are_named_by_line(gpusvm, customers, expected):
    customers.loc[3, "status"] = ""
    lines = customers.to_csv(index=False).splitlines()
    Path("new.csv").write_text("\n".join([*lines[:9], ",,,,", *lines[9:]]))
    err = gpusvm("predict -q new.csv model").err
    assert "line 5, column 'status'" in err
    assert "at lines [10]" in err
    assert "line 5, column 'status'" in gpusvm("train -q churn.csv --test new.csv", status=1).err


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet", "p.csv.gz", "p.tsv.xz"])
def test_output_is_what_its_name_says(name, gpusvm, customers, expected):
    if module := {"p.xlsx": "xlsxwriter", "p.parquet": "pyarrow"}.get(name):
        pytest.importorskip(module)
    customers.assign(id="=1+1").to_csv("new.csv", index=False)
    for _ in range(2):
        gpusvm(f"predict new.csv model {name} --keep id")
    written = read_data(name, "prediction", keep="id")
    assert written.labels.tolist() == expected
    assert written.kept["id"][0] == ("=1+1" if module else "'=1+1")
    assert Path(name).read_bytes()[:2] in (b"PK", b"PA", b"\x1f\x8b", b"\xfd7")


def test_output_in_another_format_is_refused(gpusvm, expected):
    assert "names JSON" in gpusvm("predict churn.csv model p.json", status=1).err


def test_standard_streams(gpusvm, expected, monkeypatch):
    packed = gzip.compress(Path("churn.csv").read_bytes())
    for command in ("train -", "predict - stdin.gpusvm -"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(packed)))
        out = gpusvm(command).out
    assert out.split() == expected
    assert not Path("-").exists()


@pytest.mark.parametrize("options", [{}, {"sep": ";"}, {"encoding": "utf-16"}, {"header": False}])
def test_data_is_replaced_only_by_force(options, gpusvm, customers, expected):
    customers.to_csv("train.txt", index=False, **options)
    before = Path("train.txt").read_bytes()
    assert "--force" in gpusvm("predict churn.csv model train.txt", status=1).err
    assert Path("train.txt").read_bytes() == before
    gpusvm("predict churn.csv model train.txt --force")
    gpusvm("predict churn.csv model train.txt")
    assert Path("train.txt").read_text().split() == expected


def test_libsvm_text_and_other_models_are_not_replaced(gpusvm, expected):
    gpusvm("train numbers.svm matrix -b 1")
    Path("new.svm").write_text("1 1:3 2:50000\n")
    for name in ("numbers.svm", "model"):
        assert "--force" in gpusvm(f"predict new.svm matrix {name}", status=1).err
    for name in ("out", "out.csv") * 2:
        gpusvm(f"predict new.svm matrix {name} -b 1")
