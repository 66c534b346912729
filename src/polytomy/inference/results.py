"""What ``mlogit`` returns."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal, overload

import numpy as np

from polytomy.arrays import Floats
from polytomy.errors import DataWarning, InputError
from polytomy.inference import hypotheses
from polytomy.inference.data.columns import find_level
from polytomy.inference.effects import prediction
from polytomy.inference.effects import tables as effects
from polytomy.inference.estimation import Estimates
from polytomy.inference.hypotheses import Hypothesis, Test
from polytomy.inference.output import summary
from polytomy.inference.output.table import Content, ResultTable
from polytomy.report.text import printable
from polytomy.threads import single_threaded_blas

_RECORDED = "formula classes reference terms aliased method cov_type n n_dropped n_clusters loglik"
_RECORDED += " loglik_null pseudo_r2 aic bic knots"
_UNTESTABLE = (
    "NaN: there is no test, as the terms are aliased, a coefficient is infinite (the likelihood-"
    "ratio test still works), or there are too few clusters for that many degrees of freedom."
)


class MLogitResult(ResultTable):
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

    def __init__(self, fit: Estimates, pandas: bool) -> None:
        self._fit = fit
        sample, options = fit.sample, fit.options
        self.formula, self.method, self.cov_type = (
            fit.formula.text,
            options.method,
            options.covariance,
        )
        self.classes, self.reference = sample.outcome.levels, sample.outcome.levels[0]
        self.terms = tuple(fit.terms)
        self.aliased = tuple(fit.design.names[column] for column in fit.basis.aliased)
        self.separation = tuple((label, term) for label, term, _ in summary.separated_terms(fit))
        self.knots = summary.spline_knots(fit)
        self.n, self.n_dropped = sample.n, sample.n_dropped
        self.n_clusters = None if sample.clusters is None else len(sample.clusters.levels)
        self.design_df = None if sample.survey is None else sample.survey.df

        values, self.cov = fit.linear(fit.on_terms(np.eye(len(self.classes) - 1)))
        columns = summary.coefficient_columns(fit, self.classes[1:], values, self.cov)
        self.coef, self.se, self.z, self.p, self.lower, self.upper, self.rrr = (
            np.reshape(columns[name].copy(), (-1, len(self.terms)))
            for name in ("estimate", "se", "z", "p", "lower", "upper", "rrr")
        )

        self.loglik, self.loglik_null = fit.loglik, float(hypotheses.null_loglik(fit))
        self.pseudo_r2 = 1 - self.loglik / self.loglik_null
        deviance = np.nan if options.sampling else -2 * self.loglik
        self.aic = deviance + 2 * self.coef.size
        self.bic = deviance + float(np.log(self.n)) * self.coef.size
        test = "lr" if self.cov_type == "classical" else "wald"
        self.null_test = hypotheses.run_test(fit, Hypothesis(fit.constant), test)

        notes = tuple(filter(None, [*summary.data_notes(fit), summary.separation_note(fit)]))
        title = f"Multinomial logit{' (Firth)' if self.method == 'firth' else ''}: {self.formula}"
        facts, record = self._facts(), self._record()
        super().__init__(
            Content(title, columns, options.level, pandas, notes, facts, record, sample.df)
        )

    def risk_ratios(self) -> ResultTable:
        """Relative-risk ratios with their intervals, as a table of their own."""
        shown = ("class", "term", "rrr", "z", "p", "rrr_lower", "rrr_upper")
        columns = {name: self._content.columns[name] for name in shown}
        return self._table(f"Relative-risk ratios against {self.reference}", columns, self.notes)

    def contrast(self, first: Any, second: Any) -> ResultTable:
        """The coefficients of class ``first``, as if ``second`` were the reference."""
        pair = self._pair(first, second)
        values, cov = self._fit.linear(
            self._fit.on_terms(hypotheses.between(*pair, len(self.classes)))
        )
        first, second = (self.classes[place] for place in pair)
        columns = summary.coefficient_columns(self._fit, [first], values, cov)
        return self._table(f"{first} against {second}", columns, self.notes)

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
        groups = [_names(v) for v in variables]
        groups = groups or hypotheses.usual_groups(self._fit)
        tests = [hypotheses.without(self._fit, group) for group in groups]
        labels = {"variable": [", ".join(group) for group in groups]}
        return self._tests("tests of no effect on any class", labels, tests, method)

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

    def effects(
        self,
        *variables: str | Sequence[str],
        at: Mapping[str, Any] | None = None,
        at_means: bool = False,
    ) -> ResultTable:
        """Average marginal effects on each class's probability, with delta-method intervals.

        A number gets the slope through all its terms; a factor gets the change from its base level.

        Parameters
        ----------
        *variables : str or list of str
            By default, all.
        at, at_means
            As for `probabilities`.
        """
        names = [name for given in variables for name in _names(given)]
        return self._table(*effects.effects_table(self._fit, names, at, at_means))

    def probabilities(
        self, at: Mapping[str, Any] | None = None, *, at_means: bool = False
    ) -> ResultTable:
        """Predicted probabilities at chosen values, with delta-method intervals.

        Parameters
        ----------
        at : dict
            Variable to a value, a list of values, or None for all its levels or its whole range.
            Every combination is reported.
        at_means : bool
            Hold the other variables at their means, instead of averaging over the rows.
        """
        return self._table(*effects.probabilities_table(self._fit, at, at_means))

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
            The array's columns are in the order of ``classes``, with the reference first.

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

    def _pair(self, first: Any, second: Any) -> tuple[int, int]:
        one, other = (
            find_level(k, self.classes, self._fit.formula.outcome) for k in (first, second)
        )
        if one == other:
            raise InputError(f"Name two different classes, not {first!r} twice.")
        return one, other

    def _table(self, title: str, columns: Mapping[str, Any], notes: tuple[str, ...]) -> ResultTable:
        content = replace(self._content, title=title, columns=columns, notes=notes)
        return ResultTable(replace(content, facts=(), record={}))

    def _tests(
        self, subject: str, labels: dict[str, Any], tests: Sequence[Hypothesis], method: str
    ) -> ResultTable:
        if not tests:
            raise InputError("The model has no variables to test.")
        with single_threaded_blas():
            found = [hypotheses.run_test(self._fit, test, method) for test in tests]
        figures = hypotheses.figures_of(found)
        notes: tuple[str, ...] = (_UNTESTABLE,) if np.isnan(figures["p"]).any() else ()
        if method == "lr" and self._fit.divergence is not None:
            notes += ("The data is separated, so these chi-square p-values are rough.",)
        return self._table(f"{self._test_name(found[0])} {subject}", labels | figures, notes)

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
            ("Reference class", str(self.reference)),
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
        separation = [
            {"class": label, "term": term, "limit": None if np.isnan(limit) else f"{limit:+}"}
            for label, term, limit in summary.separated_terms(self._fit)
        ]
        record = {name: getattr(self, name) for name in _RECORDED.split()}
        record["base"] = summary.base_levels(self._fit)
        record |= {} if self.design_df is None else {"design_df": self.design_df}
        return record | {"null_test": self.null_test._asdict(), "separation": separation}


def _names(given: Any) -> Sequence[str]:
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"Name a variable or a list of them, not {given!r}. Values go in at=.")
    return [given] if isinstance(given, str) else list(given)
