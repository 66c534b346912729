"""Which rows have text that tells a model nothing."""

from typing import TYPE_CHECKING

import numpy as np

from polytomy.arrays import Bools, Features, like, to_numpy

if TYPE_CHECKING:
    from polytomy.preprocessing.encoding import Encoding


def without_known_words(encoding: "Encoding", X: Features) -> Bools | None:
    """For the features ``X``, whether no column of text has a known word; None if there is none."""
    kinds = [column.kind == "text" for column in encoding.used]
    if not any(kinds):
        return None
    is_term = np.repeat(kinds, [column.n_features for column in encoding.used]).astype(np.float64)
    unknown: Bools = to_numpy(X @ like(is_term, X)) == 0  # TF-IDF is positive
    return unknown
