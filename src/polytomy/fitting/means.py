"""The average training row, which explanations compare a row with."""

from typing import cast

import numpy as np

from polytomy.arrays import (
    Array,
    Features,
    Floats,
    dense,
    is_sparse,
    is_tensor,
    like,
    namespace,
    stored_values,
    to_numpy,
)
from polytomy.threads import single_threaded_blas

_BLOCK_VALUES = 1 << 18
# The means of a sparse matrix this wide would take more room than the rest of a model.
_MOST_SPARSE_FEATURES = 1 << 20


def feature_means(X: Features, weights: Floats) -> Floats | None:
    """The weighted mean of each feature; None unless ``X`` is a matrix of finite numbers."""
    shares = weights / weights.sum()
    if is_sparse(X) and X.shape[1] <= _MOST_SPARSE_FEATURES:
        means = shares @ X
    elif is_tensor(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"):
        with single_threaded_blas(stored_values(X)), np.errstate(invalid="ignore"):
            means = to_numpy(_weighted_sum(dense(X), like(shares, X)))
    else:
        return None
    return np.asarray(means, np.float64) if np.isfinite(means).all() else None


def _weighted_sum(X: Array, shares: Array) -> Array:
    xp = namespace(X)
    if X.dtype in (xp.float32, xp.float64):
        return xp.astype(shares, X.dtype, copy=False) @ X
    step = max(1, _BLOCK_VALUES // max(1, X.shape[1]))
    blocks = (slice(start, start + step) for start in range(0, X.shape[0], step))
    return cast(Array, sum(shares[rows] @ xp.astype(X[rows], xp.float64) for rows in blocks))
