"""Turn a table of counts into one row a case, so that folds can part the cases of a cell."""

import numpy as np

from polytomy.arrays import Features, Floats, Ints, Labels
from polytomy.fitting.counts import is_table_of_counts

# Past this many values, the cells stay whole and the folds warn of it.
_MOST_VALUES = 20_000_000


def case_rows(X: Features, y: Labels, weights: Floats) -> Ints | None:
    """Each row's position, as often as its count; or None if the rows are to stay as they are."""
    if weights.sum() * X.shape[1] > _MOST_VALUES:
        return None
    if not is_table_of_counts(X, np.unique(y, return_inverse=True)[1], weights):
        return None
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))
