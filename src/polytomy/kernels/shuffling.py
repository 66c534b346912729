"""A random order from a fixed sequence, so that a fit is the same every time."""

import numpy as np

from polytomy.arrays import Ints
from polytomy.kernels.pairs.routine import routine


@routine
def shuffle(items: Ints, seed: np.uint64) -> np.uint64:
    """Fisher and Yates's, by a linear congruential generator. Returns its next seed."""
    for i in range(1, len(items)):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1)
        j = ((seed >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        items[i], items[j] = items[j], items[i]
    return seed
