"""``--holdout``: rows that are kept from training, by a column that marks them or by a share."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from polytomy.arrays import Bools, Ints
from polytomy.errors import InputError, option
from polytomy.io.cells import as_text
from polytomy.io.names import counted, find_column, fold, listing, quote
from polytomy.io.table import Table
from polytomy.preprocessing.guessing import SPLITS, is_split
from polytomy.preprocessing.target import target_name

_TRAINING = ["train", "training"]
_SHARE = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+))\s*(%?)\s*")


@dataclass
class Holdout:
    """``COLUMN``, whose rows are held out unless they say ``train``; ``COLUMN=VALUE,...``; a share.

    A share is taken from each class of ``target``, or else of the ``groups``. Each batch's
    held-out rows are given to ``keep``.
    """

    given: str
    target: str | None = None
    groups: str | None = None
    seed: int = 0
    keep: Callable[[Table], object] = lambda table: None
    by_share: bool = False
    n_held: int = 0
    n_kept: int = 0
    _strata: dict[str | None, "_Stratum"] = field(default_factory=dict)

    def training_rows(self, table: Table) -> Table:
        """A batch less the rows that are held out, and less any column that marks them."""
        if (share := self._share(table)) is None:
            name, held = self._marked(table)
            table = table.without([name])
        else:
            self.by_share, held = True, self._drawn(table, share)
        self._count(held)
        self.keep(table.take(held))
        return table.take(~held)

    def held_rows(self, table: Table) -> Table:
        if self._share(table) is not None:
            raise InputError(
                "Only fit knows which rows a share held out, and it reports on them: give it "
                f"--holdout {self.given} with --report or --json. Here, name a column."
            )
        self._count(held := self._marked(table)[1])
        return table.take(held)

    def summary(self, *, training: bool = True) -> str:
        """After the last batch, how the rows were divided."""
        if not self.n_held or (training and not self.n_kept):
            remedy = (
                "Name a column in which the rows to fit say 'train', or give COLUMN=VALUE for the "
                "others."
            )
            raise InputError(
                f"--holdout {self.given} holds out {'every' if self.n_held else 'no'} row. "
                + ("There are too few for this share." if self.by_share else remedy)
            )
        return f"Held out {counted(self.n_held, 'row')} of {self.n_held + self.n_kept:,}."

    def _count(self, held: Bools) -> None:
        self.n_held += int(held.sum())
        self.n_kept += int((~held).sum())

    def _names_a_column(self, table: Table) -> bool:
        return fold(self.given) in map(fold, table.columns)

    def _share(self, table: Table) -> float | None:
        if self._names_a_column(table) or not (number := _SHARE.fullmatch(self.given)):
            return None
        if not 0 < (share := float(number[1]) / (100 if number[2] else 1)) < 1:
            raise InputError(
                f"--holdout takes a column, or a share such as 0.2 or 20%; got {self.given}."
            )
        return share

    def _marked(self, table: Table) -> tuple[str, Bools]:
        whole = self._names_a_column(table)
        name, equals, values = (self.given, "", "") if whole else self.given.partition("=")
        name = find_column(name, table.columns)
        cells = as_text(table.frame[name]).str.to_lowercase().fill_null("")
        wanted = [value.strip().lower() for value in (values, *values.split(","))]
        return name, (cells.is_in(wanted) if equals else ~cells.is_in(_TRAINING)).to_numpy()

    def _drawn(self, table: Table, share: float) -> Bools:
        if self.groups is not None:  # only a fit in memory takes groups, so this is all the rows
            groups = table.frame[find_column(self.groups, table.columns)]
            group: Ints = groups.rank("dense").fill_null(0).to_numpy()
            distinct, group = np.unique(group, return_inverse=True)
            places = np.random.default_rng(self.seed).permutation(len(distinct))
            return places[group] < min(max(round(share * len(distinct)), 1), len(distinct) - 1)
        labels = as_text(table.frame[target_name(table, self.target)]).alias("label")
        by_class = labels.to_frame().with_row_index().group_by("label", maintain_order=True).all()
        held = np.zeros(table.n_rows, dtype=bool)
        for label, rows in zip(by_class["label"], by_class["index"], strict=True):
            if label not in self._strata:
                self._strata[label] = _Stratum(share, [self.seed, len(self._strata)])
            held[rows.to_numpy()] = self._strata[label].draw(len(rows))
        return held


class _Stratum:
    """Holds out one row at random from each run of ``1 / share``, however the rows are batched.

    The first row is never held out, so that training sees every class.
    """

    def __init__(self, share: float, seed: list[int]) -> None:
        self._share, self._rng = share, np.random.default_rng(seed)
        self._n_rows = self._n_runs = 0
        self._chosen = np.zeros(0, dtype=np.int64)  # among the rows still to come

    def draw(self, n_rows: int) -> Bools:
        first, self._n_rows = self._n_rows, self._n_rows + n_rows
        runs = np.arange(self._n_runs, int(self._n_rows * self._share) + 2)
        self._n_runs += len(runs)
        starts, ends = (np.ceil((runs + step) / self._share - 1e-9) for step in (0, 1))
        starts = np.maximum(starts, 1)
        drawn = (starts + self._rng.random(len(runs)) * (ends - starts))[ends > starts]
        chosen = np.concatenate([self._chosen, drawn.astype(np.int64)])
        self._chosen = chosen[chosen >= self._n_rows]
        return np.isin(np.arange(first, self._n_rows), chosen)


class SplitDetector:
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
