"""L-BFGS on a stack of strongly convex problems that share one approximate inverse Hessian."""

from collections.abc import Callable

import numpy as np

from polytomy.arrays import Floats, Ints

_MEMORY = 12
_MOST_PASSES = 40
# Values come from float32 terms, so a rise below this share is rounding.
_ROUNDING = 1e-6
# The bound is tight where the penalty outweighs the data, so the estimate must be well under it.
_MARGIN = 0.01

Secant = tuple[Floats, Floats, Floats]
"""A step, the change of the gradient over it, and 1 over their product (0 if it is unusable)."""


def stacked_lbfgs(
    evaluate: Callable[[Floats, Ints], tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
    floor: Floats,
    start: Floats,
    tol: float,
) -> Floats | None:
    """Each line of ``start`` moved to within a relative ``tol`` of its optimum, or else None.

    ``evaluate`` gives the values and gradients of the problems that it is told. No direction has
    less curvature than the diagonal ``floor``, so ``gradient**2 / floor / 2`` bounds what is left
    to gain, however poor the preconditioner is.
    """
    solved, x, unsolved = start.copy(), start, np.arange(len(start))
    value, gradient = evaluate(x, unsolved)
    secants: list[Secant] = []
    length = np.ones(len(x))
    for _ in range(_MOST_PASSES):
        if not np.isfinite(value).all():
            break
        direction = _direction(gradient, secants, precondition)
        bound, estimate = _dot(gradient, gradient / floor) / 2, -_dot(gradient, direction) / 2
        done = (bound <= tol * value) & (estimate <= _MARGIN * tol * value)
        solved[unsolved[done]] = x[done]
        if done.all():
            return solved
        if done.any():
            unsolved, length = unsolved[~done], length[~done]
            x, value, gradient, direction = (a[~done] for a in (x, value, gradient, direction))
            secants = [
                (step[~done], difference[~done], rate[~done]) for step, difference, rate in secants
            ]
        step = length[:, None] * direction
        tried, slope = evaluate(x + step, unsolved)
        lower = tried <= value * (1 + _ROUNDING)
        difference = np.where(lower[:, None], slope - gradient, 0.0)
        curvature = _dot(step, difference)
        secants = [
            *secants[1 - _MEMORY :],
            (step, difference, 1 / np.where(curvature > 0, curvature, np.inf)),
        ]
        x, gradient = x + lower[:, None] * step, gradient + difference
        value, length = np.where(lower, tried, value), np.where(lower, 1.0, length / 3)
    return None


def _direction(
    gradient: Floats, secants: list[Secant], precondition: Callable[[Floats], Floats]
) -> Floats:
    direction, shares = -gradient, []
    for step, difference, rate in reversed(secants):
        shares.append(rate * _dot(step, direction))
        direction -= shares[-1][:, None] * difference
    direction = precondition(direction)
    for (step, difference, rate), share in zip(secants, reversed(shares), strict=True):
        direction += (share - rate * _dot(difference, direction))[:, None] * step
    return direction


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("fi,fi->f", a, b))
