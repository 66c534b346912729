"""The column that holds a sparse matrix: its features pass through as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits, sparse_rows
from polytomy.io.names import quote
from polytomy.io.table import Table
from polytomy.preprocessing import drift as kinds
from polytomy.preprocessing.drift import Surprises


@dataclass(frozen=True)
class MatrixColumn:
    """``width`` features. A libsvm file calls the first ``index_base``, where that is known."""

    name: str
    width: int
    index_base: int | None
    note: str = ""

    def __post_init__(self) -> None:
        fits = isinstance(self.width, int) and 0 <= self.width <= limits.SPARSE_FEATURES + 1
        if not fits or self.index_base not in (None, 0, 1):
            raise ValueError(f"The shape of column {quote(self.name)} is not valid.")

    @property
    def feature_names(self) -> tuple[str, ...]:
        first = self.index_base or 0
        return tuple(f"x{index}" for index in range(first, first + self.width))

    def sparse(self, table: Table, column: pl.Series, found: Surprises) -> Any:
        from scipy.sparse import csr_array

        if not sparse_rows.holds_matrix(column):
            raise InputError("The model was fitted to a sparse matrix, and this is not one.")
        if table.sparse_width not in (None, self.width) and self.index_base is None:
            raise InputError(
                f"The matrix has {table.sparse_width:,} columns; the model needs {self.width:,}."
            )
        rows, indices, values = sparse_rows.unpacked(column)
        if not np.isfinite(values).all():
            place = table.place(rows[np.argmin(np.isfinite(values))])
            raise InputError(f"There is NaN or infinity on {place}; a sparse matrix can have none.")
        features = indices - self._base(column)
        if (features < 0).any():
            raise InputError(
                f"There is an index 0 on {table.place(rows[np.argmin(features)])}, but in training "
                "they began at 1. If this file counts from 0, pass --index-base 0."
            )
        if (beyond := features >= self.width).any():
            place = table.place(rows[np.argmax(beyond)])
            found.record(self.name, kinds.BEYOND, place, pl.Series(indices[beyond]))
            rows, features, values = rows[~beyond], features[~beyond], values[~beyond]
        at = (rows.astype(np.int32), features)
        return csr_array((values, at), shape=(len(column), self.width))

    def _base(self, column: pl.Series) -> int:
        if sparse_rows.counts_from_zero(column):
            return 0
        if self.index_base is None:
            raise InputError(
                "The model was not fitted to a libsvm file, so it cannot tell where this one's "
                "indices begin. Say so with --index-base 0 or --index-base 1."
            )
        return self.index_base


class IndexRange:
    """The lowest and highest index in sparse rows that arrive in batches."""

    def __init__(self) -> None:
        self._lowest, self._width = 1, 0
        self._from_zero = False
        self._said: int | None = None

    def add(self, table: Table, column: pl.Series) -> None:
        _, indices, _ = sparse_rows.unpacked(column)
        self._lowest = int(indices.min(initial=self._lowest))
        self._width = max(self._width, table.sparse_width or 0, int(indices.max(initial=-1)) + 1)
        self._from_zero = sparse_rows.counts_from_zero(column)
        self._said = table.options.index_base if table.sparse_width is None else None

    def column(self, name: str) -> MatrixColumn:
        if self._from_zero:
            return MatrixColumn(name, self._width, self._said, "used as it is")
        base = max(0, self._lowest)
        note = f"used as it is, indices from {base}"
        return MatrixColumn(name, max(0, self._width - base), base, note)
