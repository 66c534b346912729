"""Run every fit on every split, and gather the trials into a `Comparison`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from polytomy.comparison import yardsticks
from polytomy.comparison.candidates import Candidate, summarise
from polytomy.comparison.data import Dataset, Sample
from polytomy.comparison.findings import Findings
from polytomy.comparison.names import OURS, candidates_of, has_kernel, title
from polytomy.comparison.predictions import Predictions
from polytomy.comparison.results import Comparison
from polytomy.comparison.statistics import Tested
from polytomy.comparison.trials import (
    Answers,
    Trial,
    kernel_refusal,
    memory_refusal,
    run_estimator,
    run_trial,
)
from polytomy.comparison.verdict import Contest, judge
from polytomy.errors import DataWarning, InputError
from polytomy.evaluation.cautions import never_predicted
from polytomy.evaluation.columns import sample_of


@dataclass
class Race:
    """The trials so far. A fit that is ``out`` takes no further part."""

    data: Dataset
    options: Mapping[str, Any]
    ours: list[str]
    out: dict[str, Candidate]
    estimators: Mapping[str, Any]
    boosting: bool | None
    kernels_named: bool
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)
    tests: list[Sample] = field(default_factory=list)
    training_rows: int = 0
    explained: Sample | None = None  # test rows of the first split

    @property
    def fits(self) -> list[str]:
        return [*self.ours, *self.estimators, *["boosting"] * (self.boosting is not False)]

    def note_split(self, train: Sample, test: Sample) -> None:
        self.explained = self.explained or test.take(sample_of(test.weights))
        self.tests.append(replace(test, X=None, encoding=None))
        self.training_rows += len(train.codes)

    def run(self, fit: str, train: Sample, test: Sample) -> None:
        if fit in self.out:
            return
        if refusal := self._refusal(fit, train):
            self.out[fit] = Candidate("skipped", refusal)
            return
        try:
            trials = self._trials(fit, train, test)
        except Exception as error:  # the other fits' results are still worth having
            self.errors.append(error)
            cause = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.out[fit] = Candidate("failed", f"{cause}{error}")
            return
        for name, trial in trials.items():
            earlier = self.trials.setdefault(name, [])
            earlier.append(replace(trial, model=None) if earlier else trial)

    def _refusal(self, fit: str, train: Sample) -> str | None:
        if fit == "boosting":
            return yardsticks.boosting_refusal(train, insist=bool(self.boosting))
        if fit in self.estimators:
            return None
        if has_kernel(fit):  # one that memory cannot hold is refused by its own fit
            return None if self.kernels_named or self.tests[1:] else kernel_refusal(train)
        return None if fit == "ordinal" else memory_refusal(fit, train)

    def _trials(self, fit: str, train: Sample, test: Sample) -> dict[str, Trial]:
        rows = (train, test, self.data.classes)
        if fit == "boosting":
            self._require_a_candidate()
            return {fit: yardsticks.run_boosting(self.options, *rows)}
        if fit in self.estimators:
            return {fit: run_estimator(self.estimators[fit], *rows)}
        return run_trial(fit, self.options, *rows)

    def _require_a_candidate(self) -> None:
        fits = [*self.ours, *self.estimators]
        if all(fit in self.out for fit in fits):
            reasons = dict.fromkeys(str(self.out[fit].reason) for fit in fits)
            raise self.errors[0] if self.errors else InputError(" ".join(reasons))

    def result(self, cautions: list[str]) -> Comparison:
        self._require_a_candidate()
        data, tested = self.data, self._tested()
        results, answers = self._summaries(tested)
        guess = yardsticks.commonest_class(data.rows, tested.codes)
        measures = {"commonest": summarise([], guess, tested, len(data.labels))}
        if "boosting" in results:
            measures["boosting"] = results.pop("boosting")
        boosting = answers.pop("boosting", None)

        asked = (self.options["scoring"], self.options["class_weight"])
        balanced = asked[0] == "balanced_accuracy" or isinstance(asked[1], str)
        slim = {name: replace(one, proba=None) for name, one in answers.items()}
        metric = "balanced_accuracy" if balanced else "accuracy"
        contest = Contest(tested, slim, guess, metric, boosting)
        binary = len(np.unique(data.rows.codes[data.rows.weights > 0])) == 2
        verdict = judge(
            contest, [n for n in results if n not in slim and not (binary and _twin(n, slim))]
        )

        best = verdict.recommended
        for caution in self._missed_classes(contest, best):
            warnings.warn(caution, DataWarning, stacklevel=4)
            cautions.append(caution)
        probable = [name for name, one in answers.items() if one.proba is not None]
        sharpest = min(probable, key=lambda name: contest.score(name, "log_loss"), default=best)
        source = best if best in probable else sharpest
        predictions = Predictions(
            tested,
            np.concatenate([test.positions for test in self.tests]),
            {name: one.predicted for name, one in answers.items()},
            source,
            answers[source].proba,
            data.labels,
        )
        found = Findings(results, measures, contest, verdict, data, tuple(cautions), predictions)
        assert self.explained is not None
        first = self.trials[best][0].model, self.explained
        return Comparison(found, self.options, self.estimators, first)

    def _missed_classes(self, contest: Contest, name: str) -> list[str]:
        """Unless the verdict is that nothing is learned. A class of one row has its own caution."""
        if contest.no_better_than_guessing(name):
            return []
        learnable = np.flatnonzero(np.bincount(self.data.rows.codes) > 1)
        missed = contest.tested.confusion(contest.of(name)).never_predicted()
        labels = self.data.classes[np.intersect1d(missed, learnable)]
        return never_predicted(labels.tolist(), title(name))

    def _tested(self) -> Tested:
        sizes = [len(test.codes) for test in self.tests]
        distinct = int(np.count_nonzero((self.data.test or self.data.rows).weights))
        return Tested(
            np.concatenate([test.codes for test in self.tests]),
            np.concatenate([test.weights for test in self.tests]),
            np.repeat(np.arange(len(sizes)), sizes),
            sum(sizes) / self.training_rows,
            max(1.0, sum(sizes) / distinct),
        )

    def _summaries(self, tested: Tested) -> tuple[dict[str, Candidate], dict[str, Answers]]:
        results, answers = {}, {}
        for fit in self.fits:
            for name in candidates_of(fit):
                if fit in self.out:
                    results[name] = self.out[fit]
                    continue
                trials = self.trials[name]
                answers[name] = Answers.joined([trial.answers for trial in trials])
                results[name] = summarise(trials, answers[name], tested, len(self.data.labels))
        return results, answers


def _twin(name: str, ran: Mapping[str, Answers]) -> bool:
    """Whether one of ours with the same kernel ran, which for two classes is the same model."""
    return name in OURS and any(n in OURS and has_kernel(n) == has_kernel(name) for n in ran)
