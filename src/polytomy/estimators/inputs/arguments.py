"""Checks of arguments that several estimators take."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from polytomy.errors import InputError


def as_number(value: Any, whole: bool = False) -> Any:
    """``value`` if it is such a number, and otherwise NaN, which fails every comparison."""
    valid = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    return value if valid else np.nan


def check_flags(**flags: Any) -> None:
    """Refuse a switch such as ``"no"``, which Python would read as True."""
    for name, value in flags.items():
        if not isinstance(value, Integral | np.bool_) or value not in (True, False):
            raise InputError(f"{name} must be True or False, got {value!r}.")


def is_estimator(estimator: Any) -> bool:
    methods = ("fit", "get_params", "__sklearn_tags__")
    return not isinstance(estimator, type) and all(hasattr(estimator, name) for name in methods)


def check_classifier(estimator: Any, example: str) -> None:
    """``example`` is the argument that a user most likely meant to put first."""
    if not is_estimator(estimator) or is_regressor(estimator):
        raise InputError(
            "estimator must be None or an instance of a scikit-learn classifier, got "
            f"{estimator!r}. Other arguments are given by name, as in {example}."
        )
