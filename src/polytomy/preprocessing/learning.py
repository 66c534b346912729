"""Learn an encoding: kinds from the first batch of rows, statistics from all of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import InputError
from polytomy.io.names import counted, find_columns, quote
from polytomy.io.table import Table
from polytomy.preprocessing import guessing
from polytomy.preprocessing.categories import (
    MOST_LEVELS,
    MOST_LEVELS_ON_REQUEST,
    CategoryColumn,
)
from polytomy.preprocessing.dates import are_compact_dates
from polytomy.preprocessing.encoding import Column, Encoding, LeftOut, width
from polytomy.preprocessing.learners import Days, Indices, Learner, Levels, Numbers, Skip, Terms
from polytomy.preprocessing.matrix_column import MatrixColumn
from polytomy.preprocessing.numerals import Numerals, Spelling, common_mark
from polytomy.preprocessing.text import TextColumn

_ID = "an ID: different in nearly every row"


@dataclass(frozen=True)
class Overrides:
    """The user's word on columns, in place of the guesses.

    ``features`` lists the only columns to use, besides ``categorical`` and ``text``. A column that
    is named in any of the three is never left out as an ID.
    """

    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    features: Sequence[str] | None = None

    def roles(self, columns: list[str]) -> dict[str, str]:
        """For each column that is spoken of: drop, categorical, text, features or unlisted."""
        roles: dict[str, str] = {}
        for role in ("features", "categorical", "text", "drop"):
            for name in find_columns(list(getattr(self, role) or ()), columns):
                if roles.get(name, role) not in (role, "features"):
                    raise InputError(
                        f"Column {quote(name)} is in both --{roles[name]} and --{role}. Choose one."
                    )
                roles[name] = role
        return roles if self.features is None else dict.fromkeys(columns, "unlisted") | roles


def learn_encoding(
    table: Table, overrides: Overrides | None = None, weights: Floats | None = None
) -> Encoding:
    """The encoding of a table that holds neither the target nor the weights."""
    return learn_from_batches([(table, weights)], overrides)


def learn_from_batches(
    batches: Iterable[tuple[Table, Floats | None]],
    overrides: Overrides | None = None,
    typical: Table | None = None,
) -> Encoding:
    """The same in one pass and bounded memory.

    Each column's kind is judged from ``typical``, a sample of all the rows that is not counted in
    the statistics; or else from the first batch.
    """
    learners: dict[str, Learner] = {}
    missing, rows = None, 0
    for batch, batch_weights in batches:
        table, weights = _weighty_rows(batch, batch_weights)
        if not table.n_rows:
            continue
        if not rows:
            learners = _learners(typical or table, table, overrides or Overrides())
            missing = table.options.missing
        rows += table.n_rows
        for name, learner in learners.items():
            learner.add(table, table.frame[name], weights)
    if not rows:
        raise InputError("There are no rows to learn from.")
    columns = tuple(learner.finish(name) for name, learner in learners.items())
    used = [column for column in columns if not isinstance(column, LeftOut)]
    if not used:
        raise InputError(_nothing_usable(columns, rows))
    return Encoding(columns, _better_sparse(used), missing)


def _weighty_rows(table: Table, weights: Floats | None) -> tuple[Table, Floats | None]:
    if weights is None or weights.all():
        return table, weights
    return table.take(weights > 0), weights[weights > 0]


def _nothing_usable(columns: Sequence[Column | LeftOut], rows: int) -> str:
    if not columns:
        return "There is no column to learn from besides the target. Check --separator."
    reasons = "; ".join(f"{quote(column.name)} ({column.note})" for column in columns[:8])
    return (
        f"With {counted(rows, 'sample')}, every column is left out: {reasons}. "
        "To use one all the same, name it in --features, --categorical or --text."
    )


def _better_sparse(columns: list[Column]) -> bool:
    if any(isinstance(column, TextColumn | MatrixColumn) for column in columns):
        return True
    stored = sum(1 if isinstance(column, CategoryColumn) else width(column) for column in columns)
    return sum(map(width, columns)) > max(200, 8 * stored)


def _learners(table: Table, first: Table, overrides: Overrides) -> dict[str, Learner]:
    roles = overrides.roles(table.columns)
    missing = table.options.missing
    kinds = {
        column.name: guessing.kind_of(column, missing)
        for column in table.frame
        if roles.get(column.name, "features") == "features"
    }
    numerals = {
        name: Numerals(table.frame[name], missing, truth=kind == "truth")
        for name, kind in kinds.items()
        if kind in ("number", "truth")
    }
    mark = common_mark(numerals, {})

    def are_ids(name: str, values: pl.Series, spelling: Spelling) -> bool:
        if guessing.is_number_id(values, name):
            return True
        if first is table or values.n_unique() < len(values):
            return False
        # Row numbers show only in rows that follow one another.
        run = Numerals(first.frame[name], missing).values(spelling.decimal, spelling.unit)
        return guessing.is_number_id(run.drop_nulls(), name)

    def learner(column: pl.Series) -> Learner:
        name, role = column.name, roles.get(column.name)
        may_be_id = role is None and table.named
        if name in numerals:
            spelling = numerals[name].spelling(table, mark, None)
            values = numerals.pop(name).values(spelling.decimal, spelling.unit)
            values = values.drop_nulls() if values.has_nulls() else values
            if table.named and are_compact_dates(values):
                return Days()
            if may_be_id and are_ids(name, values, spelling):
                return Skip(_ID)
            return Numbers(spelling, truth=kinds[name] == "truth")
        if kinds.get(name) == "words":
            return _words_learner(column, missing, may_be_id=role is None)
        return _plain_learner(kinds.get(name) or roles[name], missing)

    return {column.name: learner(column) for column in table.frame}


def _words_learner(column: pl.Series, missing: Sequence[str] | None, *, may_be_id: bool) -> Learner:
    if column.dtype != pl.String:
        return Levels(missing, MOST_LEVELS)
    cells = guessing.present(column, missing)
    if may_be_id and guessing.is_split(cells):
        return Skip("it marks training and test rows; all of them are used")
    if guessing.is_text(cells):
        return Terms()
    return Skip(_ID) if may_be_id and guessing.is_text_id(cells) else Levels(missing, MOST_LEVELS)


def _plain_learner(kind_or_role: str, missing: Sequence[str] | None) -> Learner:
    match kind_or_role:
        case "categorical":
            return Levels(missing, MOST_LEVELS_ON_REQUEST)
        case "text":
            return Terms()
        case "date":
            return Days()
        case "sparse":
            return Indices()
        case "other":
            return Skip("its cells are lists, records or bytes")
    return Skip("dropped on request" if kind_or_role == "drop" else "not among the features")
