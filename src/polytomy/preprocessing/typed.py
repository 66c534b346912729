"""A table with each column in its own type: numbers, dates, booleans or text."""

from collections.abc import Sequence

import polars as pl

from polytomy.io.cells import as_text, nulled
from polytomy.io.names import find_columns
from polytomy.io.table import Table
from polytomy.preprocessing import drift as kinds
from polytomy.preprocessing.dates import DAY, Dates
from polytomy.preprocessing.drift import Surprises
from polytomy.preprocessing.guessing import kind_of
from polytomy.preprocessing.numerals import Numerals, common_mark
from polytomy.preprocessing.spellings import composed, missing_levels


def typed(table: Table, categorical: Sequence[str] = ()) -> tuple[pl.DataFrame, list[str]]:
    """``table`` with each column in its own type, and notices of cells that did not fit it."""
    missing, found = table.options.missing, Surprises()
    kept = set(find_columns(categorical, table.columns))
    kind = {c.name: "kept" if c.name in kept else kind_of(c, missing) for c in table.frame}
    numerals = {c.name: Numerals(c, missing) for c in table.frame if kind[c.name] == "number"}
    mark = common_mark(numerals, {})

    def convert(column: pl.Series) -> pl.Series:
        if column.name in numerals:
            return _numbers(table, column, numerals.pop(column.name), mark, found)
        if column.dtype != pl.String and column.name not in kept:
            return column
        if kind[column.name] == "date":
            return _dates(table, Dates(column, missing), found)
        return _words(column, missing, truth=kind[column.name] == "truth")

    columns = [convert(column).alias(column.name) for column in table.frame]
    return pl.DataFrame(columns), found.notices()


def _numbers(
    table: Table, column: pl.Series, numerals: Numerals, mark: str | None, found: Surprises
) -> pl.Series:
    spelling = numerals.spelling(table, mark, None)
    values = numerals.values(spelling.decimal, spelling.unit)
    found.add(
        table, numerals.cells, values.is_null() & numerals.cells.is_not_null(), kinds.NOT_NUMBERS
    )
    if column.dtype != pl.String:
        return nulled(column, values.is_null())
    fractional = numerals.cells.str.contains(f"[eE%{spelling.decimal or '.'}]").any()
    return values if fractional or (values.abs() > 2**53).any() else values.cast(pl.Int64)


def _dates(table: Table, dates: Dates, found: Surprises) -> pl.Series:
    values = dates.values(dates.order(table, None), numbers=True)
    found.add(table, dates.cells, values.is_null() & dates.cells.is_not_null(), kinds.NOT_DATES)
    instants = values.cast(pl.Datetime("us"))
    return instants if (values % DAY != 0).any() else instants.dt.date()


def _words(column: pl.Series, missing: Sequence[str] | None, *, truth: bool) -> pl.Series:
    text = composed(as_text(column))
    levels = text.drop_nulls().unique().to_list()
    # With no other value to judge by, a model must be left to decide whether NA is a code.
    absent = set() if levels == ["NA"] and missing is None else missing_levels(levels, missing)
    text = nulled(text, text.is_in(list(absent))) if absent else text
    # Yes and no stay words: they may be labels.
    if truth and text.str.to_lowercase().is_in(["true", "false"]).all():
        return text.str.to_lowercase() == "true"
    return text
