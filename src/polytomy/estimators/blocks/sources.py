"""Input that comes in blocks: Dask collections, large memory maps, and the command line's files."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config

from polytomy.arrays import Bools, Features, Floats, Ints, Labels, stored_values
from polytomy.errors import InputError
from polytomy.estimators.inputs import validation
from polytomy.fitting.base import TrainingSet
from polytomy.fitting.out_of_core.data import BlockSet
from polytomy.io.limits import CLASSES
from polytomy.resources import memory_limit
from polytomy.rows import dask_input
from polytomy.rows.base import Blocks
from polytomy.rows.cluster import ClusterBlocks
from polytomy.rows.local import LocalBlocks
from polytomy.rows.spool import Spool, scratch
from polytomy.threads import spans

_BLOCKS_OF_MEMORY = 8  # for each thread
_LARGEST_BLOCK = 32 * 2**20
_NEVER_IN_BLOCKS = 2**16


@dataclass(frozen=True, eq=False)
class LabelledBlock:
    """Rows whose ``codes`` are places among their own block's ``classes``."""

    X: Features
    classes: Labels
    codes: Ints
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class LabelledBlocks:
    """Blocks that are each a ``LabelledBlock``. ``fit`` takes this as X, with no y.

    Each block is made ``ready`` when a pass reads it, unless it already is.
    """

    blocks: Blocks
    ready: bool = True


@dataclass(frozen=True, eq=False)
class _ClassCounts:
    """The classes of one block, with the count and the weight of their rows that have any."""

    classes: Labels
    sizes: Ints
    totals: Floats
    shape: tuple[int, int]
    stored_values: int


def comes_in_blocks(X: Any) -> bool:
    """Whether ``X`` must not be taken into memory whole."""
    if isinstance(X, np.ndarray):
        large = X.ndim == 2 and X.nbytes > _NEVER_IN_BLOCKS
        return large and _is_mapped(X) and X.nbytes > working_memory()
    return isinstance(X, LabelledBlocks) or dask_input.is_dask(X)


def refuse_blocks(X: Any, what: str, remedy: str = "") -> None:
    """Stop ``what`` from taking into memory an ``X`` that ``comes_in_blocks``."""
    if not comes_in_blocks(X):
        return
    way_out = "Pass a part of the rows that fits."
    if isinstance(X, np.ndarray):
        way_out = (
            "If they do fit, pass numpy.array(X): a memory map is read in blocks once it is "
            "larger than scikit-learn's working_memory."
        )
    raise InputError(f"{what} needs all rows in memory. {remedy}{'. ' * bool(remedy)}{way_out}")


@contextmanager
def labelled_blocks(X: Any, y: Any, sample_weight: Any, threads: int) -> Iterator[LabelledBlocks]:
    """The blocks of an ``X`` that ``comes_in_blocks``, for as long as the context lasts."""
    if isinstance(X, LabelledBlocks):
        yield X
        return
    with scratch() as spool:
        if isinstance(X, np.ndarray):
            yield LabelledBlocks(_of_memory_map(X, y, sample_weight, spool, threads), ready=False)
        else:
            yield LabelledBlocks(_of_dask(X, y, sample_weight, spool, threads))


def block_set(labelled: LabelledBlocks, class_weight: Any) -> tuple[Labels, Bools, BlockSet]:
    """The classes, which of them have any weight, and the rows among those."""
    counts = labelled.blocks.each(_class_counts)
    used = [place for place, own_counts in enumerate(counts) if own_counts.shape[0]]
    counts, blocks = [counts[place] for place in used], labelled.blocks.pick(used)
    if len(widths := {own_counts.shape[1] for own_counts in counts}) > 1:
        raise InputError(f"The partitions of X differ in width: {sorted(widths)} columns.")
    classes = _all_classes(counts)
    places = [np.searchsorted(classes, own_counts.classes) for own_counts in counts]
    sizes, totals = np.zeros((len(used), len(classes)), np.int64), np.zeros(len(classes))
    for own_sizes, own, own_counts in zip(sizes, places, counts, strict=True):
        own_sizes[own] = own_counts.sizes
        totals[own] += own_counts.totals
    validation.row_weights(totals, len(totals))
    weighted = validation.with_class_weights(totals, class_weight, classes, np.arange(len(classes)))
    present, factors = weighted > 0, weighted / np.where(totals > 0, totals, 1.0)

    if not labelled.ready:
        starts = np.cumsum([0, *(own_counts.shape[0] for own_counts in counts[:-1])])
        blocks = blocks.map(ready, [f"In the block that starts at row {row}" for row in starts])
    codes = np.cumsum(present) - 1
    recode = partial(_training_set, int(present.sum()))
    blocks = blocks.map(recode, [codes[own] for own in places], [factors[own] for own in places])
    filled = np.flatnonzero(sizes[:, present].any(axis=1))
    row_values = sum(c.stored_values for c in counts) / sum(c.shape[0] for c in counts)
    sizes = sizes[filled][:, present]
    data = BlockSet(
        blocks.pick(filled.tolist()), sizes, weighted[present], widths.pop(), row_values
    )
    return classes, present, data


def labelled_block(X: Features, labels: Labels, weights: Floats | None) -> LabelledBlock:
    """Rows with labels and weights that have been checked."""
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError("The labels in y cannot be sorted. Use text or numbers.") from error
    _check_class_count(len(classes))
    return LabelledBlock(X, classes, codes.astype(np.min_scalar_type(len(classes))), weights)


def ready(block: LabelledBlock, place: str) -> LabelledBlock:
    """``block`` with its values checked. ``place`` begins the message of an error."""
    with placed(place):
        return replace(block, X=validation.as_features(block.X))


def _is_mapped(X: Any) -> bool:
    while isinstance(X, np.ndarray):
        X = X.base
    return isinstance(X, mmap.mmap)


def working_memory() -> int:
    """scikit-learn's setting for the size of temporary arrays, if the machine has room for it."""
    return int(min(get_config()["working_memory"] * 2**20, (memory_limit() or np.inf) / 4))


def block_bytes(memory: int, threads: int) -> int:
    """How large to make a block, in float64."""
    return max(1, min(_LARGEST_BLOCK, memory // _BLOCKS_OF_MEMORY // threads))


def map_parts(X: Any, threads: int) -> list[slice]:
    """The rows of each block of a memory map."""
    count = 8 * X.size // block_bytes(working_memory(), threads) + 1
    return [slice(*span) for span in spans(len(X), count)]


def _of_memory_map(X: Any, y: Any, sample_weight: Any, spool: Spool, threads: int) -> Blocks:
    n = len(X)
    labels = validation.as_labels(y, n)
    weights = None if sample_weight is None else validation.row_weights(sample_weight, n)
    # Views of a map read nothing until they are used.
    rows = X.view(np.ndarray) if isinstance(X, np.memmap) else X
    blocks = [
        labelled_block(rows[part], labels[part], None if weights is None else weights[part])
        for part in map_parts(X, threads)
    ]
    return LocalBlocks(
        [partial(replace, block) for block in blocks], spool, working_memory(), threads
    )


def _of_dask(X: Any, y: Any, sample_weight: Any, spool: Spool, threads: int) -> Blocks:
    from dask.base import compute
    from dask.delayed import delayed

    if y is None:
        validation.as_labels(y, 0)
    y, sample_weight = validation.unmasked(y), validation.unmasked(sample_weight)

    def load(parts: list[tuple[Any, ...]]) -> Blocks:
        arguments = [(f"In partition {place}", *part) for place, part in enumerate(parts)]
        if (client := dask_input.current_client()) is not None:
            blocks = ClusterBlocks.of(client, _of_partition, arguments, working_memory())
            blocks.each(type)  # waits until every partition has been read
            return blocks
        # Without workers to hold the rows, one run of the graph writes them to disk.
        store = delayed(lambda *each: spool.store(_of_partition(*each)), pure=False)
        stored = compute(*(store(*a) for a in arguments), scheduler="threads", num_workers=threads)
        return LocalBlocks(stored, spool, working_memory(), threads)

    return dask_input.lined_up(load, X, {"y": y, "sample_weight": sample_weight})


def _of_partition(place: str, X: Any, y: Any, sample_weight: Any) -> LabelledBlock:
    n = X.shape[0]
    if not n and not len(y):
        return LabelledBlock(np.empty((0, X.shape[1])), np.empty(0), np.empty(0, np.uint8), None)
    with placed(place):
        labels, weights = validation.as_labels(y, n), None
        if sample_weight is not None:
            # One partition may well have no weight at all.
            some = np.asarray(sample_weight, np.float64).any()
            weights = validation.row_weights(sample_weight, n) if some else np.zeros(n)
    return ready(labelled_block(X, labels, weights), place)


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Say in which block an error arose, as its rows are counted from that block's first."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _class_counts(block: LabelledBlock) -> _ClassCounts:
    count, weights = len(block.classes), block.weights
    sizes = np.bincount(block.codes if weights is None else block.codes[weights > 0], None, count)
    totals = np.bincount(block.codes, weights, count).astype(np.float64)
    return _ClassCounts(block.classes, sizes, totals, block.X.shape, stored_values(block.X))


def _all_classes(counts: list[_ClassCounts]) -> Labels:
    if not counts:
        raise InputError("X has no rows. At least 1 is required.")
    each = [own_counts.classes for own_counts in counts]
    if len({own.dtype.kind for own in each}) > 1:
        each = [own.astype(object) for own in each]  # NumPy would turn 1 into "1"
    seen = np.concatenate(each)
    classes: Labels = np.unique(validation.as_labels(seen, len(seen)))
    _check_class_count(len(classes))
    # This refuses measurements, by how many rows each label has. A few of each settle that.
    n_rows = sum(own_counts.shape[0] for own_counts in counts)
    validation.encode_labels(np.resize(classes, min(n_rows, 100 * len(classes))))
    return classes


def _check_class_count(count: int) -> None:
    if count > CLASSES:
        raise InputError(
            f"y has more than {CLASSES:,} different labels, which is the limit. If it is a "
            "measurement, bin it into classes."
        )


def _training_set(
    n_classes: int, block: LabelledBlock, codes: Ints, factors: Floats
) -> TrainingSet:
    weights = (
        factors[block.codes] if block.weights is None else factors[block.codes] * block.weights
    )
    data = TrainingSet(block.X, codes[block.codes], weights, n_classes)
    return data if weights.all() else data.take(np.flatnonzero(weights))
