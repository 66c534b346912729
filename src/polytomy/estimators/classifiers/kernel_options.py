"""What ``kernel``, ``gamma`` and ``n_landmarks`` mean for a classifier's fit."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone

from polytomy.errors import InputError, require_choice
from polytomy.estimators.inputs.arguments import as_number
from polytomy.estimators.inputs.splits import make_folds
from polytomy.fitting.base import Settings, TrainingSet
from polytomy.fitting.kernel.landmarks import scale_gamma
from polytomy.fitting.kernel.search import choose_C_and_gamma
from polytomy.fitting.out_of_core.data import BlockSet
from polytomy.models.base import CPath

if TYPE_CHECKING:
    from polytomy.estimators.classifiers.base import Classifier

KERNELS = ("linear", "rbf")


def check_kernel(classifier: "Classifier") -> None:
    """A linear model ignores the kernel's arguments, so that one grid can search both kinds."""
    gamma, count = classifier.gamma, classifier.n_landmarks
    require_choice("kernel", classifier.kernel, KERNELS)
    if not (0 < as_number(gamma) < np.inf or (isinstance(gamma, str) and gamma in ("scale", "cv"))):
        raise InputError(f"gamma must be 'scale', 'cv' or a number above 0, got {gamma!r}.")
    if count is not None and not as_number(count, whole=True) >= 2:
        raise InputError(f"n_landmarks must be None or a whole number from 2, got {count!r}.")
    if classifier.kernel == "linear":
        return
    if classifier.l1_ratio:
        raise InputError("A kernel model has no weight on a column to zero. Leave l1_ratio at 0.")
    if as_number(classifier.C) == np.inf:
        raise InputError(
            "Without a penalty a kernel separates any rows, and has no optimum. Give C a finite "
            "number, or 'cv'."
        )


def searches(classifier: "Classifier") -> bool:
    return classifier.C == "cv" or (classifier.kernel != "linear" and classifier.gamma == "cv")


def kernel_settings(
    classifier: "Classifier", data: TrainingSet, settings: Settings, groups: object = None
) -> tuple[Settings, CPath | None]:
    """``settings`` with a gamma, and with the C chosen beside it."""
    given = classifier.gamma
    gamma = None if given == "cv" else scale_gamma(data) if given == "scale" else float(given)
    settings = replace(settings, gamma=gamma, n_landmarks=classifier.n_landmarks)
    if not searches(classifier):
        return settings, None
    # The search fits pairs, and softmax penalises a pair's difference half as much as they do.
    ratio = 2.0 if classifier._link == "softmax" and data.n_classes > 2 else 1.0
    C, gamma, path = choose_C_and_gamma(
        data,
        replace(settings, C=ratio * settings.C),
        make_folds(classifier.cv, data.X, data.codes, groups, classifier.random_state),
        choose_C=classifier.C == "cv",
        scoring=classifier.scoring,
        one_se=classifier.one_se,
    )
    path = replace(path, Cs=path.Cs / ratio)
    return replace(settings, C=C / ratio, gamma=gamma), path if classifier.C == "cv" else None


def kernel_settings_of_blocks(
    classifier: "Classifier", data: BlockSet, settings: Settings
) -> tuple[Settings, CPath | None]:
    C, gamma, path = data.on_sample(partial(_on_sample, clone(classifier)), settings)
    return replace(settings, C=C, gamma=gamma, n_landmarks=classifier.n_landmarks), path


def _on_sample(
    classifier: "Classifier", sample: TrainingSet, settings: Settings
) -> tuple[float, float | None, CPath | None]:
    settings, path = kernel_settings(classifier, sample, settings)
    return settings.C, settings.gamma, path
