"""What about the data makes a comparison's scores mean less than they seem to."""

from typing import Any

import numpy as np

from polytomy.arrays import Features, is_sparse, is_tensor
from polytomy.comparison.data import Dataset, LabelledRows
from polytomy.errors import option
from polytomy.estimators.external.rows import Rows
from polytomy.evaluation.data_warnings import copies_across
from polytomy.fitting.counts import COUNTS_CAUTION, are_counts, is_table_of_counts, row_prints
from polytomy.fitting.folds import Folds
from polytomy.io.names import counted, listing
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column_warnings import column_warnings
from polytomy.preprocessing.learning import learn_encoding

_LEAST_REPEATED = 5


def data_warnings(data: Dataset, folds: Folds) -> list[str]:
    """One sentence or two for each cause."""
    rows, messages = data.rows.weighted(), []
    may_split_counts = data.test is None and rows.groups is None and are_counts(rows.weights)
    X = rows.X
    if data.overrides is not None:
        encoding = learn_encoding(rows.X, data.overrides, rows.weights, log := CellWarnings())
        messages += log.messages()
        messages += column_warnings(rows.X, encoding, data.overrides, data.classes[rows.codes])
        if data.test is not None:
            encoding.read(data.test.X, log := CellWarnings())
            messages += log.messages()
        if folds:
            X = encoding.transform(X)
    if may_split_counts and is_table_of_counts(X, rows.codes, rows.weights):
        messages.append(COUNTS_CAUTION)
    elif copies := _copies_across_folds(X, rows, folds):
        messages.append(
            f"{copies} have a copy in the folds that they were predicted from. If those are one "
            "record twice, they flatter every method, and flexible ones most. Remove the "
            f"duplicates, or keep them in one fold with {option('groups')}."
        )
    if data.test is None and len(lone := data.classes[np.bincount(data.rows.codes) == 1]):
        messages.append(
            f"There is only one row of {listing(lone.tolist())}. The fold that tests such a row "
            "never saw its class, so every method scores an error and a log loss of 36 on it. "
            "It also makes balanced accuracy very uncertain, so correct or remove a stray label."
        )
    if data.test is None and (confined := _classes_of_one_group(data)):
        messages.append(
            f"All rows of {listing(confined)} are in one group. The fold that tests that group "
            "never saw the class, so every method scores an error and a log loss of 36 on them."
        )
    if repeated := _test_rows_in_training(data):
        messages.append(
            f"{repeated:.0%} of the test rows are also training rows, which flatters any model. "
            "Take them out of one of the two sets."
        )
    if data.test is not None and data.test_only_labels:
        count = counted(int(np.sum(data.test.codes >= len(data.classes))), "row")
        messages.append(
            f"The test set has {count} of {listing(data.test_only_labels)}, which training never "
            "saw. Every method scores an error and a log loss of 36 on each."
        )
    return messages


def _copies_across_folds(X: Features, rows: LabelledRows, folds: Folds) -> str | None:
    if not folds:
        return None
    splits = [
        (
            np.flatnonzero(np.isin(rows.positions, train)),
            np.flatnonzero(np.isin(rows.positions, test)),
        )
        for train, test in folds
    ]
    fingerprints = Rows(X).fingerprints(kernel=False) if is_tensor(X) else row_prints(X)
    return copies_across(fingerprints, rows.codes, splits)


def _classes_of_one_group(data: Dataset) -> list[Any]:
    """The labels, of two rows or more, that no training fold has when their group is tested."""
    rows = data.rows.weighted()
    if rows.groups is None:
        return []
    cells = set(zip(rows.codes.tolist(), rows.groups.tolist(), strict=True))
    groups_of_class = np.bincount([code for code, _ in cells], minlength=len(data.classes))
    confined = (groups_of_class == 1) & (np.bincount(data.rows.codes) > 1)
    return list(data.classes[confined].tolist())


def _test_rows_in_training(data: Dataset) -> float:
    """The share of test rows that repeat a training row; 0 if chance could have done that."""
    if data.test is None:
        return 0.0
    train, test = next(data.splits([]))
    if not all(is_sparse(X) or isinstance(X, np.ndarray) for X in (train.X, test.X)):
        return 0.0
    ours, theirs = row_prints(train.X), row_prints(test.X)
    counts = np.unique(ours, return_counts=True)[1]
    # A fresh row repeats a training row about as often as a training row repeats another.
    by_chance = 1 - np.sum(counts == 1) / len(ours)
    share = float(np.isin(theirs, ours).mean())
    enough = share * len(theirs) >= _LEAST_REPEATED
    return share if enough and share > 2 * by_chance + 0.1 else 0.0
