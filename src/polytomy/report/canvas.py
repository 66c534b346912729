"""Figures laid out in pixels, and their SVG for a page or a notebook."""

import io
import re
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, BinaryIO

from markupsafe import Markup, escape
from matplotlib import font_manager, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from rich.cells import cell_len, set_cell_size

from polytomy.report.text import printable

INK, MUTED, RULE = "#1c2430", "#5b6675", "#dfe3e8"
BLUE, RED, GREEN = "#1f63b5", "#c2412d", "#1b7a4b"
FONT_SIZE = 12

_PER_INCH = 72  # so that a point of the figure is a pixel of the page
_LEGIBLE = 7.5  # a figure shrinks to fit until its text is this many pixels high, then scrolls
_WIDE_FONTS = ("Noto Sans CJK", "Malgun Gothic", "Apple SD Gothic", "NanumGothic", "Arial Unicode")
_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "polytomy"}


class Drawing(Figure):
    """A matplotlib figure that shows itself in a notebook, with its text left to the browser."""

    description = ""
    smallest_text = FONT_SIZE - 1.0
    tips: Sequence[str] = ()
    """What hovering shows over the shapes whose URL is ``tip:<index>``."""

    def svg(self, name: str = "figure") -> Markup:
        """An ``<svg>`` element, whose ids begin with ``name`` so that a page can hold many."""
        text = io.StringIO()
        with rc_context(_SVG_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            self.savefig(text, format="svg", transparent=False, metadata={"Date": None})
        body = text.getvalue().split("</defs>", 1)[1]  # after the prologue and a global style
        body = re.sub(r"<[^>]*>", lambda tag: _tidy(tag[0], name), body)
        body = re.sub(r'<a xlink:href="tip:(\d+)"[^>]*>', self._open_tip, body)
        body = re.sub(r">\s+<", "><", body.replace("</a>", "</g>"))
        width, height = (round(side * _PER_INCH) for side in self.get_size_inches())
        narrowest = round(width * _LEGIBLE / self.smallest_text)
        return Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" '
            f'style="max-width:100%;min-width:{narrowest}px;height:auto" '
            f'stroke-linejoin="round" aria-label="{escape(self.description)}">{body.strip()}'
        )

    def write(self, file: BinaryIO, form: str) -> None:
        """As a ``"png"``, ``"pdf"`` or ``"svg"`` file."""
        if form == "svg":
            file.write(self.svg().encode())
        else:
            self.savefig(file, format=form, dpi=2 * _PER_INCH)

    def _open_tip(self, link: re.Match[str]) -> str:
        return f"<g><title>{escape(printable(self.tips[int(link[1])]))}</title>"

    def _repr_html_(self) -> str:
        return str(self.svg(f"figure{id(self)}"))


def canvas(
    description: str, size: tuple[float, float], margins: tuple[float, float, float, float]
) -> tuple[Drawing, Axes]:
    """Axes of ``size`` pixels inside ``margins``, given as in CSS: top, right, bottom, left."""
    top, right, bottom, left = margins
    width, height = left + size[0] + right, top + size[1] + bottom
    figure = Drawing(figsize=(width / _PER_INCH, height / _PER_INCH), facecolor="white")
    figure.description = description
    axes = figure.add_axes((left / width, bottom / height, size[0] / width, size[1] / height))
    axes.set_facecolor("white")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(RULE)
    axes.tick_params(which="both", length=0, pad=5, labelsize=FONT_SIZE - 1, labelcolor=MUTED)
    axes.set_axisbelow(True)
    return figure, axes


def text_style(size: float = FONT_SIZE, color: str = INK) -> dict[str, Any]:
    """Text options under which a label is drawn as written: ``$`` starts no formula."""
    plain = {"parse_math": False, "usetex": False}
    return {"fontsize": size, "color": color, "fontfamily": _families(), **plain}


def round_ticks(most: int, *, symmetric: bool = False) -> MaxNLocator:
    """Ticks at multiples of 1, 2 or 5 times a power of ten, with up to ``most`` steps between."""
    return MaxNLocator(most, symmetric=symmetric, steps=[1, 2, 5, 10])


def shortened(label: object, cells: int) -> str:
    """``label`` in at most ``cells`` letter widths. Similar labels often differ at their end."""
    text = re.sub("[\ufffe\uffff]", "\ufffd", printable(label))
    if cell_len(text) <= cells:
        return text
    tail = set_cell_size(text[::-1], cells // 3).rstrip()[::-1]
    return f"{set_cell_size(text, cells - cells // 3 - 1).rstrip()}…{tail}"


def text_width(labels: Sequence[str], size: float) -> float:
    """Room for the longest of ``labels`` in whichever sans-serif font the reader has."""

    def ems(letter: str) -> float:
        return 1.0 if cell_len(letter) > 1 else 0.72 if letter.isupper() else 0.57

    return size * (max(sum(map(ems, label)) for label in labels) + 0.3)


def _tidy(tag: str, name: str) -> str:
    """Keep only the ids that are referred to, made unique, and drop digits that cannot be seen."""
    tag = re.sub(r'^<g id="[^"]*"', "<g", re.sub(r"\s+", " ", tag))
    tag = re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", tag)
    return re.sub(r"(\.\d\d)\d+", r"\1", tag)


@cache
def _families() -> list[str]:
    """matplotlib's own font, and one for Korean, Chinese and Japanese if the machine has any."""
    installed = sorted({font.name for font in font_manager.fontManager.ttflist})
    wide = [name for name in installed if name.startswith(_WIDE_FONTS)]
    return ["DejaVu Sans", *wide[:1], "sans-serif"]
