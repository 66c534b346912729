"""What a fit says about itself: its coefficient tables, and the notes that go under them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from polytomy.arrays import Floats
from polytomy.errors import option
from polytomy.inference.data.columns import Categories
from polytomy.inference.hypotheses.restrictions import AdjustedF, Test
from polytomy.inference.models.families import THRESHOLD, Ordinal
from polytomy.inference.output.layout import figure_text
from polytomy.inference.output.table import normal_columns
from polytomy.inference.solving.estimation import Estimates, limits, undetermined

# A rule of thumb: with fewer, sandwich errors run noticeably too small.
_FEW_CLUSTERS = 30
# A rule of thumb too: with fewer, a variance is too rough to publish without a look.
_FEW_DEGREES = 8
_NAMED = 12


def coefficient_columns(
    fit: Estimates, labels: Sequence[Any], values: Floats, covariance: Floats
) -> dict[str, Any]:
    """One row for each of ``labels`` and each term."""
    return {
        "class": [label for label in labels for _ in fit.terms],
        "term": fit.terms * len(labels),
        **coefficient_figures(fit, values, covariance),
    }


def coefficient_figures(fit: Estimates, values: Floats, covariance: Floats) -> dict[str, Floats]:
    """Estimates with their tests and intervals; and as ratios, but for a probit."""
    se = np.sqrt(np.maximum(covariance.diagonal(), 0))
    figures = normal_columns(values, se, fit.options.level, fit.sample.df)
    if isinstance(fit.family, Ordinal) and fit.family.link != "logit":
        return figures
    ratio = "odds_ratio" if isinstance(fit.family, Ordinal) else "rrr"
    with np.errstate(over="ignore"):
        ratios = np.exp([values, figures["lower"], figures["upper"]])
    return figures | dict(zip((ratio, f"{ratio}_lower", f"{ratio}_upper"), ratios, strict=True))


def separated_terms(fit: Estimates) -> list[tuple[Any, str, float]]:
    """Class or cut, term and limit of each coefficient with no finite maximum-likelihood value."""
    if fit.separation is None:
        return []
    functions = fit.on_coefficients()
    lost = np.flatnonzero(undetermined(functions, fit.separation))
    return [
        (*fit.coefficient_names[place], float(limit))
        for place, limit in zip(lost, limits(functions[lost], fit.separation), strict=True)
    ]


def separation_note(fit: Estimates) -> str | None:
    if fit.separation is None:
        return None
    ruled_out, lost = fit.likelihood.impossible(fit.separation.ruled_out), separated_terms(fit)
    complete = (ruled_out.sum(axis=1) == ruled_out.shape[1] - 1).all()
    counts = zip(fit.sample.outcome.levels, fit.sample.counts @ ruled_out, strict=True)
    where = _some([f"class {label} in {count:,.0f}" for label, count in counts if count])
    intercept = THRESHOLD if isinstance(fit.family, Ordinal) else "Intercept"
    slopes = [(k, term, limit) for k, term, limit in lost if np.isinf(limit) and term != intercept]
    infinite = _by_class(fit, [(label, f"{term} {limit:+}") for label, term, limit in slopes])
    if complete:
        note = "Complete separation: every row is predicted perfectly."
    else:
        note = f"Quasi-complete separation: the data rules out {where} of {fit.sample.n:,} rows."
    if fit.options.method == "firth":
        return f"{note} Firth's estimates are finite; maximum likelihood would give {infinite}."
    note += f" Infinite coefficients: {infinite}. They have no standard error or p-value."
    if any(np.isnan(limit) for *_, limit in lost):
        note += " Those shown as NaN could take any value."
    return f"{note} For finite estimates, use {firth_advice(fit)}."


def firth_advice(fit: Estimates) -> str:
    partial = isinstance(fit.family, Ordinal) and bool(fit.family.non_parallel)
    return option("method", "firth") + " with parallel slopes" * partial


def data_notes(fit: Estimates) -> list[str]:
    """Rows and terms that were left out, doubtful levels, and too few clusters."""
    notes, names = list(fit.sample.notes), fit.design.names
    aliases = []
    for column in fit.basis.aliased:
        partners = [names[other] for other in fit.basis.partners(column)]
        partners = [name for name in partners if name != "Intercept"]
        cause = f"follows from {_some(partners)}" if partners else "constant"
        aliases.append(f"{names[column]} ({cause})")
    if aliases:
        notes.append(f"Aliased terms left out: {_some(aliases, '; ')}.")
    notes += _uneven_knots(fit)
    if fit.nearly_separated:
        unbounded = [fit.coefficient_names[place] for place in fit.nearly_separated]
        notes.append(
            f"Near separation: the data barely bounds {_by_class(fit, unbounded)}. Those "
            "estimates are finite, but their standard errors, intervals and Wald tests mean "
            f"little. Merge sparse levels or classes, or use {firth_advice(fit)}."
        )
    if fit.crossed:
        notes.append(
            f"The cumulative probabilities cross in {fit.crossed:,} of {fit.sample.n:,} rows, "
            "which gives a class a negative probability there. If they are many, take terms out "
            f"of {option('non_parallel')}, or merge rare classes."
        )
    clusters = fit.sample.clusters
    if fit.sample.df < _FEW_DEGREES:
        notes.append(
            f"The design has only {fit.sample.df} degrees of freedom, so its standard errors are "
            "themselves uncertain."
        )
    elif fit.sample.survey and clusters and len(clusters.levels) < _FEW_DEGREES:
        notes.append(
            f"The rows used lie in only {len(clusters.levels)} sampling units, so the standard "
            "errors tend to be too small."
        )
    elif not fit.sample.survey and clusters and len(clusters.levels) < _FEW_CLUSTERS:
        notes.append(
            f"There are only {len(clusters.levels)} clusters. With fewer than about "
            f"{_FEW_CLUSTERS}, clustered standard errors tend to be too small."
        )
    if lonely := _within_one_cluster(fit):
        notes.append(
            f"These values occur in one cluster only: {_some(lonely)}. Clustered standard errors "
            "that involve them are far too small, and are NaN where they would be 0."
        )
    return notes


def errors_text(fit: Estimates) -> str:
    """The kind of standard errors, with the clusters or the design behind them."""
    survey, clusters = fit.sample.survey, fit.sample.clusters
    if survey is None:
        return fit.options.covariance + (f", {len(clusters.levels):,} clusters" if clusters else "")
    strata = f" in {len(survey.units):,} strata" if len(survey.units) > 1 else ""
    parts = [f"survey, {survey.units.sum():,} sampling units{strata}"]
    parts.append(f"{survey.df:,} degrees of freedom")
    if survey.fractions.any():
        parts.append("finite-population correction")
    if survey.lonely:
        parts.append(f"{len(survey.lonely):,} lonely ({survey.lonely_psu})")
    return ", ".join(parts)


def subpopulation_text(fit: Estimates) -> str:
    given = fit.options.subpopulation
    return "" if given is None else given if isinstance(given, str) else "given row by row"


def statistic_text(test: Test) -> str:
    if not np.isfinite(test.chi2):
        return "not available"
    p = figure_text("p", test.p)
    p = p.replace("<", "< ") if "<" in p else f"= {p}"
    if isinstance(test, AdjustedF):
        return f"F({test.df}, {test.df2}) = {test.F:.2f}, p {p}"
    return f"chi2({test.df}) = {test.chi2:.2f}, p {p}"


def class_sizes(fit: Estimates) -> str:
    outcome = fit.sample.outcome
    sizes = zip(outcome.levels, np.bincount(outcome.codes, fit.sample.counts), strict=True)
    return _some([f"{label}: {size:,.0f}" for label, size in sizes], "; ")


def base_levels(fit: Estimates) -> dict[str, Any]:
    """The level that each factor's dummies are compared with."""
    parts = (part for term in fit.design.terms for part in term.parts)
    based = {part.factor.column for part in parts if part.levels is not None and part.levels[0]}
    return {
        name: column.levels[0]
        for name, column in fit.sample.columns.items()
        if name in based and isinstance(column, Categories)
    }


def spline_knots(fit: Estimates) -> dict[str, dict[str, list[float]]]:
    """Each spline's knots, under the names of the options that would give them."""
    splines = {factor.label: factor.expression.value for factor in fit.formula.splines}
    return {
        label: {"knots": spline.knots.tolist(), "Boundary.knots": spline.boundary.tolist()}
        for label, spline in splines.items()
    }


def knots_text(knots: dict[str, list[float]]) -> str:
    inner, boundary = (", ".join(f"{knot:.8g}" for knot in listed) for listed in knots.values())
    return f"{inner or 'none'}; boundary {boundary}"


def _uneven_knots(fit: Estimates) -> list[str]:
    """``cr`` spaces its knots among the distinct values, which may be far from most rows."""
    notes, counts = [], fit.sample.counts
    for factor in fit.formula.splines:
        spline, x = factor.expression.value, factor.expression.arguments[0]
        if spline.name != "cr" or "df" not in spline.options:
            continue
        pieces = np.searchsorted(spline.knots, x.evaluate(fit.sample.columns))
        share = np.bincount(pieces, counts).max() / counts.sum()
        if share > max(0.5, 1.5 / (len(spline.knots) + 1)):
            notes.append(
                f"{factor.label} has its knots at quantiles of the distinct values, and "
                f"{share:.0%} of the rows lie between the same two. Write ns() for quantiles of "
                "the rows, or give knots=[...]."
            )
    return notes


def _within_one_cluster(fit: Estimates) -> list[str]:
    """Levels, and values of a 0/1 column, whose scores no second cluster can vary against."""
    clusters, lonely = fit.sample.clusters, []
    if clusters is None:
        return []
    for name, column in fit.sample.columns.items():
        factor = column
        if not isinstance(factor, Categories):
            if not np.isin(factor, (0, 1)).all():
                continue
            factor = Categories(factor.astype(np.intp), (0, 1))
        cells = np.unique(factor.codes * len(clusters.levels) + clusters.codes)
        spread = np.bincount(cells // len(clusters.levels))
        lonely += [f"{name} = {factor.levels[code]}" for code in np.flatnonzero(spread == 1)]
    return lonely


def _by_class(fit: Estimates, coefficients: Sequence[tuple[Any, str]]) -> str:
    """Terms in words, gathered by their class or cut."""
    terms, ordinal = defaultdict(list), isinstance(fit.family, Ordinal)
    for label, term in coefficients:
        terms[f" at {label}" * bool(label) if ordinal else f" for class {label}"].append(term)
    return _some([_some(own) + whose for whose, own in terms.items()], "; ")


def _some(items: Sequence[str], separator: str = ", ") -> str:
    hidden = len(items) - _NAMED
    return separator.join(items[:_NAMED]) + (f" and {hidden:,} more" if hidden > 0 else "")
