"""One pass that gives a loss and its gradient in float32, under several sets of weights at once.

Scores come from tiles of shape (columns of X, TILE), so that every loop over rows vectorises.
"""

import numpy as np

from polytomy.arrays import Floats, Ints
from polytomy.kernels.elementary import exp_single, log1p
from polytomy.kernels.jit import kernel
from polytomy.kernels.pairs.routine import routine
from polytomy.kernels.simd import element, load, splat, total
from polytomy.kernels.tiles import multiply_add

TILE = 96
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def fill_tiles(rows: Floats, tiles: Floats) -> None:
    """Transpose each ``TILE`` rows, and pad the last tile with zeros."""
    tiles[-1].fill(0)
    for tile in range(len(tiles)):
        first, width = tile * TILE, rows.shape[1]
        for j in range(tiles.shape[1]):
            for i in range(min(TILE, len(rows) - first)):
                tiles[tile, j, i] = element(rows, (first + i) * width + j)


@kernel
def add_losses(
    X: tuple[Floats, Floats], span: tuple[int, int], targets: tuple[Ints, Floats], folds: Ints,
    columns: tuple[int, int], coef: Floats, values: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Add the tiles of ``span`` to ``values`` and ``gradient``.

    ``X`` is the tiles, and the same rows one by one. ``targets`` is their classes, (tiles, TILE),
    and weights, (all folds, tiles, TILE). ``columns`` is the number of scores in a fold, and the
    class of the first if the loss is logistic, or else -1. ``coef`` and ``gradient`` have the
    width of a row, and a line for each score of each of ``folds``.
    """
    (tiles, rows), (codes, weights), (K, first_positive) = X, targets, columns
    q, (lines, width) = tiles.shape[1], gradient.shape
    scores, part = np.empty((lines, TILE), np.float32), np.empty((lines, width), np.float32)
    scratch, wide = np.empty((3, TILE), np.float32), np.empty((2, TILE))
    for tile in range(span[0], span[1]):
        scores.fill(0)
        source = (tile * q * TILE, TILE)
        multiply_add(scores, (0, TILE), coef, (0, width, 1), tiles, source, (lines, q, TILE))
        for f in range(len(folds)):
            own, weight = scores[f * K : (f + 1) * K], weights[folds[f], tile]
            if first_positive < 0:
                _softmax(own, codes[tile], weight, scratch)
                values[f] += _loss(scratch, weight, wide)
            for k in range(0, K * (first_positive >= 0), 64):  # so that no product overflows
                _logistic(own[k : k + 64], codes[tile], weight, first_positive + k, scratch)
                values[f] += _loss(scratch, weight, wide)
        part.fill(0)
        size, source = (
            (lines, min(TILE, len(rows) - tile * TILE), width),
            (tile * TILE * width, width),
        )
        multiply_add(part, (0, width), scores, (0, TILE, 1), rows, source, size)
        for line in range(lines):
            for j in range(width):
                gradient[line, j] += part[line, j]


@routine
def _softmax(scores: Floats, codes: Ints, weights: Floats, scratch: Floats) -> None:
    """Overwrite ``scores`` with residuals. A row's own class is set aside, as in ``losses``."""
    top, others, own = scratch[0], scratch[1], scratch[2]
    for i in range(TILE):
        top[i], others[i] = scores[0, i], _ZERO
    for k in range(1, len(scores)):
        for i in range(TILE):
            top[i] = scores[k, i] if scores[k, i] > top[i] else top[i]
    for i in range(TILE):
        code = np.uintp(codes[i])
        own[i], scores[code, i] = top[i] - scores[code, i], -np.inf
    for k in range(len(scores)):
        for i in range(TILE):
            scores[k, i] = exp_single(scores[k, i] - top[i])
            others[i] += scores[k, i]
    for i in range(TILE):
        scores[np.uintp(codes[i]), i] = -others[i]
    for i in range(TILE):
        odds = exp_single(-own[i])
        top[i] = weights[i] / (others[i] + odds)
        others[i] = others[i] if own[i] == 0 else others[i] + odds - _ONE
    for k in range(len(scores)):
        for i in range(TILE):
            scores[k, i] *= top[i]


@routine
def _logistic(scores: Floats, codes: Ints, weights: Floats, first: int, scratch: Floats) -> None:
    """As ``_softmax``. A row's logarithms are taken together, as that of a product."""
    less_one, margins = scratch[1], scratch[2]
    scratch.fill(0)
    for k in range(len(scores)):
        positive = np.int32(first + k)
        for i in range(TILE):
            sign = -_ONE if codes[i] == positive else _ONE
            error = sign * scores[k, i]
            odds = exp_single(-abs(error))
            margins[i] += error if error > _ZERO else _ZERO
            less_one[i] += odds + odds * less_one[i]
            scores[k, i] = sign * weights[i] * (_ONE if error > _ZERO else odds) / (_ONE + odds)


@routine
def _loss(scratch: Floats, weights: Floats, wide: Floats) -> float:
    """``weights @ (log1p(scratch[1]) + scratch[2])``."""
    linear, logs = 0.0, splat(wide, 0.0)
    for i in range(TILE):
        wide[0, i], wide[1, i] = abs(scratch[1, i]), weights[i]
        linear += weights[i] * scratch[2, i]
    for i in range(0, TILE, 4):
        logs += load(wide, TILE + i) * log1p(load(wide, i))
    return float(linear + total(logs))
