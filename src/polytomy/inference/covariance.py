"""The sandwich covariance, by rows or by clusters, and its small-sample factors."""

import numpy as np
from scipy.sparse import csr_array

from polytomy.arrays import Floats
from polytomy.errors import InputError
from polytomy.inference.data.columns import Categories
from polytomy.inference.data.sample import Sample
from polytomy.inference.likelihood import Point, row_blocks


def sandwich(point: Point, inverse: Floats, sample: Sample, kind: str) -> Floats:
    """``inverse`` on both sides of the sum of squares of the independent units' scores."""
    scores = point.residuals
    if sample.clusters is None:
        # A row that stands for c observations holds c scores, each 1 / c of its own.
        units = sample.n
        meat = point.likelihood.outer_products(scores / np.sqrt(sample.counts)[:, None])
    else:
        units = len(sample.clusters.levels)
        meat = _cluster_products(point.likelihood.Z, scores, sample.clusters)
    covariance = (
        _small_sample_factor(kind, sample.n, units, len(inverse)) * inverse @ meat @ inverse
    )
    return np.asarray(covariance + covariance.T) / 2


def _small_sample_factor(kind: str, n: int, units: int, k: int) -> float:
    if units < 2:
        raise InputError("All rows are in one cluster. Clustered errors need many clusters.")
    if kind == "HC0":
        return 1.0
    if kind == "robust":
        return units / (units - 1)
    if n <= k:
        raise InputError(f"HC1 needs more observations ({n}) than coefficients ({k}).")
    return units / (units - 1) * (n - 1) / (n - k)


def _cluster_products(Z: Floats, scores: Floats, clusters: Categories) -> Floats:
    order = np.argsort(clusters.codes, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(clusters.codes))])
    shape, size = (len(clusters.levels), len(Z)), scores.shape[1] * Z.shape[1]
    summing = [csr_array((column[order], order, starts), shape) for column in scores.T]
    total = np.zeros((size, size))
    for block in row_blocks(0, shape[0], size):
        sums = np.hstack([by_class[block] @ Z for by_class in summing])
        total += sums.T @ sums
    return total
