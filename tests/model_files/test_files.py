import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn import preprocessing as scalers
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline

from gpusvm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, TableEncoder, load, save
from gpusvm.kernels import RBF, Laplacian, Linear, Polynomial, Rescaled
from gpusvm.model_files import ModelFileError, archive, read_model

FIXTURES = Path(__file__).parent / "format1"
X = np.random.default_rng(0).normal(size=(60, 3))
VALUES = X[:, 0] + X[:, 1] ** 2
TWO, THREE = np.where(VALUES > 0.7, "yes", "no"), np.digitize(VALUES, [0, 1.5])
METHODS = ("predict", "decision_function", "predict_proba")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpusvm"


def round_trip(model, rows, path):
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    for method in METHODS:
        assert hasattr(loaded, method) == hasattr(model, method)
        if hasattr(model, method):
            assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))
    return loaded


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(probability=True, class_weight={0: 2, 1: 1, 2: 0}, random_state=0), THREE),
        (SVC(C=np.inf, gamma=np.float64(3)), TWO),
        (SVC(loss="logistic", kernel="linear"), TWO.astype(object)),
        (SVC(kernel=2 * RBF(sigma=1) + Polynomial(2) * Laplacian(metric="manhattan")), VALUES > 0),
        (NuSVC(nu=0.2, kernel="poly", class_weight={"yes": 2, "no": 1}), TWO),
        (SVR(), VALUES),
        (NuSVR(kernel="sigmoid"), VALUES),
        (OneClassSVM(), None),
    ],
)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix])
def test_every_parameter_and_attribute_comes_back(model, y, storage, path):
    model = clone(model).fit(storage(X), y)
    loaded = round_trip(model, storage(X), path)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys()
    assert_equal(*(vars(each.model_) | {"expansion": None} for each in (loaded, model)))
    for name in vars(model).keys() - {"model_"}:
        ours, theirs = getattr(loaded, name), getattr(model, name)
        assert type(ours) is type(theirs) or name == "gamma"
        assert_equal(*(x.toarray() if sparse.issparse(x) else x for x in (ours, theirs)))


def test_precomputed_kernel(path):
    round_trip(SVC(kernel="precomputed").fit(X @ X.T, THREE), X[:5] @ X.T, path)


def test_model_from_scikit_learn(path):
    round_trip(SVR.from_sklearn(sklearn.svm.SVR().fit(X, VALUES)), X, path)


@pytest.mark.parametrize("format", ["gpusvm", "libsvm"])
def test_no_support_vectors(format, path):
    save(SVR(epsilon=100).fit(X, VALUES), path, format)
    model = load(path)
    assert model.support_.size == 0
    rows = X[:, : model.n_features_in_]
    assert_allclose(model.predict(rows), (VALUES.min() + VALUES.max()) / 2)


@pytest.mark.parametrize(
    "scaler",
    [
        scalers.StandardScaler(),
        scalers.StandardScaler(with_mean=False, with_std=False),
        scalers.StandardScaler().set_output(transform="pandas"),
        scalers.MinMaxScaler((-1, 1), clip=True),
        scalers.MaxAbsScaler(),
        scalers.RobustScaler(quantile_range=(10, 90)),
        scalers.Normalizer("l1"),
        "passthrough",
    ],
)
def test_scalers(scaler, path):
    round_trip(make_pipeline(scaler, SVC()).fit(X, THREE), 3 * X, path)


def test_table_behind_wrappers(path):
    table = pd.DataFrame({"$array": X[:, 0], "word": TWO})
    steps = make_pipeline(TableEncoder(), SVR())
    model = TransformedTargetRegressor(steps, transformer=scalers.StandardScaler())
    round_trip(model.fit(table, 1000 * VALUES), table, path)
    cut = FixedThresholdClassifier(SVC(), threshold=0.9, pos_label="no").fit(X, TWO)
    assert (round_trip(cut, X, path).predict(X) != cut.estimator_.predict(X)).any()


def test_search_is_saved_as_its_best_model(path):
    search = GridSearchCV(SVC(), {"C": [1e-3, 10]}, cv=2).fit(X, TWO)
    save(search, path)
    assert load(path).C == 10


def test_file_does_not_choose_where_a_fit_writes(path):
    save(SVC(checkpoint=path.with_name("progress")).fit(X, TWO), path)
    assert load(path).checkpoint is None


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(kernel=lambda a, b: a @ b.T), "<lambda>"),
        (SVC(kernel=RBF() + Rescaled(Linear(), lambda rows: rows[:, 0])), "Rescaled"),
        (make_pipeline(PCA(), SVC()), "PCA"),
        (make_pipeline(scalers.StandardScaler()), "ends in StandardScaler"),
        (TransformedTargetRegressor(SVR(), func=np.log1p, inverse_func=np.expm1), "FunctionTrans"),
        (sklearn.svm.SVC(), "from_sklearn"),
        (type("SVC", (SVC,), {"__module__": "mine"})(), "mine's SVC"),
    ],
)
def test_refusal_names_the_part_and_keeps_the_earlier_file(model, name, path):
    path.write_text("earlier")
    with pytest.raises(ModelFileError, match=name):
        save(model.fit(X, THREE), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


def test_unfitted_model_is_refused(path):
    with pytest.raises(NotFittedError):
        save(SVC(), path)


def test_format_1_opens_for_good():
    """The fixtures are never made again. The numbers are those of the models that were saved."""
    expected = json.loads((FIXTURES / "expected.json").read_text())
    table = pd.DataFrame(expected["table"])
    classifier = read_model(FIXTURES / "classifier.gpusvm")
    assert (classifier.layout.target, classifier.positive) == ("label", "high")
    assert classifier.model.predict(table).tolist() == expected["classes"]
    assert_allclose(classifier.model.predict_proba(table), expected["probabilities"], atol=1e-9)
    assert_allclose(load(FIXTURES / "regressor.gpusvm").predict(table), expected["values"])
    matrix = sparse.csr_matrix(expected["matrix"])
    assert_allclose(load(FIXTURES / "sparse.gpusvm").decision_function(matrix), expected["scores"])


def test_format_1_with_unsorted_classes_is_sorted_and_keeps_its_ties():
    model, rows = load(FIXTURES / "unsorted.gpusvm"), [[0, 0], [5, 0], [0, 5], [-5, -5], [0, 1]]
    assert model.classes_.tolist() == [1, 2, 3]
    assert model.predict(rows).tolist() == [3, 3, 1, 2, 1]
    expected = [[0.4579, 0.2377, 0.3044], [0.0027, 0, 0.9973]]
    assert_allclose(model.predict_proba(rows[:2]), expected, atol=1e-4)


def rewritten(path, change, compression=zipfile.ZIP_STORED):
    """Save a model, then let `change` edit its document and its members."""
    save(SVC().fit(sparse.csr_matrix(X), THREE), path)
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    document = json.loads(members[archive.DOCUMENT])
    change(document, members)
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, content in (members | {archive.DOCUMENT: json.dumps(document)}).items():
            file.writestr(name, content)
    return path


def with_array(name, make):
    def change(document, members):
        entry = document["model"]["fitted"][name]
        member = (entry["$csr"][1] if "$csr" in entry else entry)["$array"]
        stream = io.BytesIO()
        np.save(stream, make(np.load(io.BytesIO(members[member]))))
        members[member] = stream.getvalue()

    return change


def with_huge_header(document, members):
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(stream, header)
    members["0.npy"] = stream.getvalue()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda document, _: document.update(format=3), "format 3.*upgrade"),
        (lambda document, _: document["model"].update(type="os.system"), "no part of a model"),
        (lambda document, _: document["model"]["parameters"].update(C=-1), "'C' parameter"),
        (lambda document, _: document["model"]["fitted"]["kernel"].update(gamma="scale"), "gamma"),
        (lambda _, members: members.pop("3.npy"), "'3.npy' is missing"),
        (with_huge_header, "damaged"),
        (with_array("dual_coef", lambda x: x.astype(object)), "not rows of plain numbers"),
        (with_array("dual_coef", lambda x: x[:, 1:].copy()), "dual_coef is"),
        (with_array("intercept", lambda x: x * np.nan), "not finite"),
        (with_array("n_support", lambda x: x + 1), "add up"),
        (with_array("support_vectors", lambda x: x + 1), "indices"),
    ],
)
def test_bad_contents_are_refused(change, cause, path):
    with pytest.raises(ModelFileError, match=cause):
        load(rewritten(path, change))


def test_oversized_files_are_refused(path, monkeypatch):
    def pad(_, members):
        members["zeros.npy"] = bytes(10**6)

    with pytest.raises(ModelFileError, match="compressed"):
        load(rewritten(path, pad, zipfile.ZIP_DEFLATED))
    rewritten(path, pad)
    monkeypatch.setattr(archive, "MOST_DOCUMENT_BYTES", 10**5)
    monkeypatch.setattr(archive, "free_memory", lambda: 10**5)
    with pytest.raises(ModelFileError, match="free memory"):
        load(path)
    monkeypatch.setattr(archive, "MOST_DOCUMENT_BYTES", 100)
    with pytest.raises(ModelFileError, match="past the limit"):
        load(path)


@pytest.mark.parametrize("format", ["gpusvm", "libsvm"])
def test_a_cut_file_is_always_refused(format, path):
    save(SVC().fit(X, THREE), path, format)
    content = path.read_bytes()
    for size in np.random.default_rng(1).integers(len(content), size=100):
        path.write_bytes(content[:size])
        with pytest.raises(ModelFileError):
            load(path)


def test_a_flipped_bit_is_refused_or_harmless(path):
    model = SVC().fit(X, THREE)
    save(model, path)
    content, random, refused = path.read_bytes(), np.random.default_rng(2), 0
    for _ in range(300):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            assert_array_equal(load(path).decision_function(X), model.decision_function(X))
        except ModelFileError:
            refused += 1
    assert refused > 200
