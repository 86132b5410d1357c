import csv
import io
import json
from dataclasses import asdict

import numpy as np
import pytest

from gpusvm.data import DataError, Layout, read_data

CLEAN = "id,kg,pet,y\n007,1.5,cat,no\n008,,dog,yes\n009,30,cat,yes\n010,2.25,dog,no\n"
BODY = CLEAN.partition("\n")[2]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        BODY,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace(",  ,", ", ? ,"),
        CLEAN.replace(",,", ",NA,").replace("\n", ",\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        BODY.replace(",", ";").replace(".", ","),
        "Pets, 2024\n\n" + CLEAN,
        "Pets,,,\n,,,\n" + CLEAN + ",,,\n",
        "Pets\n" + BODY,
        "0,1,2,3\n" + BODY,
        CLEAN.replace("009", "id,kg,pet,y\n009"),
        CLEAN.replace("30,cat,yes", "30,CAT,Yes"),
    ],
)
def test_a_table_as_people_save_it(write, text):
    data = read_data(write(text))
    assert list(data.layout.kinds.values()) == ["number", "number", "category"]
    np.testing.assert_array_equal(data.features.iloc[:, 1], [1.5, np.nan, 30, 2.25])
    assert data.features.iloc[:, 2].tolist() == ["cat", "dog", "cat", "dog"]
    assert data.labels.tolist() == ["no", "yes", "yes", "no"]


@pytest.mark.parametrize("seed", range(40))
def test_any_dialect_gives_the_written_table(write, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=30) * 1e3
    words = rng.choice(["a,b", "c;d", 'say "e"', "f\ng", "h|i"], 30).tolist()
    mark, separator = rng.choice([*".,"]), str(rng.choice([*",;\t|"]))
    rows = [
        [str(x).replace(".", mark), w, at % 2]
        for at, (x, w) in enumerate(zip(numbers, words, strict=True))
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=int(rng.integers(2)))
    writer.writerows([["x", "word", "y"]] * rng.integers(2) + rows)
    data = read_data(write(text.getvalue()))
    np.testing.assert_array_equal(data.features.iloc[:, 0], numbers)
    assert data.features.iloc[:, 1].tolist() == words
    assert data.labels.tolist() == [0, 1] * 15


def test_a_damaged_table_is_refused_or_accounts_for_every_line(write):
    rng = np.random.default_rng(0)
    for _ in range(200):
        letters = list(CLEAN)
        letters[rng.integers(len(letters))] = rng.choice([*',;"\n x1.', ""])
        try:
            data = read_data(write("".join(letters)))
        except DataError:
            continue
        lines = sum(bool(line.strip(", ")) for line in "".join(letters).splitlines())
        titles = sum("is a title" in note for note in data.notes)
        header = not any("no header" in note for note in data.notes)
        assert len(data.labels) + titles + header == lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,2\n", "line 6: the row has 2 cells"),
        ("1,2\n" + BODY, "line 1: the row has 2 cells"),
        ("cat,2\n" + BODY, "line 1: the row has 2 cells"),
        (CLEAN + "1,2,cat,no,5\n", "line 6: the row has 5 cells"),
        (CLEAN + '1,2,"cat,no\n2,3,dog,no\n', "line 6: .*close each quote"),
        (CLEAN + "1,2,cat,\n", "line 6, column 'y': the label '' is missing"),
        (CLEAN + "Total,33,,2\n", "line 6: .*sums up"),
        (CLEAN.replace("pet", "kg"), "2 columns are named 'kg'"),
        (CLEAN.replace("kg", "2024"), "line 1: .*whether the file has a header"),
        (CLEAN.replace("dog", "dög").encode("cp1252"), "line 3: .*encoding"),
        ("x;y\n1,234;a\n2,500;b\n", "line 2, column 'x': .*decimals or thousands"),
        ("x;y\n1,5;a\n2.5;b\n", "line 3, column 'x': '2.5'"),
        ("x,y\n" + "".join(f"{x},a\n" for x in [*range(9), "1O"]), "line 11, column 'x': '1O'"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_fault_is_named_with_its_place(write, text, message):
    with pytest.raises(DataError, match=message):
        read_data(write(text))


def test_options_settle_what_is_ambiguous(write):
    path = write("x;2024;y\n1,234;1;é\n2,500;2;b\n".encode("cp1252"))
    data = read_data(path, header=True, decimal=".", encoding="cp1252", categorical=["2024"])
    assert data.features.to_dict("list") == {"x": [1234, 2500], "2024": ["1", "2"]}


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ("+1 1.0 -1", [1, 1, -1]),
        ("01 02 1", ["01", "02", "1"]),
        ("Aa AA None", ["Aa", "AA", "None"]),
    ],
)
def test_labels_stay_as_meant(write, cells, labels):
    text = "x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split())
    assert read_data(write(text)).labels.tolist() == labels


def test_a_regression_refuses_words(write):
    with pytest.raises(DataError, match="line 2, column 'y'"):
        read_data(write(CLEAN), regression=True)


def test_target_drop_and_identifiers(write):
    notes = read_data(write(CLEAN)).notes
    assert notes[0] == "target: last column 'y'"
    assert "'id' looks like an identifier" in notes[1]
    data = read_data(write(CLEAN), "PET", ["id"])
    assert (list(data.features), data.notes) == (["kg", "y"], ())
    assert read_data(write(BODY), "3").labels[0] == "cat"
    assert read_data(write(",x,y\n0,5,a\n1,6,b\n")).layout.kinds["Unnamed: 0"] == "ignore"
    with pytest.raises(DataError, match="no column 'size'; the columns are"):
        read_data(write(CLEAN), "size")


@pytest.mark.parametrize(
    ("training", "later", "labels"),
    [
        (CLEAN, "Pet,extra,KG,id\ncat,x,4,007\n", None),
        (CLEAN, "y,id,kg,pet\nYES,007,4,cat\n", ["yes"]),
        (CLEAN, "id,kg,pet,y\n007,4,cat,?\n", None),
        (CLEAN, "007,4,cat\n", None),
        (BODY, "007,4,cat,no\n", ["no"]),
        (BODY, "007,4,cat,no,\n", ["no"]),
        (CLEAN.replace("no", "1").replace("yes", "3+"), "id,kg,pet,y\n007,4,cat,1\n", ["1"]),
    ],
)
def test_a_later_table_is_read_like_the_training_one(write, training, later, labels):
    layout = Layout(**json.loads(json.dumps(asdict(read_data(write(training)).layout))))
    first = layout.columns[0]
    data = read_data(write(later), like=layout, keep=[first])
    assert data.features.to_numpy().tolist() == [[7, 4, "cat"]]
    assert data.kept == {first: ["007"]}
    assert (None if data.labels is None else data.labels.tolist()) == labels


def test_a_later_table_must_have_the_features(write):
    layout = read_data(write(CLEAN)).layout
    with pytest.raises(DataError, match="no column 'kg'"):
        read_data(write("id,pet,y\n1,cat,no\n"), like=layout)


def test_times_of_day_are_not_libsvm_pairs(write):
    data = read_data(write("2024-01-01 12:30,1,2\n2024-01-02 13:30,2,3\n", "log.txt"))
    assert data.labels.tolist() == [2, 3]


def test_a_header_of_numbers_is_noted_and_takes_no_row_with_it(write):
    data = read_data(write("0,1,2,3\n0,1,2,3\n5,6,7,8\n"))
    assert data.labels.tolist() == [3, 8]
    assert "taken as the header" in data.notes[0]
