"""What ``mlogit`` returns, and all that ``ologit``'s result shares with it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from polytomy.arrays import Floats
from polytomy.errors import DataWarning, InputError
from polytomy.inference.data.columns import find_level, require
from polytomy.inference.effects import prediction
from polytomy.inference.effects import tables as effects
from polytomy.inference.effects.estimates import EstimateTable, weight_matrix
from polytomy.inference.hypotheses import nested, restrictions
from polytomy.inference.hypotheses.restrictions import Hypothesis, Test
from polytomy.inference.models.families import Nominal
from polytomy.inference.output import summary
from polytomy.inference.output.table import Content, ResultTable
from polytomy.inference.paper import diagnostics
from polytomy.inference.solving.estimation import Estimates
from polytomy.report.text import printable
from polytomy.threads import single_threaded_blas

_RECORDED = "terms aliased method cov_type n n_dropped n_clusters loglik"
_RECORDED += " loglik_null pseudo_r2 aic bic knots"
_ROUGH = "The data is separated, so these chi-square p-values are rough."
_UNTESTABLE = (
    "NaN: there is no test, as the terms are aliased, a coefficient is infinite (the likelihood-"
    "ratio test still works), or there are too few clusters for that many degrees of freedom."
)


class Predictor(ResultTable):
    """A table of coefficients that scores new rows."""

    _fit: Estimates

    @overload
    def predict_proba(self, data: Any, *, labelled: Literal[False] = False) -> Floats: ...

    @overload
    def predict_proba(self, data: Any, *, labelled: bool) -> Any: ...

    def predict_proba(self, data: Any, *, labelled: bool = False) -> Any:
        """Each row's probabilities.

        Parameters
        ----------
        data : frame, dict of columns, or path
            A row with a missing value gets NaN. A level that the fit never saw is an error.
        labelled : bool, default=False
            Whether to give a frame with a column for each class, in the outcome's declared order,
            or else sorted. It is pandas, with the same index, if ``data`` is; otherwise polars.

        Returns
        -------
        ndarray or frame of shape (rows, K)
            The array's columns are in the order of ``classes``, which for a multinomial fit has the
            reference first.

        Warns
        -----
        DataWarning
            If a number lies beyond the range of the fit, or the fit does not determine a row.

        Examples
        --------
        >>> fit.predict_proba({"age": [30, 60]}, labelled=True)["Democrat"]  # doctest: +SKIP
        """
        proba, notes = prediction.predict_rows(self._fit, data)
        for note in notes:
            warnings.warn(printable(note), DataWarning, stacklevel=2)
        return prediction.as_frame(self._fit, proba, data) if labelled else proba


class FitResult(Predictor, ABC):
    """What a multinomial and an ordinal fit have in common."""

    _RECORDED: tuple[str, ...]  # attributes that go into the JSON
    _NO_EFFECT: str
    terms: tuple[str, ...]

    def __init__(self, fit: Estimates, pandas: bool) -> None:
        self._fit = fit
        sample, options = fit.sample, fit.options
        self.formula, self.method, self.cov_type = (
            fit.formula.text,
            options.method,
            options.covariance,
        )
        self.classes = sample.outcome.levels
        self.aliased = tuple(fit.design.names[column] for column in fit.basis.aliased)
        self.separation = tuple((label, term) for label, term, _ in summary.separated_terms(fit))
        self.knots = summary.spline_knots(fit)
        self.n, self.n_dropped = sample.n, sample.n_dropped
        self.n_clusters = None if sample.clusters is None else len(sample.clusters.levels)
        self.design_df = None if sample.survey is None else sample.survey.df

        values, self.cov = fit.linear(fit.on_coefficients())
        model, fact, columns = self._describe(values)

        self.loglik, self.loglik_null = fit.loglik, float(restrictions.null_loglik(fit))
        self.pseudo_r2 = 1 - self.loglik / self.loglik_null
        deviance = np.nan if options.sampling else -2 * self.loglik
        self.aic = deviance + 2 * len(values)
        self.bic = deviance + float(np.log(self.n)) * len(values)
        test = "lr" if self.cov_type == "classical" else "wald"
        self.null_test = restrictions.run_test(fit, Hypothesis(fit.constant), test)

        notes = tuple(filter(None, [*summary.data_notes(fit), summary.separation_note(fit)]))
        title = f"{model}{' (Firth)' if self.method == 'firth' else ''}: {self.formula}"
        facts, record = (fact, *self._facts()), self._record()
        super().__init__(
            Content(title, columns, options.level, pandas, notes, facts, record, sample.df)
        )

    @abstractmethod
    def _describe(self, values: Floats) -> tuple[str, tuple[str, str], dict[str, Any]]:
        """Set the coefficients' attributes. The model's name, its first fact, and its columns."""

    @abstractmethod
    def _coefficient(self, name: Any) -> tuple[str, int | None]:
        """How a coefficient is shown, and its place in ``cov``; None if it is 0 by definition."""

    def combine(self, *combinations: Mapping[Any, float] | ArrayLike) -> ResultTable:
        """Linear combinations of the coefficients, each with its test, interval and ratio.

        Parameters
        ----------
        *combinations : dict or array
            Coefficient to weight. A multinomial fit's coefficient is a ``(class, term)``; an
            ordinal fit's is one of its ``terms`` or ``cuts``. Or a weight for each row of ``cov``.

        Examples
        --------
        The odds ratio of ten years of age among men, under ``"y ~ age * sex"``:

        >>> fit.combine({"age": 10, "age:sex[male]": 10})  # doctest: +SKIP
        """
        if not combinations:
            raise InputError("Give at least one combination, as a dict of coefficients to weights.")
        labels, rows = [], []
        for given in combinations:
            label, weights = self._spelled(given) if isinstance(given, Mapping) else ("", given)
            for row in weight_matrix(weights, len(self.cov), "row of cov"):
                rows.append(row)
                labels.append(label or str(len(rows)))
        values, cov = self._fit.linear(np.array(rows) @ self._fit.on_coefficients())
        columns = {"combination": labels} | summary.coefficient_figures(self._fit, values, cov)
        return self._table("Linear combinations of coefficients", columns, self.notes)

    def _spelled(self, combination: Mapping[Any, float]) -> tuple[str, Floats]:
        """As text, and as a weight for each coefficient."""
        weights, text = np.zeros(len(self.cov)), ""
        for name, weight in combination.items():
            shown, place = self._coefficient(name)
            if not isinstance(weight, Real):
                raise InputError(f"The weight of {shown} must be a number; got {weight!r}.")
            if place is not None:
                weights[place] += weight
            size = "" if abs(weight) == 1 else f"{abs(weight):g} × "
            text += f" {'-' if weight < 0 else '+'} {size}{shown}"
        return text.removeprefix(" + ").strip(), weights

    def test(self, *variables: str | Sequence[str], method: str = "wald") -> ResultTable:
        """Test that a variable has no effect on any class.

        Parameters
        ----------
        *variables : str or list of str
            A variable stands for every term that uses it. A term such as ``"a:b"``, or a column
            such as ``"ses[high]"``, stands for itself. A list is tested jointly. By default, each
            variable in turn, then each interaction that is not part of a higher one.
        method : {"wald", "lr"}
            The likelihood-ratio test refits the same rows, and needs the classical covariance.
        """
        groups = [listed_names(v) for v in variables]
        groups = groups or restrictions.usual_groups(self._fit)
        tests = [restrictions.without(self._fit, group) for group in groups]
        labels = {"variable": [", ".join(group) for group in groups]}
        return self._tests(self._NO_EFFECT, labels, tests, method)

    def effects(
        self,
        *variables: str | Sequence[str],
        at: Mapping[str, Any] | None = None,
        at_means: bool = False,
        by: Any = None,
    ) -> EstimateTable:
        """Average marginal effects on each class's probability, with delta-method intervals.

        A number gets the slope through all its terms; a factor gets the change from its base level.

        Parameters
        ----------
        *variables : str or list of str
            By default, all.
        at, at_means, by
            As for `probabilities`.
        """
        names = [name for given in variables for name in listed_names(given)]
        return self._estimates(*effects.effects_table(self._fit, names, at, at_means, by))

    def probabilities(
        self, at: Mapping[str, Any] | None = None, *, at_means: bool = False, by: Any = None
    ) -> EstimateTable:
        """Predicted probabilities at chosen values, with delta-method intervals.

        Parameters
        ----------
        at : dict
            Variable to a value, a list of values, or None for all its levels or its whole range.
            Every combination is reported.
        at_means : bool
            Hold the other variables at their means, instead of averaging over the rows.
        by : str, list of str, column or dict, optional
            Report each subgroup from its own rows. Variables of the formula go by name; any other
            by its values, one for each row of the data: ``data["site"]``, or ``{"site": values}``.
        """
        return self._estimates(*effects.probabilities_table(self._fit, at, at_means, by))

    def lr_test(self, other: "FitResult") -> ResultTable:
        """The likelihood-ratio test between this fit and one that holds it or lies within it.

        Both must have used the same rows, maximum likelihood and the classical covariance.

        Examples
        --------
        >>> mlogit("y ~ ns(age, df=4)", data).lr_test(mlogit("y ~ age", data))  # doctest: +SKIP
        """
        if not isinstance(other, FitResult):
            raise InputError("lr_test takes another fit of mlogit or ologit, with its rows.")
        small, large, test = nested.likelihood_ratio(self._fit, other._fit)
        labels = {"smaller": [small.formula.text], "larger": [large.formula.text]}
        notes = [_ROUGH] if large.divergence is not None else []
        return self._test_table("test between two fits", labels, [test], notes)

    def diagnostics(self) -> ResultTable:
        """Residuals and influence, for each row of the fit.

        Returns
        -------
        table
            ``row``, the position in the data; the ``observed`` class and its ``probability``; the
            ``pearson`` and ``deviance`` residuals, and for an ordinal fit the signed ``residual``;
            ``leverage``; and ``cook``, Cook's distance.

        Examples
        --------
        >>> fit.diagnostics().to_frame().sort("cook").tail(5)  # doctest: +SKIP
        """
        return self._table("Residuals and influence", diagnostics.by_row(self._fit), ())

    def goodness_of_fit(self, *, groups: int = 10) -> ResultTable:
        """Test observed against expected classes, in groups of rows with like probabilities.

        It is Hosmer and Lemeshow's test under the classical covariance. Under any other, the
        groups are added to the model and given a Wald test.

        Examples
        --------
        >>> fit.goodness_of_fit(groups=8)["p"]  # doctest: +SKIP
        """
        with single_threaded_blas():
            return self._table(*diagnostics.goodness_of_fit(self._fit, groups))

    def _table(self, title: str, columns: Mapping[str, Any], notes: tuple[str, ...]) -> ResultTable:
        content = replace(self._content, title=title, columns=columns, notes=notes)
        return ResultTable(replace(content, facts=(), record={}))

    def _estimates(
        self, title: str, columns: Mapping[str, Any], notes: tuple[str, ...], gradients: Floats
    ) -> EstimateTable:
        return EstimateTable(self._table(title, columns, notes)._content, self._fit, gradients)

    def _tests(
        self, subject: str, labels: dict[str, Any], tests: Sequence[Hypothesis], method: str
    ) -> ResultTable:
        if not tests:
            raise InputError("The model has no variables to test.")
        with single_threaded_blas():
            found = [restrictions.run_test(self._fit, test, method) for test in tests]
        notes: tuple[str, ...] = (_UNTESTABLE,) if any(np.isnan(t.p) for t in found) else ()
        if method == "lr" and self._fit.divergence is not None:
            notes += (_ROUGH,)
        return self._test_table(subject, labels, found, notes)

    def _test_table(
        self, subject: str, labels: dict[str, Any], found: Sequence[Test], notes: Sequence[str]
    ) -> ResultTable:
        title = f"{self._test_name(found[0])} {subject}"
        return self._table(title, labels | restrictions.figures_of(found), tuple(notes))

    def _test_name(self, test: Test) -> str:
        if test.method == "wald":
            return "Wald" if self.design_df is None else "Adjusted Wald"
        return "Penalised likelihood-ratio" if self.method == "firth" else "Likelihood-ratio"

    def _facts(self) -> tuple[tuple[str, str], ...]:
        options, test = self._fit.options, self.null_test
        kind = "sampling" if options.sampling else "frequency"
        weighted = "" if options.weights is None else f" ({kind} weights)"
        likelihood = "Log pseudo-likelihood" if options.sampling else "Log-likelihood"
        bases = summary.base_levels(self._fit)
        criteria = "" if options.sampling else f"{self.aic:.2f}, {self.bic:.2f}"
        facts = [
            ("Observations", f"{self.n:,}{weighted}"),
            ("Subpopulation", summary.subpopulation_text(self._fit)),
            ("Class sizes", summary.class_sizes(self._fit)),
            ("Base levels", "; ".join(f"{name}: {level}" for name, level in bases.items())),
            *((f"Knots of {name}", summary.knots_text(k)) for name, k in self.knots.items()),
            ("Standard errors", summary.errors_text(self._fit)),
            (likelihood, f"{self.loglik:.4f} (null {self.loglik_null:.4f})"),
            (f"{self._test_name(test)} test", summary.statistic_text(test)),
            ("McFadden's R²", f"{self.pseudo_r2:.4f}"),
            ("AIC, BIC", criteria),
        ]
        return tuple((name, text) for name, text in facts if text)

    def _record(self) -> dict[str, Any]:
        key = "class" if isinstance(self._fit.family, Nominal) else "cut"
        separation = [
            {key: label, "term": term, "limit": None if np.isnan(limit) else f"{limit:+}"}
            for label, term, limit in summary.separated_terms(self._fit)
        ]
        names = ["formula", "classes", *self._RECORDED, *_RECORDED.split()]
        record = {name: getattr(self, name) for name in names}
        record["base"] = summary.base_levels(self._fit)
        record |= {} if self.design_df is None else {"design_df": self.design_df}
        return record | {"null_test": self.null_test._asdict(), "separation": separation}


class MLogitResult(FitResult):
    """A fitted multinomial logit. It prints, exports and plots as its table of coefficients.

    Attributes
    ----------
    classes : tuple
        The K classes, the reference first. Row ``i`` of ``coef`` is about ``classes[i + 1]``.
    terms, aliased : tuple of str
        The columns of the model, and those left out because they repeat earlier ones.
    coef, se, z, p, lower, upper, rrr : ndarray of shape (K - 1, terms)
        Log relative risks against ``reference``, their tests and intervals, and ``exp(coef)``.
    cov : ndarray
        The covariance of ``coef.ravel()``.
    separation : tuple of (class, term)
        The coefficients that have no finite maximum-likelihood estimate. Usually empty.
    loglik, loglik_null, pseudo_r2, aic, bic : float
        ``pseudo_r2`` is McFadden's. Sampling weights leave ``aic`` and ``bic`` NaN.
    null_test : named tuple of method, chi2, df, p
        Against the intercept alone: likelihood ratio under the classical covariance, else Wald.
    n, n_dropped, n_clusters : int
        Observations used, rows left out for missing values, and clusters (or None).
    design_df : int or None
        A survey's sampling units less its strata. ``z`` is then a t statistic, and ``null_test``
        also has ``F`` and ``df2``.
    knots : dict
        Each spline's term to its ``"knots"`` and ``"Boundary.knots"``.
    formula, reference, method, cov_type, notes
        What was fitted, and what a reader should know.
    """

    _RECORDED = ("reference",)
    _NO_EFFECT = "tests of no effect on any class"

    def _describe(self, values: Floats) -> tuple[str, tuple[str, str], dict[str, Any]]:
        self.reference, self.terms = self.classes[0], tuple(self._fit.terms)
        columns = summary.coefficient_columns(self._fit, self.classes[1:], values, self.cov)
        self.coef, self.se, self.z, self.p, self.lower, self.upper, self.rrr = (
            np.reshape(columns[name].copy(), (-1, len(self.terms)))
            for name in ("estimate", "se", "z", "p", "lower", "upper", "rrr")
        )
        return "Multinomial logit", ("Reference class", str(self.reference)), columns

    def risk_ratios(self) -> ResultTable:
        """Relative-risk ratios with their intervals, as a table of their own."""
        shown = ("class", "term", "rrr", "z", "p", "rrr_lower", "rrr_upper")
        columns = {name: self._content.columns[name] for name in shown}
        return self._table(f"Relative-risk ratios against {self.reference}", columns, self.notes)

    def contrast(self, first: Any, second: Any) -> ResultTable:
        """The coefficients of class ``first``, as if ``second`` were the reference."""
        pair = self._pair(first, second)
        values, cov = self._fit.linear(
            self._fit.on_terms(restrictions.between(*pair, len(self.classes)))
        )
        first, second = (self.classes[place] for place in pair)
        columns = summary.coefficient_columns(self._fit, [first], values, cov)
        return self._table(f"{first} against {second}", columns, self.notes)

    def test_merge(
        self, first: Any = None, second: Any = None, *, method: str = "wald"
    ) -> ResultTable:
        """Test that two classes differ only in their intercept. By default, every pair."""
        pairs = list(combinations(range(len(self.classes)), 2))
        if (first is None) != (second is None):
            raise InputError("Name two classes to merge, or none for every pair.")
        if first is not None:
            pairs = [self._pair(first, second)]
        labels = {
            side: [self.classes[pair[i]] for pair in pairs]
            for i, side in enumerate(("first", "second"))
        }
        tests = [Hypothesis(self._fit.constant, pair) for pair in pairs]
        return self._tests("tests that two classes can be merged", labels, tests, method)

    def _pair(self, first: Any, second: Any) -> tuple[int, int]:
        one, other = (
            find_level(k, self.classes, self._fit.formula.outcome) for k in (first, second)
        )
        if one == other:
            raise InputError(f"Name two different classes, not {first!r} twice.")
        return one, other

    def _coefficient(self, name: Any) -> tuple[str, int | None]:
        if not (isinstance(name, tuple) and len(name) == 2):
            example = (self.classes[1], self.terms[-1])
            raise InputError(f"Name a coefficient by class and term, as {example}; got {name!r}.")
        row = find_level(name[0], self.classes, self._fit.formula.outcome)
        require(name[1], self.terms, "The model has no term")
        place = (row - 1) * len(self.terms) + self.terms.index(name[1])
        return f"{name[1]} for {self.classes[row]}", place if row else None


def listed_names(given: Any) -> Sequence[str]:
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"Name a variable or a list of them, not {given!r}. Values go in at=.")
    return [given] if isinstance(given, str) else list(given)
