"""The classifiers' softmax loss with the reference class held at 0, and its exact information.

``theta`` is flat: the coefficients on Z of class 1, then those of class 2, and so on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polytomy.arrays import Bools, Floats, Ints
from polytomy.design.devices import budget_of
from polytomy.problem.losses import HessianFactors, Softmax, Targets
from polytomy.problem.sums import hessian_matrix
from polytomy.threads import spans, thread_map

_BLOCK_VALUES = 1 << 18


def class_scores(Z: Floats, theta: Floats) -> Floats:
    """Of shape (n, K). The first column is 0."""
    rows = theta.reshape(-1, Z.shape[1])
    return (np.vstack([np.zeros(Z.shape[1]), rows]) @ Z.T).T


def row_blocks(start: int, stop: int, width: int) -> list[slice]:
    """Runs of rows that stay in the cache when each holds ``width`` numbers."""
    step = max(256, _BLOCK_VALUES // width)
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Under separation, ``allowed`` marks the classes that each row may still take in the limit."""

    Z: Floats
    codes: Ints
    weights: Floats
    n_classes: int
    threads: int
    allowed: Bools | None = None

    @property
    def size(self) -> int:
        return (self.n_classes - 1) * int(self.Z.shape[1])

    @cached_property
    def class_totals(self) -> Floats:
        return np.bincount(self.codes, self.weights).astype(np.float64)

    @cached_property
    def loss(self) -> Softmax:
        return Softmax(self.n_classes)

    @cached_property
    def targets(self) -> Targets:
        return self.loss.targets(self.codes, self.weights)

    def at(self, theta: Floats) -> "Point":
        return Point(self, theta)

    def margins(self, theta: Floats) -> Floats:
        """By how much each row's observed class outscores every class."""
        scores = class_scores(self.Z, theta)
        return np.take_along_axis(scores, self.codes[:, None], axis=1) - scores

    def sum_blocks(self, part: Callable[[slice], Floats]) -> Floats:
        """The sum of ``part`` over blocks of rows, so that no array has rows times parameters."""

        def run(span: tuple[int, int]) -> Floats:
            first, *rest = row_blocks(*span, self.size)
            total = part(first)
            for rows in rest:
                total += part(rows)
            return total

        shares = spans(len(self.Z), self.threads, len(self.Z) * self.size**2 / 16)
        return np.asarray(sum(thread_map(run, shares, self.threads)))

    def outer_products(self, factors: Floats) -> Floats:
        """The sum over rows of g g', for g the Kronecker product of ``factors`` and Z."""

        def part(rows: slice) -> Floats:
            products = (factors[rows, :, None] * self.Z[rows, None, :]).reshape(-1, self.size)
            return products.T @ products

        return self.sum_blocks(part)


@dataclass(frozen=True, eq=False)
class Point:
    """The likelihood at ``theta``. Each quantity is computed when first asked for."""

    likelihood: Likelihood
    theta: Floats

    @cached_property
    def _evaluation(self) -> tuple[Floats, Floats]:
        scores = class_scores(self.likelihood.Z, self.theta)
        if self.likelihood.allowed is not None:
            scores[~self.likelihood.allowed] = -np.inf
        return self.likelihood.loss.evaluate(self.likelihood.targets, scores, np.zeros_like(scores))

    @cached_property
    def proba(self) -> Floats:
        proba = self._evaluation[1] / self.likelihood.weights[:, None]
        proba[np.arange(len(proba)), self.likelihood.codes] += 1
        return np.asarray(np.abs(proba, out=proba))  # rounding can take the sum just below 0

    @property
    def loglik(self) -> float:
        return 0.0 - float(self._evaluation[0][0, 0])

    @property
    def shortfall(self) -> float:
        """What is minimised. It is never negative."""
        return -self.loglik

    @property
    def residuals(self) -> Floats:
        """Weight times observed less fitted, without the reference class."""
        return np.asarray(-self._evaluation[1][:, 1:])

    @cached_property
    def gradient(self) -> Floats:
        return self.score

    @property
    def score(self) -> Floats:
        """The gradient of the log-likelihood alone."""
        return (self.residuals.T @ self.likelihood.Z).ravel()

    @cached_property
    def information(self) -> Floats:
        """Minus the Hessian: the sum over rows of w (diag p - p p') ⊗ z z'."""
        likelihood, others = self.likelihood, self.likelihood.n_classes - 1
        Z, R = likelihood.Z, self._evaluation[1]

        def terms(rows: slice) -> tuple[HessianFactors, Floats]:
            factors = likelihood.loss.hessian_factors(likelihood.targets.take(rows), R[rows])
            return factors, np.tile(np.ascontiguousarray(Z[rows].T), (others, 1))

        classes = np.arange(1, others + 1).repeat(Z.shape[1])
        return np.asarray(hessian_matrix(terms, classes, len(Z), budget_of(Z), likelihood.threads))
