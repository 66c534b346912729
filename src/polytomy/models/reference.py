"""What a classifier remembers of its training rows and of its predictions for them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from polytomy.arrays import Features, Floats, Ints, is_sparse, is_tensor, stored_values, to_numpy
from polytomy.histograms import (
    Histograms,
    commonest_features,
    evenly_spaced,
    sample_positions,
    sparse_measures,
)

if TYPE_CHECKING:
    from polytomy.models.base import Model

_MOST_COLUMNS = 2000
_SCORES_AT_ONCE, _MOST_PAIRS, _FEWEST_PREDICTIONS = 2**21, 2**25, 100


@dataclass(frozen=True, eq=False)
class Reference:
    """A summary of a sample of the ``n_rows`` training rows.

    ``predicted`` counts the sample's predictions of each class. ``columns`` has a measure for each
    column, or if ``sparse`` those of `sparse_measures`. It is None behind an encoder, which keeps
    histograms of the user's own columns.
    """

    n_rows: int
    predicted: Ints
    columns: Histograms | None = None
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    """Training rows that become a `Reference` when one is needed, so that no fit waits for that.

    The predictions are then those of whatever has wrapped the model in the meantime.
    """

    X: Features
    n_rows: int

    @classmethod
    def of(cls, X: Features, weights: Floats | None) -> "Sample":
        """A copy of some rows. Each counts once, as a new file's do, unless its weight is 0."""
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        n_rows = X.shape[0] if kept is None else len(kept)
        rows = sample_positions(n_rows, stored_values(X) / X.shape[0])
        drawn = X[rows if kept is None else kept[rows]]
        if is_tensor(drawn) and drawn.device.type != "cpu":  # only their summary leaves the device
            return cls(drawn.detach(), n_rows)
        return cls(drawn if is_sparse(drawn) else to_numpy(drawn), n_rows)

    def summarised(self, model: "Model", *, columns: bool = True) -> Reference:
        X = self.X
        most = max(_FEWEST_PREDICTIONS, _MOST_PAIRS // model.n_classes**2)
        rows = np.random.default_rng(0).permutation(X.shape[0])[:most]
        predicted = count_predictions(model, X[rows])
        if not columns:
            return Reference(self.n_rows, predicted)
        if is_sparse(X):
            values = sparse_measures(X, features := commonest_features(X))
        else:
            values = X[:, features := evenly_spaced(X.shape[1], _MOST_COLUMNS)]
        histograms = Histograms.of(values, features=features)
        return Reference(self.n_rows, predicted, histograms, is_sparse(X))


def count_predictions(model: "Model", X: Features) -> Ints:
    """How many rows of ``X`` are predicted to be of each class, before any costs are weighed."""
    from polytomy.models.decision import DecisionModel

    model = model.base if isinstance(model, DecisionModel) else model
    K = model.n_classes
    counts, step = np.zeros(K, np.int64), max(1, _SCORES_AT_ONCE // K)
    for start in range(0, X.shape[0], step):
        counts += np.bincount(to_numpy(model.predict(X[start : start + step])), minlength=K)
    return counts
