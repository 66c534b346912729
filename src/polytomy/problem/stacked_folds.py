"""The loss of several folds at once. They differ only in the rows' weights, so share each pass."""

import numpy as np

from polytomy.arrays import Floats, Ints
from polytomy.design.scale import Scale
from polytomy.kernels.layout import aligned, summed, whole_vectors
from polytomy.kernels.stacked import TILE, add_losses
from polytomy.threads import spans, thread_map

_BLOCK_VALUES = 1 << 16


class StackedFolds:
    """Dense rows in standard coordinates. Coefficients have shape (folds, width, p + 1).

    ``weights`` has a line for each fold. The loss is softmax's if ``coupled``; otherwise each class
    has a logistic loss against the rest, or only the second does if there are two.
    """

    def __init__(
        self, X: Floats, scale: Scale, codes: Ints, weights: Floats, coupled: bool
    ) -> None:
        (n, p), count = X.shape, -(-len(X) // TILE)
        self._tiles = aligned((count, p + 1, TILE), np.float32)
        self._tiles[:, p] = scale.factor[p]
        step = max(1, _BLOCK_VALUES // (p * TILE))
        for first in range(0, count, step):
            rows = (X[first * TILE : (first + step) * TILE] - scale.centre) * scale.factor[:p]
            if len(rows) % TILE:
                rows = np.pad(rows, ((0, -len(rows) % TILE), (0, 0)))
            self._tiles[first : first + step, :p] = rows.reshape(-1, TILE, p).transpose(0, 2, 1)
        spare = (0, count * TILE - n)
        self._targets = (
            np.pad(codes.astype(np.int32), spare).reshape(count, TILE),
            np.pad(weights.astype(np.float32), ((0, 0), spare)).reshape(-1, count, TILE),
        )
        self._first_positive = -1 if coupled else int(codes.max() == 1)

    def evaluate(self, coef: Floats, folds: Ints, threads: int) -> tuple[Floats, Floats]:
        """The loss and the gradient of each of ``folds``."""
        count, width, q = coef.shape
        with np.errstate(over="ignore"):  # a wild trial step is just refused
            problem = (self._targets, folds, self._first_positive, coef.astype(np.float32, "C"))

        def part(span: tuple[int, int]) -> tuple[Floats, Floats]:
            sums = np.zeros(count), np.zeros((q, whole_vectors(count * width, np.float32)))
            add_losses(self._tiles, span, *problem, *sums)
            return sums

        work = len(self._tiles) * TILE * count * width * (q + 50)
        parts = thread_map(part, spans(len(self._tiles), threads, work), threads)
        values, gradient = (summed(list(sums)) for sums in zip(*parts, strict=True))
        return values, gradient[:, : count * width].T.reshape(coef.shape)
