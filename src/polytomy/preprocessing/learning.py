"""Learn an encoding: kinds from the first batch of rows, statistics from all of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import InputError, on_command_line, option
from polytomy.io.cells import as_text
from polytomy.io.names import counted, find_columns, listing, quote
from polytomy.io.table import Table
from polytomy.preprocessing import guessing, vectors
from polytomy.preprocessing.category_column import CategoryLearner
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column import Batch, Column, Learner, LeftOut
from polytomy.preprocessing.date_column import DateLearner
from polytomy.preprocessing.dates import are_compact_dates
from polytomy.preprocessing.encoding import Encoding
from polytomy.preprocessing.matrix_column import MatrixLearner
from polytomy.preprocessing.number_column import NumberColumn, NumberLearner, warn_of_commas
from polytomy.preprocessing.numerals import Numerals, Spelling, common_mark
from polytomy.preprocessing.reference import histograms_of, sampled
from polytomy.preprocessing.text_column import TextLearner
from polytomy.preprocessing.vector_column import VectorLearner

_ID = "an ID: different in nearly every row"
_LEAST_DIMENSIONS = 16
# A dimension whose spread is this share of the others' holds only the noise of rounding.
_DEAD = 1e-5


@dataclass(frozen=True)
class Overrides:
    """The user's word on columns, in place of the guesses.

    ``features`` lists the only columns to use, besides ``categorical`` and ``text``. A column that
    is named in any of the three is never left out as an ID. ``splines`` and ``char_ngrams`` add
    features to every column of numbers, and of text.
    """

    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    features: Sequence[str] | None = None
    splines: bool = False
    char_ngrams: bool = False

    def roles(self, columns: list[str]) -> dict[str, str]:
        """For each column that is spoken of: drop, categorical, text, features or unlisted."""
        roles: dict[str, str] = {}
        for role in ("features", "categorical", "text", "drop"):
            for name in find_columns(list(getattr(self, role) or ()), columns):
                if roles.get(name, role) not in (role, "features"):
                    raise InputError(
                        f"Column {quote(name)} is in both {option(roles[name])} and "
                        f"{option(role)}. Choose one."
                    )
                roles[name] = role
        return roles if self.features is None else dict.fromkeys(columns, "unlisted") | roles


def learn_encoding(
    table: Table,
    overrides: Overrides | None = None,
    weights: Floats | None = None,
    log: CellWarnings | None = None,
) -> Encoding:
    """The encoding of a table that holds neither the target nor the weights.

    Cells that are dropped or guessed at are added to ``log``.
    """
    return learn_from_batches([(table, weights)], overrides, log=log)


def learn_from_batches(
    batches: Iterable[tuple[Table, Floats | None]],
    overrides: Overrides | None = None,
    drawn: Table | None = None,
    log: CellWarnings | None = None,
) -> Encoding:
    """The same in one pass and bounded memory.

    Each column's kind is judged from ``drawn``, a sample of all the rows that is not counted in
    the statistics; or else from the first batch.
    """
    log, overrides = log or CellWarnings(), overrides or Overrides()
    plan: dict[str, Learner | LeftOut] = {}
    missing, rows = None, 0
    for given, given_weights in batches:
        table, weights = _rows_with_weight(given, given_weights)
        if not table.n_rows:
            continue
        if not rows:
            sample, missing = drawn or table, table.options.missing
            roles = overrides.roles(sample.columns)
            if matrix := vectors.is_one_block(sample, roles):
                sample = vectors.gathered(sample, vectors.MATRIX)
            plan = _plan(Batch(sample, missing, log), table, roles, overrides, matrix=matrix)
        if matrix:
            table = vectors.gathered(table, vectors.MATRIX) if drawn or rows else sample
        rows += table.n_rows
        batch = Batch(table, missing, log, weights)
        for name, learner in plan.items():
            if not isinstance(learner, LeftOut):
                learner.add(table.frame[name], batch)
    if not rows:
        raise InputError("There are no rows to learn from.")
    finished = [c if isinstance(c, LeftOut) else c.finish(name, log) for name, c in plan.items()]
    columns = _without_dead_dimensions(finished, roles, log)
    used = [column for column in columns if not isinstance(column, LeftOut)]
    if not used:
        raise InputError(_nothing_usable(columns, rows))
    return _completed(Encoding(columns, _better_sparse(used), missing), sample, overrides, log)


def _completed(
    encoding: Encoding, training: Table, overrides: Overrides, log: CellWarnings
) -> Encoding:
    """With what a sample of the rows gives: the histograms for drift, and any splines."""
    used = encoding.used
    read = encoding.read_cells(sampled(training, sum(column.n_stored for column in used)))
    reference = tuple(histograms_of(c, *both) for c, both in zip(used, read, strict=True))
    splined = {
        column.name: column.with_spline(values)
        for column, (_, values) in zip(used, read, strict=True)
        if overrides.splines and isinstance(column, NumberColumn)
    }
    columns = tuple(splined.get(column.name, column) for column in encoding.columns)
    for name, kind, has in (
        ("splines", "numbers with three values or more", "spline"),
        ("char_ngrams", "text", "char_terms"),
    ):
        if getattr(overrides, name) and not any(getattr(c, has, None) for c in columns):
            log.note(f"{option(name, True)} has no effect: no column holds {kind}.")
    return Encoding(columns, encoding.sparse, encoding.missing, reference)


def _rows_with_weight(table: Table, weights: Floats | None) -> tuple[Table, Floats | None]:
    if weights is None or weights.all():
        return table, weights
    return table.take(weights > 0), weights[weights > 0]


def _nothing_usable(columns: Sequence[Column | LeftOut], rows: int) -> str:
    if not columns:
        return f"There is no column to learn from besides the target. Check {option('separator')}."
    reasons = "; ".join(f"{quote(column.name)} ({column.note})" for column in columns[:8])
    return (
        f"With {counted(rows, 'sample')}, every column is left out: {reasons}. "
        f"To use one all the same, name it in {option('features')}, {option('categorical')} or "
        f"{option('text')}."
    )


def _better_sparse(columns: list[Column]) -> bool:
    width, stored = sum(c.n_features for c in columns), sum(c.n_stored for c in columns)
    return any(column.always_sparse for column in columns) or width > max(200, 8 * stored)


def _without_dead_dimensions(
    columns: list[Column | LeftOut], roles: dict[str, str], log: CellWarnings
) -> tuple[Column | LeftOut, ...]:
    """In an embedding that is spread over columns, standardising would make a feature of noise."""
    numbers = [c for c in columns if isinstance(c, NumberColumn) and c.low < c.high]
    if len(numbers) < _LEAST_DIMENSIONS:
        return tuple(columns)
    low, usual, high = np.quantile([column.scale for column in numbers], [0.2, 0.5, 0.9])
    dead = {c.name: c.scale for c in numbers if c.scale < _DEAD * usual and c.name not in roles}
    if not dead or high > 5 * low:
        return tuple(columns)
    first, *others = dead
    log.say(
        first,
        f"is left out{f', with {listing(others, 3)}' * bool(others)}: its spread is "
        f"{dead[first]:.1g} beside {usual:.1g} in the rest, like an embedding's dead dimension. "
        f"Confirm it with {option('drop', [first])}, or list it in {option('features')}.",
    )
    return tuple(LeftOut(c.name, "nearly constant") if c.name in dead else c for c in columns)


def _plan(
    batch: Batch, first: Table, roles: dict[str, str], overrides: Overrides, *, matrix: bool
) -> dict[str, Learner | LeftOut]:
    """For each column of the sample in ``batch``, its learner or the reason that it has none."""
    table, missing = batch.table, batch.missing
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
    new_text = partial(TextLearner, characters=overrides.char_ngrams)

    def are_ids(name: str, values: pl.Series, spelling: Spelling) -> bool:
        if guessing.is_number_id(values, name):
            return True
        if first is table or values.n_unique() < len(values):
            return False
        # Row numbers show only in rows that follow one another.
        run = Numerals(first.frame[name], missing).values(spelling.decimal, spelling.unit)
        return guessing.is_number_id(run.drop_nulls(), name)

    def of_numbers(name: str) -> Learner | LeftOut:
        cells = numerals.pop(name)
        spelling = cells.spelling(table, mark, None)
        warn_of_commas(cells, mark, batch)
        values = cells.values(spelling.decimal, spelling.unit)
        values = values.drop_nulls() if values.has_nulls() else values
        if table.named and are_compact_dates(values):
            return DateLearner()
        if name not in roles and table.named and are_ids(name, values, spelling):
            return _identifier(cells.cells, batch.log)
        return NumberLearner(spelling, truth=kinds[name] == "truth")

    def learner(column: pl.Series) -> Learner | LeftOut:
        name = column.name
        if name not in roles and guessing.is_frame_index(column, table.columns):
            return _frame_index(column, batch.log)
        match kinds.get(name) or roles[name]:
            case "number" | "truth":
                return of_numbers(name)
            case "words":
                return _of_words(column, batch, new_text, may_be_id=name not in roles)
            case "categorical":
                return CategoryLearner(missing, requested=True)
            case "text":
                return new_text()
            case "date":
                return DateLearner()
            case "vector":
                return VectorLearner(vectors.usual_width(column, missing), matrix=matrix)
            case "sparse":
                return MatrixLearner()
            case "other":
                reason = "its cells are lists, records or bytes"
                batch.warn(
                    column,
                    column.is_not_null(),
                    "lists, records or bytes that are not vectors, and is left out",
                    f"Confirm it with {option('drop', [name])}, or use {option('text', [name])}.",
                )
            case role:
                reason = "dropped on request" if role == "drop" else "not among the features"
        return LeftOut(name, reason)

    return {column.name: learner(column) for column in table.frame}


def _of_words(
    column: pl.Series, batch: Batch, new_text: Callable[[], Learner], *, may_be_id: bool
) -> Learner | LeftOut:
    if may_be_id and guessing.is_split(column):
        return _split_marker(column, batch.log)
    if column.dtype == pl.String:
        cells = guessing.present(column, batch.missing)
        if guessing.is_text(cells):
            return new_text()
        if may_be_id and guessing.is_text_id(cells):
            return _identifier(cells, batch.log)
    return CategoryLearner(batch.missing, requested=False)


def _split_marker(column: pl.Series, log: CellWarnings) -> LeftOut:
    name, words = column.name, sorted(as_text(column.drop_nulls().unique()).drop_nulls())
    remedy = f"Give {option('holdout', name)}" if on_command_line() else "Filter the rows by it"
    log.say(
        name,
        f"marks rows as {listing(words)}, but all of them are trained on. {remedy} to keep them "
        f"apart, or confirm it with {option('drop', [name])}.",
    )
    return LeftOut(name, "it marks training and test rows; all of them are used")


def _frame_index(column: pl.Series, log: CellWarnings) -> LeftOut:
    """With a warning, unless the column's name says what it is."""
    if column.name == "column_1":
        log.say(
            column.name,
            f"is left out as a data frame's index: it has no name, and holds whole numbers such as "
            f"{listing(as_text(column.head(2)).to_list())}. Confirm it with "
            f"{option('drop', [column.name])}, or list it in {option('features')}.",
        )
    return LeftOut(column.name, "a data frame's index")


def _identifier(cells: pl.Series, log: CellWarnings) -> LeftOut:
    """With a warning, unless the column's name says what it is."""
    if not guessing.named_like_id(cells.name):
        log.say(
            cells.name,
            f"is left out as an ID: it differs in nearly every row, as in "
            f"{listing(as_text(cells.drop_nulls().head(2)).to_list())}. Confirm it with "
            f"{option('drop', [cells.name])}, or list it in {option('features')}.",
        )
    return LeftOut(cells.name, _ID)
