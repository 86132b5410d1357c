import datetime
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpusvm.data import DataError, TableEncoder, read_data

TABLE = {
    "name": ["a1", "b2", "c3", "d4"],
    "kg": ["1,5", " ", " 4 ", "NA"],
    "age": [1, 2, None, 9],
    "same": [0.1] * 4,
    "pet": ["cat", "dog ", None, "cat"],
}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_agrees_with_scikit_learn(library):
    frame = pytest.importorskip(library).DataFrame(TABLE)
    numbers = [[1.5, 1, 0.1], [np.nan, 2, 0.1], [4, np.nan, 0.1], [np.nan, 9, 0.1]]
    scaled = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit_transform(
        numbers
    )
    encoder = clone(TableEncoder()).set_output(transform="pandas")
    result = encoder.fit_transform(frame)
    np.testing.assert_allclose(result, np.c_[scaled, np.eye(3)[[1, 2, 0, 1]]], atol=1e-14)
    assert list(result) == ["kg", "age", "same", "pet=", "pet=cat", "pet=dog"]
    assert encoder.describe()["name"].startswith("left out")
    assert encoder.describe()["kg"].endswith("an empty cell counts as 2.75)")


def test_state_survives_json_and_columns_match_by_name():
    frame = pd.DataFrame(TABLE)
    encoder = TableEncoder().fit(frame)
    state = json.loads(json.dumps(encoder.to_dict(), sort_keys=True, allow_nan=False))
    loaded = TableEncoder.from_dict(state)
    np.testing.assert_array_equal(loaded.transform(frame.iloc[:, :0:-1]), encoder.transform(frame))
    with pytest.raises(DataError, match="no column 'kg'"):
        loaded.transform(frame.drop(columns="kg"))
    state["columns"][1][2]["scale"] = 0
    with pytest.raises(DataError, match="damaged"):
        TableEncoder.from_dict(state)


def test_unseen_categories_are_zeros_and_counted():
    encoder = TableEncoder().fit(pd.DataFrame({"n": ["1", "1", "3+"]}))
    later = pd.DataFrame({"n": [1.0, 2.0, 2.0, None]})
    assert encoder.transform(later).tolist() == [[1, 0], [0, 0], [0, 0], [0, 0]]
    assert encoder.count_unseen(later) == {"n": {"2": 2, "": 1}}


def test_no_fold_reads_a_column_differently(write):
    data = read_data(write("n,y\n" + "1,a\n2,b\n" * 5 + "3+,a\n"))
    for rows in (slice(0, 2), slice(0, 10), slice(8, 11)):
        assert TableEncoder().fit(data.features[rows]).kinds_ == {"n": "category"}


def test_many_categories_stay_sparse():
    frame = pd.DataFrame({"shop": [f"s{at // 2}" for at in range(4000)]})
    matrix = TableEncoder().fit_transform(frame)
    assert (matrix.shape, matrix.nnz) == ((4000, 2000), 4000)


def test_kinds_override_the_cells():
    frame = pd.DataFrame({"zip": [10, 20], "x": [1, 2]})
    encoder = TableEncoder({"zip": "category", "x": "ignore"}).fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["zip=10", "zip=20"]
    with pytest.raises(ValueError, match="the kind of 'x'"):
        TableEncoder({"x": "text"}).fit(frame)


@pytest.mark.parametrize(("library", "make"), [("polars", "DataFrame"), ("pyarrow", "table")])
def test_dates_and_long_integers_beside_a_null(library, make):
    days = [datetime.date(2024, 1, 1), None, datetime.date(2024, 1, 5)]
    frame = getattr(pytest.importorskip(library), make)({"n": [2**60, None, 2**60 + 1], "on": days})
    encoder = TableEncoder({"n": "category", "on": "time"}).fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["n=", f"n={2**60}", f"n={2**60 + 1}", "on"]
    np.testing.assert_allclose(encoder.transform(frame)[:, 3], np.array([-1, 0, 1]) * 1.5**0.5)
    spelled = pd.DataFrame(
        {"n": [str(2**60), "", str(2**60 + 1)], "on": ["1 Jan 2024", "", "5.1.2024"]}
    )
    np.testing.assert_array_equal(encoder.transform(spelled), encoder.transform(frame))
    restored = TableEncoder.from_dict(json.loads(json.dumps(encoder.to_dict())))
    np.testing.assert_array_equal(restored.transform(frame), encoder.transform(frame))
    with pytest.warns(UserWarning, match=r"dates in \['on'\] are left out"):
        assert TableEncoder().fit(frame).kinds_["on"] == "ignore"


@pytest.mark.parametrize("seed", range(20))
def test_rows_like_the_training_rows_are_never_wholly_unlike_them(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "normal": rng.normal(size=300),
            "skewed": rng.lognormal(0, 3, 300),
            "mostly zero": rng.poisson(0.05, 300),
            "mostly empty": np.where(rng.random(300) < 0.9, np.nan, 1),
            "town": pd.Categorical(rng.integers(0, 500, 300)),
        }
    )
    encoder = TableEncoder().fit(frame[:200])
    for rows in (1, 5, 10, 100):
        assert not any(drift.cause for drift in encoder.compare(frame[-rows:]).values())
