"""What a page says about a model's columns: what became of each, and which matter."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from polytomy.arrays import Features, Floats, Ints, dense, is_sparse, to_numpy
from polytomy.errors import InputError
from polytomy.preprocessing.encoding import ColumnSummary

if TYPE_CHECKING:
    from polytomy.explanation.importance import Importance
    from polytomy.explanation.result import Explanation

# Rows are explained in these steps, and no step starts late: Shapley values can be slow.
_STEPS = (0, 10, 30, 100, 250, 500)
_LATE_SECONDS = 3.0


@dataclass(frozen=True, eq=False)
class ColumnFacts:
    """``rows`` are a shuffled sample, which is given to ``explain`` once a page asks."""

    summary: Sequence[ColumnSummary] = ()
    explain: Callable[[Any], "Explanation"] | None = None
    rows: Any = None

    def importance(self) -> "Importance | None":
        """None if the model cannot be explained."""
        if self.explain is None or self.rows is None:
            return None
        found, start = None, time.perf_counter()
        for first, last in pairwise(_STEPS):
            if first >= self.rows.shape[0] or time.perf_counter() - start > _LATE_SECONDS:
                break
            try:
                part = self.explain(self.rows[first:last])._importance
            except InputError:
                return None
            found = part if found is None else found + part
        return found


def sample_of(weights: Floats) -> Ints:
    """The positions of as many rows as are explained, at random among those with weight."""
    return np.random.default_rng(0).permutation(np.flatnonzero(weights))[: _STEPS[-1]]


class FeatureSample:
    """As many rows as are explained, at random from all the blocks that pass by."""

    def __init__(self) -> None:
        self.rows: Features | None = None
        self._keys, self._rng = np.zeros(0), np.random.default_rng(0)

    def add(self, X: Features) -> None:
        from scipy.sparse import vstack

        keys = self._rng.random(int(X.shape[0]))
        lowest = np.argsort(keys)[: _STEPS[-1]]
        rows = X[lowest] if is_sparse(X) else to_numpy(X[lowest])
        if self.rows is not None:
            both = [self.rows, rows]
            rows = (
                vstack(both, format="csr") if is_sparse(X) else np.concatenate([*map(dense, both)])
            )
        keys = np.concatenate([self._keys, keys[lowest]])
        lowest = np.argsort(keys)[: _STEPS[-1]]
        self.rows, self._keys = rows[lowest], keys[lowest]
