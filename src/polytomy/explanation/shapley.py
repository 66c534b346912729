"""Shapley values of the log-odds, for any model that gives log-probabilities.

Inputs are switched one by one from their value in the reference row to the row's own, and each is
credited with the change that it makes. In any order those changes add up to the whole. Their mean
over all orders is the baseline Shapley value (Sundararajan and Najmi, 2020).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from polytomy.arrays import Features, Floats, Ints, Sparse, dense
from polytomy.explanation.inputs import Inputs

_ALL_ORDERS_UP_TO = 5  # inputs
# About this many predictions go into a row, but the pairs of orders stay within these bounds.
_PREDICTIONS, _FEWEST_PAIRS, _MOST_PAIRS = 320, 2, 16
_USUAL_TERMS = 40  # in a row of text or of a sparse matrix
_BLOCK_VALUES = 1 << 20
# Where a probability underflows to 0, the log-odds stay finite.
_LEAST_LOG = float(np.log(np.finfo(np.float64).smallest_subnormal))


@dataclass(frozen=True, eq=False)
class Shapley:
    """The orders depend on the model alone, so a row's values do not depend on the other rows."""

    log_proba: Callable[[Features], Floats]
    inputs: Inputs
    reference: Floats
    n_classes: int
    sparse: bool  # whether the model is given CSR matrices

    @cached_property
    def orders(self) -> list[Ints]:
        """For each order, the position of every input in it.

        An order comes with its reverse, which makes the mean exact for interactions of two inputs.
        """
        size, sparse = len(self.inputs.names), int(self.inputs.is_sparse.sum())
        if size <= _ALL_ORDERS_UP_TO:
            return [np.array(order) for order in permutations(range(size))]
        usual = size - sparse + min(sparse, _USUAL_TERMS)
        pairs = min(max(_PREDICTIONS // (2 * usual), _FEWEST_PAIRS), _MOST_PAIRS)
        random = np.random.RandomState(0)  # whose stream NumPy will never change
        drawn = [random.permutation(size) for _ in range(pairs)]
        return [*drawn, *(size - 1 - positions for positions in drawn)]

    def contributions(
        self, X: Features, deviations: csr_array, first: Ints, second: Ints
    ) -> tuple[Floats, csr_array]:
        """The log-odds of ``first`` against ``second`` at the reference, and each input's share."""
        shares = csr_array(abs(deviations) @ self.inputs.features_to_inputs)
        shares.sort_indices()
        # One step for each input in which a row differs from the reference.
        lengths = np.diff(shares.indptr)
        rows, first_steps = np.arange(len(first)).repeat(lengths), shares.indptr[:-1][lengths > 0]
        start = self.reference[None]
        at_start = self._logs(csr_array(start) if self.sparse else start)[0]
        base = at_start[first] - at_start[second]
        shares.data = np.zeros(len(rows))
        for positions in self.orders if len(rows) else ():
            steps = np.lexsort((positions[shares.indices], rows))
            last = positions[shares.indices[steps]]
            after = np.empty(len(rows))
            for block in self._blocks(deviations, rows):
                own, each = rows[block], np.arange(block.stop - block.start)
                logs = self._logs(self._switched(X, own, positions, last[block]))
                after[block] = logs[each, first[own]] - logs[each, second[own]]
            before = np.roll(after, 1)
            before[first_steps] = base[lengths > 0]
            shares.data[steps] += (after - before) / len(self.orders)
        return base, shares

    def _logs(self, X: Features) -> Floats:
        with np.errstate(divide="ignore"):
            logs = self.log_proba(X)
        return np.where(np.isneginf(logs), _LEAST_LOG, logs)

    def _blocks(self, deviations: csr_array, rows: Ints) -> Iterator[slice]:
        width = 2 * np.diff(deviations.indptr).max() if self.sparse else len(self.reference)
        step = max(1, _BLOCK_VALUES // (int(width) + self.n_classes))
        return (slice(at, min(at + step, len(rows))) for at in range(0, len(rows), step))

    def _switched(self, X: Features, rows: Ints, positions: Ints, last: Ints) -> Features:
        """``X[rows]`` in the inputs up to the position ``last``, and the reference in the rest."""
        position = positions[self.inputs.of_feature]
        if not self.sparse:
            return np.where(position <= last[:, None], dense(X[rows]), self.reference)
        own, rest = cast(Sparse, X)[rows], repeated(self.reference, len(rows))
        own.data *= position[own.indices] <= last.repeat(np.diff(own.indptr))
        rest.data *= position[rest.indices] > last.repeat(np.diff(rest.indptr))
        return cast(Features, own + rest)


def repeated(row: Floats, times: int) -> csr_array:
    """A CSR matrix with ``row`` in each of its rows."""
    return csr_array(row[None])[np.zeros(times, dtype=np.int32)]
