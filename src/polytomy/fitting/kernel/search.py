"""Choose C and gamma by the held-out loss of the pairs of classes that are hardest to tell apart.

Those pairs make most of any strategy's errors. Each trial is one pair in one fold: its distances
serve every gamma, and each fit starts from the last. The search walks downhill on a grid.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from polytomy.arrays import Floats, Ints, like, log_sigmoid
from polytomy.errors import InputError, require_choice
from polytomy.fitting.base import Settings, TrainingSet
from polytomy.fitting.choose_solver import exact_pairs_are_compiled, kernel_limits
from polytomy.fitting.cv_path.search import SCORINGS, fold_tol
from polytomy.fitting.folds import Folds
from polytomy.fitting.kernel.exact import rounded_values, solve_pair, whole_matrix
from polytomy.fitting.kernel.landmarks import kernel_at, scale_gamma
from polytomy.models import metrics
from polytomy.models.base import CPath
from polytomy.models.kernel import RBFKernel, squared_norms
from polytomy.threads import single_threaded_blas, thread_map

if TYPE_CHECKING:
    from polytomy.solvers.kernel_descent import RoundedMatrix

Index = tuple[int, int]
"""A place on the grid: steps of gamma, and of C."""

_GAMMA_STEP, _C_STEP, _FIRST_C = 2.0, 10**0.5, 100.0
_MOST_STEPS = 10  # from the start, along either axis
# The last two follow the usual valley.
_MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1))
_POINTS = 12  # that a search usually tries
_LEAST_GAIN = 0.003  # of the log loss, to go on
_MOST_ROWS, _MOST_TRIALS = 4000, 24  # in a trial; in all
# The trials' kernel values: a share of those of the final fit, within bounds.
_SHARE, _FEWEST_VALUES, _MOST_VALUES = 0.05, 3e6, 1e8
_NEIGHBOUR_ROWS, _NEIGHBOURS = 2000, 5


def choose_C_and_gamma(
    data: TrainingSet,
    settings: Settings,
    folds: Folds,
    *,
    choose_C: bool,
    scoring: str = "log_loss",
    one_se: bool = False,
) -> tuple[float, float, CPath]:
    """C, gamma, and the values of C tried at that gamma. A gamma in ``settings`` is kept."""
    require_choice("scoring", scoring, SCORINGS)
    gamma = settings.gamma or scale_gamma(data, by_column=True)
    C = _FIRST_C / float(data.weights[data.weights > 0].mean()) if choose_C else settings.C
    moves = [(g, c) for g, c in _MOVES if (choose_C or not c) and not (g and settings.gamma)]
    threads = kernel_limits(data.class_sizes.clip(max=_MOST_ROWS), settings.threads).threads
    with single_threaded_blas(), np.errstate(all="ignore"):
        grid = _Grid(
            _trials(data, folds), replace(settings, C=C, gamma=gamma, threads=threads), scoring
        )
        best = grid.descend(moves)
        if scoring != "log_loss":
            best = min(grid.scores, key=lambda at: (round(grid.cost(at).mean(), 12), grid.loss(at)))
        costs = grid.cost(best)
        limit = costs.mean() + costs.std() / max(len(costs) - 1, 1) ** 0.5
        while one_se and choose_C and best[1] > -_MOST_STEPS:
            if grid.cost(lower := (best[0], best[1] - 1)).mean() > limit:
                break
            best = lower
    tried = sorted(at for at in grid.scores if at[0] == best[0])
    scores, converged = (np.array([grid.scores[at][part] for at in tried]).T for part in (0, 2))
    path = CPath(np.array([grid.settings(at).C for at in tried]), scores, scoring, converged == 1)
    return grid.settings(best).C, gamma * _GAMMA_STEP ** best[0], path


class _Trial:
    """One pair of classes in one fold."""

    def __init__(self, data: TrainingSet, train: Ints, test: Ints, second: int, fold: int) -> None:
        rows = kernel_at(data.X[like(np.r_[train, test], data.X)], 1.0).rows
        self._rows, self.size, self.fold = rows, len(train), fold
        self._second, self._weights = data.codes[train] == second, data.weights[train]
        self.codes, self.weights = (data.codes[test] == second).astype(np.intp), data.weights[test]
        self._coef: Floats | None = None
        norms = squared_norms(rows)
        self._unit = float(np.median(norms) or norms.max() or 1.0)

    def run(self, settings: Settings, compiled: bool) -> tuple[Floats, bool]:
        """The held-out rows' log-probabilities, and whether the fit converged."""
        n, gamma = self.size, settings.gamma
        assert gamma is not None

        @cache
        def values(dtype: type) -> Floats:
            """Of the training rows, above those of the test rows."""
            if dtype is np.float64:
                return np.asarray(RBFKernel(self._rows[:n], gamma).values(self._rows))
            return rounded_values(self._exponents, gamma * self._unit)

        def rounded() -> "RoundedMatrix":
            return whole_matrix(values(np.float32)[:n])

        solution = solve_pair(
            self._second,
            self._weights,
            replace(settings, tol=fold_tol(10 * settings.tol)),
            rounded if compiled else None,
            lambda: (values(np.float64)[:n], 2.0),
            self._coef,
        )
        self._coef = coef = solution.coef
        held_out = values(np.float32 if compiled else np.float64)[n:]
        margins = held_out @ coef[:-1].astype(held_out.dtype) + coef[-1]
        return log_sigmoid(np.hstack([-margins, margins])), solution.status == "converged"

    @cached_property
    def _exponents(self) -> Floats:
        """Minus half the squared distances, in a unit that keeps them within float32."""
        distances = RBFKernel(self._rows[: self.size], 1.0).squared_distances(self._rows)
        distances /= -2 * self._unit
        return distances.astype(np.float32)


@dataclass(eq=False)
class _Grid:
    trials: list[_Trial]
    start: Settings
    scoring: str

    def __post_init__(self) -> None:
        self.scores: dict[Index, Floats] = {}
        """For each fold: the score, the log loss, whether all converged, and the weight."""

    def settings(self, at: Index) -> Settings:
        assert self.start.gamma is not None
        gamma, C = self.start.gamma * _GAMMA_STEP ** at[0], self.start.C * _C_STEP ** at[1]
        return replace(self.start, C=C, gamma=gamma)

    def descend(self, moves: list[Index]) -> Index:
        """Take the first move that gains, and try it first again, until none does."""
        best = (0, 0)
        while True:
            for move in moves:
                near = best[0] + move[0], best[1] + move[1]
                inside = max(map(abs, near)) <= _MOST_STEPS
                if inside and self.loss(best) * (1 - _LEAST_GAIN) - 1e-5 > self.loss(near):
                    best, moves = near, sorted(moves, key=lambda other: other != move)
                    break
            else:
                return best

    def loss(self, at: Index) -> float:
        _, losses, _, weights = self._evaluate(at)
        return float(np.average(losses, weights=weights))

    def cost(self, at: Index) -> Floats:
        return np.asarray(
            self._evaluate(at)[0] * (-1 if self.scoring in metrics.HIGHER_IS_BETTER else 1)
        )

    def _evaluate(self, at: Index) -> Floats:
        if at not in self.scores:
            settings, by_fold = self.settings(at), []
            sizes = np.array([trial.size for trial in self.trials])
            compiled = exact_pairs_are_compiled(sizes, settings, _POINTS)
            outcomes = thread_map(
                lambda t: t.run(settings, compiled), self.trials, settings.threads
            )
            for fold in sorted({trial.fold for trial in self.trials}):
                own = [
                    (t.codes, t.weights, o[0], [o[1]])
                    for t, o in zip(self.trials, outcomes, strict=True)
                    if t.fold == fold
                ]
                codes, weights, log_proba, converged = map(np.concatenate, zip(*own, strict=True))
                scores = [
                    _score(name, codes, log_proba, weights) for name in (self.scoring, "log_loss")
                ]
                by_fold.append([*scores, converged.all(), weights.sum()])
            self.scores[at] = np.array(by_fold, float).T
            self.start.progress(float(np.tanh(len(self.scores) / _POINTS)))
        return self.scores[at]


def _score(name: str, codes: Ints, log_proba: Floats, weights: Floats) -> float:
    answers = {"log_loss": log_proba, "brier": np.exp(log_proba)}.get(
        name, log_proba.argmax(axis=1)
    )
    return float(getattr(metrics, name)(codes, answers, weights))


def _trials(data: TrainingSet, folds: Folds) -> list[_Trial]:
    """The hardest pairs in turn, each in the next fold, until the budget is spent."""
    rng, sizes, pairs = np.random.default_rng(0), data.class_sizes, _hardest_pairs(data)
    final = (data.n_classes - 2) * (sizes**2.0).sum() + sizes.sum() ** 2.0
    budget, trials = np.clip(_SHARE * final, _FEWEST_VALUES, _MOST_VALUES), []
    for turn in range(len(pairs) * len(folds)):
        lap, place = divmod(turn, len(pairs))
        fold, pair = (lap + place) % len(folds), pairs[place]
        train, test = (
            _some(data, rows[np.isin(data.codes[rows], pair) & (data.weights[rows] > 0)], rng)
            for rows in folds[fold]
        )
        if len(test) and len(np.unique(data.codes[train])) == 2:
            trials.append(_Trial(data, train, test, pair[1], fold))
            budget -= len(train) ** 2
        if len(trials) == _MOST_TRIALS or (budget <= 0 and len(trials) >= min(len(folds), 4)):
            break
    if not trials:
        raise InputError(
            "C and gamma cannot be chosen by cross-validation: no fold trains on two classes and "
            "tests on one of them. Give them numbers, or use more rows or other folds."
        )
    return trials


def _some(data: TrainingSet, rows: Ints, rng: np.random.Generator, most: int = _MOST_ROWS) -> Ints:
    """At most ``most`` of ``rows``. The larger classes give up theirs first."""
    if len(rows) <= most:
        return rows
    rows = rng.permutation(rows)
    rows = rows[np.argsort(data.codes[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(data.codes[rows], data.codes[rows])
    return np.sort(rows[np.argsort(ranks, kind="stable")[:most]])


def _hardest_pairs(data: TrainingSet) -> Ints:
    """Pairs of classes, by how often one is among the nearest neighbours of the other."""
    rows = _some(data, np.flatnonzero(data.weights), np.random.default_rng(0), _NEIGHBOUR_ROWS)
    kernel, codes, K = kernel_at(data.X[like(rows, data.X)], 1.0), data.codes[rows], data.n_classes
    distances = replace(kernel, center=None).squared_distances(kernel.rows)
    count = min(_NEIGHBOURS, len(rows) - 1)
    near = codes[np.argpartition(distances, count, axis=1)[:, : count + 1]]
    distances[codes[:, None] == codes] = np.inf  # where classes lie far apart, the nearest rival
    near = np.column_stack([near, codes[distances.argmin(axis=1)]])
    votes = np.broadcast_to([*[1.0] * (count + 1), 0.01], near.shape)
    low, high = np.minimum(near, codes[:, None]), np.maximum(near, codes[:, None])
    pairs, places = np.unique((low * K + high)[low < high], return_inverse=True)
    hardest = np.argsort(-np.bincount(places, votes[low < high]), kind="stable")
    return np.column_stack(np.divmod(pairs[hardest], K))
