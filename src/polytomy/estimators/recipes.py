"""An estimator's class and arguments as data, and back."""

import inspect
import warnings
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import StandardScaler

from polytomy.errors import InputError, PolytomyWarning
from polytomy.estimators.classifiers.one_vs_one import OvOClassifier
from polytomy.estimators.classifiers.one_vs_rest import OvRClassifier
from polytomy.estimators.classifiers.ordinal import OrdinalClassifier
from polytomy.estimators.classifiers.softmax import SoftmaxClassifier
from polytomy.estimators.table_encoder import TableEncoder
from polytomy.estimators.wrappers.calibrated import CalibratedClassifier
from polytomy.estimators.wrappers.conformal import ConformalClassifier
from polytomy.estimators.wrappers.decision import DecisionClassifier
from polytomy.preprocessing.cost_table import labelled_costs
from polytomy.storage.codec import UnstorableError, encode
from polytomy.storage.saved import Recipe

# A file can have these built, and nothing else.
WRAPPERS = (CalibratedClassifier, ConformalClassifier, DecisionClassifier)
CLASSIFIERS = (SoftmaxClassifier, OvRClassifier, OvOClassifier, OrdinalClassifier, *WRAPPERS)
ENCODERS = (TableEncoder, StandardScaler)
_OURS: dict[str, Any] = {kind.__name__: kind for kind in (*CLASSIFIERS, *ENCODERS)}
_SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "PredefinedSplit",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)


def unfrozen(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def recipe_of(estimator: Any) -> Recipe:
    params = {}
    for name, value in estimator.get_params(deep=False).items():
        try:
            params[name] = _storable(value)
        except UnstorableError:
            warnings.warn(
                f"The argument {name}, a {type(value).__name__}, has no data-only form and is not "
                "saved. Predictions do not depend on it; set it again before refitting the loaded "
                "model.",
                PolytomyWarning,
                stacklevel=3,
            )
    # Freezing is not saved, and without this a refit would silently train a new model inside.
    frozen = isinstance(getattr(estimator, "estimator", None), FrozenEstimator)
    if frozen and hasattr(estimator, "cv"):
        params["cv"] = "prefit"
    return Recipe(type(estimator).__name__, params)


def _storable(value: Any) -> Any:
    name = type(value).__name__
    if type(unfrozen(value)) in CLASSIFIERS:
        return recipe_of(unfrozen(value))
    if name in _SPLITTERS and type(value) is _splitter(name):
        arguments = inspect.signature(type(value)).parameters
        value = Recipe(name, {argument: getattr(value, argument) for argument in arguments})
    elif isinstance(value, dict):
        value = dict(value)
    elif hasattr(value, "columns"):  # the only argument that is a frame
        value = labelled_costs(value)
    encode(value, {}, "params")
    return value


def built_from(recipe: Recipe) -> Any:
    if recipe.name not in (*_OURS, *_SPLITTERS):
        raise InputError(f"The model file asks for {recipe.name!r}. Upgrade polytomy to read it.")
    constructor = _OURS.get(recipe.name) or _splitter(recipe.name)
    known = inspect.signature(constructor).parameters
    if unknown := ", ".join(name for name in recipe.params if name not in known):
        warnings.warn(
            f"This version's {recipe.name} does not take {unknown}, which the model file sets. "
            "Predictions do not depend on it.",
            PolytomyWarning,
            stacklevel=3,
        )
    params = {name: value for name, value in recipe.params.items() if name in known}
    return constructor(
        **{k: built_from(v) if isinstance(v, Recipe) else v for k, v in params.items()}
    )


def _splitter(name: str) -> Any:
    from sklearn import model_selection  # slow to import, and rarely needed

    return getattr(model_selection, name)
