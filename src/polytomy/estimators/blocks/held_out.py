"""Hold a random sample of rows out of blocks, for a calibrator or prediction sets to learn from."""

from dataclasses import replace
from functools import partial

import numpy as np

from polytomy.arrays import Bools, Labels, stored_values
from polytomy.estimators.blocks.sources import LabelledBlock, LabelledBlocks, ready
from polytomy.fitting.base import TrainingSet
from polytomy.fitting.out_of_core.pieces import joined

_MOST_ROWS = 100_000  # which put a coverage of 0.9 within 0.002
_FEWEST_ROWS = 100


def hold_out(
    labelled: LabelledBlocks, most_share: float, seed: int
) -> tuple[LabelledBlocks, TrainingSet, Labels]:
    """The blocks with the sample's weights at 0, the sample, and its labels.

    Every row has the same chance, up to ``most_share``, as far as memory allows. Unless that share
    is 1, a block keeps a row of each of its classes.
    """
    blocks = labelled.blocks
    rows, values, classes = np.array(blocks.each(_size)).T
    row_bytes = 16 * values.sum() / rows.sum() + 48 * classes.max()
    wanted = max(_FEWEST_ROWS, min(_MOST_ROWS, blocks.memory / 2 / row_bytes))
    draw = (min(most_share, wanted / rows.sum()), most_share < 1)
    seeds = [(seed, place) for place in range(len(blocks))]
    parts = [part for part in blocks.map(partial(_drawn, *draw), seeds).each(list) if part]
    rest = replace(labelled, blocks=blocks.map(partial(_rest, *draw), seeds))
    return rest, joined([sample for sample, _ in parts]), np.concatenate([y for _, y in parts])


def _size(block: LabelledBlock) -> tuple[int, int, int]:
    rows = len(block.codes) if block.weights is None else int(np.count_nonzero(block.weights))
    return rows, stored_values(block.X), len(block.classes)


def _is_drawn(share: float, spare: bool, block: LabelledBlock, seed: tuple[int, int]) -> Bools:
    weighted = (
        np.arange(len(block.codes)) if block.weights is None else np.flatnonzero(block.weights)
    )
    drawn = np.zeros(len(block.codes), bool)
    drawn[weighted] = np.random.default_rng(seed).random(len(weighted)) < share
    if spare:
        kept = np.bincount(block.codes[weighted], ~drawn[weighted])
        codes, firsts = np.unique(block.codes[weighted], return_index=True)
        drawn[weighted[firsts[kept[codes] == 0]]] = False
    return drawn


def _drawn(
    share: float, spare: bool, block: LabelledBlock, seed: tuple[int, int]
) -> tuple[TrainingSet, Labels] | tuple[()]:
    rows = np.flatnonzero(_is_drawn(share, spare, block, seed))
    if not len(rows):
        return ()
    X, codes = ready(block, f"In block {seed[1]}").X[rows], block.codes[rows]
    weights = np.ones(len(rows)) if block.weights is None else block.weights[rows]
    return TrainingSet(X, codes, weights, len(block.classes)), block.classes[codes]


def _rest(share: float, spare: bool, block: LabelledBlock, seed: tuple[int, int]) -> LabelledBlock:
    kept = 1.0 - _is_drawn(share, spare, block, seed)
    return replace(block, weights=kept if block.weights is None else kept * block.weights)
