"""``compare``: the strategies side by side, on the same folds."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from polytomy.comparison.candidates import Candidate, summarise
from polytomy.comparison.cautions import data_cautions
from polytomy.comparison.data import Dataset, Sample, checked_dataset, with_test_set
from polytomy.comparison.results import Comparison
from polytomy.comparison.statistics import Tested
from polytomy.comparison.trials import CANDIDATES, Answers, Trial, memory_refusal, run_trial
from polytomy.comparison.verdict import Contest
from polytomy.errors import DataWarning, InputError
from polytomy.estimators.base import check_classes
from polytomy.estimators.splits import make_folds
from polytomy.estimators.table_encoder import TableEncoder
from polytomy.fitting.folds import Folds
from polytomy.fitting.footprint import StrategyName
from polytomy.io.names import as_names
from polytomy.preprocessing.learning import Overrides
from polytomy.progress import Progress, progress_bar

# Coupling costs the cube of this for each row of each search for C.
_MOST_CLASSES_FOR_OVO = 300


def compare(
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    test: tuple[Any, ...] | None = None,
    strategies: Iterable[str] | None = None,
    encoder: Any = "auto",
    C: float | str = "cv",
    l1_ratio: float = 0.0,
    class_weight: Any = None,
    cv: Any = 5,
    scoring: str = "log_loss",
    one_se: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Score softmax, one-vs-rest, and one-vs-one by vote and coupled, and say which to use.

    All get the same folds. Columns are encoded, and C is chosen, inside each training fold.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (n, p)
    y : array of shape (n,)
    sample_weight : array of shape (n,), optional
        Weighs each row in fitting and in the scores.
    groups : array of shape (n,), optional
        Rows of one group stay in one fold.
    test : (X_test, y_test) or (X_test, y_test, sample_weight), optional
        Judge on these rows instead of by cross-validation.
    strategies : iterable of {"softmax", "ovr", "ovo"}, optional
        The default is all, less one-vs-one beyond 300 classes.
    encoder : TableEncoder, None or "auto", default="auto"
        ``"auto"`` encodes a data frame with ``TableEncoder()``, and takes an array as it is.
    cv : int, splitter or iterable of (train, test), default=5
        The folds to judge on. A number gives shuffled stratified folds.
    scoring : str, default="log_loss"
        What C is chosen by. With ``"balanced_accuracy"``, or with ``class_weight="balanced"``,
        the verdict goes by balanced accuracy in place of accuracy.
    C, l1_ratio, class_weight, one_se, random_state, n_jobs, verbose
        As for `SoftmaxClassifier`.

    Returns
    -------
    Comparison
        It prints as a verdict and tables.
    """
    X, overrides = _for_encoding(X, encoder)
    data = checked_dataset(X, y, sample_weight, groups, overrides)
    if test is not None:
        if not isinstance(cv, int) or cv != 5:
            raise InputError("test takes the place of the folds. Give either it or cv.")
        data = with_test_set(data, test)
    options = {"C": C, "l1_ratio": l1_ratio, "class_weight": class_weight, "scoring": scoring}
    options |= {"one_se": one_se, "random_state": random_state, "n_jobs": n_jobs}
    with progress_bar("Comparing", show=verbose) as progress:
        return compare_dataset(data, strategies, cv, options, progress)


def compare_dataset(
    data: Dataset,
    strategies: Iterable[str] | None,
    cv: Any,
    options: Mapping[str, Any],
    progress: Progress,
) -> Comparison:
    """`compare`, on checked data. ``options`` are the classifiers' arguments."""
    present = np.bincount(data.rows.codes, data.rows.weights) > 0
    check_classes(data.classes, present)
    race = _Race(data, options, *_entrants(strategies, int(present.sum())))
    cautions = data_cautions(data)
    for caution in cautions:
        warnings.warn(caution, DataWarning, stacklevel=3)
    folds = [] if data.test is not None else _outer_folds(data.rows, cv, options["random_state"])
    steps = len(race.strategies) * max(len(folds), 1)
    for index, (train, test) in enumerate(data.splits(folds)):
        race.note_split(train, test)
        for place, strategy in enumerate(race.strategies):
            race.run(strategy, train, test)
            progress((index * len(race.strategies) + place + 1) / steps)
    return race.result(cautions)


@dataclass
class _Race:
    """The trials so far. A strategy that is ``out`` takes no further part."""

    data: Dataset
    options: Mapping[str, Any]
    strategies: list[StrategyName]
    out: dict[str, Candidate]
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    errors: list[Exception] = field(default_factory=list)
    tests: list[Sample] = field(default_factory=list)
    training_rows: int = 0

    def note_split(self, train: Sample, test: Sample) -> None:
        self.tests.append(replace(test, X=None))
        self.training_rows += len(train.codes)

    def run(self, strategy: StrategyName, train: Sample, test: Sample) -> None:
        if strategy in self.out:
            return
        if refusal := memory_refusal(strategy, train):
            self.out[strategy] = Candidate("skipped", refusal)
            return
        try:
            trials = run_trial(strategy, self.options, train, test, self.data.classes)
        except Exception as error:  # the other strategies' results are still worth having
            self.errors.append(error)
            cause = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            self.out[strategy] = Candidate("failed", f"{cause}{error}")
            return
        for name, trial in trials.items():
            self.trials.setdefault(name, []).append(trial)

    def result(self, cautions: list[str]) -> Comparison:
        if len(self.out) == len(self.strategies):
            reasons = dict.fromkeys(str(candidate.reason) for candidate in self.out.values())
            raise self.errors[0] if self.errors else InputError(" ".join(reasons))
        sizes = [len(test.codes) for test in self.tests]
        tested = Tested(
            np.concatenate([test.codes for test in self.tests]),
            np.concatenate([test.weights for test in self.tests]),
            np.repeat(np.arange(len(sizes)), sizes),
            sum(sizes) / self.training_rows,
            max(
                1.0, sum(sizes) / int(np.count_nonzero((self.data.test or self.data.rows).weights))
            ),
        )
        n_labels = len(self.data.labels)
        candidates, answers = {}, {}
        for strategy in self.strategies:
            for name in CANDIDATES[strategy]:
                if strategy in self.out:
                    candidates[name] = self.out[strategy]
                    continue
                answers[name] = Answers.joined([trial.answers for trial in self.trials[name]])
                candidates[name] = summarise(self.trials[name], answers[name], tested, n_labels)
        asked = (self.options["scoring"], self.options["class_weight"])
        balanced = asked[0] == "balanced_accuracy" or isinstance(asked[1], str)
        rows = self.data.rows
        guess = Answers(np.full_like(tested.codes, np.bincount(rows.codes, rows.weights).argmax()))
        contest = Contest(tested, answers, guess, "balanced_accuracy" if balanced else "accuracy")
        return Comparison(candidates, contest, self.data, self.options, tuple(cautions))


def _for_encoding(X: Any, encoder: Any) -> tuple[Any, Overrides | None]:
    """``X`` as a table and how to encode it; or as it is, and None."""
    if isinstance(encoder, str) and encoder == "auto":
        encoder = TableEncoder() if hasattr(X, "columns") else None
    if encoder is None:
        return X, None
    if not isinstance(encoder, TableEncoder):
        raise InputError(f"encoder must be a TableEncoder, None or 'auto', got {encoder!r}.")
    params = encoder.get_params()
    named = {
        f.name: as_names(params[f.name]) for f in fields(Overrides) if params[f.name] is not None
    }
    return encoder._table(X), Overrides(**named)


def _entrants(
    strategies: Iterable[str] | None, n_classes: int
) -> tuple[list[StrategyName], dict[str, Candidate]]:
    """The strategies to show, and those among them that are not worth running."""
    asked = [strategies] if isinstance(strategies, str) else strategies
    asked = list(CANDIDATES if asked is None else asked)
    if not asked or any(name not in CANDIDATES for name in asked):
        raise InputError(f"strategies must be some of softmax, ovr and ovo, got {asked}.")
    entered = [name for name in CANDIDATES if name in asked]
    if n_classes == 2:
        same = Candidate("skipped", "With two classes, every strategy is the same binary model.")
        return entered, dict.fromkeys(entered[1:], same)
    if strategies is None and n_classes > _MOST_CLASSES_FOR_OVO:
        reason = (
            f"{n_classes:,} classes make {n_classes * (n_classes - 1) // 2:,} pairs, which is slow "
            "to tune. Name ovo among the strategies to run it all the same."
        )
        return entered, {"ovo": Candidate("skipped", reason)}
    return entered, {}


def _outer_folds(rows: Sample, cv: Any, random_state: Any) -> Folds:
    folds = make_folds(cv, np.empty((len(rows.codes), 0)), rows.codes, rows.groups, random_state)
    for train, _ in folds:
        if len(np.unique(rows.codes[train[rows.weights[train] > 0]])) < 2:
            raise InputError(
                "A training fold holds only one class, so there is nothing to compare on it. Two "
                "classes need two rows each at least, in different groups and shuffled folds."
            )
    folds = [(train, test) for train, test in folds if rows.weights[test].any()]
    if not folds:
        raise InputError("No fold of cv tests a row that has weight.")
    return folds
