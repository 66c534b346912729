"""The entry point for ordered classes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from polytomy.errors import InputError, option, require_choice
from polytomy.inference.analysis import read_data, warn_of
from polytomy.inference.data.columns import find_level
from polytomy.inference.data.sample import Sample, draw_sample
from polytomy.inference.models.families import Ordinal
from polytomy.inference.options import Options
from polytomy.inference.results.base import listed_names
from polytomy.inference.results.ordinal import OLogitResult
from polytomy.inference.solving.estimation import estimate
from polytomy.io.names import listing
from polytomy.threads import single_threaded_blas, thread_count


def ologit(
    formula: str,
    data: Any,
    order: Sequence[Any] | None = None,
    link: str = "logit",
    *,
    non_parallel: str | Sequence[str] = (),
    weights: Any = None,
    weight_type: str | None = None,
    base: Mapping[str, Any] | None = None,
    cov_type: str | None = None,
    cluster: Any = None,
    strata: Any = None,
    subpopulation: Any = None,
    fpc: Any = None,
    lonely_psu: str = "fail",
    method: str = "ml",
    level: float = 0.95,
    n_jobs: int | None = None,
) -> OLogitResult:
    """Fit an ordered logit or probit, with standard errors, tests and effects.

    The model is P(Y <= j) = F(threshold j - x'b), as in Stata's ``ologit`` and R's ``polr``.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ a * b + log(x) + C(site)"``. It is never run as Python.
    data : pandas or polars frame, dict of columns, or path
        Rows with a missing value in a column that is used are left out, and counted.
    order : list, optional
        The classes from lowest to highest. By default the order that the column declares, or that
        of its numbers. Words with no order are an error.
    link : {"logit", "probit"}
        F is the logistic or the normal distribution.
    non_parallel : str or list of str
        Variables, terms or columns that get a slope for each cut: partial proportional odds.
    weights, weight_type, base, cov_type, cluster, strata, subpopulation, fpc, lonely_psu
        As for `mlogit`.
    method, level, n_jobs
        As for `mlogit`. ``"firth"`` needs parallel slopes.

    Returns
    -------
    OLogitResult

    Warns
    -----
    SeparationWarning
        If some coefficients are infinite.
    DataWarning
        If rows, classes or terms are left out, there are few clusters, or non-parallel slopes give
        some rows a negative probability.

    Examples
    --------
    >>> data = {"dose": [1, 2, 3, 4] * 3, "pain": [2, 2, 1, 0, 2, 1, 1, 1, 1, 2, 0, 0]}
    >>> fit = ologit("pain ~ dose", data)
    >>> fit.terms, fit.cuts
    (('dose',), ('0|1', '1|2'))
    """
    require_choice("link", link, ("logit", "probit"))
    if not isinstance(non_parallel, Iterable | None) or isinstance(non_parallel, Mapping):
        raise InputError(f"non_parallel must name variables or terms; got {non_parallel!r}.")
    names = () if non_parallel is None else tuple(listed_names(non_parallel))
    if names and method == "firth":
        raise InputError(
            "Firth's penalty has no maximum where non-parallel slopes cross. Leave out "
            f"{option('non_parallel')} or {option('method', 'firth')}."
        )
    options = Options(
        *(None, weights, weight_type, base, cov_type, cluster, method, level, thread_count(n_jobs)),
        *(strata, subpopulation, fpc, lonely_psu),
    )
    parsed, frame, place = read_data(formula, data, options, "ologit")
    with single_threaded_blas():
        sample = _in_order(draw_sample(parsed, frame, options, place), frame[parsed.outcome], order)
        fit = estimate(parsed, sample, options, Ordinal(link, names))
        result = OLogitResult(fit, frame.implementation.is_pandas())
    warn_of(fit)
    return result


def _in_order(sample: Sample, outcome: "nw.Series[Any]", order: Any) -> Sample:
    """With the classes coded from lowest to highest."""
    classes, notes = sample.outcome.levels, list(sample.notes)
    if order is None:
        order = _own_order(sample.class_order, outcome)
    if isinstance(order, str | set | frozenset | Mapping) or not isinstance(order, Iterable):
        raise InputError(f"order must list the classes from lowest to highest; got {order!r}.")
    places, absent = [], []
    for label in order:
        try:
            places.append(find_level(label, classes, outcome.name))
        except InputError:
            absent.append(label.item() if isinstance(label, np.generic) else label)
    if lacking := [label for place, label in enumerate(classes) if place not in places]:
        unknown = f", and no row has {listing(absent)}" if absent else ""
        raise InputError(
            f"{option('order')} lacks {listing(lacking)}{unknown}. List every class of "
            f"{outcome.name!r}, and make missing whatever has no place in the order."
        )
    if len(places) > len(classes):
        twice = classes[max(places, key=places.count)]
        raise InputError(f"{option('order')} has {twice!r} twice. List each class once.")
    if absent:
        notes.append(f"No row used has {listing(absent)}, so the order goes without.")
    ordered = sample.outcome.in_order(places)
    return replace(sample, outcome=ordered, class_order=ordered.levels, notes=tuple(notes))


def _own_order(levels: Sequence[Any], outcome: "nw.Series[Any]") -> Sequence[Any]:
    """As declared, or by size. A categorical that is not ordered declares nothing."""
    if outcome.dtype in (nw.Enum, nw.Categorical) and _is_ordered(outcome):
        return levels
    if all(isinstance(level, Real) for level in levels):
        return sorted(levels)
    raise InputError(
        f"The classes of {outcome.name!r} are words with no order: {listing(levels)}. List them "
        f"from lowest to highest in {option('order')}."
    )


def _is_ordered(outcome: "nw.Series[Any]") -> bool:
    if outcome.implementation.is_polars():  # its Categorical goes by appearance, or the alphabet
        return bool(outcome.dtype == nw.Enum)
    return nw.is_ordered_categorical(outcome)
