"""Read a sheet of an xlsx, xls or ods workbook, as the text that a CSV file of it would hold."""

import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np
import polars as pl

from polytomy.arrays import Ints
from polytomy.errors import InputError, option
from polytomy.io import limits
from polytomy.io.archives import checked_zip, damage_reported
from polytomy.io.cells import EITHER_WAY, as_text
from polytomy.io.layout import ROWS_STUDIED, Record, find_layout, is_note, skipped_note
from polytomy.io.names import fold, listing, quote
from polytomy.io.options import ReadOptions
from polytomy.io.table import Table, WarningNotice

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

_CHUNK = 2**22
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_OVER_NINE_PLACES = re.compile(rb"v>-?\d*(\.\d{10}|[.\d]*[eE]-)")


@dataclass
class _Markup:
    """What the XML of an xlsx sheet shows, and fastexcel does not tell."""

    rounded: bool = False  # whether a number has more places than fastexcel writes as text
    merged: set[tuple[int, int, int]] = field(default_factory=set)  # column, first and last row


def read_sheet(file: IO[bytes], format_name: str, options: ReadOptions) -> tuple[Table, list[str]]:
    """The table on a sheet, and the columns that have no name there."""
    import fastexcel

    with damage_reported(format_name):
        markups = _markups(checked_zip(file)) if zipfile.is_zipfile(file) else {}
        file.seek(0)
        book = fastexcel.read_excel(file.read())
        sheet, notices = _chosen_sheet(book, options.sheet)
        markup = markups.get(sheet.name)
        grid = _grid(book, sheet, rounded=markup is None or markup.rounded)
    if grid.is_empty():
        raise InputError(
            f"The sheet {quote(sheet.name)} is empty. Name another with {option('sheet')}."
        )
    rows = grid.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0].arg_true().to_numpy() + 1

    def record(row: int) -> Record:
        return Record(int(row), [cell or "" for cell in grid.row(int(row) - 1)])

    studied = rows[: ROWS_STUDIED + (options.header or 0)]
    layout = find_layout(list(map(record, studied)), options, "row")
    rows = rows[rows >= (layout.first_line or np.inf)].astype(np.int64)
    stop = len(rows)
    while stop > 1 and is_note(record(rows[stop - 1]), grid.width):
        stop -= 1
    notices += layout.notices + [skipped_note(record(row), "row") for row in rows[stop:][:5]]
    rows = rows[:stop]
    if grid.width == 1 and layout.first_line:  # an empty cell is a missing value, not a gap
        rows = np.arange(layout.first_line, grid.height + 1)
    frame = grid[rows - 1]
    frame.columns = layout.names
    positions = [column.absolute_index for column in sheet.selected_columns]
    if markup is None:
        notices += _may_be_merged(frame, rows)
    else:
        frame = _unmerged(frame, rows, positions, markup, notices)
    with damage_reported(format_name):
        frame = _with_fractions(frame, book, sheet.name, rows, positions, options.decimal)
    return Table(frame, notices=tuple(notices), lines=rows), layout.unnamed


def _chosen_sheet(book: "ExcelReader", wanted: str | None) -> tuple["ExcelSheet", list[str]]:
    names = [name for name in book.sheet_names if wanted is None or fold(name) == fold(str(wanted))]
    if not names:
        raise InputError(
            f"There is no sheet {quote(wanted)}. The sheets are {listing(book.sheet_names)}."
        )
    sheets = [book.load_sheet(n, header_row=None, skip_rows=0, dtypes="string") for n in names]
    if len(sheets) == 1 or wanted is not None:
        return sheets[0], []
    shown = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width > 1]
    tables = [sheet for sheet in shown if max(pl.DataFrame(sheet).count().row(0)) > 1]
    if len(tables) > 1:
        raise InputError(
            f"There are tables on the sheets {listing([sheet.name for sheet in tables])}. "
            f"Name one with {option('sheet')}."
        )
    chosen = (tables or sheets)[0]
    return chosen, [f"Read the sheet {quote(chosen.name)}; {option('sheet')} names another."]


def _grid(book: "ExcelReader", sheet: "ExcelSheet", *, rounded: bool) -> pl.DataFrame:
    """Cells as text. fastexcel rounds numbers to nine places, so longer ones are read again."""
    texts = [as_text(column) for column in pl.DataFrame(sheet)]
    if rounded:
        exact = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float")
        for at, numbers in enumerate(pl.DataFrame(exact)):
            differs = (texts[at].cast(pl.Float64, strict=False) != numbers).fill_null(False)
            texts[at] = as_text(numbers).zip_with(differs, texts[at])
    return pl.DataFrame(texts)


def _with_fractions(
    frame: pl.DataFrame,
    book: "ExcelReader",
    sheet: str,
    rows: Ints,
    positions: list[int],
    decimal: str | None,
) -> pl.DataFrame:
    """Columns of fractions as floats. Where 1.234 may be text for 1234, the sheet is asked."""
    floats, ambiguous = [], {}
    for column, position in zip(frame, positions, strict=True):
        pointed = column.filter(column.str.contains(r"^-?[0-9]+\.[0-9]+$"))
        numbers = column.cast(pl.Float64, strict=False)
        if len(pointed) and (decimal == "," or pointed.str.contains(EITHER_WAY).all()):
            ambiguous[position] = numbers
        elif len(pointed) and as_text(numbers).equals(column):
            floats.append(numbers)
    if ambiguous:
        body = book.load_sheet(
            sheet,
            header_row=None,
            skip_rows=int(rows[0]) - 1,
            n_rows=int(rows[-1] - rows[0]) + 1,
            schema_sample_rows=None,
            use_columns=lambda column: column.absolute_index in ambiguous,
        )
        floats += [ambiguous[c.absolute_index] for c in body.selected_columns if c.dtype == "float"]
    return frame.with_columns(floats)


def _unmerged(
    frame: pl.DataFrame, rows: Ints, positions: list[int], markup: _Markup, notices: list[str]
) -> pl.DataFrame:
    """A cell that is merged down over several rows is the value of each."""
    sources: dict[str, Ints] = {}
    names = dict(zip(positions, frame.columns, strict=True))
    for position, first, last in markup.merged:
        start, stop = np.searchsorted(rows, [first, last + 1])
        if position in names and stop > start + 1 and rows[start] == first:
            if names[position] not in sources:
                sources[names[position]] = np.arange(len(rows))
            sources[names[position]][start:stop] = start
    if filled := [name for name in frame.columns if name in sources]:
        notices.append(f"A merged cell in {listing(filled)} is the value of each row it spans.")
    return frame.with_columns(frame[name].gather(sources[name]) for name in filled)


def _may_be_merged(frame: pl.DataFrame, rows: Ints) -> list[str]:
    """Where merges cannot be seen: a first column that names each group of rows once."""
    first = frame.to_series()
    values = first.drop_nulls()
    if frame.width < 2 or not 1 < len(values) <= len(first) / 2 or first[0] is None:
        return []
    if values.is_duplicated().any():
        return []
    return [
        WarningNotice(
            f"Column {quote(first.name)} is blank below {quote(first[0])} on row {rows[0]:,} and "
            "its other values. If those cells are merged, save as xlsx, where they are filled in."
        )
    ]


def _markups(archive: zipfile.ZipFile) -> dict[str, _Markup]:
    """For each sheet of an xlsx file; there are none for ods."""
    if "content.xml" in archive.namelist():
        return {}
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(
            "The file is a zip archive, but not xlsx, ods or npz. Unpack it, or save as xlsx."
        )
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    parts = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        sheet.get("name", ""): _markup(archive, parts[link][1:])
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id") and parts.get(link, "")[1:] in archive.namelist()
    }


def _markup(archive: zipfile.ZipFile, name: str) -> _Markup:
    markup, rows, columns, tail = _Markup(), 0, 26, b""
    with archive.open(name) as part:
        while chunk := part.read(_CHUNK):
            text, tail = tail + chunk, chunk[-64:]
            rows = max([rows, *map(int, re.findall(rb'row r="(\d{1,10})"', text))])
            wide = set(re.findall(rb' r="([A-Z]{2,7})\d+"[^>/]*>', text))
            columns = max([columns, *map(_column_number, wide)])
            markup.rounded = markup.rounded or bool(_OVER_NINE_PLACES.search(text))
            for letters, first, last in _MERGED.findall(text):
                markup.merged.add((_column_number(letters) - 1, int(first), int(last)))
    # fastexcel allots memory for the whole rectangle, so one far cell could exhaust it.
    limits.check_cells(rows * columns, limits.SHEET_CELLS)
    return markup


def _column_number(letters: bytes) -> int:
    return int(sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))))
