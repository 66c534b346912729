"""How much each column matters, summed up batch by batch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from polytomy.arrays import Floats
from polytomy.explanation.inputs import Inputs
from polytomy.io.names import counted
from polytomy.report.text import format_table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from polytomy.report.canvas import Drawing

_METHODS = {"linear": "exact", "shapley": "Shapley values"}
_BAR = 24


class Importance:
    """The mean size of each column's contributions, and of each term's."""

    def __init__(self, inputs: Inputs, method: str) -> None:
        self._inputs, self._method, self._rows = inputs, method, 0
        self._by_column, self._by_input = np.zeros(len(inputs.columns)), np.zeros(len(inputs.names))

    def add(self, shares: "csr_array") -> "Importance":
        """Count the rows whose inputs contribute ``shares``."""
        self._rows += shares.shape[0]
        self._by_column += abs(shares @ self._inputs.inputs_to_columns).sum(axis=0)
        self._by_input += abs(shares).sum(axis=0)
        return self

    def columns(self, top: int | None = None) -> dict[str, float]:
        """By column, largest first."""
        means = self._by_column / max(1, self._rows)
        return {self._inputs.columns[at]: float(means[at]) for at in _largest(means, top)}

    def terms(self, top: int | None = None) -> dict[tuple[str, str], float]:
        """By column and term, largest first, for the terms that occur."""
        means = self._by_input * self._inputs.is_term / max(1, self._rows)
        return {self._inputs.term(at): float(means[at]) for at in _largest(means, top) if means[at]}

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """Every column, and the ``top`` words. Of a sparse matrix, the ``top`` columns."""
        columns = self.columns(top if self._inputs.is_sparse_matrix else None)
        return {
            "rows": self._rows,
            "method": self._method,
            "importance": [{"column": c, "importance": v} for c, v in columns.items()],
            "words": [
                {"column": column, "word": word, "importance": value}
                for (column, word), value in self.terms(top).items()
            ],
        }

    def text(self, top: int) -> str:
        sections = [_table("Column", self.columns(top))]
        if (more := len(self._by_column) - top) > 0:
            sections[0] += f"\nand {counted(more, 'more column')}"
        if words := self._words(top):
            sections.append(_table("Word", words))
        sections.append(
            "Importance is how far a column moves the log-odds of the prediction against the "
            f"runner-up,\non average over {counted(self._rows, 'row')} ({_METHODS[self._method]})."
        )
        return "\n\n".join(sections)

    def plot(self, top: int) -> "Drawing":
        """Bars for the columns; or for the words, if the only column is text."""
        from polytomy.report.bars import bar_chart

        words = self._words(top) if len(self._by_column) == 1 else {}
        title = f"The {'words' if words else 'columns'} that matter"
        return bar_chart(title, words or self.columns(top), "Mean change in the log-odds")

    def _words(self, top: int) -> dict[str, float]:
        several = len(np.unique(self._inputs.column[self._inputs.is_term])) > 1
        return {f"{c}: {w}" if several else w: v for (c, w), v in self.terms(top).items()}


def _largest(values: Floats, top: int | None) -> list[int]:
    order: list[int] = np.argsort(-values, kind="stable")[:top].tolist()
    return order


def _table(title: str, values: dict[str, float]) -> str:
    most = max(values.values()) or 1.0
    rows = [(name, f"{v:.3f}", "#" * round(_BAR * v / most)) for name, v in values.items()]
    return format_table((title, "Importance", ""), rows, "<><")
