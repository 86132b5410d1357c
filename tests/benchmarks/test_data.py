import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets

from benchmarks.data import Real, Synthetic

rng = np.random.default_rng(0)


def test_a_stored_set_is_scaled_by_its_training_rows(tmp_path):
    np.savez(tmp_path / "cadata.npz", X=[[1], [3]], y=[1e5, 2e5], X_test=[[5]], y_test=[3e5])
    data = Real("cadata", standardise=True).load(tmp_path)
    assert (data.X.tolist(), data.y.tolist()) == ([[-1], [1]], [1, 2])
    assert (data.X_test.tolist(), data.y_test.tolist()) == ([[3]], [3])
    assert data.standard
    assert not data.sample(1).standard


def test_a_stored_sparse_set_stays_sparse(tmp_path):
    parts = {"data": [3, 4], "indices": [0, 2], "indptr": [0, 2], "shape": [1, 5], "y": [1]}
    np.savez(tmp_path / "news20.npz", **parts, **{f"{k}_test": v for k, v in parts.items()})
    np.testing.assert_allclose(Real("news20").load(tmp_path).X.toarray(), [[0.6, 0, 0.8, 0, 0]])


@pytest.fixture
def fetchers(monkeypatch):
    def fetch_file(url, folder):
        file = folder / "rows.txt"
        file.write_text("+1 1:1 3:1\n-1 2:1\n" * 55)
        return file

    def fetch_table(data_id=None, **options):
        X = rng.random((60_010 if data_id == 554 else 110, 12))
        numbers = rng.integers(1, 4, len(X))
        return X, numbers if data_id in (None, 537) else np.array(list("?abc"))[numbers]

    monkeypatch.setattr(datasets, "fetch_file", fetch_file)
    monkeypatch.setattr(datasets, "fetch_openml", fetch_table)
    monkeypatch.setattr(datasets, "fetch_covtype", fetch_table)


@pytest.mark.usefixtures("fetchers")
@pytest.mark.parametrize(
    ("name", "shape", "test_rows", "standard"),
    [
        ("a9a", (110, 123), 110, True),
        ("ijcnn1", (110, 22), 110, True),
        ("mnist", (60_000, 12), 10, True),
        ("w8a", (110, 300), 22, False),
        ("news20", (100, 62_061), 10, False),
        ("covtype100k", (99, 10), 11, False),
        ("letter", (99, 12), 11, False),
        ("magic04", (99, 12), 11, False),
        ("cadata", (99, 12), 11, False),
    ],
)
def test_a_missing_set_is_downloaded(tmp_path, name, shape, test_rows, standard):
    data = Real(name).load(tmp_path)
    assert (data.X.shape, len(data.y_test), data.standard) == (shape, test_rows, standard)


@pytest.mark.parametrize("words", [None, 5])
def test_made_up_data_is_as_asked(words):
    data = Synthetic(200, 40, classes=7, dtype="float32", words=words).load(None)
    assert (data.X.shape, data.X.dtype, len(set(data.y))) == ((200, 40), np.float32, 7)
    assert sparse.issparse(data.X) == bool(words)
