"""Marginal effects and predicted probabilities: what was asked for, checked and laid out."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.special import expit

from polytomy.arrays import Floats
from polytomy.errors import InputError
from polytomy.inference.data.columns import (
    Categories,
    find_level,
    require,
)
from polytomy.inference.effects.margins import (
    Scenario,
    left_out,
    mean_probabilities,
    mean_slopes,
    refuse_complete_separation,
    why_unknown,
)
from polytomy.inference.estimation import Estimates
from polytomy.inference.output.table import critical_value, normal_columns

_LIMITS = (
    "The data is separated, so these are limits, in which the ruled-out classes have probability "
    "0. The standard errors take that 0 as known, so those that involve it are too small."
)
_TINY = np.finfo(np.float64).tiny
_FIGURES = ("class", "effect", "variable", "estimate", "se", "z", "p", "lower", "upper")

Findings: TypeAlias = tuple[str, dict[str, Any], tuple[str, ...]]
"""A title, columns and notes."""


def effects_table(
    fit: Estimates, variables: Sequence[str], at: Mapping[str, Any] | None, at_means: bool
) -> Findings:
    """One effect a variable or level, through all its terms."""
    refuse_complete_separation(fit)
    gone = left_out(fit)
    for name in variables:
        require(name, fit.formula.variables, "The formula has no variable")
        if name in gone:
            raise InputError(f"{name!r} is aliased and was left out, so it has no effect to show.")
    chosen = list(dict.fromkeys(variables)) or [v for v in fit.formula.variables if v not in gone]
    if not chosen:
        raise InputError("The model has no variables, so it has no effects.")
    jumping = [v for v in chosen if _jumps(fit, v)]
    labels, sums = [], []
    for shown, scenario in _scenarios(fit, at, at_means):
        for variable, effect, total in _effects(scenario, chosen, jumping):
            labels.append(shown | {"variable": variable, "effect": effect})
            sums.append(total)
    columns, estimate, se = _by_class(fit, labels, sums)
    notes = [
        f"{v} enters through a comparison, so the probabilities jump and no slope describes it. "
        "Compare the probabilities at chosen values, or make the comparison a column."
        for v in jumping
    ]
    if (np.isnan(estimate) & ~np.isin(columns["variable"], jumping)).any():
        notes.append(why_unknown(fit))
    title = "Marginal effects at the means" if at_means else "Average marginal effects"
    return (
        title,
        columns | normal_columns(estimate, se, fit.options.level, fit.sample.df),
        (*notes, *_limit_note(fit), *_extrapolations(fit, at)),
    )


def probabilities_table(fit: Estimates, at: Mapping[str, Any] | None, at_means: bool) -> Findings:
    """Intervals are made on the logit scale, to stay in (0, 1)."""
    refuse_complete_separation(fit)
    labels, scenarios = zip(*_scenarios(fit, at, at_means), strict=True)
    sums = [_balanced(mean_probabilities(s)) for s in scenarios]
    columns, estimate, se = _by_class(fit, labels, sums)
    estimate = np.clip(estimate, 0, 1)
    # Near 1, the other classes' probabilities have the digits that 1 - estimate lacks.
    n_classes = fit.likelihood.n_classes
    rest = (estimate.reshape(-1, n_classes) @ (1 - np.eye(n_classes))).ravel()
    own, rest = np.maximum(estimate, _TINY), np.maximum(rest, _TINY)
    log_odds = np.log(own) - np.log(rest)
    reach = critical_value(fit.options.level, fit.sample.df) * se / (own * rest)
    lower, upper = expit(log_odds - reach), expit(log_odds + reach)
    title = "Probabilities at the means" if at_means else "Average predicted probabilities"
    figures = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
    notes = [why_unknown(fit)] if np.isnan(estimate).any() else []
    return title, columns | figures, (*notes, *_limit_note(fit), *_extrapolations(fit, at))


def _balanced(sums: Floats) -> Floats:
    """The likeliest class's gradient as minus the others', which rounding has not swamped."""
    top = sums[:, 0].argmax()
    sums[top, 1:] = -np.delete(sums[:, 1:], top, axis=0).sum(axis=0)
    return sums


def _limit_note(fit: Estimates) -> list[str]:
    return [] if fit.divergence is None else [_LIMITS]


def _extrapolations(fit: Estimates, at: Mapping[str, Any] | None) -> list[str]:
    notes = []
    for name, values in (at or {}).items():
        column = fit.sample.columns[name]
        if isinstance(column, Categories):
            continue
        low, high = column.min(), column.max()
        if outside := [v for v, _ in _choices(fit, name, values) if not low <= v <= high]:
            notes.append(
                f"{name} runs from {low:g} to {high:g} in the data, so the figures at "
                f"{', '.join(f'{v:g}' for v in outside)} are extrapolated."
            )
    return notes


def _jumps(fit: Estimates, variable: str) -> bool:
    numeric = not isinstance(fit.sample.columns[variable], Categories)
    return numeric and any(f.expression.jumps_in(variable) for f in fit.formula.factors)


def _effects(
    scenario: Scenario, variables: Sequence[str], jumping: Sequence[str]
) -> list[tuple[str, str, Floats]]:
    columns = scenario.fit.sample.columns
    slopes = mean_slopes(scenario, [v for v in variables if not isinstance(columns[v], Categories)])
    effects = []
    for variable in variables:
        column = columns[variable]
        if not isinstance(column, Categories):
            slope = slopes[variable] + (np.nan if variable in jumping else 0)
            effects.append((variable, "slope", slope))
            continue
        base = mean_probabilities(scenario.setting(variable, 0))
        for code, level in enumerate(column.levels[1:], 1):
            change = mean_probabilities(scenario.setting(variable, code)) - base
            effects.append((variable, f"{level} vs {column.levels[0]}", change))
    return effects


def _scenarios(
    fit: Estimates, at: Mapping[str, Any] | None, at_means: bool
) -> list[tuple[dict[str, Any], Scenario]]:
    """Every combination of the values in ``at``, each with its labels."""
    if not isinstance(at, Mapping | None):
        raise InputError("at must map variables to values, as in {'age': [30, 40]}.")
    choices = {name: _choices(fit, name, values) for name, values in (at or {}).items()}
    if at_means:
        _refuse_means_of_levels(fit, at or {})
    taken = _FIGURES if fit.sample.survey is None else (*_FIGURES, "t")
    titles = [f"at {name}" if name in taken else name for name in choices]
    return [
        (
            {title: shown for title, (shown, _) in zip(titles, chosen, strict=True)},
            Scenario(fit, at_means, {n: v for n, (_, v) in zip(choices, chosen, strict=True)}),
        )
        for chosen in product(*choices.values())
    ]


def _choices(fit: Estimates, name: str, values: Any) -> list[tuple[Any, Any]]:
    """Each value as it is shown, and as it is set. None means every level, or the whole range."""
    require(name, fit.formula.variables, "The formula has no variable")
    column = fit.sample.columns[name]
    if values is None and isinstance(column, Categories):
        values = column.levels
    elif values is None:
        distinct = np.unique(np.asarray(column))
        values = distinct if len(distinct) <= 21 else np.linspace(distinct[0], distinct[-1], 21)
    values = list(values) if np.ndim(values) else [values]
    if not values:
        raise InputError(f"No values are given for {name!r}.")
    if isinstance(column, Categories):
        codes = [find_level(value, column.levels, name) for value in values]
        return [(column.levels[code], code) for code in codes]
    try:
        return [(float(value), float(value)) for value in values]
    except (TypeError, ValueError):
        raise InputError(f"{name!r} is a number, so it cannot be set to {values!r}.") from None


def _refuse_means_of_levels(fit: Estimates, at: Mapping[str, Any]) -> None:
    for factor in fit.formula.factors:
        for name in factor.expression.variables if factor.column is None else ():
            if isinstance(fit.sample.columns[name], Categories) and name not in at:
                raise InputError(f"{name!r} has no mean inside {factor.label}. Give it a value.")


def _by_class(
    fit: Estimates, labels: Sequence[dict[str, Any]], sums: Sequence[Floats]
) -> tuple[dict[str, Any], Floats, Floats]:
    """One row for each label and class: the labels, the estimates, their delta-method errors."""
    classes, stacked = fit.sample.outcome.levels, np.vstack(sums)
    columns = {key: [label[key] for label in labels for _ in classes] for key in labels[0]}
    columns["class"] = list(classes) * len(labels)
    se = np.sqrt(fit.variances(stacked[:, 1:]))
    if fit.divergence is not None:
        se[se == 0] = np.nan  # a class that the sample rules out is not thereby impossible
    return columns, stacked[:, 0], se
