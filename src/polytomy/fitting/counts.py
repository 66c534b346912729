"""Recognise a table of counts, which folds of whole rows misjudge."""

import numpy as np

from polytomy.arrays import Features, Floats, Ints, is_sparse

COUNTS_CAUTION = (
    "The weights look like the cells of a table of counts. A fold takes a cell's whole count out "
    "of training, so the held-out scores are too low. Repeat each row by its count instead."
)


def are_counts(weights: Floats) -> bool:
    """Whether the weights are whole numbers, and not just 0 and 1."""
    return bool(weights.max() > 1 and (weights == np.round(weights)).all())


def row_prints(X: Features) -> Floats:
    """A number for each row, which only equal rows share."""
    # Not a matrix product, whose rounding can differ between equal rows.
    key = np.random.default_rng(0).normal(size=int(X.shape[1]))
    return np.asarray(X @ key if is_sparse(X) else np.einsum("ij,j->i", X, key))


def is_table_of_counts(X: Features, codes: Ints, weights: Floats) -> bool:
    """Whether each pattern of features has one row a class at most, and most rows share theirs."""
    if not are_counts(weights) or not (is_sparse(X) or isinstance(X, np.ndarray)):
        return False
    _, pattern, rows = np.unique(row_prints(X), return_inverse=True, return_counts=True)
    cells = np.unique(pattern * (codes.max() + 1) + codes)
    return len(cells) == len(codes) and bool(np.average(rows[pattern] > 1, weights=weights) > 0.5)
