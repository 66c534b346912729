"""A fit of ``mlogit`` or ``ologit`` on labelled rows. It predicts the likeliest class."""

from typing import TYPE_CHECKING

import numpy as np

from polytomy.arrays import Floats, Labels
from polytomy.evaluation.sums import RowSums, Scored

if TYPE_CHECKING:
    from polytomy.inference.results.coefficients import CoefficientTable


def sums_of_fit(fit: "CoefficientTable") -> RowSums:
    """Empty sums, with the classes of the columns of ``fit.predict_proba``."""
    classes = np.array(fit.classes, dtype=object)
    return RowSums(classes, ranks=np.arange(len(classes)) if fit._is_ordinal else None)


def add_probabilities(sums: RowSums, proba: Floats, y: Labels, weights: Floats) -> int:
    """Add the rows that have probabilities, and count those that have NaN."""
    known = ~np.isnan(proba).any(axis=1)
    proba = proba[known]
    sums.add(Scored(proba.argmax(axis=1), proba, proba), sums.codes(y[known]), weights[known])
    return int(np.count_nonzero(~known))
