"""A comparison in words and tables, for the terminal, the notebook and the report alike."""

import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polytomy.comparison.candidates import TITLES, Candidate
from polytomy.comparison.data import Dataset
from polytomy.comparison.statistics import Difference, Estimate
from polytomy.comparison.verdict import Contest, Verdict
from polytomy.fitting.memory import format_bytes
from polytomy.io.names import counted
from polytomy.models.metrics import METRICS
from polytomy.report.html import render
from polytomy.report.text import format_table, printable

_TEXT_WIDTH = 96


class Cell(NamedTuple):
    """A figure, the small print under it, and whether it is a clear difference."""

    main: str = ""
    aside: str = ""
    clear: bool = False


class Grid(NamedTuple):
    """A table with a column for each of the candidates in ``names``."""

    title: str
    names: list[str]
    rows: dict[str, list[Cell]]

    def plain(self) -> tuple[list[str], list[list[str]]]:
        """The header and the rows, with the small print on a line of its own."""
        lines = []
        for label, cells in self.rows.items():
            lines.append([label, *("* " * cell.clear + cell.main for cell in cells)])
            if any(cell.aside for cell in cells):
                lines.append(["", *(cell.aside for cell in cells)])
        return [self.title, *(TITLES[name] for name in self.names)], lines


@dataclass(frozen=True, eq=False)
class Findings:
    """All that there is to show."""

    candidates: Mapping[str, Candidate]
    contest: Contest
    verdict: Verdict
    data: Dataset
    cautions: tuple[str, ...]

    @property
    def ran(self) -> list[str]:
        return list(self.contest.answers)

    @property
    def rivals(self) -> list[str]:
        return [name for name in self.ran if name != self.verdict.recommended]

    def gaps(self, reference: str, metric: str) -> dict[str, Difference]:
        """Each other candidate that has this metric, minus ``reference``."""
        scored = [name for name in self.ran if metric in self.candidates[name].scores]
        others = [name for name in scored if name != reference and reference in scored]
        return {name: self.contest.gap(name, reference, metric) for name in others}

    def shape(self) -> str:
        """The size of the data, and how it was split."""
        tested, rows = self.contest.tested, self.data.rows
        if tested.n_splits == 1:
            split = f"judged on {counted(len(tested.codes), 'test row')}"
        else:
            split = f"judged on {tested.n_splits} folds" + " of groups" * (rows.groups is not None)
        n_rows = int(np.count_nonzero(rows.weights))
        return f"{counted(n_rows, 'row')}, {len(self.data.classes):,} classes, {split}"

    def method(self) -> str:
        """How the intervals and tests were made."""
        tested = self.contest.tested
        if tested.n_splits > 1:
            few = " So few folds make them very wide; use five or more." * (tested.n_splits < 4)
            return (
                "Intervals are 95%, and allow for the overlap of the folds (Nadeau and Bengio's "
                f"corrected t).{few} Differences are paired: all methods met the same rows."
            )
        exact = (
            "Accuracies are compared by the exact McNemar test, other scores by a paired t-test."
        )
        weighted = "Scores are compared by a paired t-test, as McNemar's takes no weights."
        return f"Intervals are 95%, over the test rows. {exact if tested.exact else weighted}"

    def absences(self) -> list[str]:
        """Why a candidate has no results, and what any fit warned of."""
        lines: dict[tuple[str, str], list[str]] = {}
        for name, one in self.candidates.items():
            events = [("warned", text) for text in one.warnings[:1]]
            for event in events if one.reason is None else [(one.status, one.reason)]:
                lines.setdefault(event, []).append(TITLES[name])
        return [f"{', '.join(who)} {what}: {why}" for (what, why), who in lines.items()]

    def scores(self) -> Grid:
        rows = {
            title: [_estimate(self.candidates[name].scores.get(metric)) for name in self.ran]
            for metric, title in METRICS.items()
        }
        return Grid("Scores", self.ran, rows)

    def differences(self) -> Grid | None:
        reference, rows = self.verdict.recommended, {}
        for metric, title in METRICS.items():
            if gaps := self.gaps(reference, metric):
                rows[title] = [_difference(gaps.get(name)) for name in self.rivals]
                if metric == "accuracy" and self.contest.tested.exact:
                    rows["McNemar p"] = [Cell(_p(gaps[name].p_value)) for name in self.rivals]
        return Grid(f"Minus {TITLES[reference]}", self.rivals, rows) if rows else None

    def costs(self) -> Grid:
        lines: dict[str, Callable[[Candidate], str]] = {
            "C": lambda one: _three_figures(np.sort(one.C)[len(one.C) // 2]),
            "Time to fit": lambda one: _duration(one.fit_seconds),
            "Predict 1,000 rows": lambda one: _duration(one.predict_seconds),
            "Model size": lambda one: format_bytes(one.model_bytes),
        }
        if "ovo-vote" in self.ran:
            lines["Tied votes"] = lambda one: _share(one.votes.get("tied"))
            lines["Cycle at the top"] = lambda one: _share(one.votes.get("top_cycle"))
            lines["Any cycle"] = lambda one: _share(one.votes.get("any_cycle"))
        ones = [self.candidates[name] for name in self.ran]
        rows = {label: [Cell(show(one)) for one in ones] for label, show in lines.items()}
        return Grid("Fits", self.ran, rows)

    def as_text(self) -> str:
        """The verdict comes last, where a terminal leaves it in view."""
        tables = [format_table(*grid.plain()) for grid in self._grids()]
        warned = [*self.absences(), *self.cautions]
        words = [self._legend(), *warned, self.verdict.headline]
        parts = [self.shape(), *tables, *map(_wrapped, words)]
        return "\n".join(["\n\n".join(parts), *map(_wrapped, self.verdict.reasons)])

    def as_notebook_html(self) -> str:
        return render(
            "notebook.html",
            headline=self.verdict.headline,
            lead=[*self.verdict.reasons, *self.cautions, *self.absences()],
            tables=[grid.plain() for grid in self._grids()],
            notes=[f"{self.shape()}. {self._legend()}"],
        )

    def _grids(self) -> list[Grid]:
        return [grid for grid in (self.scores(), self.differences(), self.costs()) if grid]

    def _legend(self) -> str:
        return self.method() + " * marks a clear difference (p < 0.05)." * bool(self.rivals)


def _estimate(score: Estimate | None) -> Cell:
    if score is None:
        return Cell("-")
    return Cell(f"{score.value:.3f}", f"{score.low:.3f} to {score.high:.3f}")


def _difference(gap: Difference | None) -> Cell:
    if gap is None:
        return Cell("-")
    return Cell(f"{gap.value:+z.3f}", f"{gap.low:+.3f} to {gap.high:+.3f}", gap.clear)


def _p(value: float) -> str:
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _three_figures(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def _duration(seconds: float) -> str:
    if seconds < 0.995:
        return f"{float(f'{1000 * seconds:.2g}'):g} ms"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:,.0f} s"


def _wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _TEXT_WIDTH, break_on_hyphens=False)
