"""Fit all the folds of a ridge path at once, where the rows are dense and the Hessian is small.

Folds are so alike that one Hessian, of all rows, preconditions them all, and a few shared passes
over X finish them. Where that proves too little, as with outliers, each fold is fitted alone.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polytomy.arrays import Floats, Ints, dense
from polytomy.fitting.base import Settings
from polytomy.fitting.cv_path.trials import Fold
from polytomy.fitting.linear import LinearProblem, build_problem
from polytomy.models.base import Model
from polytomy.models.linear import LinearModel, Link
from polytomy.problem.losses import Softmax
from polytomy.problem.penalties import Ridge
from polytomy.problem.problem import Problem
from polytomy.problem.stacked_folds import StackedFolds
from polytomy.solvers.preconditioners import BlockDiagonal, Full
from polytomy.solvers.stacked_lbfgs import stacked_lbfgs

_LEAST_LOSS = 1e-3  # a lower mean loss is lost in float32
_START_TOL = 0.1


class Stack:
    """The training rows of every fold."""

    def __init__(self, folds: list[Fold], link: Link) -> None:
        # A copy, so that what is built for these rows goes when the stack does.
        self._data, self._link, n = replace(folds[0].data), link, len(folds[0].data.codes)
        self._weights = np.array([np.bincount(f.train, minlength=n) for f in folds], np.float32)
        self._weights *= self._data.weights / self._data.weights.mean()
        self._totals = self._weights.sum(axis=1, dtype=np.float64)
        self._share = float(self._totals.mean() / n)
        self._linear: LinearProblem | None = None

    def fit(self, settings: Settings, starts: list[Model | None]) -> list[Model] | None:
        """Each fold's model within ``settings.tol`` of its optimum; None if that was not proved."""
        data = self._data
        if (linear := build_problem(data, settings, self._link, compiled=True)) is not self._linear:
            self._linear, joint = linear, isinstance(linear.loss, Softmax)
            self._rows = StackedFolds(dense(data.X), linear.scale, data.codes, self._weights, joint)
        if starts[0] is None:  # all begin at a rough fit of all rows
            rough = replace(settings, C=settings.C * self._share, tol=_START_TOL)
            starts = [linear.solve(rough, None).model] * len(starts)
        own = [linear.coefficients(start) for start in starts if isinstance(start, LinearModel)]
        start = np.array([linear.loss.project(coef).T for coef in own])
        ridge, (count, width, q) = (
            Ridge.of(linear.scale, 1 / (settings.C * linear.unit)),
            start.shape,
        )
        floor = 1 / ridge.inverse_floor(linear.lightest)
        penalty, floor = (np.tile(part[:, 0], width) for part in (ridge.curvature, floor))

        def evaluate(x: Floats, folds: Ints) -> tuple[Floats, Floats]:
            loss, gradient = self._rows.evaluate(x.reshape(-1, width, q), folds, settings.threads)
            loss[loss < _LEAST_LOSS * self._totals[folds]] = np.nan
            return loss + x**2 @ penalty / 2, gradient.reshape(x.shape) + penalty * x

        # A fold's Hessian is about its share of that of all rows, plus the penalty.
        inverse = self._inverse_hessian(linear.with_ridge(settings.C * self._share), start)
        solved = stacked_lbfgs(evaluate, inverse, floor, start.reshape(count, -1), settings.tol)
        return None if solved is None else [linear.model(x.reshape(width, q).T) for x in solved]

    def _inverse_hessian(
        self, problem: Problem[Ridge], start: Floats
    ) -> Callable[[Floats], Floats]:
        hessian = problem.at(np.ascontiguousarray(start.mean(axis=0).T)).hessian(1)
        loss = problem.loss
        inverse = (Full if isinstance(loss, Softmax) else BlockDiagonal)(problem, hessian)

        def precondition(residuals: Floats) -> Floats:
            stack = residuals.reshape(-1, *start.shape[1:])
            steps = np.array([loss.project(inverse(residual.T)).T for residual in stack])
            return np.reshape(steps / self._share, residuals.shape)

        return precondition
