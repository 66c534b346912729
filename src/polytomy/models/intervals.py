"""A score with its 95% interval."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

LEVEL = 0.05
Z = NormalDist().inv_cdf(1 - LEVEL / 2)


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval."""

    value: float
    low: float
    high: float


def wilson(share: float, rows: float) -> Estimate:
    """Wilson's score interval for a proportion."""
    share, shrinkage = min(max(float(share), 0.0), 1.0), Z**2 / float(rows)
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half_width = float(np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4)) / (
        1 + shrinkage
    )
    return Estimate(
        share, max(min(centre - half_width, share), 0), min(max(centre + half_width, share), 1)
    )


def bounded(value: float, variance: float, most_rows: float) -> Estimate:
    """Wilson's interval for a score from 0 to 1, at the number of rows that has this variance.

    That number is capped, as Korn and Graubard do, so that a sample with no error has some width.
    """
    bernoulli_variance = value * (1 - value)
    rows = bernoulli_variance / variance if bernoulli_variance > 1e-12 and variance > 0 else np.inf
    return wilson(value, min(rows, most_rows))


def normal(value: float, variance: float, least: float = 0.0, most: float = np.inf) -> Estimate:
    """The normal interval, cut to the score's range."""
    half_width = Z * float(np.sqrt(max(variance, 0.0)))
    return Estimate(
        float(value), float(max(value - half_width, least)), float(min(value + half_width, most))
    )
