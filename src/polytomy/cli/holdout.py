"""``--holdout``: rows that a column marks as not for training."""

from dataclasses import dataclass

import polars as pl

from polytomy.arrays import Bools
from polytomy.errors import InputError, option
from polytomy.io.cells import as_text
from polytomy.io.names import counted, find_column, fold, listing, quote
from polytomy.io.table import Table
from polytomy.preprocessing.guessing import SPLITS, is_split

_TRAINING = ["train", "training"]


@dataclass
class Holdout:
    """``COLUMN``, whose rows are held out unless they say ``train``; or ``COLUMN=VALUE,...``."""

    given: str
    n_held: int = 0
    n_kept: int = 0

    def training_rows(self, table: Table) -> Table:
        """A batch less the rows that are held out, and less the column that marks them."""
        name, held = self._marked(table)
        return table.take(~held).without([name])

    def held_rows(self, table: Table) -> Table:
        return table.take(self._marked(table)[1])

    def summary(self, *, training: bool = True) -> str:
        """After the last batch, how the rows were divided."""
        if not self.n_held or (training and not self.n_kept):
            raise InputError(
                f"--holdout {self.given} holds out {'every' if self.n_held else 'no'} row. Name a "
                "column in which the rows to fit say 'train', or give COLUMN=VALUE for the others."
            )
        return f"Held out {counted(self.n_held, 'row')} of {self.n_held + self.n_kept:,}."

    def _marked(self, table: Table) -> tuple[str, Bools]:
        is_name = fold(self.given) in map(fold, table.columns)
        name, equals, values = (self.given, "", "") if is_name else self.given.partition("=")
        name = find_column(name, table.columns)
        cells = as_text(table.frame[name]).str.to_lowercase().fill_null("")
        wanted = [value.strip().lower() for value in (values, *values.split(","))]
        held = (cells.is_in(wanted) if equals else ~cells.is_in(_TRAINING)).to_numpy()
        self.n_held += int(held.sum())
        self.n_kept += int((~held).sum())
        return name, held


class SplitWatch:
    """Looks through the batches that are measured for a column that says ``train`` or ``test``."""

    def __init__(self) -> None:
        self._words: dict[str, set[str]] = {}

    def seen(self, table: Table) -> Table:
        for column in table.frame.select(pl.col(pl.String, pl.Categorical, pl.Enum)):
            if column.count() and column.drop_nulls()[0].lower() in SPLITS:
                self._words.setdefault(column.name, set()).update(column.drop_nulls().unique()[:10])
        return table

    def warnings(self, target: str | None) -> list[str]:
        return [
            f"Column {quote(name)} marks rows as {listing(sorted(words))}, but all of them are "
            f"measured. Give {option('holdout', name)} to leave out those for training."
            for name, words in self._words.items()
            if fold(name) != fold(target or "") and is_split(pl.Series(list(words)))
        ]
