"""Excel and OpenDocument workbooks, through calamine."""

from typing import IO, Any

from gpusvm.data import cells
from gpusvm.data.result import Data, DataError, Request, quote
from gpusvm.data.rows import Row, find_columns
from gpusvm.data.table import table_data


def read_workbook(file: IO[bytes], request: Request) -> Data:
    """Read the table on a workbook's only visible sheet that has one, or on the named sheet."""
    try:
        import python_calamine as calamine
    except ImportError:
        cause = "reading a workbook needs python-calamine; install 'gpusvm[excel]'"
        raise DataError(cause) from None

    def text(value: Any) -> str:
        return value.value if isinstance(value, calamine.CellError) else cells.to_text(value)

    def load(name: str) -> Any:
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except calamine.MergedCellsNotSupported:
            return book.get_sheet_by_name(name, load_merged_cells=False)

    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        visible = calamine.SheetVisibleEnum.Visible
        names = [x.name for x in book.sheets_metadata if request.sheet or x.visible == visible]
        sheet = _choose({name: load(name) for name in names}, request.sheet)
        values = sheet.to_python(preserve_errors=True)
    except calamine.CalamineError as error:
        raise DataError(f"cannot be read as a workbook ({error})") from error
    try:
        merged = sheet.merged_cell_ranges or ()
    except calamine.MergedCellsNotSupported:  # In .ods and .xlsb.
        merged = ()
    top, left = sheet.start
    # A cell that is merged downwards stands in each of its rows.
    for (first, column), (last, _) in merged:
        if first >= top and 0 <= column - left < sheet.width:
            for row in values[first - top + 1 : last - top + 1]:
                row[column - left] = values[first - top][column - left]
    rows = [Row(line, list(map(text, row))) for line, row in enumerate(values, top + 1)]
    columns, notes = find_columns(rows, request)
    for at, name in enumerate(columns):
        columns[name].is_typed = any(type(row[at]) is float and row[at] % 1 for row in values)
    return table_data(columns, request, notes)


def _choose(sheets: dict[str, Any], wanted: str | None) -> Any:
    filled = [name for name, sheet in sheets.items() if sheet.height]
    if not filled:
        raise DataError("holds no rows")
    # A sheet of one row or one column is a remark beside the table.
    tables = [name for name in filled if min(sheets[name].height, sheets[name].width) > 1] or filled
    if wanted is None and len(tables) > 1:
        raise DataError(f"has the sheets {quote(tables)}; name one in --sheet")
    name = tables[0] if wanted is None else cells.find_name(wanted, filled)
    if name is None:
        raise DataError(f"has no sheet {quote(wanted)}; those with cells are {quote(filled)}")
    return sheets[name]
