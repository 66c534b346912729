"""A tally of what a model met in new rows and had not met in training."""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from polytomy.io.cells import as_text, first_row
from polytomy.io.names import counted, quote
from polytomy.io.table import Table

_VALUES_KEPT = 1000
_VALUES_SHOWN = 5

UNSEEN = "values that the model has not seen, which count as {}"
UNREADABLE = "cells that are not {}, which count as missing"
NOT_NUMBERS, NOT_DATES = UNREADABLE.format("finite numbers"), UNREADABLE.format("dates")
FAR_IN_TIME = "dates far from those of training, whose trend is carried on to them"
FAR_OUT = "values far outside the range seen in training; check their unit"
BLANK = "missing values, though it had none in training; they count as average"
NO_LEVEL = "missing values, though it had none in training; they count as none of its levels"
BEYOND = "indices beyond the last seen in training, which are ignored"


@dataclass
class _Finding:
    first_place: str
    rows: int = 0
    values: Counter[str] = field(default_factory=Counter)


class Surprises:
    """Counts by column and value. It adds up over batches, in bounded memory."""

    def __init__(self) -> None:
        self._findings: dict[tuple[str, str], _Finding] = {}

    def add(self, table: Table, cells: pl.Series, rows: pl.Series, what: str) -> None:
        """Record ``cells`` where the mask ``rows`` is true."""
        if rows.any():
            self.record(cells.name, what, table.place(first_row(rows)), cells.filter(rows))

    def record(self, column: str, what: str, first_place: str, values: pl.Series) -> None:
        finding = self._findings.setdefault((column, what), _Finding(first_place))
        finding.rows += len(values)
        counts = as_text(values).drop_nulls().alias("value").value_counts()
        commonest = counts.sort("count", "value", descending=[True, False]).head(_VALUES_KEPT)
        for value, count in commonest.iter_rows():
            if value in finding.values or len(finding.values) < _VALUES_KEPT:
                finding.values[value] += count

    def notices(self) -> list[str]:
        """One sentence for each column and kind of surprise."""
        return [
            f"Column {quote(column)} has {what}: {_examples(finding)}, "
            f"first on {finding.first_place}."
            for (column, what), finding in self._findings.items()
        ]


def _examples(finding: _Finding) -> str:
    shown = finding.values.most_common(_VALUES_SHOWN)
    if not shown:
        return counted(finding.rows, "row")
    rest = finding.rows - sum(count for _, count in shown)
    listed = ", ".join(f"{quote(value)} ({counted(count, 'row')})" for value, count in shown)
    return f"{listed} and others ({counted(rest, 'row')})" if rest else listed
