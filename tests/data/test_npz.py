import numpy as np
import pytest
from scipy import sparse

from gpusvm.data import DataError, Layout, read_data


@pytest.mark.parametrize("names", [("X", "y"), ("arr_0", "arr_1")])
def test_a_matrix_and_its_labels(tmp_path, names):
    np.savez(tmp_path / "a", **dict(zip(names, [np.eye(2, dtype=int), ["no", "yes"]], strict=True)))
    data = read_data(tmp_path / "a.npz")
    np.testing.assert_array_equal(data.features, np.eye(2), strict=True)
    assert data.labels.tolist() == ["no", "yes"]


def test_a_sparse_matrix_to_predict(tmp_path):
    sparse.save_npz(tmp_path / "a", sparse.eye_array(5, format="coo"))
    data = read_data(tmp_path / "a.npz", like=Layout(n_features=5))
    np.testing.assert_array_equal(data.features.toarray(), np.eye(5))
    assert data.labels is None
    with pytest.raises(DataError, match="training data had 4"):
        read_data(tmp_path / "a.npz", like=Layout(n_features=4))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.eye(2), "y": np.array([{}, {}])}, "plain arrays"),
        ({"X": np.eye(2), "y": [1]}, "one label for each of 2 rows"),
        ({"X": [[1, 2], [np.nan, 3]], "y": [0, 1]}, "row 2, column 1: the value is nan"),
        ({"a": np.eye(2), "b": np.eye(2)}, "could be X"),
        ({"X": np.eye(2)}, "no labels"),
    ],
)
def test_faults(tmp_path, arrays, message):
    np.savez(tmp_path / "a", **arrays)
    with pytest.raises(DataError, match=message):
        read_data(tmp_path / "a.npz")


def test_not_an_archive(write):
    with pytest.raises(DataError, match="not an archive"):
        read_data(write("1 1:1", "a.npz"))
