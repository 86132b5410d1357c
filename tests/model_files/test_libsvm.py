import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, SVR, OneClassSVM, load, save
from gpusvm.cli import main
from gpusvm.model_files import ModelFileError

X = np.random.default_rng(0).normal(size=(200, 5)).round(3)
VALUES = (X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3] / 2).round(3)
SIGNS = np.where(VALUES > 0, 1, -1)
FOUR = np.array([7, -2, 5, 3])[np.digitize(VALUES, [-1, 0, 1])]
# LIBSVM orders labels by their first row, so the two signs give both orders.
CASES = [
    ("-s 0 -t 2 -c 4 -w1 3", SIGNS),
    ("-s 0 -t 0 -h 0", SIGNS + 1),
    ("-s 0 -t 1 -d 2 -r 1", 1 - SIGNS),
    ("-s 0 -t 4", FOUR),
    ("-s 0 -t 4", SIGNS),
    ("-s 1 -n 0.3 -m 10", FOUR),
    ("-s 2 -n 0.2", SIGNS),
    ("-s 3 -p 0.2 -t 3 -r -1", VALUES),
    ("-s 4 -n 0.3", VALUES),
]


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not shutil.which("svm-train"):
        (pytest.fail if os.environ.get("GPUSVM_EXPECT_LIBSVM") == "1" else pytest.skip)(
            "svm-train and svm-predict are not installed (Debian's libsvm-tools)"
        )


def write_files(y, precomputed=False, test_width=5):
    """The training file lacks the last feature."""
    for name, rows, width in (("train", slice(120), 4), ("test", slice(120, None), test_width)):
        matrix, first = X[rows, :width], 1
        if precomputed:
            matrix, first = np.c_[np.arange(len(matrix)) + 1, X[rows] @ X[:120].T], 0
        lines = (
            f"{label} " + " ".join(f"{at}:{value:.8g}" for at, value in enumerate(row, first))
            for label, row in zip(y[rows], matrix, strict=True)
        )
        Path(name).write_text("\n".join(lines) + "\n")


def run(*commands):
    for words in map(str.split, commands):
        if words[0] == "gpusvm":
            assert main(words[1:]) == 0
        else:
            subprocess.run(words, check=True, capture_output=True)


def both_predict(model, flags=""):
    run(f"svm-predict {flags} test {model} theirs", f"gpusvm predict {flags} test {model} ours")
    return (np.loadtxt(name, skiprows=1 if flags else 0) for name in ("ours", "theirs"))


@pytest.mark.parametrize(("flags", "y"), CASES)
def test_same_flags_same_model_and_files_pass_both_ways(flags, y, tools):
    write_files(y, "-t 4" in flags)
    run(f"svm-train {flags} -e 1e-7 train their.model")
    ours, theirs = both_predict("their.model")
    assert len(set(theirs)) > 1
    assert_allclose(ours, theirs, atol=1e-9)

    run(f"gpusvm train {flags} -e 1e-7 -g auto train own", "gpusvm export own our.model")
    run("gpusvm predict test own direct")
    for predictions in both_predict("our.model"):
        assert_allclose(predictions, np.loadtxt("direct"), atol=1e-9)
    # The order of the labels settles tied votes.
    assert np.mean(np.abs(np.loadtxt("direct") - theirs) > 1e-4) <= (0.08 if y is FOUR else 0)


@pytest.mark.parametrize("y", [SIGNS + 1, 1 - SIGNS, FOUR])
@pytest.mark.parametrize("trainer", ["svm-train", "gpusvm train"])
def test_probabilities(y, trainer, tools):
    write_files(y)
    run(f"{trainer} -b 1 train first", "gpusvm export first exported")
    for model in ["exported", "first"][: 1 + (trainer == "svm-train")]:
        ours, theirs = both_predict(model, "-b 1")
        headers = [Path(x).read_text().split("\n")[0].split()[1:] for x in ("ours", "theirs")]
        assert headers[0] == headers[1]
        # LIBSVM couples pairs by an iteration that stops early.
        assert_allclose(ours[:, 1:], theirs[:, 1:], atol=5e-3)
        assert np.mean(ours[:, 0] == theirs[:, 0]) > 0.97


def through_files(model):
    """The model, and what is read from each kind of file that it is saved to."""
    yield model
    for format in ("gpusvm", "libsvm"):
        save(model, "again", format)
        yield load("again")


@pytest.mark.parametrize("kernel", [0, 2, 4])
@pytest.mark.parametrize("seed", range(2))
def test_classes_are_sorted_and_ties_go_as_in_libsvm(kernel, seed, tools):
    write_files(np.random.default_rng(seed).choice([7, -2, 5, 3, 4], 200), kernel == 4, 4)
    run(f"svm-train -t {kernel} -c 9 -b 1 train model", "svm-predict test model labels")
    run("svm-predict -b 1 test model chances")
    order = np.loadtxt("chances", max_rows=1, usecols=range(1, 6)).argsort()
    rows = X[120:] @ X[:120].T if kernel == 4 else X[120:, :4]
    for model in through_files(load("model")):
        assert model.classes_.tolist() == [-2, 3, 4, 5, 7]
        assert_array_equal(model.predict(rows), np.loadtxt("labels"))
        theirs = np.loadtxt("chances", skiprows=1)[:, 1 + order]
        assert_allclose(model.predict_proba(rows), theirs, atol=5e-3)
    first_of_sorted = model.classes_[model.decision_function(rows).round().argmax(axis=1)]
    assert (first_of_sorted != model.predict(rows)).any()
    run("svm-predict test again exported")
    run("gpusvm predict test model ours")
    for name in ("exported", "ours"):
        assert_array_equal(np.loadtxt(name), np.loadtxt("labels"))


def test_metrics_read_the_columns_of_a_loaded_model(tools):
    y = np.array([3, 1, 2])[X[:, :3].argmax(axis=1)]
    write_files(y)
    run("svm-train -t 0 -b 1 train model")
    assert roc_auc_score(y, load("model").predict_proba(X[:, :4]), multi_class="ovr") > 0.98


@pytest.mark.parametrize("flags", ["-t 0", "-t 2", "-s 2", "-s 3 -t 1"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_model_scores_features_that_no_support_vector_has(flags, layout, tools):
    write_files(SIGNS)
    run(f"svm-train {flags} train model", "svm-predict test model theirs")
    run("svm-predict train model own")
    for model in through_files(load("model")):
        assert_allclose(model.predict(layout(X[120:])), np.loadtxt("theirs"), atol=1e-9)
        own = layout(X[:120] * [1, 1, 1, 1, 0])
        assert np.isclose(model.predict(own), np.loadtxt("own"), atol=1e-9).all()
        with pytest.raises(ValueError, match="expecting 4 features"):
            model.predict(X[:, :3])


def test_a_model_of_one_label(tools):
    write_files(np.full(200, 5))
    run("svm-train -b 1 train model")
    for model in through_files(load("model")):
        assert model.predict(X[:2]).tolist() == [5, 5]
        assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
    run("svm-predict -b 1 test again theirs")
    assert_array_equal(np.loadtxt("theirs", skiprows=1), [[5, 1]] * 80)
    assert_array_equal(*both_predict("model"))
    assert_array_equal(*both_predict("model", "-b 1"))


def test_the_laplace_scale_passes_both_ways(tools):
    write_files(VALUES)
    run("svm-train -s 3 -b 1 -g 0.25 train model")
    ours = SVR(gamma=0.25, probability=True).fit(X[:120, :4], VALUES[:120])
    assert ours.laplace_scale_ == pytest.approx(load("model").laplace_scale_, rel=0.15)
    assert {model.laplace_scale_ for model in through_files(ours)} == {ours.laplace_scale_}
    words = ["svm-predict", "-b", "1", "test", "again", "theirs"]
    assert f"sigma={ours.laplace_scale_:g}" in subprocess.check_output(words, text=True)


def test_one_class_probabilities_pass_both_ways(tools):
    write_files(SIGNS, test_width=4)
    ours = OneClassSVM(gamma=0.05, nu=0.4, probability=True).fit(X[:120, :4])
    expected = ours.predict_proba(X[120:, :4])
    for model in through_files(ours):
        assert_array_equal(model.predict_proba(X[120:, :4]), expected)
    words = ["svm-train", "-s", "2", "-g", "0.05", "-n", "0.4", "-b", "1", "train", "model"]
    if subprocess.run(words, capture_output=True).returncode:
        pytest.skip("this LIBSVM is too old for one-class probabilities")
    run("svm-predict -b 1 test again exported", "svm-predict -b 1 test model theirs")
    assert_allclose(np.loadtxt("exported", skiprows=1)[:, [2, 1]], expected)
    found = load("model").predict_proba(X[120:, :4])
    assert_allclose(np.loadtxt("theirs", skiprows=1)[:, [2, 1]], found)
    assert np.abs(found - expected).mean() < 0.03
    assert_allclose(*both_predict("model", "-b 1"))


def test_the_command_line_gives_one_class_probabilities(tools):
    write_files(SIGNS, test_width=4)
    run("gpusvm train -s 2 -b 1 train own", "gpusvm predict -b 1 test own lines")
    run("gpusvm predict test own table.csv")
    model = load("own")
    expected = np.c_[model.predict(X[120:, :4]), model.predict_proba(X[120:, :4])[:, ::-1]]
    assert Path("lines").read_text().startswith("label normal outlier\n")
    assert_allclose(np.loadtxt("lines", skiprows=1), expected)
    table = np.genfromtxt("table.csv", delimiter=",", names=True)
    assert_allclose(table["probability_normal"], expected[:, 1])


def test_the_command_line_reports_the_laplace_scale_in_the_targets_units(tools, capsys):
    write_files(100 * VALUES)
    run("svm-train -s 3 -c 100 -p 10 -b 1 train model", "svm-predict -b 1 test model theirs")
    run("gpusvm train -s 3 -b 1 --scale-target train own")
    scales = []
    for model in ("own", "model"):
        capsys.readouterr()
        run(f"gpusvm predict -b 1 test {model} ours --json")
        scales.append(json.loads(capsys.readouterr().out)["laplace_scale"])
    assert_allclose(np.loadtxt("ours"), np.loadtxt("theirs"))
    assert f"probA {scales[1]:.17g}" in Path("model").read_text()
    assert scales[0] == pytest.approx(scales[1], rel=0.2)


@pytest.mark.parametrize("rows", [120, 70])
@pytest.mark.parametrize("flags", ["", "-s 3"])
def test_a_precomputed_training_file_in_any_order(rows, flags, tools):
    write_files(SIGNS, precomputed=True)
    lines = np.random.default_rng(0).permutation(Path("train").read_text().splitlines(True))
    Path("train").write_text("".join(lines[:rows]))
    run(f"svm-train -t 4 -e 1e-8 {flags} train model", "svm-predict test model expected")
    run(
        f"gpusvm train -t 4 -e 1e-8 {flags} -v 3 --test test train own",
        "gpusvm export own exported",
    )
    run("gpusvm predict test own direct")
    for found in (np.loadtxt("direct"), *both_predict("exported")):
        assert_allclose(found, np.loadtxt("expected"), atol=1e-4)


def test_a_serial_number_without_a_column_is_refused(tools, capsys):
    Path("train").write_text("1 0:1 1:1 2:0\n-1 0:3 1:0 2:1\n")
    assert main(["train", "-t", "4", "train"]) == 1
    assert "row 2 of the precomputed kernel has the serial number 3" in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["", "-l 0", "-l 2 -u 5 -y 0 1"])
@pytest.mark.parametrize("width", [2, 5])
def test_a_range_file_is_applied_as_by_svm_scale(flags, width, tools):
    write_files(VALUES, test_width=width)
    for name in ("train", "test"):  # The first feature has no negative values, the second just one.
        text = re.sub(r" 1:-\S+", "", Path(name).read_text())
        Path(name).write_text(re.sub(r" 2:\S+", " 2:7", text) if name == "train" else text)
    for words, name in ((f"{flags} -s ranges train", "train"), ("-r ranges test", "test")):
        scaled = subprocess.run(["svm-scale", *words.split()], check=True, capture_output=True)
        Path(f"{name}.scaled").write_bytes(scaled.stdout)
    run("svm-train -s 3 -p 0.01 train.scaled model", "svm-predict test.scaled model theirs")
    run("gpusvm predict --range ranges test model ours")
    assert_allclose(np.loadtxt("ours"), np.loadtxt("theirs"), atol=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected the line 'x', but the file ends"),
        ("1 1:2\n", "line 1: expected the line 'x'"),
        ("x\n-1 1\n1 0\n", "line 3: expected 3 numbers"),
        ("y\n0 1\n0 nan\n", "line 3: expected 2 numbers"),
        ("x\n-1 1\n2 0 1\n2 0 1\n", "line 4: expected a rising index"),
    ],
)
def test_a_faulty_range_file_is_named(text, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, contents in (("ranges", text), ("model", BY_HAND), ("test", "1 1:2\n")):
        Path(name).write_text(contents)
    assert main(["predict", "-r", "ranges", "test", "model"]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("width", [2, 5])
def test_test_file_of_another_width(width, tools):
    write_files(SIGNS, test_width=width)
    run("svm-train -e 1e-7 train model", "gpusvm train -e 1e-7 -g 0 train own")
    run("gpusvm predict test own direct")
    for predictions in both_predict("model"):
        assert_array_equal(predictions, np.loadtxt("direct"))


@pytest.mark.parametrize("positive", [1, -1])
def test_threshold_is_exported(positive, tools):
    write_files(SIGNS)
    run(f"gpusvm train -b 1 --threshold 0.6 --positive {positive} train own")
    run("gpusvm export own model", "gpusvm predict test own direct")
    run("gpusvm predict -b 1 test own chances")
    assert_array_equal(list(both_predict("model"))[1], np.loadtxt("direct"))
    theirs = list(both_predict("model", "-b 1"))[1]
    assert_allclose(theirs[:, 1:], np.loadtxt("chances", skiprows=1)[:, 1:], atol=5e-3)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (SVC(kernel="laplacian"), SIGNS, "the Laplacian kernel"),
        (SVC(), SIGNS.astype(str), "the label '-1'"),
        (SVC(), SIGNS * 2**40, "the label"),
        (make_pipeline(StandardScaler(), SVC()), SIGNS, "a StandardScaler"),
    ],
)
def test_what_the_format_cannot_hold(model, y, cause, tmp_path):
    with pytest.raises(ModelFileError, match=cause):
        save(model.fit(X, y), tmp_path / "model", "libsvm")
    assert not list(tmp_path.iterdir())


BY_HAND = """svm_type c_svc
kernel_type linear
nr_class 2
total_sv 2
rho 1
label 1 -1
nr_sv 1 1
SV
0.5 1:2
-0.5
"""


def test_model_written_by_hand(tmp_path):
    (tmp_path / "model").write_bytes(b"\xef\xbb\xbf" + BY_HAND.replace("\n", "\r\n").encode())
    model = load(tmp_path / "model")
    assert model.decision_function([[0], [3]]).tolist() == [-1, 2]
    assert model.support_vectors_.tolist() == [[0], [2]]
    assert model.predict([[1], [1.1]]).tolist() == [-1, 1]  # A score of 0 is the second label's.


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("linear", "cubic", "kernel_type is 'cubic'"),
        ("rho 1\n", "", "'rho' is missing"),
        ("rho 1", "rho 1 2", "intercept"),
        ("total_sv 2", "total_sv 99999999999", "2 vectors follow"),
        ("nr_class 2", "nr_class 99999999999", "line 9"),
        ("nr_sv 1 1", "nr_sv 1 2", "add up"),
        ("1 -1", "1 1", "twice"),
        ("1:2", "9999999999:2", "line 9.*limit"),
        ("0.5 1:2", "1:2", "line 9"),
    ],
)
def test_damage_is_named(old, new, cause, tmp_path):
    (tmp_path / "model").write_text(BY_HAND.replace(old, new))
    with pytest.raises(ModelFileError, match=cause):
        load(tmp_path / "model")


def test_random_edits_give_a_usable_model_or_a_refusal(tmp_path):
    path, random, refused = tmp_path / "model", np.random.default_rng(3), 0
    save(SVC(probability=True).fit(X[:12], FOUR[:12]), path, "libsvm")
    words = path.read_text().replace("\n", " \n ").split(" ")
    for _ in range(300):
        edited = words.copy()
        edited[random.integers(60)] = random.choice(["", "-1", "0", "nan", "x", "\n", "1:1", "7"])
        path.write_text(" ".join(edited).rstrip(" "))
        try:
            model = load(path)
        except ModelFileError:
            refused += 1
        else:
            assert_allclose(model.predict_proba(X[:2]).sum(axis=1), 1)
    assert 100 < refused < 300
