"""How much each column matters, summed up batch by batch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from polytomy.arrays import Floats
from polytomy.explanation.inputs import Inputs
from polytomy.io.names import counted, shortened
from polytomy.report.text import format_table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from polytomy.report.canvas import Drawing

_METHODS = {"linear": "exact", "shapley": "Shapley values"}
_BAR = 24


@dataclass(frozen=True, eq=False)
class Importance:
    """The mean size of each column's contributions, and of each term's, kept as sums."""

    inputs: Inputs
    method: str
    rows: int
    by_column: Floats
    by_input: Floats

    @classmethod
    def of(cls, inputs: Inputs, method: str, shares: "csr_array") -> "Importance":
        """For the rows whose inputs contribute ``shares``."""
        by_column = abs(shares @ inputs.inputs_to_columns).sum(axis=0)
        return cls(inputs, method, shares.shape[0], by_column, abs(shares).sum(axis=0))

    def __add__(self, other: "Importance") -> "Importance":
        sums = self.by_column + other.by_column, self.by_input + other.by_input
        return Importance(self.inputs, self.method, self.rows + other.rows, *sums)

    def columns(self, top: int | None = None) -> dict[str, float]:
        """By column, largest first."""
        means = self.by_column / self.rows
        return {self.inputs.columns[at]: float(means[at]) for at in _largest(means, top)}

    def terms(self, top: int | None = None) -> dict[tuple[str, str], float]:
        """By column and term, largest first, for the terms that occur."""
        means = self.by_input * self.inputs.is_term / self.rows
        return {self.inputs.term(at): float(means[at]) for at in _largest(means, top) if means[at]}

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """Every column, and the ``top`` words. Of a sparse matrix, the ``top`` columns."""
        columns = self.columns(top if self.inputs.is_sparse_matrix else None)
        return {
            "rows": self.rows,
            "method": self.method,
            "importance": [{"column": c, "importance": v} for c, v in columns.items()],
            "words": [
                {"column": column, "word": word, "importance": value}
                for (column, word), value in self.terms(top).items()
            ],
        }

    def text(self, top: int) -> str:
        sections = [_table("Column", self.columns(top))]
        if (more := len(self.by_column) - top) > 0:
            sections[0] += f"\nand {counted(more, 'more column')}"
        if words := self._words(top):
            sections.append(_table("Word", words))
        sections.append(
            "Importance is how far a column moves the log-odds of the prediction against the "
            f"runner-up,\non average over {counted(self.rows, 'row')} ({_METHODS[self.method]})."
        )
        return "\n\n".join(sections)

    def plot(self, top: int) -> "Drawing":
        """Bars for the columns; or for the words, if the only column is text."""
        from polytomy.report.charts import bar_chart

        words = self._words(top) if len(self.by_column) == 1 else {}
        title = f"The {'words' if words else 'columns'} that matter"
        return bar_chart(title, words or self.columns(top), "Mean change in the log-odds")

    def _words(self, top: int) -> dict[str, float]:
        several = len(np.unique(self.inputs.column[self.inputs.is_term])) > 1
        return {f"{c}: {w}" if several else w: v for (c, w), v in self.terms(top).items()}


def _largest(values: Floats, top: int | None) -> list[int]:
    order: list[int] = np.argsort(-values, kind="stable")[:top].tolist()
    return order


def _table(title: str, values: dict[str, float]) -> str:
    most = max(values.values()) or 1.0
    rows = [
        (shortened(name), f"{v:.3f}", "#" * round(_BAR * v / most)) for name, v in values.items()
    ]
    return format_table((title, "Importance", ""), rows, "<><")
