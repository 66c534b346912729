"""A loss and its gradient from one pass in float32. Folds differ only in weights, so share it."""

import numpy as np

from polytomy.arrays import Floats, Ints
from polytomy.design.compiled_dense import CompiledDense
from polytomy.kernels.fused import TILE, add_losses, fill_tiles
from polytomy.kernels.layout import aligned, summed, zeros
from polytomy.problem.compiled_block import CompiledBlock
from polytomy.problem.losses import Logistic
from polytomy.problem.penalties import Ridge
from polytomy.problem.problem import Problem, RowsInMemory
from polytomy.threads import spans, thread_map

_LINES = 4  # that the kernel's products take at a time


class FusedLoss:
    """That of dense rows in kernels; or of folds of them, with a line of ``weights`` for each."""

    def __init__(self, problem: Problem[Ridge], weights: Floats | None = None) -> None:
        assert isinstance(problem.rows, RowsInMemory)
        (block,) = problem.rows.blocks
        assert isinstance(block, CompiledBlock)
        assert isinstance(block.design, CompiledDense)
        rows, loss = block.design.standard_rows(), block.loss
        (n, q), count = (len(rows), len(block.design.scale.factor)), -(-len(rows) // TILE)
        fill_tiles(rows, tiles := aligned((count, q, TILE), np.float32))
        weights = block.weights[None] if weights is None else weights
        self._targets = (
            np.zeros((count, TILE), np.int32),
            zeros((len(weights), count, TILE), np.float32),
        )
        self._targets[0].reshape(-1)[:n] = block.codes
        self._targets[1].reshape(len(weights), -1)[:, :n] = weights
        self._columns = loss.n_columns, loss.positives[0] if isinstance(loss, Logistic) else -1
        self._X, self._threads = (tiles, rows), block.design.threads

    def evaluate(self, coef: Floats, folds: Ints) -> tuple[Floats, Floats]:
        """The loss and the gradient of each of ``folds``, at ``coef`` of shape (folds, K, q)."""
        (count, K, q), (tiles, rows) = coef.shape, self._X
        padded = np.zeros((-(-count * K // _LINES) * _LINES, rows.shape[1]), np.float32)
        padded[: count * K, :q] = coef.reshape(-1, q)

        def part(span: tuple[int, int]) -> tuple[Floats, Floats]:
            sums = np.zeros(count), np.zeros(padded.shape)
            add_losses(self._X, span, self._targets, folds, self._columns, padded, *sums)
            return sums

        work = len(rows) * len(padded) * (q + 10) / 2
        parts = thread_map(part, spans(len(tiles), self._threads, work), self._threads)
        values, gradient = (summed(list(sums)) for sums in zip(*parts, strict=True))
        return values, gradient[: count * K, :q].reshape(coef.shape)
