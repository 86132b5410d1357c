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
