"""Preconditioned L-BFGS for a ridge (Nocedal and Wright, algorithm 7.5). The caller evaluates."""

from collections.abc import Callable

import numpy as np

from polytomy.arrays import Floats
from polytomy.kernels.layout import whole_vectors, zeros
from polytomy.kernels.pairs import lbfgs
from polytomy.kernels.simd import WIDEST_BITS
from polytomy.problem.penalties import Ridge
from polytomy.problem.problem import Problem

Inverse = Callable[[Floats], Floats]
"""About the inverse Hessian, on coefficients of shape (q, K)."""

# Values come from float32 terms, so a change below this share is rounding, and slopes decide.
_ROUNDING = 1e-6
_STEEPEST_RISE = 0.8  # of the first slope, that the slope at an accepted point may reach
# The bound is tight where the penalty outweighs the data, so the estimate must be well under it.
_MARGIN = 0.01


class Lbfgs:
    """Coefficients are (K, q). ``tell`` takes the loss and its gradient at ``trial``.

    Attributes
    ----------
    coef, value
        The best point so far.
    decrease
        What the quadratic model expects of the next step.
    bound
        The most that is left to gain, as no direction has less curvature than the penalty gives it.
    """

    def __init__(self, problem: Problem[Ridge], start: Floats, precondition: Inverse) -> None:
        length = max(whole_vectors(start.size, np.float64, WIDEST_BITS), lbfgs.MIN_WIDTH)
        self._vectors, self._penalty = zeros((lbfgs.LINES, length)), problem.penalty.curvature[:, 0]
        self.coef, self._gradient, self._solved, self._direction = (
            self._vectors[line, : start.size].reshape(start.shape)
            for line in (lbfgs.POINT, lbfgs.GRADIENT, lbfgs.SOLVED, lbfgs.DIRECTION)
        )
        self._inverses = problem.penalty.inverse_floor(problem.lightest)[:, 0]
        self._project, self._precondition = problem.loss.project, precondition
        self.coef[:], self.trial, self._held = start, self.coef, 0
        self.value = self.decrease = self.bound = np.inf

    def tell(self, loss: float, loss_gradient: Floats) -> bool:
        """Choose the next ``trial``. Returns whether the last one was accepted."""
        gradient = self._penalty * self.trial
        value = float(loss + np.vdot(gradient, self.trial) / 2)
        gradient += loss_gradient
        if stepped := self.trial is not self.coef:
            rise, first = value - self.value, -2 * self.decrease
            slope, noise = float(np.vdot(gradient, self._direction)), _ROUNDING * self.value
            if not (rise < -noise or (rise <= noise and slope <= -_STEEPEST_RISE * first)):
                # Back to where the two tangents cross, which finds a kink as well as a dip.
                share = np.divide(slope - rise / self._step, slope - first)
                self._try(self._step * (min(share, 0.5) if share > 0.01 else 0.01))
                return False
            lbfgs.move(self._vectors, self._held, self._step)
        self.value, self._gradient[:] = value, gradient
        self.bound = float(np.vdot(gradient, gradient * self._inverses)) / 2
        self._turn(stepped)
        return True

    def restart(self, precondition: Inverse) -> None:
        """Forget the steps, for a new preconditioner."""
        self._precondition, self._held = precondition, 0
        self._turn(False)

    def look_again(self) -> None:
        """Ask for the best point anew, as the evaluation is to become more exact."""
        self.trial = self.coef

    def is_within(self, tol: float) -> bool:
        return max(self.bound, self.decrease / _MARGIN) <= tol * self.value < np.inf

    def _turn(self, stepped: bool) -> None:
        self._solved[:] = self._project(self._precondition(self._gradient.T)).T
        self._held, slope = lbfgs.turn(self._vectors, self._held, stepped)
        self.decrease = -slope / 2
        # The objective cannot fall below 0, which bounds the step of any sound quadratic model.
        self._try(self.value / self.decrease if self.decrease > self.value else 1.0)

    def _try(self, step: float) -> None:
        self._step, self.trial = step, self.coef + step * self._direction
