"""A learned encoding: frozen, storable, and all that is needed to turn new rows into numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polytomy.arrays import Features, Floats
from polytomy.io.names import find_columns
from polytomy.io.table import Table
from polytomy.preprocessing.categories import CategoryColumn
from polytomy.preprocessing.dates import Dates
from polytomy.preprocessing.drift import Surprises
from polytomy.preprocessing.matrix_column import MatrixColumn
from polytomy.preprocessing.numerals import Numerals, common_mark
from polytomy.preprocessing.scalars import DateColumn, NumberColumn
from polytomy.preprocessing.text import TextColumn
from polytomy.threads import spans, thread_count, thread_map

Column: TypeAlias = NumberColumn | DateColumn | CategoryColumn | TextColumn | MatrixColumn

_KINDS = {
    NumberColumn: "number",
    DateColumn: "date",
    CategoryColumn: "category",
    TextColumn: "text",
    MatrixColumn: "sparse",
}
# Columns are written into a block that stays in the cache, and the block is then transposed.
_BLOCK_CELLS = 2**19
_LEAST_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class LeftOut:
    """A column of the training table that the model does not use, and why."""

    name: str
    note: str


class ColumnSummary(NamedTuple):
    """What became of one column."""

    column: str
    kind: str
    features: int
    note: str


@dataclass(frozen=True, eq=False)
class Encoding:
    """How each column of a table becomes features.

    Attributes
    ----------
    columns : tuple
        Every column of the training table, in order. Their features follow in that order.
    sparse : bool
        Whether ``transform`` gives a CSR matrix.
    missing : tuple of str or None
        The user's own spellings of a missing value.
    """

    columns: tuple[Column | LeftOut, ...]
    sparse: bool
    missing: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not all(
            isinstance(c, Column | LeftOut) and isinstance(c.name, str) for c in self.columns
        ):
            raise TypeError("The encoding holds something that is not a column.")
        if not self.used or len(set(self.needed)) < len(self.used):
            raise ValueError("The encoding has no columns, or has one twice.")
        if not self.sparse and any(isinstance(c, TextColumn | MatrixColumn) for c in self.used):
            raise ValueError("An encoding of text or of a sparse matrix must be sparse.")
        if not all(isinstance(spelling, str) for spelling in self.missing or ()):
            raise TypeError("The spellings of a missing value must be text.")

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if not isinstance(column, LeftOut))

    @property
    def spelled(self) -> tuple[str, ...]:
        """The columns whose cells must be read as they are written, and not as numbers."""
        return tuple(column.name for column in self.used if not isinstance(column, NumberColumn))

    @property
    def needed(self) -> tuple[str, ...]:
        """The names of the columns that new rows must have."""
        return tuple(column.name for column in self.used)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for column in self.used for name in column.feature_names)

    @cached_property
    def n_features(self) -> int:
        return sum(map(width, self.used))

    def renamed(self, names: Sequence[str]) -> "Encoding":
        """This encoding with other names for all of its columns."""
        pairs = zip(self.columns, names, strict=True)
        return replace(self, columns=tuple(replace(column, name=name) for column, name in pairs))

    def summary(self) -> list[ColumnSummary]:
        """What became of each column of the training table."""
        return [
            ColumnSummary(column.name, "left out", 0, column.note)
            if isinstance(column, LeftOut)
            else ColumnSummary(column.name, _KINDS[type(column)], width(column), column.note)
            for column in self.columns
        ]

    def transform(self, table: Table, surprises: Surprises | None = None) -> Features:
        """The features of ``table``'s rows, as float64: an array, or a CSR matrix if ``sparse``.

        Whatever training did not prepare the model for is added to ``surprises``.
        """
        values = self.read(table, surprises)
        if not self.sparse:
            return _dense(self.used, values, table.n_rows)
        return _sparse(self.used, values, table.n_rows)

    def read(self, table: Table, surprises: Surprises | None = None) -> list[Any]:
        """For each used column its numbers, days or codes; or its CSR matrix."""
        found = Surprises() if surprises is None else surprises
        names = find_columns(self.needed, table.columns)
        cells = {own: table.frame[name] for own, name in zip(self.needed, names, strict=True)}
        missing = (*(self.missing or ()), *(table.options.missing or ()))
        numbers = [column for column in self.used if isinstance(column, NumberColumn)]
        numerals = {c.name: Numerals(cells[c.name], missing, truth=c.binary) for c in numbers}
        mark = common_mark(numerals, {column.name: column.spelling for column in numbers})

        def read_one(column: Column) -> Any:
            if isinstance(column, NumberColumn):
                return column.read(table, numerals.pop(column.name), mark, found)
            if isinstance(column, DateColumn):
                return column.read(table, Dates(cells[column.name], missing), found)
            if isinstance(column, CategoryColumn):
                return column.read(table, cells[column.name], missing, found)
            if isinstance(column, TextColumn):
                return column.sparse(cells[column.name])
            return column.sparse(table, cells[column.name], found)

        return [read_one(column) for column in self.used]


def width(column: Column) -> int:
    """How many features ``column`` gives."""
    if isinstance(column, TextColumn):
        return len(column.terms)
    return column.width if isinstance(column, MatrixColumn) else len(column.feature_names)


def _dense(columns: tuple[Any, ...], values: list[Any], n_rows: int) -> Floats:
    ends = np.cumsum([0, *map(width, columns)]).tolist()
    X = np.empty((n_rows, ends[-1]))
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // max(1, ends[-1]))

    def fill(span: tuple[int, int]) -> None:
        first, last = span
        buffer = np.empty((min(step, last - first), ends[-1]), order="F")
        for start in range(first, last, step):
            block = buffer[: last - start]
            rows = slice(start, start + len(block))
            for index, column in enumerate(columns):
                column.fill(values[index][rows], block[:, ends[index] : ends[index + 1]])
            X[rows] = block

    threads = thread_count(None)
    thread_map(fill, spans(n_rows, threads, X.size), threads)
    return X


def _sparse(columns: tuple[Column, ...], values: list[Any], n_rows: int) -> Any:
    from scipy.sparse import csr_array, hstack

    def block(column: Column, read: Any) -> Any:
        if isinstance(column, NumberColumn | DateColumn):
            return csr_array(_dense((column,), [read], n_rows))
        return column.sparse(read) if isinstance(column, CategoryColumn) else read

    blocks = [block(column, read) for column, read in zip(columns, values, strict=True)]
    X = blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr")
    if X.nnz < 2**31:  # some of scikit-learn's estimators take no other
        X.indices, X.indptr = (a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))
    return X
