"""One-vs-one with a kernel: each pair on all its rows, or on landmarks if it has too many."""

from dataclasses import replace
from functools import cache

import numpy as np

from polytomy.arrays import Bools, Floats, Ints
from polytomy.fitting.base import Fit, Settings, TrainingSet, convergence_of, worst_of
from polytomy.fitting.choose_solver import kernel_limits, landmark_count
from polytomy.fitting.kernel.landmarks import Landmarks, kernel_at
from polytomy.fitting.pairs.batches import Pairs
from polytomy.fitting.softmax import fit_softmax
from polytomy.models.base import Convergence
from polytomy.models.kernel import KernelPairs, RBFKernel
from polytomy.models.linear import LinearModel
from polytomy.models.pairwise import OneVsOneModel
from polytomy.problem.losses import Targets
from polytomy.progress import no_progress
from polytomy.solvers.base import SolverOptions
from polytomy.solvers.kernel_newton import KernelProblem, kernel_newton
from polytomy.threads import single_threaded_blas

_BLOCK_VALUES = 1 << 20


def pair_problem(
    K: Floats, second: Bools, weights: Floats, settings: Settings, exponent: float
) -> KernelProblem:
    """``second`` marks one class. ``exponent``, a typical ``gamma * |x|**2``, sizes rounding."""
    unit = weights.mean()
    targets = Targets(np.where(second, -1.0, 1.0)[:, None], weights[:, None] / unit)
    strength = 1 / (settings.C * unit)
    return KernelProblem(K, targets, strength, settings.fit_intercept, rounding=2 + exponent)


def fit_exact_pairs(data: TrainingSet, settings: Settings) -> Fit:
    """Memory goes as the square of a pair's rows, never of all rows."""
    assert settings.gamma is not None
    pairs, limits = Pairs(data, settings), kernel_limits(data.class_sizes, settings.threads)
    # Each class is shuffled, so that its first rows can serve as landmarks.
    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(pairs.rows_of(k)) for k in range(data.n_classes)])
    kernel, weights = kernel_at(data.X[order], settings.gamma), data.weights[order]
    dual, intercept = np.zeros((data.n_classes - 1, len(order))), np.zeros(len(pairs.table))
    exact, used = pairs.counts <= limits.exact_rows, np.zeros(len(order), bool)
    verdicts: list[Convergence] = []
    solver = _PairSolver(kernel, pairs.starts, weights, settings, limits.keeps_class_blocks)

    def task(pair: Ints, _: None) -> int:
        index, first, second = pair.tolist()
        rows, coef, convergence = (solver.exact if exact[index] else solver.on_landmarks)(
            first, second
        )
        dual[np.where(rows < pairs.starts[second], second - 1, first), rows] = coef[:-1]
        intercept[index], used[rows] = coef[-1], True
        verdicts.append(convergence)
        return 1

    with single_threaded_blas():
        largest_first = pairs.table[np.argsort(-pairs.counts, kind="stable")]
        pairs.run(task, list(largest_first), lambda: None, limits.threads)
    kept = np.flatnonzero(used)
    kernel = kernel if used.all() else replace(kernel, rows=kernel.rows[kept])
    margins = KernelPairs(
        kernel, np.searchsorted(kept, pairs.starts), dual[:, kept], intercept, exact
    )
    return Fit(OneVsOneModel(margins, data.class_sizes, data.class_totals), worst_of(verdicts))


class _PairSolver:
    """Each method gives the rows that a pair uses, and their coefficients before the intercept."""

    def __init__(
        self, kernel: RBFKernel, starts: Ints, weights: Floats, settings: Settings, keep: bool
    ) -> None:
        self._rows, self._gamma, self._starts = kernel.rows, kernel.gamma, starts
        self._weights, self._exponents = weights, kernel.gamma * kernel.norms
        self._settings = replace(settings, gamma=None, threads=1, progress=no_progress)
        # A class's own block serves all of its pairs.
        self._own_block = cache(self._block) if keep else self._block

    def exact(self, first: int, second: int) -> tuple[Ints, Floats, Convergence]:
        rows, settings = np.r_[self._of(first), self._of(second)], self._settings
        K, split = np.empty((len(rows), len(rows))), len(self._of(first))
        K[:split, :split], K[split:, split:] = (self._own_block(k, k) for k in (first, second))
        self._block(first, second, K[:split, split:], K[split:, :split])
        is_second, exponent = np.arange(len(rows)) >= split, np.median(self._exponents[rows])
        problem = pair_problem(K, is_second, self._weights[rows], settings, float(exponent))
        with np.errstate(all="ignore"):
            solution = kernel_newton(problem, None, SolverOptions(settings.tol, settings.max_iter))
        return rows, solution.coef[:, 0], convergence_of(solution)

    def on_landmarks(self, first: int, second: int) -> tuple[Ints, Floats, Convergence]:
        own, other = self._of(first), self._of(second)
        count = landmark_count(len(own) + len(other), self._settings)
        own_count = min(len(own), max(count // 2, count - len(other)))
        chosen, rows = np.r_[own[:own_count], other[: count - own_count]], np.r_[own, other]
        landmarks = Landmarks.at(self._rows[chosen], self._gamma)
        codes = (rows >= other[0]).astype(np.intp)
        features = landmarks.features(TrainingSet(self._rows[rows], codes, self._weights[rows], 2))
        fit = fit_softmax(features, self._settings)
        assert isinstance(fit.model, LinearModel)
        assert fit.convergence is not None
        coef = np.r_[landmarks.whitener @ fit.model.coef[0], fit.model.intercept]
        return chosen, coef, fit.convergence

    def _of(self, k: int) -> Ints:
        return np.arange(self._starts[k], self._starts[k + 1])

    def _block(
        self, a: int, b: int, out: Floats | None = None, mirror: Floats | None = None
    ) -> Floats:
        rows, columns = (self._rows[self._starts[k] : self._starts[k + 1]] for k in (a, b))
        kernel, (height, _), (width, _) = RBFKernel(columns, self._gamma), rows.shape, columns.shape
        out = np.empty((height, width)) if out is None else out
        step = max(64, _BLOCK_VALUES // width)
        for start in range(0, height, step):
            out[start : start + step] = values = kernel.values(rows[start : start + step])
            if mirror is not None:
                mirror[:, start : start + step] = values.T
        return out
