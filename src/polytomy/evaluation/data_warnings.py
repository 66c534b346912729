"""Warnings about classes and rows that ``fit``, ``evaluate`` and ``compare`` share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polytomy.arrays import Floats, Ints
from polytomy.errors import option
from polytomy.io.names import counted, listing

_LEAST_COPIES, _LEAST_SHARE = 5, 0.02
_LEAST_PATTERNS = 20


def never_predicted(labels: Sequence[Any], subject: str = "The model") -> list[str]:
    """For classes that have rows, and are no row's prediction."""
    if not labels:
        return []
    return [
        f"{subject} never predicts {listing(labels)}, so it misses every such row. If that "
        f"matters, fit with more of those rows, or with {option('class_weight', 'balanced')}."
    ]


def copies_across(
    fingerprints: Floats, codes: Ints, splits: Sequence[tuple[Ints, Ints]]
) -> str | None:
    """How many test rows have a copy in their training rows, in words, if enough to matter.

    Only equal rows share their ``fingerprints``. Coarse columns give equal rows
    by chance, which is no leak: those make few patterns, or often differ in class.
    """
    patterns, pattern = np.unique(fingerprints, return_inverse=True)
    n_tested = n_copies = 0
    for train, test in splits:
        n_tested += len(test)
        n_copies += int(np.isin(pattern[test], pattern[train]).sum())
    if n_copies < max(_LEAST_COPIES, _LEAST_SHARE * n_tested) or len(patterns) < _LEAST_PATTERNS:
        return None
    # Each row against the next one of its pattern, in an order that ignores the classes.
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), pattern))
    duplicate = np.diff(pattern[order]) == 0
    differ = np.mean(np.diff(codes[order])[duplicate] != 0)
    by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    if differ > by_chance / 10:
        return None
    return f"{counted(n_copies, 'tested row')} ({n_copies / n_tested:.0%})"
