import bz2
import gzip
import lzma
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from gpusvm.data import DataError, libsvm, read_data


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@pytest.mark.parametrize("seed", range(25))
def test_any_spelling_gives_the_written_matrix(write, monkeypatch, seed):
    monkeypatch.setattr(libsvm, "BATCH_LINES", 3)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(11, 6)) * 10.0 ** rng.integers(-30, 30, (11, 6))
    X *= rng.random(X.shape) < rng.random()
    X[0, [0, -1]] = 1
    y, first, text = rng.integers(-2, 3, 11), rng.integers(2), "# a, b; c\n"
    for label, row in zip(y, X, strict=True):
        words = [rng.choice(["{}", "{:+}", "{}.0"]).format(label), *["qid:3"] * rng.integers(2)]
        for at in rng.permutation(row.nonzero()[0]):
            words.append(f"{at + first}:" + rng.choice(["{:.17g}", "{:+.17E}"]).format(row[at]))
        text += rng.choice([" ", "\t", "   "]).join(words)
        text += rng.choice(["\n", " \r\n", " # 9:9\n", "\n\n"])
    data = read_data(write(text, "data"))
    np.testing.assert_array_equal(dense(data.features), X)
    np.testing.assert_array_equal(data.labels, y, strict=True)
    assert sparse.issparse(data.features) == (np.count_nonzero(X) < X.size / 2)


def test_a_damaged_file_is_refused_or_read_as_plain_python_reads_it(write):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        letters = list("1 1:0.5 3:-2e3\n-1 2:7 3:.25\n")
        letters[rng.integers(len(letters))] = rng.choice([*"19:.-+e x\n\x1c٣", ""])
        text = "".join(letters)
        try:
            data = read_data(write(text, "data"))
        except DataError:
            refused += 1
            continue
        rows = [line.split() for line in text.split("\n") if line.strip()]
        expected = np.zeros(data.features.shape)
        for at, row in enumerate(rows):
            for index, value in (pair.split(":") for pair in row[1:]):
                expected[at, int(index) - data.layout.first_index] = float(value)
        np.testing.assert_array_equal(dense(data.features), expected)
        assert data.labels.tolist() == [float(row[0]) for row in rows]
    assert 0 < refused < 400


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2,3 1:1", "several labels a row"),
        ("yes 1:1", "'yes' is not a number"),
        ("1 1 0.5", "has no colon"),
        ("1 1:nan", "write a finite number"),
        ("1 1:1e999", "too large"),
        ("1 -1:2", "index"),
        ("1 2:1 1:1 2:3", "feature 2 is given twice"),
        ("1 3000000000:1", "feature 3000000000 is past the limit"),
        ("1:1 2:1", "no label"),
    ],
)
def test_a_fault_is_named_with_its_line(write, line, cause):
    with pytest.raises(DataError, match=f"data, line 3: .*{cause}"):
        read_data(write(f"1 1:1\n\n{line}\n", "data"))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_whole_and_cut_short(write, suffix, module):
    packed = module.compress(b"+1 1:2\n0.5 1:3\n")
    assert read_data(write(packed, f"a.{suffix}")).labels.tolist() == [1, 0.5]
    with pytest.raises(DataError, match="cannot be read"):
        read_data(write(packed[:-9], f"a.{suffix}"))


@pytest.mark.parametrize(
    ("training", "later", "row"),
    [
        ("1 1:1 3:1", "1 1:5", [5, 0, 0]),
        ("1 1:1", "1 1:5 3:6", [5, 0, 6]),
        ("1 0:1 1:1", "1 1:5", [0, 5]),
        ("1 1:1 2:1", "1 0:7 1:5", [5, 0, 7]),
        ("1 1:1 2:1", "2:5", [0, 5]),
    ],
)
def test_a_later_file_lines_up_with_training_and_loses_nothing(write, training, later, row):
    data = read_data(write(later, "b"), like=read_data(write(training, "a")).layout)
    assert dense(data.features).tolist() == [row]
    assert (data.labels is None) == (" " not in later)


def test_only_wide_ranges_get_a_hint(write):
    assert "differ widely" in read_data(write("1 1:0 2:0\n2 1:1 2:900", "a")).notes[0]
    assert not read_data(write("1 1:0 2:0\n2 1:300 2:900", "a")).notes


def test_table_options_are_not_ignored(write):
    with pytest.raises(DataError, match="no column 'id'"):
        read_data(write("1 1:1", "a"), drop=["id"])


def test_no_heavy_import(write):
    code = (
        "import sys; from gpusvm.data import read_data; read_data(sys.argv[1]);"
        "assert not {'pandas', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write("1 1:1", "a")], check=True)
