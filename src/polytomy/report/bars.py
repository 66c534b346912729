"""A chart of named values as horizontal bars."""

from collections.abc import Mapping

from matplotlib.ticker import FuncFormatter, MaxNLocator

from polytomy.report.canvas import (
    BLUE,
    FONT_SIZE,
    INK,
    MUTED,
    RED,
    RULE,
    Drawing,
    canvas,
    lettering,
    shortened,
    text_width,
)

_WIDTH, _ROW = 340, 22


def bar_chart(title: str, values: Mapping[str, float], measure: str) -> Drawing:
    """A bar for each of ``values``, from the top down: blue above 0, and red below."""
    labels, lengths = [shortened(name, 32) for name in values], list(values.values())
    left = text_width(labels or [""], FONT_SIZE) + 12
    height = _ROW * max(1, len(labels))
    figure, axes = canvas(title, (_WIDTH, height), (32, 16, 44, left))
    rows = range(len(labels))
    axes.barh(rows, lengths, 0.68, color=[RED if length < 0 else BLUE for length in lengths])
    axes.axvline(0, color=INK, lw=1)
    axes.set_ylim(max(1, len(labels)) - 0.5, -0.5)
    axes.set_yticks(rows, labels, **lettering())
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.3g}".replace("-", "−")))
    axes.grid(axis="x", color=RULE, lw=0.6)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel(measure, **lettering(11, MUTED))
    top = 1 - 6 / (height + 76)
    figure.text(0.01, top, shortened(title, 48), va="top", weight="bold", **lettering(13))
    return figure
