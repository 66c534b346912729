"""Read CSV and its relatives, a block at a time."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
import polars as pl

from polytomy.arrays import Ints
from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.cells import PADDING
from polytomy.io.compacting import Compactor
from polytomy.io.decoding import Lines, count_lines
from polytomy.io.dialect import SAMPLE_BYTES, find_dialect
from polytomy.io.layout import (
    Layout,
    Record,
    is_note,
    repeated_headers,
    skipped_note,
    without_totals,
)
from polytomy.io.names import counted, fold
from polytomy.io.options import ReadOptions
from polytomy.io.records import Records, Shape, regular_shape, swallowing_row, unclosed_quote
from polytomy.io.table import Caution, Table

_LEAST_LINES = 60


def read_delimited(
    lines: Lines, options: ReadOptions, as_written: Collection[str] | None
) -> tuple[Iterator[Table], list[str]]:
    """The batches of a file, at least one; and the columns that have no name in it."""
    blocks = iter(lines)
    start = b""
    for _, block in blocks:
        start += block
        enough = len(start) >= SAMPLE_BYTES and start.count(b"\n") > _LEAST_LINES + (
            options.header or 0
        )
        if enough or len(start) > limits.ROW_BYTES:
            break
    separator, layout = find_dialect(_first_lines(start, options.header or 0), options)
    parser = _Parser(separator, layout, options, as_written)
    skipped = (layout.first_line or 1) - 1
    body = start.split(b"\n", skipped)[-1] if layout.first_line else b""
    tables = parser.tables(chain([body], (block for _, block in blocks)), skipped + 1)
    noted = (table.noting(*lines.new_notices()) for table in tables)
    return without_totals(noted), layout.unnamed


def _first_lines(start: bytes, header: int) -> bytes:
    """Enough whole lines to study, or all there are if a cell of many lines may be cut."""
    cut = start.find(b"\n", 8 * SAMPLE_BYTES) + 1
    return start[:cut] if cut and start.count(b"\n", 0, cut) > _LEAST_LINES + header else start


class _Parser:
    def __init__(
        self,
        separator: str,
        layout: Layout,
        options: ReadOptions,
        as_written: Collection[str] | None,
    ) -> None:
        self._separator, self._names, self._options = separator, layout.names, options
        self._last_named = max(
            (at for at, name in enumerate(layout.names, 1) if name not in layout.unnamed),
            default=len(layout.names),
        )
        self._named = [name for name in layout.names if name not in layout.unnamed]
        self._notices = list(layout.notices)
        self._said: set[str] = set()
        self._notes: list[Record] = []
        self._empty_rows = 0
        kept = {fold(name) for name in as_written or ()}
        free = [] if as_written is None else [n for n in self._names if fold(n) not in kept]
        self._compactor = Compactor(free, options.decimal)

    def tables(self, blocks: Iterator[bytes], line: int) -> Iterator[Table]:
        rest = b""
        for block in blocks:
            text = rest + block
            frame, lines, rest = self._parse(text, line)
            if swallowing := swallowing_row(text, line, lines, self._separator, frame.width):
                self._say_once(
                    "The quotes in the row on line {:,} enclose what look like other rows. "
                    'If a quote there is part of the text, write it twice ("") inside quotes.',
                    swallowing,
                )
            yield self._table(frame, lines)
            line += count_lines(text) - count_lines(rest)
            if len(rest) > limits.ROW_BYTES:
                raise limits.row_too_long(line)
        if rest:
            raise unclosed_quote(line)
        self._notices += [skipped_note(note, "line") for note in self._notes[:5]]
        if self._empty_rows:
            self._notices.append(f"Skipped {counted(self._empty_rows, 'empty row')}.")
        yield self._table(self._frame([]), np.zeros(0, np.int64))

    def _say_once(self, notice: str, line: int) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self._notices.append(Caution(notice.format(line)))

    def _parse(self, text: bytes, line: int) -> tuple[pl.DataFrame, Ints, bytes]:
        """The complete records of ``text`` and their lines; and an unfinished last record."""
        shape = None if self._notes else regular_shape(text, self._separator)
        if shape is not None and len(shape.ends):
            end = int(shape.ends[-1])
            frame = self._parse_regular(text[:end], shape)
            if frame is not None:
                return frame, shape.lines + line, text[end:]
        reader = Records(text, line, self._separator)
        records = [record for record in reader if self._is_row(record)]
        lines = np.array([record.line for record in records], dtype=np.int64)
        return self._frame(records), lines, reader.rest

    def _parse_regular(self, text: bytes, shape: Shape) -> pl.DataFrame | None:
        """Parsed by polars; or None, if a row needs a closer look."""
        sizes = np.diff(shape.ends, prepend=0)
        frame = self._read_csv(text) if sizes.max() <= limits.CELL_CHARACTERS else None
        if frame is None or frame.height != len(sizes):
            return None
        # polars pads a short row, and then its last cell is null.
        if frame[:, -1].has_nulls():
            widths = shape.widths(text, self._separator)
            if ((widths < self._last_named) & (sizes > widths)).any():
                return None
        padded = _may_be_padded(text, self._separator)
        return frame.with_columns(_trimmed(pl.col(pl.String))) if padded else frame

    def _read_csv(self, text: bytes) -> pl.DataFrame | None:
        fractions = self._compactor.fractions
        schema = {
            str(at): pl.Float64() if name in fractions else pl.String()
            for at, name in enumerate(self._names)
        }
        # A header of our own keeps polars from judging the width, or the format, by the first row.
        header = self._separator.join(f'"{name}"' for name in schema).encode() + b"\n"
        try:
            return pl.read_csv(
                header + text, separator=self._separator, schema=schema, infer_schema_length=0
            )
        except pl.exceptions.PolarsError:
            if not fractions:
                return None
        fractions.clear()
        return self._read_csv(text)

    def _is_row(self, record: Record) -> bool:
        """Whether ``record`` is data. A row that does not fit the columns is an error."""
        if not record.filled:
            self._empty_rows += not self._notes
            return False
        width = len(self._names)
        fits = len(record.cells) >= self._last_named and not any(record.cells[width:])
        if not fits and is_note(record, width):
            self._notes += [record][: len(self._notes) < 100]
            return False
        if self._notes or not fits:
            raise self._misfit(self._notes[0] if self._notes else record)
        return True

    def _misfit(self, record: Record) -> InputError:
        width = len(self._names)
        cause = (
            f"A cell that contains {self._separator!r} must be in quotes."
            if len(record.cells) > width
            else "The row may be cut short, or broken over two lines."
        )
        return InputError(
            f"Line {record.line:,} has {counted(len(record.cells), 'cell')}, but there are "
            f"{counted(width, 'column')}. {cause} If the file is sound, check --separator and "
            "--header."
        )

    def _frame(self, records: list[Record]) -> pl.DataFrame:
        width = len(self._names)
        rows = [record.cells + [""] * (width - len(record.cells)) for record in records]
        columns = {str(at): [row[at] or None for row in rows] for at in range(width)}
        return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))

    def _table(self, frame: pl.DataFrame, lines: Ints) -> Table:
        if all(frame.null_count().row(0)):
            filled = frame.select(pl.any_horizontal(pl.all().is_not_null()))[:, 0]
            self._empty_rows += frame.height - int(filled.sum())
            frame, lines = frame.filter(filled), lines[filled.to_numpy()]
        frame.columns = self._names
        if repeats := repeated_headers(frame, self._named):
            self._say_once(
                "Rows that repeat the column names are skipped; the first is on line {:,}.",
                int(lines[repeats[0]]),
            )
            kept = np.delete(np.arange(frame.height), repeats)
            frame, lines = frame[kept], lines[kept]
        notices, self._notices = tuple(self._notices), []
        usual = "." if self._separator == "," else None
        compact = self._compactor.compacted(frame)
        return Table(compact, notices=notices, lines=lines, unit="line", usual_decimal=usual)


def _may_be_padded(text: bytes, separator: str) -> bool:
    """Looking for a few bytes is far quicker than trimming every cell."""
    marks = (c.encode() for c in PADDING + '"' if c.isascii() and c not in (separator, "\n"))
    return not text.isascii() or any(mark in text for mark in marks)


def _trimmed(text: pl.Expr) -> pl.Expr:
    trimmed = text.str.strip_chars(PADDING)
    return pl.when(trimmed != "").then(trimmed)
