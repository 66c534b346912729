"""Turn a table of counts into one row a case, so that folds can part the cases of a cell."""

from dataclasses import replace

import numpy as np

from polytomy.arrays import Features, Floats, Ints
from polytomy.cli.output.console import notice
from polytomy.cli.training.table import Training
from polytomy.fitting.counts import are_counts, is_table_of_counts
from polytomy.preprocessing.column import LeftOut
from polytomy.preprocessing.learning import learn_encoding

# Past this many values, the cells stay whole and the folds warn of it.
_MOST_VALUES = 20_000_000


def case_rows(training: Training, X: Features) -> Ints | None:
    """Each row's position, as often as its count; or None if the rows are to stay as they are."""
    weights = _counts(training)
    if weights is None or weights.sum() * X.shape[1] > _MOST_VALUES:
        return None
    if not is_table_of_counts(X, np.unique(training.y, return_inverse=True)[1], weights):
        return None
    rows = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
    notice(f"The weights are taken as counts: the folds deal out the {len(rows):,} cases singly.")
    return rows


def as_cases(training: Training) -> Training:
    """``training`` with its rows repeated, if it is a table of counts."""
    if _counts(training) is None:
        return training
    encoding = learn_encoding(training.table, training.overrides, training.weights)
    rows = case_rows(training, encoding.transform(training.table))
    if rows is None:
        return training
    # Once repeated, an ID would pass for a category, and tell the class.
    left_out = tuple(column.name for column in encoding.columns if isinstance(column, LeftOut))
    named = {*training.overrides.categorical, *training.overrides.text}
    overrides = replace(training.overrides, drop=tuple(n for n in left_out if n not in named))
    table, y = training.table.take(rows), training.y[rows]
    return replace(training, table=table, y=y, weights=None, overrides=overrides)


def _counts(training: Training) -> Floats | None:
    weights = training.weights
    whole = weights is not None and training.groups is None and are_counts(weights)
    return weights if whole else None
