"""A kernel as a design matrix: its values at some training rows, made orthonormal (Nystroem).

A ridge on those features is the kernel's own penalty, so every linear solver serves unchanged.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polytomy.arrays import (
    Array,
    Features,
    Floats,
    Ints,
    is_sparse,
    is_tensor,
    like,
    namespace,
    to_numpy,
    uploading_once,
)
from polytomy.design.devices import budget_of, row_ranges
from polytomy.design.scale import column_squares, typical_row
from polytomy.fitting.base import Fit, Settings, Strategy, TrainingSet
from polytomy.fitting.choose_solver import landmark_count
from polytomy.fitting.out_of_core.data import BlockSet
from polytomy.models.kernel import KernelModel, LandmarkPairs, RBFKernel
from polytomy.models.linear import LinearModel
from polytomy.models.pairwise import OneVsOneModel
from polytomy.models.pairwise_margins import PairCoefficients, PairDualForm
from polytomy.threads import single_threaded_blas, spans, thread_map

# Directions of the landmarks' kernel matrix below this share of the largest are rounding.
_LEAST_EIGENVALUE = 1e-11
_MOST_IN_DOUBLE = 50_000_000  # features; more are kept in float32


def kernel_at(rows: Features, gamma: float) -> RBFKernel:
    """The kernel whose stored rows are these, on the host."""
    if is_sparse(rows):
        return RBFKernel(rows.astype(np.float64), gamma)
    dense = to_numpy(rows).astype(np.float64)
    dense -= (center := typical_row(dense))
    return RBFKernel(dense, gamma, center)


def scale_gamma(data: TrainingSet, by_column: bool = False) -> float:
    """One over the width times the variance of all values, as scikit-learn's ``gamma="scale"``.

    ``by_column`` leaves out how far the columns' means lie apart, which no distance depends on.
    """
    X, shares = data.X, like(data.weights / data.weights.sum(), data.X)
    means = shares @ (X if is_sparse(X) else namespace(X).astype(X, shares.dtype, copy=False))
    if is_sparse(X):
        spread = column_squares(X, 0 * means, shares).sum() - means @ means
    else:
        spread = column_squares(X, means, shares).sum()
    total = float(spread + (0 if by_column else ((means - means.mean()) ** 2).sum()))
    return 1 / total if 0 < total < np.inf else 1.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The features of rows X are ``kernel.values(X) @ whitener``."""

    kernel: RBFKernel
    whitener: Floats

    @classmethod
    def at(cls, rows: Features, gamma: float) -> "Landmarks":
        kernel = kernel_at(rows, gamma)
        eigenvalues, axes = np.linalg.eigh(replace(kernel, center=None).values(kernel.rows))
        kept = eigenvalues > _LEAST_EIGENVALUE * eigenvalues[-1]
        return cls(kernel, axes[:, kept] / np.sqrt(eigenvalues[kept]))

    @classmethod
    def among(cls, data: TrainingSet, gamma: float, count: int) -> "Landmarks":
        """Random rows. Half are shared out evenly among classes, so that rare ones have some."""
        rng, sizes = np.random.default_rng(0), data.class_sizes
        chances = 1 / len(data.codes) + 1 / (data.n_classes * sizes[data.codes])
        rows: Ints = np.sort(np.argsort(rng.exponential(1 / chances))[:count])
        return cls.at(data.X[like(rows, data.X)], gamma)

    def features(self, data: TrainingSet, threads: int = 1) -> TrainingSet:
        X, shape = data.X, (data.X.shape[0], self.whitener.shape[1])
        xp, weights = namespace(X), like(data.weights, X)
        dtype = xp.float64 if shape[0] * shape[1] <= _MOST_IN_DOUBLE else xp.float32
        features: Array = xp.empty(shape, dtype=dtype, device=weights.device)

        def fill(rows: slice) -> None:
            features[rows] = self.kernel.values(X[rows]) @ like(self.whitener, X)

        with single_threaded_blas(), uploading_once():
            ranges = row_ranges(shape[0], len(self.whitener), budget_of(X))
            thread_map(fill, ranges, 1 if is_tensor(X) else threads)
        return replace(data, X=features)

    def features_of_blocks(self, data: BlockSet) -> BlockSet:
        """Computed once and stored. Blocks are first cut, as features are far wider than rows."""
        width, blocks = self.whitener.shape[1], data.blocks
        most_rows = max(1, blocks.memory // blocks.threads // (64 * width))
        counts = (-(-data.sizes.sum(axis=1) // most_rows)).tolist()
        pieces = blocks.map(_cut, counts).split(counts)
        sizes = np.array(pieces.each(_class_sizes))
        return BlockSet(pieces.map(self.features).kept(), sizes, data.class_totals, width, width)

    def restore(self, fit: Fit) -> Fit:
        """A fit of the features as one of the rows themselves."""
        model = fit.model
        if isinstance(model, LinearModel):
            linear = replace(model, coef=model.coef @ self.whitener.T)
            return replace(fit, model=KernelModel(self.kernel, linear))
        assert isinstance(model, OneVsOneModel)
        assert isinstance(model.margins, PairCoefficients | PairDualForm)
        pairs = model.margins.as_coefficients()
        margins = LandmarkPairs(self.kernel, replace(pairs, coef=pairs.coef @ self.whitener.T))
        return replace(fit, model=replace(model, margins=margins).with_jobs(model.n_jobs))


def fit_on_landmarks(strategy: Strategy, data: TrainingSet, settings: Settings) -> Fit:
    """A linear ``strategy`` on the features of ``settings.gamma``."""
    assert settings.gamma is not None
    count = landmark_count(len(data.codes), settings)
    landmarks = Landmarks.among(data, settings.gamma, count)
    features = landmarks.features(data, settings.threads)
    return landmarks.restore(strategy(features, replace(settings, gamma=None), None))


def landmarks_of_blocks(data: BlockSet, settings: Settings) -> Landmarks:
    count = landmark_count(data.n_rows, settings, in_memory=False)
    return data.on_sample(partial(_among_sample, count), settings)


def _among_sample(count: int, sample: TrainingSet, settings: Settings) -> Landmarks:
    assert settings.gamma is not None
    return Landmarks.among(sample, settings.gamma, count)


def _cut(block: TrainingSet, count: int) -> list[TrainingSet]:
    return [block.take(np.arange(*span)) for span in spans(len(block.codes), count)]


def _class_sizes(block: TrainingSet) -> Ints:
    return block.class_sizes
