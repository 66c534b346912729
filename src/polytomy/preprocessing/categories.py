"""Columns of categories: one feature for each common level, and one for all the rare."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from polytomy.arrays import Floats, Ints
from polytomy.io.cells import MISSING, as_text
from polytomy.io.names import counted, quote
from polytomy.io.table import Table
from polytomy.preprocessing import drift as kinds
from polytomy.preprocessing.drift import Surprises
from polytomy.preprocessing.spellings import Matcher, composed, look_alikes, missing_levels

MOST_LEVELS = 100
MOST_LEVELS_ON_REQUEST = 10_000
_RARE_REMEMBERED = 10_000
_LEVELS_COUNTED = 200_000
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")
_MISSING, _UNSEEN = -2, -3


@dataclass(frozen=True)
class CategoryColumn:
    """A 0-or-1 feature for each of ``levels``; one for ``rare``, if any; a flag, if ``flagged``.

    An unseen value counts as rare. Where there is no feature for a cell, all are 0.
    """

    name: str
    levels: tuple[str, ...]
    rare: tuple[str, ...]
    flagged: bool
    note: str = ""

    def __post_init__(self) -> None:
        known = (*self.levels, *self.rare)
        if not all(isinstance(level, str) for level in known) or len(set(known)) < len(known):
            raise ValueError(f"The levels of column {quote(self.name)} are not valid.")

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (
            *(f"{self.name}={level}" for level in self.levels),
            *[f"{self.name} is rare"] * bool(self.rare),
            *[f"{self.name} is missing"] * self.flagged,
        )

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher((*self.levels, *self.rare))

    def read(
        self, table: Table, column: pl.Series, missing: Sequence[str] | None, found: Surprises
    ) -> Ints:
        """For each row, which of this column's features is 1; or -1."""
        text = as_text(column)
        distinct = text.drop_nulls().unique()
        numeric = column.dtype.is_numeric()
        known = [self._code(value, numeric, missing or ()) for value in composed(distinct)]
        which = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(known))
        codes = np.array([*known, _MISSING], dtype=np.int32).take(which.to_numpy())
        pool = len(self.levels) if self.rare else -1
        flag = len(self.levels) + bool(self.rare) if self.flagged else -1
        unseen = kinds.UNSEEN.format("rare" if self.rare else "none of its levels")
        new, absent = codes == _UNSEEN, codes == _MISSING
        found.add(table, text, pl.Series(new), unseen)
        if not self.flagged:
            found.add(table, text, pl.Series(absent), kinds.NO_LEVEL)
        codes[new], codes[absent] = pool, flag
        return codes

    def _code(self, value: str, numeric: bool, missing: Sequence[str]) -> int:
        # A spreadsheet saves the code 007 as 7, as text that no type marks as a number.
        numeric = numeric or bool(_WHOLE_NUMBER.fullmatch(value))
        index = None if value in missing else self._matcher.find(value, from_number=numeric)
        if index is not None:
            return min(index, len(self.levels))
        return _MISSING if value in missing or value.lower() in MISSING else _UNSEEN

    def fill(self, codes: Ints, out: Floats) -> None:
        out[:] = 0.0
        rows = np.flatnonzero(codes >= 0)
        out[rows, codes[rows]] = 1.0

    def sparse(self, codes: Ints) -> Any:
        from scipy.sparse import csr_array

        hit = codes >= 0
        starts = np.concatenate([[0], np.cumsum(hit)])
        shape = (len(codes), len(self.feature_names))
        return csr_array((np.ones(starts[-1]), codes[hit], starts), shape=shape)


class LevelCounts:
    """How often each level occurs in rows that arrive in batches.

    A row counts for its weight if that is above 1, so that counts equal repeated rows.
    """

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._total = 0.0
        self._blank = 0

    def add(self, column: pl.Series, weights: Floats | None) -> None:
        each = np.ones(len(column)) if weights is None else np.maximum(weights, 1.0)
        rows = pl.DataFrame({"level": as_text(column), "count": each})
        self._total += float(each.sum())
        self._blank += rows["level"].null_count()
        counts = rows.drop_nulls().group_by("level").sum()
        counts = counts.sort("count", "level", descending=[True, False]).head(_LEVELS_COUNTED)
        for level, count in zip(composed(counts["level"]), counts["count"], strict=True):
            self._counts[level] += count
        if len(self._counts) > _LEVELS_COUNTED:
            self._counts = Counter(dict(self._counts.most_common(_LEVELS_COUNTED)))

    def column(self, name: str, missing: Sequence[str] | None, most: int) -> CategoryColumn:
        absent = missing_levels(list(self._counts), missing)
        present = {level: n for level, n in self._counts.items() if level not in absent}
        counts = _merged(present)
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        least = min(10, self._total // 100)
        common = min(most, sum(counts[level] >= least for level in ranked))
        if common == len(ranked) - 1:  # a pool of one level would only hide its name
            common += 1
        rare = ranked[common:]
        flagged = bool(self._blank or absent)
        notes = [counted(len(ranked), "level")]
        notes += [f"{len(rare):,} rare ones pooled"] * bool(rare)
        merged = len(present) - len(counts)
        notes += [f"{counted(merged, 'other spelling')} merged"] * bool(merged)
        notes += ["missing cells flagged"] * flagged
        levels, remembered = sorted(ranked[:common]), sorted(rare[:_RARE_REMEMBERED])
        return CategoryColumn(name, tuple(levels), tuple(remembered), flagged, ", ".join(notes))


def _merged(counts: dict[str, float] | dict[str, int]) -> dict[str, float]:
    """Look-alikes under their commonest spelling. Short codes such as mA and MA stay apart."""
    merged: dict[str, float] = {}
    for key, spellings in look_alikes(counts).items():
        if len(key) > 2 or key.isdigit():
            usual = min(spellings, key=lambda spelling: (-counts[spelling], spelling))
            merged[usual] = sum(counts[spelling] for spelling in spellings)
        else:
            merged.update({spelling: counts[spelling] for spelling in spellings})
    return merged
