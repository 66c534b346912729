"""What a classifier's options mean when the rows come in blocks."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from polytomy.errors import DataWarning
from polytomy.estimators.blocks.sources import refuse_blocks
from polytomy.estimators.classifiers.kernel_options import searches
from polytomy.fitting.base import Settings, TrainingSet
from polytomy.fitting.out_of_core.data import BlockSet
from polytomy.models.base import CPath
from polytomy.progress import no_progress


def check_options(classifier: Any, X: Any, groups: Any) -> None:
    """Refuse, before any row is read, what only a fit in memory can do."""
    chooses_C = searches(classifier)
    for given, what, remedy in (
        (getattr(classifier, "estimator", None) is not None, "An estimator", "Leave it None"),
        (
            getattr(classifier, "platt", "auto") not in ("auto", False),
            "Platt scaling",
            "Unset platt",
        ),
        (chooses_C and groups is not None, "Choosing C with groups", "Give C a number"),
        (chooses_C and not isinstance(classifier.cv, Integral), "A splitter", "Give cv a number"),
    ):
        if given:
            refuse_blocks(X, what, remedy)


def warn_of_sample(data: BlockSet) -> None:
    if data.n_rows > data.sample_rows:
        warnings.warn(
            f"In blocks, C is chosen on a sample of about {data.sample_rows:,} of the "
            f"{data.n_rows:,} rows; the model is then fitted on all. Or give C a number.",
            DataWarning,
            stacklevel=4,
        )


def choose_C_on_sample(classifier: Any, data: BlockSet, settings: Settings) -> tuple[float, CPath]:
    """Cross-validate on the sample. C is a prior variance, so more rows want about the same."""
    return data.on_sample(partial(_choose_C, clone(classifier)), settings)


def _choose_C(classifier: Any, sample: TrainingSet, settings: Settings) -> tuple[float, CPath]:
    there = clone(classifier).set_params(n_jobs=settings.threads)
    _, C, path = there._fit_data(sample, np.arange(sample.n_classes), None, no_progress)
    return C, path
