"""Fit each strategy on each split, and record what it predicted and what that cost."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import polytomy
from polytomy.arrays import Array, Bools, Features, Floats, Ints, Labels, is_sparse, to_numpy
from polytomy.comparison.data import Sample
from polytomy.errors import InputError, PolytomyWarning
from polytomy.estimators.base import Classifier
from polytomy.estimators.external.adapter import for_fold
from polytomy.fitting.folds import stratified_folds
from polytomy.fitting.footprint import StrategyName, check_fit
from polytomy.models import metrics
from polytomy.models.base import CPath
from polytomy.models.pairwise import OneVsOneModel
from polytomy.storage.codec import encode

CANDIDATES: dict[StrategyName, tuple[str, ...]] = {
    "softmax": ("softmax",),
    "ovr": ("ovr",),
    "ovo": ("ovo-vote", "ovo-coupled"),
}
_CLASSIFIERS = {"softmax": "SoftmaxClassifier", "ovr": "OvRClassifier", "ovo": "OvOClassifier"}

# Inner folds are added until this many rows have judged C. More would barely move the choice.
_ROWS_TO_CHOOSE_C = 3000
_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Answers:
    """One candidate's predictions for test rows. A vote has nothing but ``predicted``."""

    predicted: Ints
    confidence: Floats | None = None
    log_loss: Floats | None = None
    brier: Floats | None = None

    @staticmethod
    def joined(parts: Sequence["Answers"]) -> "Answers":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        arrays: list[Any] = [None if c[0] is None else np.concatenate(c) for c in columns]
        return Answers(*arrays)


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate on one split."""

    answers: Answers
    fit_seconds: float
    predict_seconds: float
    model_bytes: int
    C: float
    path: CPath | None
    warnings: tuple[str, ...]
    votes: Mapping[str, Bools] = field(default_factory=dict)


def make_classifier(candidate: str, options: Mapping[str, Any]) -> Classifier:
    """The unfitted estimator behind a candidate's name, or a strategy's."""
    strategy, _, rule = candidate.partition("-")
    by_vote = {"rule": "vote"} if rule == "vote" else {}
    classifier: Classifier = getattr(polytomy, _CLASSIFIERS[strategy])(**options, **by_vote)
    return classifier


def memory_refusal(strategy: StrategyName, train: Sample) -> str | None:
    """Why this strategy cannot be fitted on this machine, if it cannot."""
    sizes, X = np.bincount(train.codes), train.X
    try:
        check_fit(strategy, sizes[sizes > 0], X.shape[1], X.nnz if is_sparse(X) else None)
    except InputError as refusal:
        return str(refusal)
    return None


def fit_tuned(classifier: Classifier, train: Sample, classes: Labels) -> Classifier:
    """Fit ``classifier``, choosing C on as many of five inner folds as it takes."""
    if isinstance(classifier.C, str):
        # Rows of one group cannot be parted; with only one group there is no other way.
        groups = train.groups
        groups = groups if groups is None or len(set(groups.tolist())) > 1 else None
        folds = stratified_folds(train.codes, _INNER_FOLDS, classifier.random_state, groups)
        judged = np.cumsum([len(test) for _, test in folds])
        enough = int(np.searchsorted(judged, _ROWS_TO_CHOOSE_C)) + 1
        classifier.cv = folds if classifier.one_se else folds[:enough]
    return classifier.fit(train.X, classes[train.codes], sample_weight=train.weights)


def run_trial(
    strategy: StrategyName, options: Mapping[str, Any], train: Sample, test: Sample, classes: Labels
) -> dict[str, Trial]:
    """The trials of a strategy's candidates. Vote and coupling share one fit of the pairs."""
    classifier = for_fold(make_classifier(strategy, options), classes, classes[train.codes])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PolytomyWarning)
        start = time.perf_counter()
        fitted = fit_tuned(classifier, train, classes)._state
        fit_seconds = time.perf_counter() - start
    model, known = fitted.model, np.searchsorted(classes, fitted.classes)
    assert fitted.C is not None

    log_proba, predict_seconds = _timed(model.log_proba, test.X)
    answers = _answers(log_proba, known, test.codes)
    said = tuple(str(warning.message) for warning in caught)
    trial = Trial(answers, fit_seconds, predict_seconds, _size(model), fitted.C, fitted.path, said)
    if strategy != "ovo":
        return {strategy: trial}

    trial = replace(trial, votes=_ties_and_cycles(model, test))
    by_vote = replace(model, rule="vote").with_jobs(options["n_jobs"])
    voted, predict_seconds = _timed(by_vote.predict, test.X)
    vote = replace(trial, answers=Answers(known[voted]), predict_seconds=predict_seconds)
    return {"ovo-vote": vote, "ovo-coupled": trial}


def _timed(predict: Callable[[Features], Array], X: Features) -> tuple[Array, float]:
    """The answer, and the time of a second call: the first may have had kernels to compile."""
    predict(X)
    start = time.perf_counter()
    return to_numpy(predict(X)), time.perf_counter() - start


def _answers(log_proba: Floats, known: Ints, codes: Ints) -> Answers:
    """Rows of a class that the model lacks are scored against a spare column of zeros."""
    columns = np.full(max(known.max(), codes.max()) + 1, len(known))
    columns[known] = np.arange(len(known))
    padded = np.pad(log_proba, [(0, 0), (0, 1)], constant_values=-np.inf)
    proba = np.exp(padded)
    return Answers(
        predicted=known[log_proba.argmax(axis=1)],
        confidence=proba.max(axis=1),
        log_loss=metrics.row_log_loss(columns[codes], padded),
        brier=metrics.row_brier(columns[codes], proba),
    )


def _ties_and_cycles(model: OneVsOneModel, test: Sample) -> dict[str, Bools]:
    K = model.margins.n_classes
    ranked = np.sort(to_numpy(model.votes(test.X)), axis=1)[:, -K:]
    return {
        "tied": ranked[:, -1] == ranked[:, -2],
        "top_cycle": ranked[:, -1] < K - 1,
        # A tournament is free of cycles exactly when its scores are 0, 1, ..., K - 1.
        "any_cycle": (ranked != np.arange(K)).any(axis=1),
    }


def _size(model: Any) -> int:
    arrays: dict[str, Any] = {}
    encode(model, arrays, "model")
    return sum(array.nbytes for array in arrays.values())
