"""Where the table lies in a grid of cells: below titles and units, and above totals and notes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.cells import MISSING_AMONG_NUMBERS, as_text
from polytomy.io.names import fold, quote, unique_names
from polytomy.io.table import Caution, Table

ROWS_STUDIED = 200
_MOST_TITLE_ROWS = 50
_MOST_REPEATED_HEADERS = 10_000
_NUMBER = re.compile(r"[-+−(]?[$€£₩]?[.,]?\d[\d.,'/: \xa0\u202f-]*([eE][-+]?\d+)?[)%]?")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|합\s*계|총\s*계|총합계?|계):?", re.I)


class Record(NamedTuple):
    """A row that is not empty: its line, and its trimmed cells."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    """The columns' names, and the line on which the data begins."""

    names: list[str]
    unnamed: list[str]
    first_line: int | None
    notices: list[str]


def find_layout(records: list[Record], header: int | None, unit: str) -> Layout:
    """The layout of a grid that begins with ``records``. ``header`` is the user's word on it."""
    if not records:
        raise InputError("The file is empty.")
    limits.check_columns(max(len(record.cells) for record in records))
    if header == 0:
        names = [f"column_{position + 1}" for position in range(len(records[0].cells))]
        return Layout(names, names, records[0].line, [])
    at = _likely_header(records, unit) if header is None else _given_header(records, header, unit)
    cells, body = records[at].cells, records[at + 1 :]
    names, notices = unique_names(cells)
    if at and header is None:
        notices.append(f"The column names are on {unit} {records[at].line}; above is skipped.")
    if len(body) > 2 and _describes(body[0], body[1:]):
        place = f"{unit.title()} {body[0].line}"
        notices.append(Caution(f"{place} is skipped: it holds units, not values."))
        body = body[1:]
    unnamed = [name for name, cell in zip(names, cells, strict=True) if not cell]
    return Layout(names, unnamed, body[0].line if body else None, notices)


def _given_header(records: list[Record], header: int, unit: str) -> int:
    for at, record in enumerate(records):
        if record.line == header:
            return at
    raise InputError(f"There are no column names on {unit} {header:,}. Check --header.")


def _likely_header(records: list[Record], unit: str) -> int:
    width = _table_width(records)
    at = 0
    while at < min(_MOST_TITLE_ROWS, len(records) - 1) and _is_title(records, at, width):
        at += 1
    if _is_data(records[at], records[at + 1 :]):
        above = f", --header {records[at - 1].line} if they are above it" if at else ""
        raise InputError(
            f"{unit.title()} {records[at].line} looks like data, not column names. Pass --header 0 "
            f"if the file has none{above}, or --header {records[at].line} if these are they."
        )
    return at


def _table_width(records: list[Record]) -> int:
    """How many columns are in use, going by the later rows, which are surely not titles."""
    later = [record.cells for record in records[len(records) // 2 :]]
    return sum(map(any, zip_longest(*later, fillvalue="")))


def _is_title(records: list[Record], at: int, width: int) -> bool:
    record, below = records[at], records[at + 1 :]
    if record.cells[0].startswith("#") and not below[0].cells[0].startswith("#"):
        if len(record.cells) != len(below[0].cells):
            return True
    elif record.cells[0].startswith("# ") and len(below) > 1:
        return not all(other.cells[0].startswith("#") for other in below)
    # A data frame's index leaves its column unnamed.
    filled = record.filled + (not record.cells[0] and all(record.cells[1:]))
    if filled < width and filled <= max(2, width / 2):
        named = [other for other in below[:_MOST_TITLE_ROWS] if other.filled > record.filled]
        return bool(named) and (record.filled == 1 or not _has_values(named[0], below))
    # Group names above the column names have gaps or repeats.
    distinct = [len(set(other.cells) - {""}) for other in (record, below[0])]
    return distinct[0] < width <= distinct[1] and _describes(below[0], below[1:])


def _columns(records: Sequence[Record], width: int) -> list[list[str]]:
    cells = zip_longest(*(record.cells[:width] for record in records), fillvalue="")
    columns = [[cell for cell in column if not _is_missing(cell)] for column in cells]
    return columns + [[]] * (width - len(columns))


def _is_missing(cell: str) -> bool:
    return not cell or cell.lower() in MISSING_AMONG_NUMBERS


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell[:60]) is not None


def _are_numbers(cells: list[str]) -> bool:
    return sum(map(_is_number, cells[:20])) > 0.7 * len(cells[:20])


def _has_values(record: Record, rows: Sequence[Record]) -> bool:
    """Whether ``record`` is like the other rows: mostly numbers, or levels that recur."""
    others = [row for row in rows if row.line > record.line]
    pairs = zip(record.cells, _columns(others, len(record.cells)), strict=True)
    return sum(_is_number(cell) or cell in column for cell, column in pairs) > record.filled / 3


def _describes(record: Record, body: Sequence[Record]) -> bool:
    """Whether ``record`` has words where the rows below have numbers, and nothing like theirs."""
    pairs = list(zip(record.cells, _columns(body, len(record.cells)), strict=True))
    if any(_is_number(cell) or cell in column for cell, column in pairs):
        return False
    if not "".join(record.cells).strip("-"):  # no units, or a rule under the names
        return True
    numeric = [cell for cell, column in pairs if _are_numbers(column)]
    worded = [cell for cell in numeric if not _is_missing(cell) and not re.search(r"\b\d", cell)]
    return len(worded) >= min(2, record.filled) or (len(worded) == 1 and worded[0][0] in "([")


def _is_data(record: Record, body: Sequence[Record]) -> bool:
    body = [other for other in body if other.cells != record.cells]
    pairs = list(zip(record.cells, _columns(body, len(record.cells)), strict=True))
    if record.filled > 1 and all(cell in column for cell, column in pairs if cell):
        return True
    numeric = [cell for cell, column in pairs if _are_numbers(column) and not _is_missing(cell)]
    if not numeric or not all(map(_is_number, numeric)):
        return False
    words = [(cell, column) for cell, column in pairs if cell and not _is_number(cell)]
    if any(cell in column for cell, column in words):
        return True
    # Positions, years and wavelengths are names, and they come in even steps.
    if len(numeric) > 1 and all(cell.isdecimal() and len(cell) < 9 for cell in numeric):
        steps = {int(later) - int(cell) for cell, later in pairwise(numeric)}
        return len(steps) > 1 or 0 in steps or (len(numeric) == 2 and not words)
    return True


def without_totals(tables: Iterator[Table]) -> Iterator[Table]:
    """The batches of a sheet or a text file, less a last row of totals."""
    held = next(tables)
    for table in tables:
        if table.n_rows:
            yield held
            held = table
        else:
            held = held.noting(*table.notices)
    if _ends_in_total(held.frame):
        place = held.place(held.n_rows - 1)
        held = held.take(np.arange(held.n_rows - 1)).noting(
            Caution(f"The last row, on {place}, is skipped: it holds totals.")
        )
    yield held


def _ends_in_total(frame: pl.DataFrame) -> bool:
    if frame.height < 3:
        return False
    cells = {
        name: str(cell) for name, cell in frame.row(-1, named=True).items() if cell is not None
    }
    words = [name for name, cell in cells.items() if not _is_number(cell) and not _is_missing(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(cells[words[0]]) or len(cells) == 1:
        return False
    return int((as_text(frame[words[0]]) == cells[words[0]]).sum()) == 1


def is_note(record: Record, width: int) -> bool:
    """Whether ``record`` could be a remark below a table: one cell, with words and no number."""
    cell = record.cells[0]
    return width > 2 and record.filled == 1 and bool(re.search(r"```|[^\W\d].* |\w:", cell))


def skipped_note(record: Record, unit: str) -> str:
    place = f"{unit.title()} {record.line:,}"
    return Caution(f"{place}, below the table, is skipped: {quote(record.cells[0])}.")


def repeated_headers(frame: pl.DataFrame, names: list[str]) -> list[int]:
    """The rows that spell these column names again, as where files were joined end to end."""
    if len(names) < 2 or any(frame[name].dtype != pl.String for name in names):
        return []
    first = frame[names[0]]
    return [
        row
        for row in (first == names[0]).arg_true().head(_MOST_REPEATED_HEADERS)
        if all(fold(name) == fold(frame[row, name] or "") for name in names)
    ]
