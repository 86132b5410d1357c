import datetime
import io
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpusvm.data import DataError, formats, read_data

CSV = b"kg,y\n1.5,a\n2,b\n"
ARFF = """% Pets
@RELATION pets
@attribute 'body mass' integer
@attribute legs {2,4}
@attribute born date "yyyy-MM-dd"
@attribute kind {cat,'sea lion',émeu}
@data
1.5,4,2024-01-02,cat
?, 2, 2024-01-03, 'sea lion'
{0 3, 2 2024-01-04, 3 émeu}
"""


def workbook(**sheets):
    file = io.BytesIO()
    with pytest.importorskip("xlsxwriter").Workbook(
        file, {"default_date_format": "d/m/yy"}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows, 1):
                sheet.write_row(at, 1, row)
            if name == "merged":
                sheet.merge_range(2, 1, 3, 1, "north")
            if name == "failed":
                sheet.write_formula(2, 1, "=1/0", None, "#DIV/0!")
    pytest.importorskip("python_calamine")
    return file.getvalue()


@pytest.mark.parametrize("suffix", formats.COMPRESSIONS)
def test_compressed_files_are_known_by_their_contents(write, suffix):
    pytest.importorskip(formats.COMPRESSIONS[suffix][0])
    packed = formats.compressor(suffix).compress(CSV)
    for name in (f"a.csv{suffix}", "a"):
        assert read_data(write(packed, name)).features.kg.tolist() == [1.5, 2]
    with pytest.raises(DataError, match="cannot be read"):
        read_data(write(packed[:12] + b"\xff" * 30))


def test_arff(write):
    data = read_data(write(ARFF, "pets.arff"))
    assert data.layout.kinds == {"body mass": "number", "legs": "category", "born": "ignore"}
    np.testing.assert_array_equal(data.features["body mass"], [1.5, np.nan, 3])
    assert data.labels.tolist() == ["cat", "sea lion", "émeu"]
    with pytest.raises(DataError, match=r"ARFF .*line 11"):
        read_data(write(ARFF + "1,4,?,cat,5\n", "pets.arff"))


def test_an_opendocument_sheet(write):
    pytest.importorskip("python_calamine")
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [word.format("kg") + word.format("y")]
    rows += [number.format(kg) + word.format(y) for kg, y in [(1.125, "a"), (950, "b")]]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"'
        for x in ("office", "table", "text")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="pets">{table}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    data = read_data(write(file.getvalue(), "pets.ods"))
    assert (data.features.kg.tolist(), data.labels.tolist()) == ([1.125, 950], ["a", "b"])


def test_workbook(write):
    day = datetime.date(2024, 2, 1)
    rows = [["Pets"], [], ["kg", "fee", "born", "y"], [1.125, "1,5", day, 1], [950, "2", day, 2]]
    path = write(workbook(remark=[["Weighed in May"]], pets=rows, empty=[]), "pets.xlsx")
    data = read_data(path, time="born")
    assert data.features.to_numpy().tolist() == [
        [1.125, 1.5, pd.Timestamp(day)],
        [950, 2, pd.Timestamp(day)],
    ]
    assert data.labels.tolist() == [1, 2]

    path = write(workbook(pets=rows, failed=[["kg", "y"], [0, "a"], [2, "b"]]), "pets.xlsx")
    with pytest.raises(DataError, match="name one in --sheet"):
        read_data(path)
    with pytest.raises(DataError, match="line 3, column 'kg': '#DIV/0!'"):
        read_data(path, sheet="Failed")
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read_data(write(path.read_bytes()[:900], "cut.xlsx"))


def test_a_merged_cell_stands_in_each_of_its_rows(write):
    rows = [["zone", "y"], ["", "a"], ["", "b"], ["south", "a"]]
    data = read_data(write(workbook(merged=rows), "zones.xlsx"))
    assert data.features.zone.tolist() == ["north", "north", "south"]


def test_text_under_a_workbooks_name_is_text(write):
    assert read_data(write(CSV, "export.xls")).labels.tolist() == ["a", "b"]


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.csv", CSV)
    return file.getvalue()


@pytest.mark.parametrize(
    ("contents", "name", "format"),
    [
        (b'[{"kg": 1, "y": "a"},\n{"kg": 2, "y": "b"}]', "a.csv", "JSON"),
        (b"<html><table>", "a.xls", "HTML"),
        (b"%PDF-1.7", "a", "a PDF"),
        (pickle.dumps([1]), "a.dat", "a pickle"),
        (zipped(), "a.csv", "a ZIP archive"),
        (b"r\x02\x01\x00", "a.dta", "a Stata file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(write, contents, name, format):
    with pytest.raises(DataError, match=f"is {format}"):
        read_data(write(contents, name))
