"""Transforms that learn from the rows of the fit: centring, scaling, polynomials and splines."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.transforms import basis_spline, natural_cubic_spline, poly

from polytomy.arrays import Floats
from polytomy.errors import InputError

# Each transform's options; the first may also be given without its name.
TRANSFORMS = {
    "bs": ("df", "knots", "degree"),
    "center": (),
    "cr": ("df", "knots"),
    "poly": ("degree", "raw"),
    "scale": (),
}
_MOST_COLUMNS = 100
_MOST_REPEATS = 5_000_000


@dataclass(eq=False)
class Transform:
    """One call in a formula, with what it learned."""

    name: str
    options: dict[str, Any]
    state: dict[str, Any] = field(default_factory=dict)
    mean: float = 0.0
    spread: float = 1.0

    @classmethod
    def called(cls, name: str, unnamed: list[Any], named: dict[str, Any]) -> "Transform":
        known = TRANSFORMS[name]
        options = dict(zip(known[:1], unnamed, strict=False)) | named
        if len(options) != len(unnamed) + len(named) or not set(options) <= set(known):
            raise InputError(f"Write {name}({', '.join(['x', *(f'{k}=...' for k in known)])}).")
        for size in (options.get("df", 1), options.get("degree", 1)):
            if not isinstance(size, int) or not 1 <= size <= _MOST_COLUMNS:
                raise InputError(f"{name}() needs a size from 1 to {_MOST_COLUMNS}, got {size!r}.")
        return cls(name, options)

    def learn(self, x: Floats, counts: Floats) -> None:
        """A row that stands for several counts as often as they would."""
        if np.ndim(x) != 1 or not np.isfinite(x).all() or np.ptp(x) == 0:
            raise InputError(f"{self.name}() needs one column of finite numbers that vary.")
        self.mean = float(np.average(x, weights=counts))
        self.spread = float(np.sqrt(counts @ (x - self.mean) ** 2 / (counts.sum() - 1)))
        if not TRANSFORMS[self.name]:
            return
        if self.name == "poly" and len(np.unique(x)) <= self.options.get("degree", 1):
            raise InputError("poly() needs more distinct values than its degree. Lower the degree.")
        thinning = min(1.0, _MOST_REPEATS / counts.sum())
        try:
            self.evaluate(np.repeat(x, np.ceil(counts * thinning).astype(np.intp)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}() cannot be built: {error}") from None

    def evaluate(self, x: Floats) -> Floats:
        if not TRANSFORMS[self.name]:
            return (x - self.mean) / (self.spread if self.name == "scale" else 1.0)
        options = self.options | {"_state": self.state}
        if self.name == "poly":
            return np.asarray(poly(x, **options))
        if self.name == "bs":
            parts = basis_spline(x, extrapolation="extend", **options)
        else:  # centred, so that the spline does not repeat the intercept
            parts = natural_cubic_spline(x, constraints="center", **options)
        return np.column_stack(list(parts.values()))

    def slope(self, x: Floats) -> Floats:
        """By central differences: all of these are piecewise polynomials."""
        step = 1e-6 * self.spread
        above, below = x + step, x - step
        return ((self.evaluate(above) - self.evaluate(below)).T / (above - below)).T
