"""The result of a comparison."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from polytomy.comparison.candidates import Candidate
from polytomy.comparison.data import Dataset
from polytomy.comparison.findings import Findings
from polytomy.comparison.statistics import Difference
from polytomy.comparison.trials import make_classifier
from polytomy.comparison.verdict import Contest, judge
from polytomy.errors import InputError
from polytomy.estimators.table_encoder import fitted_encoder
from polytomy.models.metrics import METRICS
from polytomy.preprocessing.learning import learn_encoding
from polytomy.storage.atomic import PathLike, atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison:
    """What `compare` returns. It prints as a verdict and tables, in a terminal or a notebook.

    Candidates are named ``"softmax"``, ``"ovr"``, ``"ovo-vote"`` and ``"ovo-coupled"``.

    Attributes
    ----------
    verdict : str
        The conclusion in plain words.
    winner : str or None
        The candidate that is clearly best; None if the data cannot single one out.
    recommended : str
        The winner, or else the soundest choice among those that cannot be told apart.
    candidates : dict
        From each name to its ``Candidate``: status, scores, costs and confusion matrix.
    classes : list
        The labels of the confusion matrices' rows and columns.
    """

    def __init__(
        self,
        candidates: Mapping[str, Candidate],
        contest: Contest,
        data: Dataset,
        options: Mapping[str, Any],
        cautions: tuple[str, ...],
    ) -> None:
        absent = [name for name, one in candidates.items() if one.status != "ok"]
        binary = len(np.unique(data.rows.codes[data.rows.weights > 0])) == 2
        verdict = judge(contest, () if binary else absent)
        self.verdict = " ".join([verdict.headline, *verdict.reasons])
        self.winner, self.recommended = verdict.winner, verdict.recommended
        self.candidates = dict(candidates)
        self.classes = data.labels
        self._options = options
        self._findings = Findings(self.candidates, contest, verdict, data, cautions)

    def difference(self, first: str, second: str, metric: str = "accuracy") -> Difference:
        """``first``'s score minus ``second``'s on the same rows.

        The result has ``value``, the 95% interval ``low`` to ``high``, ``standard_error``,
        ``p_value``, and ``clear``: whether that is below 0.05.
        """
        if metric not in METRICS:
            raise InputError(f"metric must be one of {', '.join(METRICS)}, got {metric!r}.")
        for name in (first, second):
            if metric not in self._ran(name).scores:
                raise InputError(f"{name} gives no probabilities, so it has no {metric}.")
        return self._findings.contest.gap(first, second, metric)

    def refit(self, candidate: str | None = None) -> Any:
        """A candidate, by default the recommended one, fitted on all of ``X`` and ``y``.

        If the columns were encoded it is a Pipeline, which predicts from a raw data frame.
        """
        name, data = candidate or self.recommended, self._findings.data
        self._ran(name)
        rows, classifier = data.rows, make_classifier(name, self._options)
        X, model = rows.X, classifier
        if data.overrides is not None:
            encoding = learn_encoding(rows.X, data.overrides, rows.weights)
            given = asdict(data.overrides) | {"date_order": rows.X.options.date_order}
            encoder, X = fitted_encoder(encoding, **given), encoding.transform(rows.X)
            model = Pipeline([("encoder", encoder), ("classifier", classifier)])
        classifier.fit(X, data.classes[rows.codes], rows.weights, rows.groups)
        if data.overrides is None:
            classifier._fitted = replace(classifier._fitted, feature_names=data.feature_names)
        return model

    def plot(self, kind: str, candidate: str | None = None, metric: str = "accuracy") -> "Figure":
        """One of the report's charts, as a matplotlib figure.

        Parameters
        ----------
        kind : {"differences", "reliability", "confusion", "pairs", "path"}
        candidate : str, optional
            The default is the recommended one. For ``"differences"``, the one to measure from.
        metric : str, default="accuracy"
            For ``"differences"``.
        """
        from polytomy.comparison.page import chart

        name = candidate or self.recommended
        self._ran(name)
        self.difference(name, name, metric)
        return chart(self._findings, kind, name, metric)

    def to_html(self, path: PathLike | None = None, *, title: str | None = None) -> str:
        """The report, as one self-contained page. It is also written to ``path``, if given."""
        from polytomy.comparison.page import page

        html = page(self._findings, title)
        if path is not None:
            with atomic_write(path) as file:
                file.write(html.encode())
        return html

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as plain Python values. ``differences`` are from the recommended one."""
        found = self._findings
        differences: dict[str, dict[str, Any]] = {name: {} for name in found.rivals}
        for metric in METRICS:
            for name, gap in found.gaps(self.recommended, metric).items():
                differences[name][metric] = asdict(gap) | {"clear": gap.clear}
        return {
            "verdict": self.verdict,
            "winner": self.winner,
            "recommended": self.recommended,
            "rows": int(np.count_nonzero(found.data.rows.weights)),
            "classes": self.classes,
            "splits": found.contest.tested.n_splits,
            "method": found.method(),
            "candidates": {name: one._to_dict() for name, one in self.candidates.items()},
            "differences": differences,
            "cautions": list(found.cautions),
        }

    def __repr__(self) -> str:
        return self._findings.as_text()

    def _repr_html_(self) -> str:
        return self._findings.as_notebook_html()

    def _ran(self, name: str) -> Candidate:
        if name not in self.candidates:
            raise InputError(f"The candidates are {', '.join(self.candidates)}, not {name!r}.")
        if (candidate := self.candidates[name]).status != "ok":
            raise InputError(f"{name} has no results ({candidate.status}): {candidate.reason}")
        return candidate
