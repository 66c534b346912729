"""The charts of a comparison, and the page that holds them all."""

from polytomy import __version__
from polytomy.comparison.findings import Findings
from polytomy.comparison.names import named, title
from polytomy.errors import InputError
from polytomy.evaluation.columns import ColumnFacts
from polytomy.evaluation.page import class_sections, column_sections
from polytomy.models.metrics import HIGHER_IS_BETTER, METRICS
from polytomy.report import charts, heatmaps
from polytomy.report.canvas import Drawing
from polytomy.report.html import render

_KINDS = ("differences", "reliability", "confusion", "pairs", "path")
_LISTED_ROWS = 10


def chart(found: Findings, kind: str, name: str, metric: str = "accuracy") -> Drawing:
    """One chart of the candidate ``name``."""
    one, text = found.results[name], title(name)
    if kind == "differences":
        return _differences(found, name, metric)
    if kind == "confusion":
        return heatmaps.confusion_chart(text, one.confusion, found.data.labels)
    if kind == "pairs":
        return heatmaps.pairs_chart(text, heatmaps.mix_up_rates(one.confusion), found.data.labels)
    if kind == "reliability":
        bins = found.contest.tested.reliability(found.contest.of(name))
        if bins is None:
            raise InputError(f"{name} gives no probabilities, so it has no reliability diagram.")
        return charts.reliability_chart(text, bins)
    if kind == "path":
        if not one._paths:
            raise InputError("C was given, not chosen, so there is no path. Compare with C='cv'.")
        return charts.path_chart(
            text.removesuffix(" coupled").removesuffix(" vote"), one._paths, one.C
        )
    raise InputError(f"kind must be one of {', '.join(_KINDS)}, got {kind!r}.")


def page(found: Findings, columns: ColumnFacts, heading: str | None) -> str:
    """The whole report."""
    best, contest, labels = found.verdict.recommended, found.contest, found.data.labels

    def svgs(kind: str, names: list[str]) -> list[str]:
        return [chart(found, kind, name).svg(f"{kind}{at}") for at, name in enumerate(names)]

    probable = [name for name in contest.answers if contest.has_probabilities(name)]
    shown = [m for m in (contest.metric, "log_loss", "brier") if found.gaps(best, m)]
    recalls = contest.tested.confusion(contest.of(best), len(labels)).recalls()
    matrix = found.candidates[best].confusion / contest.tested.repeats
    return render(
        "comparison.html",
        title=heading or "Which model to use",
        version=__version__,
        found=found,
        best=best,
        model=named([best]),
        differences=[_differences(found, best, metric).svg(metric) for metric in shown],
        reliability=svgs("reliability", probable),
        paths=svgs("path", [name for name in probable if found.candidates[name]._paths]),
        classes=class_sections(matrix, recalls, labels),
        columns=column_sections(columns),
        suspects=found.suspects(_LISTED_ROWS),
    )


def _differences(found: Findings, reference: str, metric: str) -> Drawing:
    higher = metric in HIGHER_IS_BETTER
    gaps = [
        charts.Gap(
            title(name), d.value, d.low, d.high, (d.value > 0) == higher if d.clear else None
        )
        for name, d in found.gaps(reference, metric).items()
    ]
    if not gaps:
        raise InputError(f"No other candidate has a {metric} to set against that of {reference}.")
    return charts.gaps_chart(
        f"{METRICS[metric]} minus {title(reference)}", gaps, higher_is_better=higher
    )
