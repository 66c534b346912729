"""Read a file of any supported format, whole or in batches."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.cells import as_text, first_row
from polytomy.io.decoding import Lines
from polytomy.io.delimited import read_delimited
from polytomy.io.json_lines import read_json_lines
from polytomy.io.layout import without_totals
from polytomy.io.libsvm import read_libsvm
from polytomy.io.npz import read_npz
from polytomy.io.options import ReadOptions
from polytomy.io.parquet import read_parquet
from polytomy.io.source import Location, Source, format_of, name_of, opened
from polytomy.io.table import Table
from polytomy.io.xlsx import read_xlsx
from polytomy.progress import Progress, no_progress

BATCH_BYTES = 8 * 2**20
_BYTES_PER_CELL = 4


def read(
    source: Location,
    options: ReadOptions | None = None,
    *,
    as_written: Collection[str] | None = None,
    progress: Progress = no_progress,
) -> Table:
    """All of a file.

    The cells of a text file stay text. If ``as_written`` names the columns whose spelling matters,
    others that hold plain numbers are parsed at once, which saves time and memory.
    """
    reader = _Reader(options or ReadOptions(), as_written, BATCH_BYTES, progress, whole=True)
    table = joined(list(reader.batches(source)))
    return table.without([name for name in reader.unnamed if not table.frame[name].count()])


def read_batches(
    source: Location,
    options: ReadOptions | None = None,
    *,
    as_written: Collection[str] | None = None,
    progress: Progress = no_progress,
    batch_bytes: int = BATCH_BYTES,
) -> Iterator[Table]:
    """A file's rows in order, in one batch or more, each from about ``batch_bytes`` of text.

    ``as_written`` is as for ``read``. Memory is bounded, except for xlsx and npz.
    """
    reader = _Reader(options or ReadOptions(), as_written, batch_bytes, progress, whole=False)
    return reader.batches(source)


class _Reader:
    def __init__(
        self,
        options: ReadOptions,
        as_written: Collection[str] | None,
        batch_bytes: int,
        progress: Progress,
        *,
        whole: bool,
    ) -> None:
        self._options, self._as_written, self._progress = options, as_written, progress
        self._batch_bytes = batch_bytes
        self._batch_cells = None if whole else batch_bytes // _BYTES_PER_CELL
        self.unnamed: list[str] = []

    def batches(self, location: Location) -> Iterator[Table]:
        name, table = name_of(location), None
        try:
            with opened(location) as source:
                for table in self._tables(source):
                    _check_cell_sizes(table)
                    yield replace(table, name=name, options=self._options)
            if table is None:
                raise InputError("The file is empty.")
        except InputError as error:
            raise InputError(f"{name}: {error}") from error.__cause__

    def _tables(self, source: Source) -> Iterator[Table]:
        format_name = self._options.format or format_of(source)
        if format_name in ("csv", "jsonl", "libsvm"):
            for table in self._text_tables(source, format_name):
                self._progress(source.share_read)
                yield table
            return
        with source.seekable() as file:
            if format_name == "parquet":
                yield from read_parquet(file, self._batch_cells, self._progress)
            elif format_name == "npz":
                yield from self._cut(read_npz(file, self._as_written or ()))
            else:
                table, self.unnamed = read_xlsx(file, self._options)
                yield from self._cut(next(without_totals(iter([table]))))

    def _text_tables(self, source: Source, format_name: str) -> Iterator[Table]:
        lines = Lines(source, self._options.encoding, self._batch_bytes)
        if format_name == "jsonl":
            return read_json_lines(lines)
        if format_name == "libsvm":
            return read_libsvm(lines, self._options.index_base)
        tables, self.unnamed = read_delimited(lines, self._options, self._as_written)
        return tables

    def _cut(self, table: Table) -> Iterator[Table]:
        if self._batch_cells is None or not table.n_rows:
            yield table
            return
        step = max(1, self._batch_cells // max(100, table.frame.width))
        for start in range(0, table.n_rows, step):
            batch = table.take(np.arange(start, min(start + step, table.n_rows)))
            self._progress(start / table.n_rows)
            yield replace(batch, notices=()) if start else batch


def _check_cell_sizes(table: Table) -> None:
    for column in table.frame.select(pl.col(pl.String).str.len_bytes().max()):
        if (column[0] or 0) > limits.CELL_CHARACTERS:
            long = table.frame[column.name].str.len_chars() > limits.CELL_CHARACTERS
            if long.any():
                raise limits.cell_too_long(table.place(first_row(long)))


def joined(tables: list[Table]) -> Table:
    """Batches that were read from a file, as one table."""
    if len(tables) == 1:
        return tables[0]
    notices = tuple(notice for table in tables for notice in table.notices)
    lines = np.concatenate([table.lines for table in tables if table.lines is not None])
    columns = [_joined_column(name, tables) for name in tables[-1].columns]
    return replace(tables[0], frame=pl.DataFrame(columns), notices=notices, lines=lines)


def _joined_column(name: str, tables: list[Table]) -> pl.Series:
    # A key of JSON Lines may first occur in a later batch.
    blank = pl.Series(name, dtype=pl.String)
    found = [(table.frame.get_column(name, default=None), table.n_rows) for table in tables]
    pieces = [blank.clear(rows) if piece is None else piece for piece, rows in found]
    dtypes = {piece.dtype for piece in pieces if piece.count()}
    if pl.String in dtypes:
        return pl.concat([p if p.dtype == pl.String else as_text(p) for p in pieces])
    dtype = pl.Float64() if len(dtypes) > 1 else next(iter(dtypes), pieces[0].dtype)
    return pl.concat([piece.cast(dtype) for piece in pieces])
