"""Scores for ordered classes, which count a mistake by how far it goes."""

import numpy as np

from polytomy.arrays import Floats, Ints

ORDERED_METRICS = {
    "mean_absolute_error": "Mean absolute error",
    "quadratic_kappa": "Quadratic kappa",
}


def ordered_scores(confusion: Floats, ranks: Ints) -> dict[str, float]:
    """The mean error in ranks, and Cohen's kappa with squared distances as its weights."""
    shares, distances = confusion / confusion.sum(), np.abs(ranks[:, None] - ranks)
    by_chance = shares.sum(axis=1) @ distances**2 @ shares.sum(axis=0)
    return {
        "mean_absolute_error": float((shares * distances).sum()),
        "quadratic_kappa": float(1 - (shares * distances**2).sum() / by_chance if by_chance else 0),
    }
