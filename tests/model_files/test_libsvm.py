import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm import SVC, load, save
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
        order = [1 + headers[0].index(label) for label in headers[1]]
        # LIBSVM couples pairs by an iteration that stops early.
        assert_allclose(ours[:, order], theirs[:, 1:], atol=5e-3)
        assert np.mean(ours[:, 0] == theirs[:, 0]) > 0.97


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
