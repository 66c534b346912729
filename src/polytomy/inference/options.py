"""The options of an analysis. A combination that we lack is an error, never a fallback."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from polytomy.errors import InputError, require_choice

COVARIANCES = ("classical", "robust", "HC0", "HC1")


@dataclass(frozen=True, eq=False)
class Options:
    """As given to ``mlogit``."""

    reference: Any
    weights: Any
    weight_type: str | None
    base: Mapping[str, Any] | None
    cov_type: str | None
    cluster: Any
    method: str
    level: float
    threads: int

    def __post_init__(self) -> None:
        if self.weight_type is not None:
            require_choice("weight_type", self.weight_type, ("frequency", "sampling"))
        require_choice("method", self.method, ("ml", "firth"))
        require_choice("cov_type", self.covariance, COVARIANCES)
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise InputError(f"level must lie between 0 and 1, as 0.95 does; got {self.level!r}.")
        if not isinstance(self.base, Mapping | None):
            raise InputError("base must map columns to their base levels, as in {'ses': 'low'}.")
        if self.sampling and self.weights is None:
            raise InputError("The weight type is 'sampling', but no weights are given.")
        if self.covariance == "classical" and (self.sampling or self.cluster is not None):
            raise InputError(
                "The classical covariance is wrong under sampling weights or clusters. "
                "Choose 'robust', 'HC0' or 'HC1'."
            )
        if self.method == "firth" and self.covariance != "classical":
            raise InputError(
                "Firth's method has only the classical covariance: it cannot be combined with "
                "sampling weights, clusters or robust standard errors."
            )

    @property
    def sampling(self) -> bool:
        return self.weight_type == "sampling"

    @property
    def covariance(self) -> str:
        if self.cov_type is not None:
            return self.cov_type
        return "robust" if self.sampling or self.cluster is not None else "classical"
