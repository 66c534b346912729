"""The columns that ``polytomy predict`` writes."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from polytomy.arrays import Array, Bools, Features, Floats, to_numpy
from polytomy.cli.options import column_names
from polytomy.cli.scoring import Decision, Scorer
from polytomy.errors import InputError
from polytomy.io.names import quote
from polytomy.io.table import Table
from polytomy.models.layers import layers
from polytomy.pairwise.votes import Diagnosis


class Answers:
    """Turns tables of new rows into tables of predictions, in the same order."""

    def __init__(
        self,
        scorer: Scorer,
        keep: Sequence[str] | None,
        top: int | None,
        diagnose: bool,
        *,
        labels_as_text: bool,
    ) -> None:
        self._scorer, self._keep, self._top = scorer, keep, top
        self._pairs = layers(scorer.model)[-1] if diagnose else None
        if diagnose and not hasattr(self._pairs, "diagnose"):
            raise InputError("--diagnose needs a one-vs-one model. Fit with --strategy ovo.")
        self._names = [str(label) for label in scorer.classes.tolist()]
        as_text = labels_as_text or scorer.classes.dtype.kind not in "biuf"
        self._labels = pl.Series(self._names if as_text else scorer.classes)
        self._measure = "votes" if scorer.only_votes else "p"

    def frames(self, table: Table) -> Iterator[pl.DataFrame]:
        """The answers for ``table``, in pieces of bounded size; at least one, for the header."""
        names = column_names(self._keep, table.columns)
        kept = [table.frame[name] for name in names]
        for rows, X in self._scorer.blocks(table, aside=names):
            columns = self._columns(X, self._scorer.decide(X, table, rows))
            for column in kept:
                if column.name in columns:
                    raise InputError(
                        f"--keep {quote(column.name)} has the name of a column of the output. "
                        "Rename it in the data."
                    )
            yield pl.DataFrame({column.name: column[rows] for column in kept} | columns)

    def _columns(self, X: Features, decision: Decision) -> dict[str, pl.Series]:
        values, predicted, ranking = decision
        columns = {"prediction": self._labels.gather(predicted)}
        if self._top is None:
            by_class = zip(self._names, np.asfortranarray(values).T, strict=True)
            columns |= {f"{self._measure}_{name}": pl.Series(value) for name, value in by_class}
        else:
            columns |= self._best(values, ranking, self._top)
        if (sets := self._scorer.sets(X)) is not None:
            columns |= {"set": self._lists(sets), "set_size": pl.Series(sets.sum(axis=1))}
        if self._pairs is not None:
            diagnosis = Diagnosis(*map(to_numpy, self._pairs.diagnose(X)))
            columns |= {
                "tied": pl.Series(diagnosis.tied),
                "condorcet": pl.Series(diagnosis.condorcet),
                "top_cycle": self._lists(diagnosis.top_cycle),
                "disagreement": pl.Series(diagnosis.disagreement),
            }
        return columns

    def _best(self, values: Array, ranking: Floats, top: int) -> dict[str, pl.Series]:
        order = np.argsort(-ranking, axis=1, kind="stable")[:, :top]
        columns = {}
        for place, classes in enumerate(order.T, 1):
            columns[f"top{place}"] = self._labels.gather(classes)
            chosen = values[np.arange(len(values)), classes]
            columns[f"top{place}_{self._measure}"] = pl.Series(chosen)
        return columns

    def _lists(self, members: Bools) -> pl.Series:
        """The labels that each row of ``members`` marks."""
        # Every row also gets a null, so that an empty set still makes a group.
        rows, classes = np.nonzero(np.column_stack([members, np.ones(len(members), dtype=bool)]))
        labels = self._labels.extend_constant(None, 1).gather(classes)
        marked = pl.DataFrame({"row": rows, "label": labels})
        return marked.group_by("row", maintain_order=True).agg(pl.col("label").drop_nulls())[
            "label"
        ]
