"""Columns of categories: one feature for each common level, and one for all the rare."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from polytomy.arrays import Floats, Ints
from polytomy.errors import option
from polytomy.io.cells import MISSING, PADDING, as_text
from polytomy.io.names import counted, listing, quote
from polytomy.io.options import ReadOptions
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column import Batch, Column, Entries, LeftOut, is_blank
from polytomy.preprocessing.spellings import Matcher, composed, look_alikes, loose, missing_levels

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_LEVELS = 100
_MOST_LEVELS_ON_REQUEST = 10_000
_RARE_REMEMBERED = 10_000
_LEVELS_COUNTED = 200_000
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,14}")
_MISSING, _UNSEEN = -2, -3


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A 0-or-1 feature for each of ``levels``; one for ``rare``, if any; a flag, if ``flagged``.

    An unseen value counts as rare. Where there is no feature for a cell, all are 0.
    """

    levels: tuple[str, ...]
    rare: tuple[str, ...]
    flagged: bool
    note: str = ""

    kind = "category"
    n_stored = 1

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

    def read(self, cells: pl.Series, batch: Batch) -> Ints:
        """For each row, which of this column's features is 1; or -1."""
        text = as_text(cells)
        distinct = text.drop_nulls().unique()
        numeric, missing = cells.dtype.is_numeric(), batch.missing or ()
        # pandas' categories arrive as text, even if they were fractions.
        coded = cells.dtype == pl.Categorical
        values = composed(distinct)
        known = [self._code(v, numeric or (coded and not v.isdigit()), missing) for v in values]
        which = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(len(known))
        codes = np.array([*known, _MISSING], dtype=np.int32).take(which.to_numpy())
        pool = len(self.levels) if self.rare else -1
        flag = len(self.levels) + bool(self.rare) if self.flagged else -1
        new, absent, none = codes == _UNSEEN, codes == _MISSING, "none of its levels"
        taken = "rare" if self.rare else none
        batch.warn(text, new, f"values that the model has not seen, which count as {taken}")
        if not self.flagged:
            what = f"missing values, though it had none in training; they count as {none}"
            batch.warn(text, absent, what)
        codes[new], codes[absent] = pool, flag
        return codes

    def encode_cell(self, cell: object, options: ReadOptions) -> Entries | None:
        if is_blank(cell):
            code = _MISSING
        elif isinstance(cell, str):
            text = unicodedata.normalize("NFC", cell.strip(PADDING))
            code = self._code(text, False, ()) if text else _MISSING
        elif isinstance(cell, bool):
            code = self._code(str(cell).lower(), False, ())
        elif isinstance(cell, int | float) and abs(cell) < 1e15 and cell == int(cell):
            code = self._code(str(int(cell)), True, ())
        else:
            return None
        if code == _MISSING and self.flagged:
            return {len(self.levels) + bool(self.rare): 1.0}
        return {code: 1.0} if code >= 0 else None

    def _code(self, value: str, numeric: bool, missing: Sequence[str]) -> int:
        # A spreadsheet saves the code 007 as 7, as text that no type marks as a number.
        numeric = numeric or bool(_WHOLE_NUMBER.fullmatch(value))
        index = None if value in missing else self._matcher.find(value, from_number=numeric)
        if index is not None:
            return min(index, len(self.levels))
        return _MISSING if value in missing or value.lower() in MISSING else _UNSEEN

    def fill(self, values: Ints, out: Floats) -> None:
        out[:] = 0.0
        rows = np.flatnonzero(values >= 0)
        out[rows, values[rows]] = 1.0

    def sparse(self, values: Ints) -> "csr_array":
        from scipy.sparse import csr_array

        hit = values >= 0
        starts = np.concatenate([[0], np.cumsum(hit)])
        shape = (len(values), self.n_features)
        return csr_array((np.ones(starts[-1]), values[hit], starts), shape=shape)


class CategoryLearner:
    """How often each level occurs in rows that arrive in batches.

    A row counts for its weight if that is above 1, so that counts equal repeated rows.
    """

    def __init__(self, missing: Sequence[str] | None, *, requested: bool) -> None:
        self._missing, self._requested = missing, requested
        self._counts: Counter[str] = Counter()
        self._total = 0.0
        self._blank = 0

    def add(self, cells: pl.Series, batch: Batch) -> None:
        each = np.ones(len(cells)) if batch.weights is None else np.maximum(batch.weights, 1.0)
        rows = pl.DataFrame({"level": as_text(cells), "count": each})
        self._total += float(each.sum())
        self._blank += rows["level"].null_count()
        counts = rows.drop_nulls().group_by("level").sum()
        counts = counts.sort("count", "level", descending=[True, False]).head(_LEVELS_COUNTED)
        for level, count in zip(composed(counts["level"]), counts["count"], strict=True):
            self._counts[level] += count
        if len(self._counts) > _LEVELS_COUNTED:
            self._counts = Counter(dict(self._counts.most_common(_LEVELS_COUNTED)))

    def finish(self, name: str, log: CellWarnings) -> CategoryColumn | LeftOut:
        absent = missing_levels(list(self._counts), self._missing)
        present = {level: n for level, n in self._counts.items() if level not in absent}
        counts = _merged(present)
        ranked = sorted(counts, key=lambda level: (-counts[level], level))
        least = min(10, self._total // 100)
        most = _MOST_LEVELS_ON_REQUEST if self._requested else _MOST_LEVELS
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
        column = CategoryColumn(name, tuple(levels), tuple(remembered), flagged, ", ".join(notes))
        confirm = option("categorical", [name])
        if column.n_features > 1:
            if merged and not self._requested:
                alike = look_alikes(present)[loose(min(present.keys() - counts.keys()))]
                log.say(
                    name,
                    f"has spellings that count as one level, such as {listing(sorted(alike))}. "
                    f"If they differ in meaning, rename them; or confirm it with {confirm}.",
                )
            return column
        if not rare:
            return LeftOut(name, "constant" if levels else "empty")
        reason = f"every level is rare, such as {listing(column.rare[:2])}"
        log.say(name, f"is left out: {reason}. Confirm it with {option('drop', [name])}.")
        return LeftOut(name, reason)


def _merged(counts: dict[str, int]) -> dict[str, float]:
    """Look-alikes under their commonest spelling. Short codes such as mA and MA stay apart."""
    merged: dict[str, float] = {}
    for key, spellings in look_alikes(counts).items():
        if len(key) > 2 or key.isdigit():
            usual = min(spellings, key=lambda spelling: (-counts[spelling], spelling))
            merged[usual] = sum(counts[spelling] for spelling in spellings)
        else:
            merged.update({spelling: counts[spelling] for spelling in spellings})
    return merged
