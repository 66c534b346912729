"""The winner of the vote among many linear pairs, from the few games that decide it."""

from typing import cast

import numpy as np

from polytomy.arrays import Array, Bools, Features, is_sparse, is_tensor
from polytomy.compilation import use_kernels
from polytomy.models.pairwise_margins import PairCoefficients, PairMargins, PairSpan
from polytomy.pairwise.votes import require_finite

# A row's number must fit the byte that marks its games as played.
SHORTCUT_ROWS = 255
_SECONDS_AN_ENTRY = 2e-8  # in array code
_FEWEST_CLASSES = 64
_FEWEST_ENTRIES = 200_000  # of the K x K tables of all rows


def shortcut_pays(margins: PairMargins, X: Features) -> bool:
    """Whether about 2K scattered games beat one matrix product over all pairs."""
    dense = isinstance(margins, PairCoefficients) and not is_sparse(X)
    if not (dense or isinstance(margins, PairSpan)) or is_tensor(X):
        return False
    entries = X.shape[0] * margins.n_classes**2
    large = margins.n_classes >= _FEWEST_CLASSES and entries >= _FEWEST_ENTRIES
    return large and use_kernels("prediction", entries * _SECONDS_AN_ENTRY)


def find_leaders(margins: PairMargins, X: Features) -> tuple[Bools, int]:
    """The mask (n, K) of the classes with the most votes, and how many games that took.

    ``X`` has at most ``SHORTCUT_ROWS`` rows.
    """
    from polytomy.kernels.qweighted import play_for_the_lead

    if isinstance(margins, PairSpan):
        with np.errstate(over="ignore", invalid="ignore"):
            values, table, starts = margins.products(X), margins.dual_coef, margins.starts
    else:
        assert isinstance(margins, PairCoefficients)
        values, table, starts = cast(Array, X), margins.coef, np.empty(0, dtype=np.int64)
    K = margins.n_classes
    values = np.require(values, np.float64, ["C", "W"])  # one layout, so one compile
    inputs = values, table, starts.astype(np.int64), margins.intercept
    scratch = np.zeros((K, K), np.uint8), np.empty(K, np.int64), np.empty(K, np.int64)
    top, sums = np.empty((len(values), K), dtype=bool), np.zeros((len(values), 1))
    games = play_for_the_lead(*inputs, *scratch, top, sums)
    require_finite(sums)
    return top, games
