"""Input for another library's classifier, which may want a frame, text or missing values."""

import zlib
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from polytomy.arrays import Floats, is_sparse, is_tensor, to_numpy
from polytomy.design.devices import host_rows
from polytomy.errors import InputError
from polytomy.models.linear import linear_scores
from polytomy.models.reference import Sample
from polytomy.rows.dask_input import refuse_dask


@dataclass(frozen=True, eq=False)
class Rows:
    """``values`` as the user gave them, as far as rows can be picked by position."""

    values: Any

    @classmethod
    def of(cls, X: Any, *, kernel: bool) -> "Rows":
        """``kernel`` says that ``X`` holds similarities to the training rows."""
        refuse_dask(X)
        if is_sparse(X):
            X = X.tocsr()
        elif isinstance(X, list | tuple) and X and isinstance(X[0], str | bytes | dict):
            X = np.array(X, dtype=object)
        elif kernel or not _is_frame(X):
            X = np.asarray(host_rows(X, "A Pipeline or another library's classifier"))
        if len(X.shape) == 0 or X.shape[0] == 0:
            raise InputError(f"X has no rows: its shape is {X.shape}. At least 1 is required.")
        if kernel and len(X.shape) != 2:
            raise InputError("A precomputed kernel must be a 2D array. Reshape your data.")
        return cls(X)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def width(self) -> int | None:
        return self.shape[1] if len(self.shape) > 1 else None

    def __getitem__(self, rows: Any) -> "Rows":
        if _is_frame(self.values):
            return Rows(nw.from_native(self.values, allow_series=True)[rows].to_native())
        return Rows(self.values[rows])

    def sample(self, weights: Floats | None) -> Sample | None:
        """Rows to measure drift against, if they are a matrix of numbers."""
        X = self.values
        numeric = (isinstance(X, np.ndarray) or is_sparse(X)) and X.dtype.kind in "fiub"
        return Sample.of(X, weights) if is_tensor(X) or (numeric and X.ndim == 2) else None

    def fingerprints(self, *, kernel: bool) -> Floats:
        """A number for each row that depends on what it holds, not on where it stands."""
        values = self.values
        if _is_frame(values):
            values = nw.from_native(values, allow_series=True).to_numpy()
        if is_tensor(values):
            direction = np.random.default_rng(0).normal(size=(1, values.shape[1]))
            return to_numpy(linear_scores(values, direction, np.zeros(1)))[:, 0]
        if values.dtype.kind not in "fiub":
            rows = values.tolist()
            return np.array([float(zlib.crc32(ascii(row).encode())) for row in rows])
        if not is_sparse(values):
            values = values.reshape(len(values), -1)
            values = (
                values if np.isfinite(values).all() else np.nan_to_num(values, True, 0.3, 1, -1)
            )
        # The columns of a kernel move with the rows, so they must all count alike.
        width = values.shape[1]
        direction = np.ones(width) if kernel else np.random.default_rng(0).normal(size=width)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(values @ direction)


def _is_frame(X: Any) -> bool:
    wrapped = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    return isinstance(wrapped, nw.DataFrame | nw.Series)
