"""Columns of numbers and of dates: standardised, with missing cells imputed and flagged."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import InputError
from polytomy.io.cells import first_row
from polytomy.io.names import quote
from polytomy.io.options import DATE_ORDERS
from polytomy.io.table import Table
from polytomy.preprocessing import drift as kinds
from polytomy.preprocessing.dates import DAY, Dates
from polytomy.preprocessing.drift import Surprises
from polytomy.preprocessing.numerals import Numerals, Spelling

# A value this many times the training range beyond it is more likely a change of unit than news.
_FAR = 5
# The same for a date, in standard deviations: evenly spread dates span 3.5 of them.
_FAR_IN_TIME = 10
# Keeps the scores of an absurd cell, such as 1e308, finite.
_LARGEST_FEATURE = 1e100

DATE_PARTS = (
    "time",
    *("year sin", "year cos", "week sin", "week cos", "weekend", "day sin", "day cos"),
)
_PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass(frozen=True)
class NumberColumn:
    """One feature, ``(x - mean) / scale`` or 0 where x is missing; then a flag, if ``flagged``.

    A column that was constant apart from its missing cells has ``low == high`` and only the flag
    says anything. Yes-or-no columns are the numbers 1 and 0.
    """

    name: str
    mean: float
    scale: float
    low: float
    high: float
    flagged: bool
    spelling: Spelling
    note: str = ""

    def __post_init__(self) -> None:
        numbers = np.array([self.mean, self.scale, self.low, self.high], dtype=np.float64)
        if not (np.isfinite(numbers).all() and self.scale > 0):
            raise ValueError(f"The statistics of column {quote(self.name)} are not valid.")
        if not isinstance(self.spelling, Spelling):
            raise TypeError(f"The spelling of column {quote(self.name)} is not valid.")

    @property
    def binary(self) -> bool:
        return self.low in (0, 1) and self.high in (0, 1)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing")[: 1 + self.flagged]

    @property
    def _reach(self) -> float:
        """How far beyond the range of training a value may lie without a notice."""
        if self.low == self.high:  # the model gives such a column's values no weight
            return np.inf
        # Beside 0 and 1, a 2 is another coding.
        return 0.0 if self.binary else _FAR * (self.high - self.low)

    @property
    def _expected(self) -> str:
        unit = self.spelling.unit
        return f"numbers in {quote(unit)}" if unit else "finite numbers"

    def read(self, table: Table, cells: Numerals, mark: str | None, found: Surprises) -> Floats:
        """The numbers, with NaN where there is none. ``mark`` is what other columns show."""
        spelling = cells.spelling(table, mark, self.spelling)
        values = cells.values(spelling.decimal, spelling.unit)
        _note_gaps(table, cells.cells, values, self.flagged, self._expected, found)
        reach = self._reach
        numbers = values.to_numpy()
        if (far := (numbers < self.low - reach) | (numbers > self.high + reach)).any():
            found.add(table, cells.cells, pl.Series(far), kinds.FAR_OUT)
        return numbers

    def fill(self, values: Floats, out: Floats) -> None:
        _standardise(values, self.mean, self.scale, out[:, 0])
        if self.flagged:
            out[:, 1] = np.isnan(values)


@dataclass(frozen=True, eq=False)
class DateColumn:
    """Standardised ``parts`` of a date, 0 where it is missing; then a flag, if ``flagged``."""

    name: str
    order: str | None
    parts: tuple[str, ...]
    means: Floats
    scales: Floats
    flagged: bool
    note: str = ""

    def __post_init__(self) -> None:
        if not (
            self.order in (None, *DATE_ORDERS)
            and set(self.parts) <= set(DATE_PARTS)
            and self.means.shape == self.scales.shape == (len(self.parts),)
            and np.isfinite(self.means).all()
            and (self.scales > 0).all()
        ):
            raise ValueError(f"The statistics of column {quote(self.name)} are not valid.")

    @property
    def feature_names(self) -> tuple[str, ...]:
        flag = [f"{self.name} is missing"] * self.flagged
        return (*(f"{self.name}: {part}" for part in self.parts), *flag)

    def read(self, table: Table, cells: Dates, found: Surprises) -> Floats:
        """Days since 1970, with NaN where there is no date."""
        values = cells.values(cells.order(table, self.order), numbers=True)
        _note_gaps(table, cells.cells, values, self.flagged, "dates", found)
        days = np.asarray(values.to_numpy() / DAY)
        if "time" in self.parts:
            time = self.parts.index("time")
            far = np.abs(days - self.means[time]) > _FAR_IN_TIME * self.scales[time]
            found.add(table, cells.cells, pl.Series(far), kinds.FAR_IN_TIME)
        return days

    def fill(self, values: Floats, out: Floats) -> None:
        for index, part in enumerate(self.parts):
            _standardise(
                date_part(values, part), self.means[index], self.scales[index], out[:, index]
            )
        if self.flagged:
            out[:, -1] = np.isnan(values)


def date_part(days: Floats, part: str) -> Floats:
    """One of ``DATE_PARTS``: the time itself, or a place in the year, the week or the day."""
    if part == "time":
        return days
    whole_days = np.floor(days)
    if part == "weekend":  # day 0 was a Thursday
        return np.where(np.isnan(days), np.nan, (whole_days + 3) % 7 >= 5)
    cycle, wave = part.split()
    # Rounded to seconds, so that one time of day is the same number on every date.
    position = np.round((days - whole_days) * 86_400) / 86_400 if cycle == "day" else whole_days
    angle = 2 * np.pi * (position % _PERIODS[cycle]) / _PERIODS[cycle]
    return np.asarray(np.round(np.sin(angle) if wave == "sin" else np.cos(angle), 12))


def _standardise(values: Floats, mean: float, scale: float, out: Floats) -> None:
    with np.errstate(over="ignore"):
        np.subtract(values, mean, out=out)
        out /= scale
    np.clip(out, -_LARGEST_FEATURE, _LARGEST_FEATURE, out=out)
    out[np.isnan(out)] = 0.0


def _note_gaps(
    table: Table,
    cells: pl.Series,
    values: pl.Series,
    flagged: bool,
    expected: str,
    found: Surprises,
) -> None:
    if values.null_count() == (cells.null_count() if flagged else 0):
        return
    unreadable = values.is_null() & cells.is_not_null()
    count = int(unreadable.sum())
    if count >= 5 and count > cells.count() / 2:
        row = first_row(unreadable)
        raise InputError(
            f"Column {quote(cells.name)} held {expected.removeprefix('finite ')} in training, but "
            f"here most of it does not: {table.place(row)} has {quote(cells[row])}. "
            "Write it as it was in training."
        )
    found.add(table, cells, unreadable, kinds.UNREADABLE.format(expected))
    if not flagged:
        found.add(table, cells, cells.is_null(), kinds.BLANK)


class Moments:
    """Weighted mean, spread and range of values that arrive in batches. NaN is missing."""

    def __init__(self) -> None:
        self.weight = 0.0
        self.mean = 0.0
        self.spread = 0.0
        self.low = np.inf
        self.high = -np.inf
        self.missing = 0

    @property
    def varies(self) -> bool:
        return self.low < self.high

    @property
    def scale(self) -> float:
        return self.spread if self.varies and self.spread > 0 else 1.0

    def add(self, values: Floats, weights: Floats | None) -> None:
        absent = np.isnan(values)
        if absent.any():
            self.missing += int(absent.sum())
            values, weights = values[~absent], None if weights is None else weights[~absent]
        if not len(values):
            return
        low, high = float(values.min()), float(values.max())
        self.low, self.high = min(self.low, low), max(self.high, high)
        # In units of a power of two near the largest value, squares neither overflow nor vanish.
        unit = float(np.ldexp(1.0, np.frexp(max(-low, high))[1] - 1))
        deviations = values / unit
        mean = float(np.average(deviations, weights=weights))
        deviations -= mean
        variance = np.average(np.square(deviations, out=deviations), weights=weights)
        weight = len(values) if weights is None else float(weights.sum())
        self._merge(weight, min(max(mean * unit, low), high), float(np.sqrt(variance)) * unit)

    def _merge(self, weight: float, mean: float, spread: float) -> None:
        self.weight += weight
        new = weight / self.weight
        old = 1 - new
        within = np.hypot(np.sqrt(old) * self.spread, np.sqrt(new) * spread)
        between = np.sqrt(old * new) * 2 * (mean / 2 - self.mean / 2)
        self.spread = float(np.hypot(within, between))
        self.mean = old * self.mean + new * mean
