"""Every kind of input gives the plain array's model, and bad input is refused by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpusvm import SVC, SVR, NuSVC
from tests import oracle
from tests.estimators.examples import FIVE, labels, normal, scores

X = np.round(3 * normal(60, 4)).clip(0)
Y = labels(X, 3)
NAMES = ["a", "b", "c", "d"]


def assert_same_model(given, device="cpu", plain=X, kernel="rbf"):
    model = SVC(kernel=kernel, tol=1e-9, decision_function_shape="ovo", device=device)
    expected = model.fit(plain, Y).decision_function(plain)
    assert_allclose(model.decision_function(given), expected, atol=1e-7)
    for rows in (given, plain):
        assert_allclose(model.fit(given, Y).decision_function(rows), expected, atol=1e-6)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("interface", ["array", "matrix"])
def test_sparse_formats(form, interface, device):
    assert_same_model(getattr(sparse, f"{form}_{interface}")(X), device)


@pytest.mark.parametrize("dtype", [bool, "u1", "i2", "i8", "u8", "f2", "f4", ">f8", "g", object])
def test_dtypes(dtype, device):
    assert_same_model(X.astype(dtype), device, plain=X.astype(dtype).astype(float))


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, np.ndarray.tolist, lambda X: X.repeat(2, axis=1)[:, ::2]],
    ids=["fortran", "lists", "strided"],
)
def test_layouts(arrange, device):
    assert_same_model(arrange(X), device)


def test_a_memory_map_is_not_kept(tmp_path, device):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same_model(mapped, device)
    assert not np.shares_memory(SVC().fit(mapped, Y).support_vectors_, mapped)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian"])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_untidy_read_only_csr(kernel, index, device):
    plain = X * (np.arange(60) % 20 != 19)[:, None]  # The last row is one of the empty ones.
    tidy = sparse.csr_array(plain[:, ::-1])
    untidy = type(tidy)(
        (tidy.data.repeat(2) / 2, 3 - tidy.indices.repeat(2), 2 * tidy.indptr), X.shape
    )
    untidy.indices, untidy.indptr = untidy.indices.astype(index), untidy.indptr.astype(index)
    for array in (untidy.data, untidy.indices, untidy.indptr):
        array.flags.writeable = False
    assert_same_model(untidy, device, plain, kernel)
    assert untidy.nnz == 2 * tidy.nnz


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_keep_their_feature_names(library, device):
    module = pytest.importorskip(library)
    frame = module.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    y, weights = module.Series(np.array(["x", "y", "z"])[Y]), module.Series(np.ones(60))
    model = SVC(device=device).fit(frame, y, weights)
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(
        model.decision_function(frame), SVC(device=device).fit(X, Y).decision_function(X)
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[NAMES[::-1]])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize("dtype", ["category", "string", "Int64", "boolean"])
def test_pandas_labels(dtype):
    y = pd.Series(labels(X), index=np.arange(60)[::-1]).astype(dtype)
    assert SVC().fit(X, y).score(X, y) == SVC().fit(X, labels(X)).score(X, labels(X))
    y.iloc[3] = None
    with pytest.raises(ValueError, match=r"NaN|missing"):
        SVC().fit(X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", oracle.kernel_matrix])
def test_a_model_does_not_change_with_the_arrays_it_was_given(kernel):
    rows = X @ X.T if kernel == "precomputed" else X
    given, y = rows.copy(), Y.copy()
    model = SVC(kernel=kernel).fit(given, y)
    assert_array_equal(given, rows)
    given[:], y[:] = 0, 0
    assert_array_equal(scores(model, rows), scores(SVC(kernel=kernel).fit(rows, Y), rows))


@pytest.mark.parametrize("kind", FIVE)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_value_that_is_not_finite_is_named(kind, value, word, layout):
    spoiled = X.copy()
    spoiled[7, 2] = value
    for call in (lambda rows: kind().fit(rows, Y), kind().fit(X, Y).predict):
        with pytest.raises(ValueError, match=f"{word} in row 7, column 2"):
            call(layout(spoiled))


@pytest.mark.parametrize(
    ("model", "rows", "y", "words"),
    [
        (SVC(), X, np.zeros(60), "got 1 class"),
        (SVC(), X, Y[:59], "60 rows and y has 59"),
        (SVC(), X, np.eye(3)[Y], "1d array"),
        (SVC(), X[:, 0], Y, "2D array"),
        (SVC(), X[:0], Y[:0], "0 sample"),
        (SVC(), X + 1j, Y, "Complex"),
        (SVC(), np.full((60, 2), "a"), Y, "string"),
        (SVC(), X, np.array([1, "a"] * 30, object), "mixes labels"),
        (SVC(), X * 1e200, Y, "overflows"),
        (SVC(class_weight={7: 2}), X, Y, r"names \[7\]"),
        (SVC(class_weight={0: -1}), X, Y, "class_weight must be"),
        (SVC(kernel="precomputed"), X, Y, "square"),
        (SVC(kernel=lambda A, B: A), X, Y, "returned shape"),
        (SVC(kernel=lambda A, B: A @ B.T * np.nan), X, Y, "NaN"),
        (SVR(), X, np.where(Y, Y, np.nan), "y contains NaN"),
    ],
)
def test_bad_data_is_refused_and_leaves_no_model(model, rows, y, words):
    with pytest.raises(ValueError, match=words):
        model.fit(rows, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0), ("C", np.nan), ("C", "1"), ("nu", 0), ("nu", 1.5), ("epsilon", -1),
        ("loss", "squared"), ("kernel", "RBF"), ("degree", 2.5), ("gamma", -1), ("gamma", np.inf),
        ("coef0", np.nan), ("tol", 0), ("shrinking", "no"), ("cache_size", 0), ("max_iter", -2),
        ("max_time", 0), ("device", "gpu"), ("kernel_matrix", "cached"), ("precision", "float16"),
        ("pair_selection", "first"), ("checkpoint", 3), ("class_weight", "even"),
        ("decision_function_shape", "ova"), ("probability", "yes"),
    ],
)  # fmt: skip
def test_a_parameter_out_of_range_is_named_with_its_value(name, value):
    kind = {"nu": NuSVC, "epsilon": SVR}.get(name, SVC)
    with pytest.raises(ValueError, match=f"'{name}' .* must be .* Got {value!r}"):
        kind(**{name: value}).fit(X, Y)


def test_a_failed_fit_leaves_the_earlier_model():
    model = SVC().fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="overflows"):
        model.fit(X[:, :2] * 1e200, labels(X) + 5)
    assert_array_equal(model.predict(X), expected)


def test_a_kernel_that_is_not_symmetric_is_refused(device):
    rows = normal(300, 4)
    K, y = oracle.kernel_matrix(rows, rows), labels(rows, 2)
    model = SVC(kernel="precomputed", device=device)
    assert model.fit(K + 1e-6 * normal(300, 300), y).converged_.all()
    one_entry = K.copy()
    one_entry[5, 290] += 0.5
    for matrix in (np.tril(K), K / K.sum(axis=1, keepdims=True), one_entry):
        with pytest.raises(ValueError, match=r"not symmetric: K\[\d+, \d+\] is"):
            model.fit(matrix, y)
    with pytest.raises(ValueError, match="not symmetric"):
        SVC(kernel=lambda A, B: A @ (B + 1).T, device=device).fit(rows, y)
