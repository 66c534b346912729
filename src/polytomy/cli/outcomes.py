"""How a model does on the labelled rows of a file, summed up batch by batch."""

from collections import Counter
from typing import Any

import numpy as np

from polytomy.arrays import Array, Features, Floats, Ints
from polytomy.cli.console import notice
from polytomy.cli.scoring import Decision, Scorer
from polytomy.errors import InputError
from polytomy.io.names import counted, find_column, listing
from polytomy.io.table import Table
from polytomy.models import metrics
from polytomy.preprocessing.target import class_indices, split_target

_MEANS = ("log_loss", "brier", "coverage", "mean_set_size")
_STRANGERS_KEPT = 1000


class Outcomes:
    """Weighted sums that do not grow with the rows. A label that the model lacks is class K."""

    def __init__(self, scorer: Scorer, target: str | None, weight: str | None) -> None:
        self._scorer, self._target, self._weight = scorer, target, weight
        self._classes = scorer.classes.tolist()
        self._confusion = np.zeros((len(self._classes) + 1, len(self._classes)))
        self._sums: dict[str, float] = {}
        self._overconfidence: dict[int, float] = {}  # by bin of confidence
        self._strangers: Counter[Any] = Counter()
        self._n_rows = self._n_unlabelled = self._n_strangers = 0

    def add(self, table: Table) -> None:
        """Score the labelled rows of ``table``."""
        scorer = self._scorer
        self._check_target(table)
        labelled = split_target(
            table, self._target, self._weight, training=False, classes=scorer.classes
        )
        codes = class_indices(labelled.y, scorer.classes)
        strangers = labelled.y[codes < 0].tolist()
        self._strangers.update(strangers)
        self._strangers = Counter(dict(self._strangers.most_common(_STRANGERS_KEPT)))
        self._n_rows += len(codes)
        self._n_unlabelled += labelled.n_unlabelled
        self._n_strangers += len(strangers)
        codes = np.where(codes < 0, len(self._classes), codes)
        weights = np.ones(len(codes)) if labelled.weights is None else labelled.weights
        for rows, X in scorer.blocks(labelled.table):
            self._add_block(X, scorer.decide(X, labelled.table, rows), codes[rows], weights[rows])

    def _check_target(self, table: Table) -> None:
        if self._target is None or table.default_target is not None:
            return
        try:
            find_column(self._target, table.columns)
        except InputError as error:
            raise InputError(
                f"{error} evaluate needs the true classes: name their column with --target, or "
                "use `polytomy predict` for rows that have none."
            ) from None

    def _add_block(self, X: Features, decision: Decision, codes: Ints, weights: Floats) -> None:
        if not len(codes):
            return
        np.add.at(self._confusion, (codes, decision.predicted), weights)
        by_row: dict[str, Array] = {}
        if not self._scorer.only_votes:
            proba = np.pad(decision.values, [(0, 0), (0, 1)])
            with np.errstate(divide="ignore"):
                by_row["log_loss"] = metrics.row_log_loss(codes, np.log(proba))
            by_row["brier"] = metrics.row_brier(codes, proba)
            confidence, right = proba.max(axis=1), proba.argmax(axis=1) == codes
            excess = np.bincount(
                metrics.confidence_bins(confidence), weights * (confidence - right)
            )
            for index, value in enumerate(excess):
                self._overconfidence[index] = self._overconfidence.get(index, 0.0) + value
        if (sets := self._scorer.sets(X)) is not None:
            sets = np.pad(sets, [(0, 0), (0, 1)])
            by_row["coverage"] = sets[np.arange(len(codes)), codes]
            by_row["mean_set_size"] = sets.sum(axis=1)
        for name, values in by_row.items():
            self._sums[name] = self._sums.get(name, 0.0) + float(weights @ values)

    def check(self) -> None:
        """Refuse rows that say nothing of the model, and give notice of those it cannot judge."""
        if not self._confusion.any():
            raise InputError(
                "There is nothing to evaluate: no row has a label and a weight above 0."
            )
        unknown = listing([label for label, _ in self._strangers.most_common()])
        if self._n_strangers == self._n_rows:
            raise InputError(
                f"None of the labels, {unknown}, is a class of the model, which knows "
                f"{listing(self._classes)}. Name the right column with --target."
            )
        if self._n_unlabelled:
            notice(f"Left out {counted(self._n_unlabelled, 'row')} with a missing target.")
        if self._n_strangers:
            notice(
                f"The model has no class {unknown} ({counted(self._n_strangers, 'row')}). "
                "Such a row counts as wrong, and with probability 0.",
                "warning",
            )

    def figures(self) -> dict[str, Any]:
        """What ``evaluate`` prints. A figure that a model or a class lacks is None or NaN."""
        confusion: Any = self._confusion
        total, support = confusion.sum(), confusion.sum(axis=1)
        right, seen = np.append(confusion.diagonal(), 0.0), support > 0
        if (confusion % 1 == 0).all() and total < 2**53:
            confusion = confusion.astype(np.int64)
        miscalibration = sum(map(abs, self._overconfidence.values())) / total
        return {
            "rows": self._n_rows,
            "rows_without_target": self._n_unlabelled,
            "rows_of_unknown_class": self._n_strangers,
            "accuracy": right.sum() / total,
            "balanced_accuracy": np.mean(right[seen] / support[seen]),
            **{name: self._sums[name] / total if name in self._sums else None for name in _MEANS},
            "calibration_error": None if self._scorer.only_votes else miscalibration,
            "classes": self._classes,
            "per_class": _per_class(confusion, self._classes),
            "confusion": confusion[:-1],
        }


def _per_class(confusion: Floats, classes: list[Any]) -> list[dict[str, Any]]:
    right, called, support = confusion.diagonal(), confusion.sum(axis=0), confusion[:-1].sum(axis=1)
    with np.errstate(invalid="ignore"):
        columns = (right / called, right / support, 2 * right / (called + support), support)
    return [
        {"class": label, "precision": precision, "recall": recall, "f1": f1, "support": total}
        for label, precision, recall, f1, total in zip(classes, *columns, strict=True)
    ]
