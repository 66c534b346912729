"""L-BFGS on a fused float32 pass, for one problem of dense rows whose Hessian is small.

A step costs about as much as one of Newton-CG's products, and moves the point. The Hessian that
preconditions it is built anew once the steps have cost as much, if that will still pay.
"""

from math import log

import numpy as np

from polytomy.arrays import Floats
from polytomy.problem.block import PRECISIONS, Hessian, Precision
from polytomy.problem.duality import dual_bound, duality_gap
from polytomy.problem.fused_loss import FusedLoss
from polytomy.problem.penalties import Ridge
from polytomy.problem.problem import Point, Problem
from polytomy.solvers.base import Solution, SolverOptions
from polytomy.solvers.lbfgs import Lbfgs
from polytomy.solvers.preconditioners import whole_hessian

_MOST_PASSES, _FIRST_PASSES = 200, 5  # in all; with no Hessian
_PASSES_AFTER_BUILD = 5  # that even a new Hessian needs
_SINGLE_DECREASE = 1e-10  # a share of the value, below which float32 gives no direction
_AIM = 0.7  # the share of tol, as the proof adds a little
_PRECISIONS = (*PRECISIONS[:2], Precision(True, 1e-4, 100))
_ONLY_FOLD = np.zeros(1, np.intp)


def fused_lbfgs(
    problem: Problem[Ridge], fused: FusedLoss, start: Floats, warm: bool, options: SolverOptions
) -> Solution:
    """The status is "stalled" if Newton-CG should go on from where this ends."""
    search = Lbfgs(problem, start.T, lambda gradient: gradient * (2 / problem.total_weight))
    interval, point, exact = _build_in_passes(problem), None, False
    due, precision, n_iter = 0 if warm else min(interval, _FIRST_PASSES), 0, 0
    built_at, decrease_then, refused, single = -1, np.inf, 0, True

    def at(coef: Floats) -> Point:
        return problem.at(np.ascontiguousarray(coef.T))

    for passes in range(_MOST_PASSES):
        if exact:
            point = at(search.trial)
            accepted = search.tell(float(point.loss[0]), point.loss_gradient.T)
        else:
            losses, gradients = fused.evaluate(search.trial[None], _ONLY_FOLD)
            accepted = search.tell(losses[0], gradients[0])
        if not accepted:
            refused += 1
            continue
        if search.is_within(_AIM * options.tol):
            point = point or at(search.coef)
            bound = dual_bound(point, point.hessian(0))
            if (gaps := duality_gap(point, bound))[0] <= options.tol:
                return Solution(point.coef, "converged", gaps, gaps >= 0, max(n_iter, 1))
            if exact:
                break
        if n_iter >= options.max_iter or not 0 < search.decrease < np.inf:
            break
        if not exact and (point or search.decrease <= _SINGLE_DECREASE * search.value):
            exact = True
            search.look_again()
            continue
        if passes >= due:
            rate = log(decrease_then / search.decrease) / (passes - built_at)
            left = log(max(search.bound / options.tol / search.value, 1.0))
            if built_at < 0 or left > rate * (interval + _PASSES_AFTER_BUILD):
                # Refused steps show curvature that the last Hessian left out.
                precision += built_at >= 0 and 3 * refused > passes - built_at
                chosen = _PRECISIONS[min(precision, 2)]._replace(single=single)
                hessian = Hessian((point or at(search.coef)).position, chosen)
                search.restart(inverse := whole_hessian(problem, hessian))
                single = single and not inverse.rank_deficient
                built_at, decrease_then, due = passes, search.decrease, passes + interval
                refused = 0
        n_iter += 1
        options.report(search.decrease / search.value)
    return Solution(search.coef.T.copy(), "stalled", np.ones(1), np.zeros(1, bool), n_iter)


def _build_in_passes(problem: Problem[Ridge]) -> float:
    """Sampling the Hessian takes a few passes; factorising it, what its size says."""
    q, K = len(problem.scale.factor), problem.loss.n_columns
    size = max(K - 1, 1) * q
    return 6 + (size**3 / 3 + 150 * size**2) / (2 * problem.total_weight * K * (q + 10) + 8e6)
