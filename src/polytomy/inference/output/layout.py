"""One table as plain text, HTML, Markdown and LaTeX. In each, users' text stays text."""

import math
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby

from polytomy.report.text import format_table, printable

_NOTE_WIDTH = 96
_LATEX = {sign: "\\" + sign for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "²": r"\textsuperscript{2}",
    # After a line break these would be read as its options.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def figure_text(name: str, value: float) -> str:
    """Four decimals; more for a small figure, and an exponent for a tiny or a huge one."""
    if isinstance(value, int) or not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if name in ("z", "t", "chi2", "F"):
        return f"{value:.2f}"
    if name == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if value == 0 or 1e-3 <= abs(value) < 1e6:
        return f"{value:.4f}"
    return f"{value:.6f}" if 1e-4 <= abs(value) < 1e-3 else f"{value:.2e}"


@dataclass(frozen=True, eq=False)
class Layout:
    """The first ``n_labels`` cells of a row are labels; the rest are formatted figures."""

    title: str
    facts: Sequence[tuple[str, str]]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_labels: int
    notes: Sequence[str]
    above: Sequence[str] = ()  # a second heading for each column; neighbours may share one

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Each upper heading, its first column, and how many it covers."""
        runs = [list(run) for _, run in groupby(range(len(self.above)), self.above.__getitem__)]
        return [(self.above[run[0]], run[0], len(run)) for run in runs]

    @property
    def joined_header(self) -> list[str]:
        """Both headings on one line."""
        pairs = zip(self.above or [""] * len(self.header), self.header, strict=True)
        return [": ".join(filter(None, pair)) for pair in pairs]

    def text(self) -> str:
        parts = [printable(self.title), format_table(None, self.facts, "<")]
        lines = [self.header, *self.rows]
        parts.append(format_table(self.above, lines, "<" * self.n_labels + ">"))
        parts.append("\n".join(_wrapped(note) for note in self.notes))
        return "\n\n".join(filter(None, parts))

    def html(self) -> str:
        def line(cells: Sequence[str], tag: str, n_labels: int) -> str:
            sides = ("left" if i < n_labels else "right" for i in range(len(cells)))
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{_html(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        facts = "".join(line(fact, "td", 2) for fact in self.facts)
        body = "".join(line(row, "td", self.n_labels) for row in self.rows)
        above = "".join(
            f'<th colspan="{width}" style="text-align:center">{_html(name)}</th>'
            for name, _, width in self.spans
        )
        head = (f"<tr>{above}</tr>" if above else "") + line(self.header, "th", self.n_labels)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{_html(self.title)}</b></p>'
            + (f"<table>{facts}</table>" if facts else "")
            + f"<table><thead>{head}</thead>"
            + f"<tbody>{body}</tbody></table>"
            + "".join(f"<p>{_html(note)}</p>" for note in self.notes)
            + "</div>"
        )

    def markdown(self) -> str:
        rule = [":--" if i < self.n_labels else "--:" for i in range(len(self.header))]
        lines = [map(_markdown, self.joined_header), rule]
        lines += [map(_markdown, row) for row in self.rows]
        parts = [
            f"**{_markdown(self.title)}**",
            "\n".join(f"- {_markdown(name)}: {_markdown(value)}" for name, value in self.facts),
            "\n".join(f"| {' | '.join(line)} |" for line in lines),
            *(f"Note: {_markdown(note)}" for note in self.notes),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def latex(self) -> str:
        n = self.n_labels
        rows = [[*map(_latex, row[:n]), *map(_latex_figure, row[n:])] for row in self.rows]
        small_print = [*(f"{name}: {value}." for name, value in self.facts), *self.notes]
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(self.title)}}}",
            rf"\begin{{tabular}}{{{'l' * n}{'r' * (len(self.header) - n)}}}",
            r"\toprule",
            *self._latex_spans(),
            " & ".join(map(_latex, self.header)) + r" \\",
            r"\midrule",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
        if small_print:
            lines += [r"\par\smallskip\raggedright\footnotesize", *map(_latex, small_print)]
        return "\n".join([*lines, r"\end{table}", ""])

    def _latex_spans(self) -> list[str]:
        cells = [rf"\multicolumn{{{n}}}{{c}}{{{_latex(name)}}}" for name, _, n in self.spans]
        rules = [rf"\cmidrule(lr){{{at + 1}-{at + n}}}" for name, at, n in self.spans if name]
        return [" & ".join(cells) + r" \\", " ".join(rules)] if cells else []


def _wrapped(note: str) -> str:
    return textwrap.fill(f"Note: {printable(note)}", _NOTE_WIDTH, subsequent_indent="  ")


def _html(text: str) -> str:
    return escape(printable(text))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|<>&~$]", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def _latex_figure(text: str) -> str:
    if text == "NaN":
        return "--"

    def in_maths(figure: re.Match[str]) -> str:
        powered = re.sub(r"e\+?(-?)0*(\d+)$", r"\\times 10^{\1\2}", figure[0])
        return "$" + powered.replace("inf", r"\infty").replace(",", "{,}") + "$"

    return re.sub(r"<?-?(\binf\b|\d[\d.]*(,\d{3})*(e[-+]\d+)?)", in_maths, text)
