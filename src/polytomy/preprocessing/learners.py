"""For each kind of column, what gathers its statistics over batches of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.io.cells import first_row
from polytomy.io.names import listing, quote
from polytomy.io.table import Table
from polytomy.preprocessing.categories import (
    CategoryColumn,
    LevelCounts,
)
from polytomy.preprocessing.dates import DAY, Dates
from polytomy.preprocessing.encoding import Column, LeftOut
from polytomy.preprocessing.matrix_column import IndexRange, MatrixColumn
from polytomy.preprocessing.numerals import Numerals, Spelling
from polytomy.preprocessing.scalars import DATE_PARTS, DateColumn, Moments, NumberColumn, date_part
from polytomy.preprocessing.text import TermCounts, TextColumn


class Learner(Protocol):
    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None: ...

    def finish(self, name: str) -> Column | LeftOut: ...


@dataclass
class Skip:
    reason: str

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        pass

    def finish(self, name: str) -> LeftOut:
        return LeftOut(name, self.reason)


class _Slips:
    """Cells that are not blank, yet could not be read."""

    def __init__(self) -> None:
        self._count, self._first = 0, ""

    def add(self, table: Table, cells: pl.Series, values: pl.Series) -> None:
        if count := values.null_count() - cells.null_count():
            row = first_row(values.is_null() & cells.is_not_null())
            self._first = self._first or f"{quote(cells[row])} on {table.place(row)}"
            self._count += count

    def notes(self, missing: int) -> list[str]:
        slips = f" ({self._count:,} unreadable, such as {self._first})" if self._count else ""
        return [f"{missing:,} missing{slips}"] if missing else []


def _unvarying(name: str, moments: Moments) -> LeftOut | None:
    if not moments.weight:
        return LeftOut(name, "empty")
    return None if moments.varies or moments.missing else LeftOut(name, "constant")


class Numbers:
    def __init__(self, spelling: Spelling, *, truth: bool) -> None:
        self._spelling, self._truth = spelling, truth
        self._moments, self._slips = Moments(), _Slips()

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        numerals = Numerals(column, table.options.missing, truth=self._truth)
        known = self._spelling
        seen = numerals.spelling(table, known.decimal, known)
        self._spelling = replace(seen, grouped=seen.grouped or known.grouped)
        values = numerals.values(seen.decimal, seen.unit)
        self._slips.add(table, numerals.cells, values)
        self._moments.add(values.to_numpy(), weights)

    def finish(self, name: str) -> NumberColumn | LeftOut:
        moments, spelling = self._moments, self._spelling
        notes = ["yes or no"] * self._truth + [f"in {spelling.unit}"] * bool(spelling.unit)
        notes += ["thousands separators"] * spelling.grouped + self._slips.notes(moments.missing)
        return _unvarying(name, moments) or NumberColumn(
            name,
            mean=moments.mean,
            scale=moments.scale,
            low=moments.low,
            high=moments.high,
            flagged=moments.missing > 0,
            spelling=spelling,
            note=", ".join(notes),
        )


class Days:
    def __init__(self) -> None:
        self._order: str | None = None
        self._moments = {part: Moments() for part in DATE_PARTS}
        self._slips = _Slips()

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        dates = Dates(column, table.options.missing)
        self._order = dates.order(table, self._order) or self._order
        values = dates.values(self._order, numbers=True)
        self._slips.add(table, dates.cells, values)
        days = values.to_numpy() / DAY
        for part, moments in self._moments.items():
            moments.add(date_part(days, part), weights)

    def finish(self, name: str) -> DateColumn | LeftOut:
        time = self._moments["time"]
        # A cycle that was not seen whole would only repeat the trend, and extrapolate wildly.
        span = time.high - time.low
        cycles = {"year": span >= 330, "week": span >= 6, "weekend": span >= 6, "day": span >= 0.5}
        parts = {
            part: moments
            for part, moments in self._moments.items()
            if moments.varies and cycles.get(part.split()[0], True)
        }
        notes = [f"read as {self._order}"] * bool(self._order) + self._slips.notes(time.missing)
        return _unvarying(name, time) or DateColumn(
            name,
            order=self._order,
            parts=tuple(parts),
            means=np.array([moments.mean for moments in parts.values()]),
            scales=np.array([moments.scale for moments in parts.values()]),
            flagged=time.missing > 0,
            note=", ".join(notes),
        )


class Levels:
    def __init__(self, missing: Sequence[str] | None, most: int) -> None:
        self._missing, self._most = missing, most
        self._counts = LevelCounts()

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        self._counts.add(column, weights)

    def finish(self, name: str) -> CategoryColumn | LeftOut:
        column = self._counts.column(name, self._missing, self._most)
        if len(column.feature_names) > 1:
            return column
        if column.rare:
            return LeftOut(name, f"every level is rare, such as {listing(column.rare[:2])}")
        return LeftOut(name, "constant" if column.levels else "empty")


class Terms:
    def __init__(self) -> None:
        self._counts = TermCounts()

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        self._counts.add(column)

    def finish(self, name: str) -> TextColumn | LeftOut:
        column = self._counts.column(name)
        return column if column.terms else LeftOut(name, "no word occurs in two rows")


class Indices:
    def __init__(self) -> None:
        self._range = IndexRange()

    def add(self, table: Table, column: pl.Series, weights: Floats | None) -> None:
        self._range.add(table, column)

    def finish(self, name: str) -> MatrixColumn | LeftOut:
        column = self._range.column(name)
        return column if column.width else LeftOut(name, "empty")
