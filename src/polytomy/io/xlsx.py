"""Read a sheet of an Excel workbook, as the text that a CSV file of it would hold."""

import re
import zipfile
from typing import IO, Any

import numpy as np
import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.archives import checked_zip, damage_reported
from polytomy.io.cells import as_text
from polytomy.io.layout import ROWS_STUDIED, Record, find_layout, is_note, skipped_note
from polytomy.io.names import fold, listing, quote
from polytomy.io.options import ReadOptions
from polytomy.io.table import Table

_SHEET_PART = re.compile(r"xl/worksheets/[^/]+\.xml")
_CHUNK = 2**22


def read_xlsx(file: IO[bytes], options: ReadOptions) -> tuple[Table, list[str]]:
    """The table on a sheet, and the columns that have no name there."""
    import fastexcel

    with damage_reported("xlsx"):
        _check_workbook(checked_zip(file))
        file.seek(0)
        book = fastexcel.read_excel(file.read())
        sheet, notices = _chosen_sheet(book, options.sheet)
        grid = _grid(book, sheet)
    if grid.is_empty():
        raise InputError(f"The sheet {quote(sheet)} is empty. Name another with --sheet.")
    filled = grid.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0]
    grid, rows = grid.filter(filled), filled.arg_true().to_numpy().astype(np.int64) + 1
    studied = range(min(len(rows), ROWS_STUDIED + (options.header or 0)))
    layout = find_layout([_record(grid, rows, at) for at in studied], options.header, "row")
    start = int(np.searchsorted(rows, layout.first_line or np.inf))
    stop = len(rows)
    while stop > start + 1 and is_note(_record(grid, rows, stop - 1), grid.width):
        stop -= 1
    notes = [skipped_note(_record(grid, rows, at), "row") for at in range(stop, len(rows))[:5]]
    frame = grid[start:stop]
    if frame.height:
        with damage_reported("xlsx"):
            frame = _with_stored_fractions(frame, book, sheet, rows[start:stop])
    frame.columns = layout.names
    table = Table(frame, notices=(*notices, *layout.notices, *notes), lines=rows[start:stop])
    return table, layout.unnamed


def _with_stored_fractions(frame: pl.DataFrame, book: Any, sheet: str, rows: Any) -> pl.DataFrame:
    """Columns of fractions that the sheet holds as numbers, as floats: 1.234 is not in doubt."""
    pointed = [column.str.contains(r"^-?[0-9]+\.[0-9]+$").any() for column in frame]
    if not any(pointed):
        return frame
    first, count = int(rows[0]) - 1, int(rows[-1] - rows[0]) + 1
    body = book.load_sheet(
        sheet, header_row=None, skip_rows=first, n_rows=count, schema_sample_rows=None
    )
    stored = [info.dtype == "float" for info in body.selected_columns]
    columns = [
        column.cast(pl.Float64, strict=False) if fraction and number else column
        for column, fraction, number in zip(frame, pointed, stored, strict=True)
    ]
    return pl.DataFrame(columns)


def _record(grid: pl.DataFrame, rows: Any, at: int) -> Record:
    return Record(int(rows[at]), [cell or "" for cell in grid.row(at)])


def _check_workbook(archive: zipfile.ZipFile) -> None:
    """The reader allots memory for the whole rectangle, so one far cell could exhaust it."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(
            "The file is a zip archive, but not xlsx or npz. Unpack it, or save as xlsx."
        )
    for name in filter(_SHEET_PART.fullmatch, archive.namelist()):
        rows, columns, tail = 0, 26, b""
        with archive.open(name) as part:
            while chunk := part.read(_CHUNK):
                text, tail = tail + chunk, chunk[-64:]
                rows = max([rows, *map(int, re.findall(rb'row r="(\d{1,10})"', text))])
                wide = set(re.findall(rb' r="([A-Z]{2,7})\d+"[^>/]*>', text))
                columns = max([columns, *map(_column_number, wide)])
        limits.check_cells(rows * columns, limits.SHEET_CELLS)


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))))


def _chosen_sheet(book: Any, wanted: str | None) -> tuple[str, list[str]]:
    names: list[str] = book.sheet_names
    if wanted is not None:
        matches = [name for name in names if fold(name) == fold(str(wanted))]
        if not matches:
            raise InputError(f"There is no sheet {quote(wanted)}. The sheets are {listing(names)}.")
        return matches[0], []
    if len(names) == 1:
        return names[0], []
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    tables = [s.name for s in sheets if s.visible == "visible" and s.height > 1 and s.width > 1]
    if len(tables) > 1:
        raise InputError(
            f"There are tables on the sheets {listing(tables)}. Name one with --sheet."
        )
    chosen = (tables or names)[0]
    return chosen, [f"Read the sheet {quote(chosen)}; --sheet names another."]


def _grid(book: Any, sheet: str) -> pl.DataFrame:
    def load(dtype: str) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))

    text, numbers = load("string"), load("float")
    return pl.DataFrame([_exact(*pair) for pair in zip(text, numbers, strict=True)])


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Cells as text. The reader rounds numbers to nine places, so those are written again."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers).zip_with(rounded, as_text(text))
