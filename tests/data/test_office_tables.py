"""Tables as spreadsheets save them give the clean values, or an error that names its cure."""

import numpy as np
import pandas as pd
import pytest

from gpusvm.data import DataError, read_data

AMOUNTS = np.random.default_rng(0).choice(np.arange(100, 3000), 40, replace=False).tolist()


@pytest.fixture
def read(write):
    """Read the cells as the column x, beside another feature and labels."""

    def read(cells, separator=";", **options):
        rows = [[cell, "uv"[at % 3 > 0], "ab"[at % 2]] for at, cell in enumerate(cells)]
        frame = pd.DataFrame(rows, columns=["x", "w", "y"])
        return read_data(write(frame.to_csv(sep=separator, index=False)), **options)

    return read


@pytest.mark.parametrize("separator", ";\t,")
@pytest.mark.parametrize("form", ["{} €", "EUR {}", "{}"])
def test_a_point_that_may_group_thousands_is_asked_about(read, separator, form):
    cells = [form.format(x) for x in ("950", "1.200", "12.500")]
    with pytest.raises(DataError, match=r"line 3, column 'x': the point .*--decimal"):
        read(cells, separator)
    assert read(cells, separator, decimal=",").features.x.tolist() == [950, 1200, 12500]


def test_each_file_speaks_for_itself(read):
    like = read(["1,125", "2,5"]).layout
    assert read(["2.875"], ",", like=like).features.x[0] == 2.875
    assert read(["2.875", "2.5"], like=like).features.x[0] == 2.875
    assert read(["2.875"], like=like).features.x[0] == 2875
    with pytest.raises(DataError, match="--decimal"):
        read(["2.875"], "\t", like=like)


@pytest.mark.parametrize("form", ["USD {}", "{} EUR", "R$ {}", "{}kg", "{} m2", "₩{}", "Rs. {}.0"])
def test_amounts_are_numbers(read, form):
    data = read([form.format(x) for x in AMOUNTS])
    assert data.features.x.tolist() == AMOUNTS
    assert read([form.format(7)], like=data.layout).features.x[0] == 7
    with pytest.raises(DataError, match="is in 'GBP', and the training data's numbers were in"):
        read(["GBP 7"], like=data.layout)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *(("1.200,-", 1200), ("1.200,-- €", 1200), ("CHF 1'200.–", 1200), ("kr 1.200,-", 1200)),
        *(("-12,-", -12), ("12,50-", -12.5), ("–12", -12), ("1\u2009200", 1200), ("\u200e12", 12)),
    ],
)
def test_dashes_and_blanks_in_a_number(read, cell, value):
    assert read([cell] * 2, numeric="x").features.x.tolist() == [value] * 2


@pytest.mark.parametrize("form", ["C{}", "INV-{}", "Order {:05}", "{} Mill Lane {}"])
def test_codes_are_not_amounts(read, form):
    assert read([form.format(x, x) for x in AMOUNTS]).layout.kinds["x"] == "ignore"


@pytest.mark.parametrize("form", ["'{}", '="{}"', " $  {}.00 "])
def test_a_spreadsheets_marks_are_read_through(read, form):
    assert read([form.format(x) for x in AMOUNTS]).features.x.tolist() == AMOUNTS


@pytest.mark.parametrize("choices", ["2 4 more", "0 1 2 3+", "2 3 4 5 6 7 8 9 10 J Q K A"])
def test_choices_beside_numbers_are_categories(read, choices):
    assert read(choices.split() * 10).layout.kinds["x"] == "category"


def test_what_may_be_a_code_or_an_amount_is_asked_about(read):
    cells = [f"INV {x + 1000}" for x in AMOUNTS]
    with pytest.raises(DataError, match="an amount or a code"):
        read(cells)
    assert read(cells, numeric="x").features.x[0] == AMOUNTS[0] + 1000


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (AMOUNTS[:12], ["#DIV/0!", "#WERT!", "Err:502"]),
        ([1, 2, 3] * 4, ["#REF!"]),
        ([1, 2, 3] * 4, ["tbd"]),
        ([1, 2, 3] * 8, ["#Н/Д"] * 9),
        ([1, 2, 3] * 8, ["#HIÁNYZIK"] * 9),
        (AMOUNTS[:20], ["ask Ann", "see below", "n.k.", "about 5", "<10"]),
        ([f"{x} kg" for x in AMOUNTS], ["700 g", "12"]),
        ([f"${x}" for x in AMOUNTS], ["€5"]),
        (["5%", "10%", "15%"], ["20"]),
    ],
)
def test_odd_cells_among_numbers_are_named(read, cells, odd):
    with pytest.raises(DataError, match=f"line {len(cells) + 2}, column 'x'.*--numeric") as error:
        read(cells + odd)
    assert all(repr(cell) in str(error.value) for cell in odd)
    missing = read(cells + odd, numeric="x").features.x.isna()
    assert missing.tolist() == [False] * len(cells) + [True] * len(odd)


@pytest.mark.parametrize("dash", ["-", "–", " $ -   ", "- €"])
def test_a_dash_is_asked_about(read, dash):
    with pytest.raises(DataError, match=r"line 3, column 'x'.*--dash"):
        read([5, dash, 9])
    assert np.isnan(read([5, dash, 9], dash="missing").features.x[1])
    like = read([5, dash, 9], dash="zero").layout
    assert read([dash], like=like).features.x[0] == 0
    with pytest.raises(DataError, match="--dash"):
        read([dash], like=read([5, 9]).layout)


DAYS = pd.date_range("2023-11-03", periods=6, freq="17D").repeat(3)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%d%b%Y"),
        *("%a %d/%m/%Y", "%d.%m.%Y.", "%d.%m.%Y г.", "%d.%m.%Y um %H:%M", "%Y%m%d"),
    ],
)
def test_dates_are_left_out_or_read_as_time(read, form):
    data = read(DAYS.strftime(form))
    assert data.layout.kinds["x"] == "ignore"
    assert "'x' holds dates and is left out; --time" in data.notes[1]
    like = read(DAYS.strftime("%Y-%m-%d"), time="x").layout
    assert read(DAYS.strftime(form), like=like).features.x.tolist() == DAYS.tolist()


@pytest.mark.parametrize("cell", ["3. März 2024", "3 de enero de 2024", "2024年1月3日", "Jan-24"])
def test_dates_that_cannot_be_read_are_still_known(read, cell):
    assert read([cell] * 4).layout.kinds["x"] == "ignore"


@pytest.mark.parametrize("form", ["{} 2024", "2024-{}"])
@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("Januar Februar März", "ignore"),
        ("janv. févr. mars avr. mai juin", "ignore"),
        ("sty lut mar kwi maj cze lip sie wrz paź lis gru", "ignore"),
        ("Ford Opel Marcos Fiat", "category"),
    ],
)
def test_months_in_other_languages(read, form, names, kind):
    assert read([form.format(x) for x in names.split()] * 4).layout.kinds["x"] == kind


def test_a_month_with_a_point_is_no_decimal(read):
    cells = ["11.2023", "12.2023", "01.2024"]
    assert read(cells).layout.kinds["x"] == "ignore"
    months = pd.date_range("2023-11", periods=3, freq="MS").tolist()
    assert read(cells, time="x").features.x.tolist() == months
    assert read([*cells, "7.5"]).features.x[0] == 11.2023


@pytest.mark.parametrize("cell", ["1.2.10", "10-19", "Market 12", "May", "10.0.0.12", "2 for 10"])
def test_lookalikes_are_no_dates(read, cell):
    assert read([cell] * 4).layout.kinds["x"] == "category"


def test_an_unclear_date_is_asked_about(read):
    with pytest.raises(DataError, match="--day-first"):
        read(["01/02/2024"], time="x")
    with pytest.raises(DataError, match="order of day, month and year"):
        read(["24-01-15", "24-01-30", "23-12-05"], time="x")
    like = read(["01/02/2024"], time="x", day_first=True).layout
    assert read(["03/04/2024"], like=like).features.x[0] == pd.Timestamp("2024-04-03")
    assert read(["03/04/2024", "03/14/2024"], like=like).features.x[0].month == 3


@pytest.mark.parametrize("name", ["Summe", "合計", "", "North"])
@pytest.mark.parametrize("summaries", [["sum"], ["mean"], ["sum", "mean"]])
def test_summaries_are_known_by_their_values(write, name, summaries):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(10, 900, (30, 3)), columns=[*"aby"])
    last = table.agg(summaries).assign(region=name)
    table["region"] = rng.choice(["North", "South"], 30)
    path = write(pd.concat([table, last])[["region", *"aby"]].round(2).to_csv(index=False))
    if name == "North" and summaries == ["mean"]:
        return  # Nothing tells it from a row that was imputed.
    with pytest.raises(DataError, match=r"line 32: .*--totals"):
        read_data(path)
    assert read_data(path, totals="skip").labels.tolist() == table.y.round(2).tolist()
    assert len(read_data(path, totals="keep").labels) == 30 + len(summaries)


def sales(seed, rows=60):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"shop": np.sort(rng.choice([*"NESW"], rows))})
    return table.assign(items=rng.integers(1, 9, rows), y=rng.uniform(10, 900, rows).round(2))


@pytest.mark.parametrize("grand", [False, True])
@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_subtotals_are_known_by_their_values(write, seed, above, grand):
    table, parts = sales(seed), []
    table.loc[1] = table.loc[0]  # The second row is the sum of those above it, by chance.
    for _, group in table.groupby("shop"):
        total = group[["items", "y"]].agg(["sum"]).assign(shop="Zwischensumme")
        parts += [total, group] if above else [group, total]
    parts += [table[["items", "y"]].agg(["sum"]).assign(shop="Gesamt")] * grand
    path = write(pd.concat(parts)[table.columns].round(2).to_csv(index=False))
    with pytest.raises(DataError, match=r"sums up a group of rows.*--totals"):
        read_data(path)
    assert read_data(path, totals="skip").labels.tolist() == table.y.tolist()


@pytest.mark.parametrize(
    ("at", "summaries"), [(25, ["sum"]), (60, ["sum", "mean", "median", "min", "max"])]
)
def test_a_total_that_is_far_from_the_end(write, at, summaries):
    table = sales(0)
    rows = table[["items", "y"]].agg(summaries).assign(shop=[x[::-1] for x in summaries])
    path = write(pd.concat([table[:at], rows, table[at:]]).round(2).to_csv(index=False))
    with pytest.raises(DataError, match=f"line {at + 2}: the row sums up"):
        read_data(path)
    assert read_data(path, totals="skip").labels.tolist() == table.y.tolist()


@pytest.mark.parametrize("cells", [[1, 2, 3] * 20, [1, 2, 3, 6] * 20, [5, 5, 7, 7, 9, 9] * 9])
def test_a_repeated_design_has_no_subtotals(read, cells):
    assert read(cells).features.x.tolist() == cells


def test_one_two_three_is_no_sum(read):
    assert read([10, 20, 30]).features.x.tolist() == [10, 20, 30]


@pytest.mark.parametrize("seed", range(30))
def test_clean_tables_raise_no_alarm(write, seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([5, 12, 60, 400])
    table = pd.DataFrame(
        {
            "rare": rng.poisson(0.1, rows),
            "count": rng.poisson(3, rows),
            "signed": rng.integers(-3, 4, rows),
            "skewed": rng.lognormal(0, 2, rows).round(3),
            "age": rng.integers(18, 90, rows),
            "sorted": np.sort(rng.integers(0, 10**6, rows)),
            "y": rng.choice([*"abc"], rows),
        }
    )
    data = read_data(write(table.to_csv(index=False)))
    pd.testing.assert_frame_equal(data.features, table.drop(columns="y").astype(float))


@pytest.mark.parametrize(
    "cells",
    [
        range(12),
        range(5000, 4000, -10),
        np.random.default_rng(0).permutation(100),
        np.sort(np.random.default_rng(0).choice(300, 150, replace=False)),
    ],
)
def test_a_column_that_counts_the_rows_is_left_out(read, cells):
    data = read(cells)
    assert data.layout.kinds["x"] == "ignore"
    assert "'x' counts the rows" in data.notes[1]
    assert read(cells, numeric="x").layout.kinds["x"] == "number"


def test_the_only_feature_may_count(write):
    text = "x,y\n" + "".join(f"{x},{x % 2}\n" for x in range(30))
    assert read_data(write(text)).layout.kinds == {"x": "number"}


@pytest.mark.parametrize("regression", [False, True])
def test_a_target_of_amounts_is_numbers(read, regression):
    cells = [f"USD {x}" for x in AMOUNTS]
    data = read(cells, target="x", regression=regression)
    assert data.labels.tolist() == AMOUNTS
    assert read(cells[:1], like=data.layout, regression=regression).labels.tolist() == AMOUNTS[:1]


def labelled(labels):
    return "x,y\n" + "".join(f"0.5,{label}\n" for label in labels.split())


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        ("y y Y n N N", {}, "y y y N N N"),
        ("'yes' yes 'no'", {}, "yes yes no"),
        ("1 2 1 other", {}, "1 2 1 other"),
        ("a A b c", {"ignore_case": True}, "a a b c"),
        ("a A b B", {"categorical": "y"}, "a A b B"),
    ],
)
def test_spellings_of_labels(write, labels, options, expected):
    assert read_data(write(labelled(labels)), **options).labels.tolist() == expected.split()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("a A b c", "--ignore-case"), (">50K >50K.", "may be one class"), ("a b #REF!", "line 4")],
)
def test_doubtful_labels_are_refused(write, labels, cause):
    with pytest.raises(DataError, match=cause):
        read_data(write(labelled(labels)))
