from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from gpusvm import SVC, TableEncoder, load
from gpusvm.kernels import RBF, Linear, Polynomial
from gpusvm.model_files import read_model
from gpusvm.workflow.predictions import from_scores

pytestmark = pytest.mark.usefixtures("customers")


def test_defaults_are_the_librarys_and_the_reading_is_shown(gpusvm):
    out, err = gpusvm("train churn.csv")
    svm = load("churn.csv.gpusvm")[-1]
    assert svm.get_params() == SVC(random_state=0).get_params()
    assert f"gamma={svm.kernel_.gamma:.6g}" in out
    assert "300 rows, 4 features" in out
    assert "id      left out" in out
    assert "target: last column 'status'" in err


def test_flags_reach_the_estimator(gpusvm):
    flags = "-t 1 -d 2 -g 0.5 -r -1 -c 3 -m 50 -e 0.01 -h 0 -b 1 -w-1 2 -w+1 5 --precision float64"
    assert gpusvm(f"train -q {flags} --scale minmax numbers.svm model") == ("", "")
    svm = load("model")[-1]
    assert svm.kernel_ == Polynomial(2, 0.5, -1)
    assert (svm.C, svm.cache_size, svm.tol, svm.precision) == (3, 50, 0.01, "float64")
    assert (svm.shrinking, svm.probability, svm.class_weight) == (False, True, {-1: 2, 1: 5})


def test_kernel_formula(gpusvm):
    gpusvm("train -t '2*RBF(gamma=1) + Linear()' churn.csv model")
    assert load("model")[-1].kernel_ == 2 * RBF(gamma=1) + Linear()


def test_scaling_hint(gpusvm):
    assert "scaling may help" in gpusvm("train numbers.svm").err
    assert "scaling may help" not in gpusvm("train --scale standard numbers.svm").err


def test_cross_validation_is_scikit_learns_and_saves_nothing(gpusvm, customers):
    report = gpusvm("train -v 4 -e 1e-6 --positive CHURN --json churn.csv").json
    peer = make_pipeline(TableEncoder(), sklearn.svm.SVC(tol=1e-6))
    folds, y = StratifiedKFold(4, shuffle=True, random_state=0), customers.pop("status")
    scores = cross_val_predict(peer, customers, y, cv=folds, method="decision_function")
    found, churns = report["cross_validation"], y == "churn"
    assert found["accuracy"] == pytest.approx(np.mean(churns == (scores < 0)))
    assert found["f1"] == pytest.approx(metrics.f1_score(churns, scores < 0))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(churns, -scores), abs=1e-3)
    assert found["majority"] == {"label": "stay", "accuracy": pytest.approx(1 - churns.mean())}
    assert not list(Path().glob("*.gpusvm"))


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("common", [2, 3])
def test_cross_validation_with_a_class_of_one_row(common, gpusvm):
    rows = [f"{row % common} 1:{row % common}.{row:02}" for row in range(30)]
    Path("rare.svm").write_text("\n".join(["-1 1:9", *rows]))
    found = gpusvm("train -v 3 -g 1 --json rare.svm").json["cross_validation"]
    assert (found["correct"], found["rows"]) == (30, 31)


def test_classes_are_shown(gpusvm, customers):
    leavers = (customers.status == "churn").sum()
    assert (
        f"Classes: 'churn' ({leavers}), 'stay' ({300 - leavers})" in gpusvm("train churn.csv").out
    )


def test_prices_are_not_taken_for_classes(gpusvm, customers):
    assert "-s 3 for a regression" in gpusvm("train churn.csv --target bill", status=1).err
    assert "-s 3 would fit a regression" in gpusvm("train churn.csv --target months").err
    customers[:40].to_csv("few.csv", index=False)
    assert len(gpusvm("train few.csv --target bill -s 0 --json").json["data"]["classes"]) == 40


@pytest.mark.parametrize("positive", ["churn", "stay"])
@pytest.mark.parametrize("flags", ["-b 1", "--loss logistic"])
def test_with_probabilities_the_threshold_is_one(flags, positive, gpusvm, customers):
    command = f"train churn.csv model {flags} --positive {positive} --threshold"
    assert f"'{positive}' from a probability of 0.3 on" in gpusvm(f"{command} 0.3").out
    gpusvm("predict churn.csv model out.csv")
    out = pd.read_csv("out.csv")
    assert ((out.prediction == positive) == (out[f"probability_{positive}"] >= 0.3)).all()
    saved = read_model("model")
    scores = saved.model.decision_function(customers)
    assert from_scores(saved, scores).values.tolist() == out.prediction.tolist()
    assert "between 0 and 1" in gpusvm(f"{command} -0.5", status=1).err
    assert "from a score of -0.5 on" in gpusvm(f"{command} -0.5 --threshold-on score").out


@pytest.mark.parametrize("positive", ["1", "-1"])
def test_a_threshold_on_probabilities_is_exported(positive, gpusvm):
    gpusvm(f"train numbers.svm model -b 1 --positive {positive} --threshold 0.3")
    Path("theirs").write_text(gpusvm("export model -").out)
    assert gpusvm("predict numbers.svm theirs").out == gpusvm("predict numbers.svm model").out


def test_churn_from_end_to_end(gpusvm, customers):
    report = gpusvm(
        "search churn.csv model --grid c=0.3,3 --grid gamma=0.01,0.1 --class-weight balanced "
        "--scoring f1 --positive churn --holdout 0.2 --threshold auto -b 1 --json"
    ).json
    search, threshold = report["search"], report["threshold"]
    assert len(search["candidates"]) == 4
    assert search["best_parameters"]["C"] == report["model"]["C"]
    assert (report["data"]["rows"], report["test"]["rows"]) == (240, 60)
    assert report["test"]["auc"] > 0.75
    assert threshold["goal"] == "f1"
    assert report["cross_validation"]["f1"] > search["best_score"]

    gpusvm("predict churn.csv model out.csv --keep id")
    out = pd.read_csv("out.csv")
    assert list(out) == ["id", "prediction", "score_churn", "probability_churn", "probability_stay"]
    assert ((out.prediction == "churn") == (out.probability_churn >= threshold["value"])).all()
    assert ((out.prediction == "churn") != (out.score_churn >= 0)).any()
    assert out.score_churn.corr(out.probability_churn) > 0.9
    assert out.prediction.tolist() == load("model").predict(customers).tolist()


def test_automatic_search(gpusvm):
    out = gpusvm("search churn.csv --target plan --drop months -v 2").out
    assert "Search: the best of" in out
    assert "Cross-validation in 2 folds" in out


def test_regression_target_is_scaled_in_tables(gpusvm):
    command = "train -s 3 --target bill --test churn.csv --json churn.csv"
    assert gpusvm(command).json["test"]["r2"] > 0.6
    assert gpusvm(f"{command} -v 3").json["cross_validation"]["r2"] > 0.6
    assert gpusvm(f"{command} --no-scale-target").json["test"]["r2"] < 0.1


def test_one_class_uses_every_column(gpusvm):
    report = gpusvm("train -s one-class -n 0.1 --test churn.csv --json churn.csv").json
    assert "status" in report["data"]["columns"]
    assert report["test"]["inside"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("flags", ["", "-v 3", "-s 3 --target bill --no-scale-target"])
def test_weight_column(flags, gpusvm, customers):
    customers.assign(weight=2).to_csv("weighted.csv", index=False)
    flags += " -e 1e-6 -g 0.2"
    gpusvm(f"train {flags} --weight weight weighted.csv weighted")
    gpusvm(f"train {flags} -c 2 churn.csv plain")
    assert_allclose(load("weighted")[-1].intercept_, load("plain")[-1].intercept_, atol=1e-4)


def test_groups_keep_copies_of_a_row_together(gpusvm, customers):
    pd.concat([customers] * 3).to_csv("copies.csv", index=False)
    command = "train -g 100 -c 100 -v 3 --holdout 0.3 --drop id --json copies.csv"
    leaky, fair = gpusvm(command).json, gpusvm(f"{command} --group id").json
    for trial in ("test", "cross_validation"):
        assert leaky[trial]["accuracy"] > fair[trial]["accuracy"] + 0.1


@pytest.mark.filterwarnings("default")
def test_warning_is_one_line(gpusvm):
    out, err = gpusvm("train --max-iter 2 numbers.svm")
    assert "not converged" in out
    assert err.splitlines()[-1].startswith("warning: Solver terminated early")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent.csv", "absent.csv: cannot be read"),
        ("train ragged.csv", "line 4"),
        ("train huge.svm", "past the limit"),
        ("train churn.csv --target nope", "no column 'nope'"),
        ("train churn.csv --target staus", "the nearest are ['status']"),
        ("train churn.csv --weight plan", "column 'plan'"),
        ("train churn.csv --test huge.svm", "huge.svm"),
        ("train churn.csv --test churn.csv --holdout 0.2", "choose one"),
        ("train churn.csv --holdout 20", "a share such as"),
        ("train churn.csv -v 1", "number of folds"),
        ("train churn.csv -c -1", "'C' parameter"),
        ("train churn.csv -g wide", "'gamma' parameter"),
        ("train churn.csv -s 7", "the type is '7'"),
        ("train churn.csv -s 3", "'status'"),
        ("train churn.csv -s 3 --break-ties", "break_ties does not apply"),
        ("train churn.csv -t 'print(1)'", "print is not one of"),
        ("train churn.csv -t 'RBF()' -g 1", "carries its own"),
        ("train churn.csv -wleft 2", "'left' is not among the classes"),
        ("train churn.csv --positive left", "'left' is not among the classes"),
        ("train churn.csv --scoring auc", "try roc_auc"),
        ("train churn.csv --threshold high", "the threshold is 'high'"),
        ("train churn.csv --target months --threshold 1", "two classes"),
        ("search churn.csv -c 2", "both fixed"),
        ("search churn.csv --grid depth=1", "'depth'"),
        ("search churn.csv --grid C", "a name and values"),
        ("search churn.csv --grid C=1,1O", "Got '1O'"),
        ("search churn.csv -t 'RBF()' --grid gamma=1,2", "search kernel__gamma"),
        ("search churn.csv -s 1 --grid nu=0.98,0.99", "every fit of the search failed"),
    ],
)
def test_one_line_and_the_earlier_model_is_kept(command, cause, gpusvm):
    Path("ragged.csv").write_text("a,b,y\n1,2,x\n3,4,z\n5,6,7,x\n7,8,z\n")
    Path("huge.svm").write_text("1 1:1\n-1 5000000000:1\n")
    gpusvm("train numbers.svm model")
    earlier = Path("model").read_bytes()
    out, err = gpusvm(f"{command} model -q", status=1)
    assert out == ""
    assert err.startswith("error: ")
    assert err.count("\n") == 1
    assert cause in err
    assert "Traceback" not in err
    assert Path("model").read_bytes() == earlier


@pytest.mark.filterwarnings("default")
def test_a_failed_candidate_is_reported_by_its_cause(gpusvm):
    result = gpusvm("search churn.csv -s 1 --grid nu=0.3,0.99 --json")
    assert result.json["search"]["best_parameters"] == {"nu": 0.3}
    assert "infeasible" in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("model", "cause"), [("churn.csv", "not replaced"), ("absent/m", "not exist"), (".", "folder")]
)
def test_model_goes_only_where_nothing_is_lost(model, cause, gpusvm):
    before = Path("churn.csv").read_bytes()
    assert cause in gpusvm(f"train numbers.svm {model}", status=1).err
    assert Path("churn.csv").read_bytes() == before
