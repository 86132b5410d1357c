import pandas as pd
import pytest

from gpusvm.data import DataError, read_data

pytest.importorskip("pyarrow")


def test_types_survive_and_the_index_is_not_the_target(tmp_path):
    ids = pd.array([2**60 + 1, None, 3], dtype="Int64")
    frame = pd.DataFrame({"id": ids, "on": [True, False, True], "y": [1.0, 2, 1]}, index=[5, 3, 9])
    frame.to_parquet(tmp_path / "a.parquet")
    data = read_data(tmp_path / "a.parquet", drop=["id"], keep=["id"])
    assert data.layout.kinds == {"on": "category"}
    assert data.labels.tolist() == [1, 2, 1]
    assert data.kept == {"id": [str(2**60 + 1), "", "3"]}


def test_faults(write, tmp_path):
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        read_data(write("x,y\n1,2\n", "a.parquet"))
    pd.DataFrame({"x": [[1], [2, 3]], "y": [0, 1]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(DataError, match="column 'x': holds lists"):
        read_data(tmp_path / "a.parquet")


def test_damaged_text_is_refused(write):
    whole = pd.DataFrame({"x": [1, 2], "y": ["cat", "dog"]}).to_parquet(compression=None)
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        read_data(write(whole.replace(b"cat", b"c\xfft"), "a.parquet"))
