"""Excel workbooks, in and out."""

import contextlib
import datetime
import math
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import duckdb
import openpyxl
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

from centroidal.tables.delimited import load_rows
from centroidal.tables.layout import find_layout
from centroidal.tables.table import ReadOptions, Table, listing

_CELL_CHARACTERS = 32_767


def read_workbook(
    db: duckdb.DuckDBPyConnection, path: Path, options: ReadOptions, scratch: Path
) -> Table:
    """Read the sheet that the user names, or else the visible one with the most numbers."""
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
            with contextlib.closing(book):
                sheet = _choose_sheet(book.worksheets, options.sheet)
                sheet.reset_dimensions()  # Some programs record a wrong size.
                rows = [list(row) for row in sheet.values]
    except (zipfile.BadZipFile, KeyError, AttributeError, TypeError, SyntaxError) as error:
        # openpyxl has no error of its own for a part that it cannot parse.
        raise ValueError(f"Cannot read {path} as xlsx ({error}). Save it again.") from None

    width = max((i for row in rows for i, cell in enumerate(row, 1) if cell is not None), default=0)
    rows = [[*row[:width], *[None] * (width - len(row))] for row in rows]
    while rows and all(cell is None for cell in rows[-1]):
        rows.pop()
    texts = [[_text(cell) for cell in row] for row in rows]
    layout = find_layout(texts, options.header_row)
    load_rows(db, texts, layout, scratch)
    if len(book.sheetnames) > 1 and options.sheet is None:
        others = listing([repr(name) for name in book.sheetnames if name != sheet.title])
        layout.notes.insert(0, f"Read the sheet {sheet.title!r}, not {others}. --sheet picks one.")
    return Table(
        db,
        layout.headers,
        options,
        layout.notes,
        byte_order_mark=True,
        hand_made=True,
        sheet_rows=rows[layout.start :],
    )


def _choose_sheet(sheets: list[Any], name: str | None) -> Any:
    if name is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
        return max(visible, key=_count_numbers)
    for sheet in sheets:
        if sheet.title.lower() == name.lower():
            return sheet
    titles = listing([repr(sheet.title) for sheet in sheets])
    raise ValueError(f"There is no sheet {name!r}. The sheets are {titles}.")


def _count_numbers(sheet: Any) -> int:
    rows = sheet.iter_rows(max_row=200, values_only=True)
    return sum(isinstance(cell, int | float) for row in rows for cell in row)


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return "" if cell is None else str(cell)


def write_workbook(path: Path, title: str, rows: Iterable[Sequence[Any]]) -> None:
    """Write one sheet under a frozen header. Text is stored as text, never as a formula."""
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"

    def stored(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            value = str(value)
        if not isinstance(value, str):
            return value
        if len(value) > _CELL_CHARACTERS:
            raise ValueError(f"The cell {value[:30]!r}… is too long for Excel. Write CSV instead.")
        # Excel's own escape for the control characters that XML forbids.
        escaped = ILLEGAL_CHARACTERS_RE.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        cell = WriteOnlyCell(sheet, escaped)
        cell.data_type = "s"
        return cell

    try:
        for row in rows:
            sheet.append([stored(value) for value in row])
    finally:
        book.save(path)  # Saving is what closes the sheet's temporary file.
