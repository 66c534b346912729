"""Columns of dates: a trend, and cycles by the local clock."""

import math
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import option
from polytomy.io.names import quote
from polytomy.io.options import DATE_ORDERS, ReadOptions
from polytomy.preprocessing.cell_warnings import CellWarnings
from polytomy.preprocessing.column import Batch, Column, Entries, LeftOut, is_blank
from polytomy.preprocessing.dates import DAY, MINUTE, Dates, plain_time
from polytomy.preprocessing.missing_cells import check_new_missing, warn_unreadable
from polytomy.preprocessing.scaling import Moments, standardise

# In standard deviations, of which evenly spread dates span 3.5.
_FAR_IN_TIME = 10
_SUMMER_TIME_MINUTES = 60

DATE_PARTS = (
    "time",
    *("year sin", "year cos", "week sin", "week cos", "weekend", "day sin", "day cos"),
)
PERIODS = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass(frozen=True, eq=False)
class DateColumn(Column):
    """Standardised ``parts`` of a date, 0 where it is missing; then a flag, if ``flagged``.

    A time is read from its own clock. ``offsets`` are the minutes by which the clocks of training
    were ahead of UTC, with None for a time without a zone. A model of release 0.1 has no
    ``offsets``, and reads every time in UTC.
    """

    order: str | None
    parts: tuple[str, ...]
    means: Floats
    scales: Floats
    flagged: bool
    note: str = ""
    offsets: tuple[int | None, ...] | None = None

    kind = "date"

    def __post_init__(self) -> None:
        if not (
            self.order in (None, *DATE_ORDERS)
            and set(self.parts) <= set(DATE_PARTS)
            and self.means.shape == self.scales.shape == (len(self.parts),)
            and np.isfinite(self.means).all()
            and (self.scales > 0).all()
            and all(isinstance(offset, int | None) for offset in self.offsets or ())
        ):
            raise ValueError(f"The statistics of column {quote(self.name)} are not valid.")

    @property
    def feature_names(self) -> tuple[str, ...]:
        flag = [f"{self.name} is missing"] * self.flagged
        return (*(f"{self.name}: {part}" for part in self.parts), *flag)

    @property
    def far_future(self) -> float:
        """The day after which new rows get a warning."""
        if "time" not in self.parts:
            return np.inf
        trend = self.parts.index("time")
        return float(self.means[trend] + _FAR_IN_TIME * self.scales[trend])

    def read(self, cells: pl.Series, batch: Batch) -> Floats:
        """Days since 1970, with NaN where there is no date."""
        dates = Dates(cells, batch.missing)
        values = dates.values(dates.order(batch.table, self.order), utc=self.offsets is None)
        check_new_missing(dates.cells, values, "dates", batch, flagged=self.flagged)
        _warn_of_guesses(dates, values, batch)
        days = np.asarray(values.to_numpy() / DAY)
        if "time" in self.parts:
            trend = self.parts.index("time")
            far = np.abs(days - self.means[trend]) > _FAR_IN_TIME * self.scales[trend]
            what = "dates far from those of training, whose trend is carried on to them"
            batch.warn(dates.cells, far, what)
        for offset in dates.offsets_of(values):
            if self.offsets and (other := _other_clock(offset, self.offsets)):
                rows = dates.offsets.round().eq_missing(offset) & values.is_not_null()
                remedy = "Each is read from its own clock, so write them as in training."
                batch.warn(dates.cells, rows, other, remedy)
        return days

    def encode_cell(self, cell: object, options: ReadOptions) -> Entries | None:
        if is_blank(cell):
            return {len(self.parts): 1.0} if self.flagged else None
        if (found := plain_time(cell, options.date_order or self.order)) is None:
            return None
        local, offset = found
        if self.offsets is None:
            local -= (offset or 0) * MINUTE
        elif _other_clock(offset, self.offsets):
            return None
        entries = {
            at: (_scalar_date_part(local / DAY, part) - mean) / scale
            for at, (part, mean, scale) in enumerate(self._statistics)
        }
        far = "time" in self.parts and abs(entries[self.parts.index("time")]) >= _FAR_IN_TIME
        return None if far else entries

    @cached_property
    def _statistics(self) -> list[tuple[str, float, float]]:
        return list(zip(self.parts, self.means.tolist(), self.scales.tolist(), strict=True))

    def fill(self, values: Floats, out: Floats) -> None:
        for at, part in enumerate(self.parts):
            standardise(date_part(values, part), self.means[at], self.scales[at], out[:, at])
        if self.flagged:
            out[:, -1] = np.isnan(values)


def _other_clock(offset: int | None, known: tuple[int | None, ...]) -> str | None:
    zones = [minutes for minutes in known if minutes is not None]
    if offset in known:
        return None
    if offset is None:
        return "times without a zone, though those of training had one"
    if not zones:
        return "times with a zone, though those of training had none"
    # UTC is more often a conversion than a neighbour's winter.
    near = offset and any(abs(offset - minutes) <= _SUMMER_TIME_MINUTES for minutes in zones)
    return None if near else "times in another zone than those of training"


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
    angle = 2 * np.pi * (position % PERIODS[cycle]) / PERIODS[cycle]
    return np.asarray(np.round(np.sin(angle) if wave == "sin" else np.cos(angle), 12))


def _scalar_date_part(days: float, part: str) -> float:
    """`date_part` of one number, without NumPy's cost a call."""
    if part == "time":
        return days
    whole_days = math.floor(days)
    if part == "weekend":
        return (whole_days + 3) % 7 >= 5
    cycle, wave = part.split()
    position = round((days - whole_days) * 86_400) / 86_400 if cycle == "day" else whole_days
    angle = 2 * math.pi * (position % PERIODS[cycle]) / PERIODS[cycle]
    return round((math.sin(angle) if wave == "sin" else math.cos(angle)) * 1e12) / 1e12


class DateLearner:
    def __init__(self) -> None:
        self._order: str | None = None
        self._offsets: set[int | None] = set()
        self._moments = {part: Moments() for part in DATE_PARTS}

    def add(self, cells: pl.Series, batch: Batch) -> None:
        dates = Dates(cells, batch.missing)
        self._order = dates.order(batch.table, self._order) or self._order
        values = guessed_dates(dates, self._order, batch)
        self._offsets.update(dates.offsets_of(values))
        days = values.to_numpy() / DAY
        for part, moments in self._moments.items():
            moments.add(date_part(days, part), batch.weights)

    def finish(self, name: str, log: CellWarnings) -> DateColumn | LeftOut:
        trend = self._moments["time"]
        if trend.unusable:
            return LeftOut(name, trend.unusable)
        # A cycle that was not seen whole would only repeat the trend, and extrapolate wildly.
        span = trend.high - trend.low
        cycles = {"year": span >= 330, "week": span >= 6, "weekend": span >= 6, "day": span >= 0.5}
        parts = {
            part: moments
            for part, moments in self._moments.items()
            if moments.varies and cycles.get(part.split()[0], True)
        }
        notes = [f"read as {self._order}"] * bool(self._order)
        notes += ["by the local clock"] * (self._offsets != {None})
        notes += [f"{trend.missing:,} missing"] * bool(trend.missing)
        return DateColumn(
            name,
            order=self._order,
            parts=tuple(parts),
            means=np.array([moments.mean for moments in parts.values()]),
            scales=np.array([moments.scale for moments in parts.values()]),
            flagged=trend.missing > 0,
            note=", ".join(notes),
            offsets=tuple(sorted(self._offsets, key=str)),
        )


def guessed_dates(dates: Dates, order: str | None, batch: Batch) -> pl.Series:
    """The local times of a column that no model describes, with a warning of each guess at them."""
    cells, values = dates.cells, dates.values(order)
    warn_unreadable(cells, values, "dates", batch)
    _warn_of_guesses(dates, values, batch)
    if cells.dtype == pl.String and (distant := values > time.time() * 1e6 + 3650 * DAY).any():
        batch.warn(
            cells,
            distant & ~cells.str.contains("[0-9]{4}"),
            "years of two digits, which are read as far in the future, up to 2068",
            "Write them with four digits.",
        )
    return values


def _warn_of_guesses(dates: Dates, values: pl.Series, batch: Batch) -> None:
    for other, rows in dates.guessed.items():
        batch.warn(
            dates.cells,
            rows,
            "dates that are read with the day first, though none of them shows it",
            f"Confirm it with {option('date_order', 'dmy')}, or give {other}.",
        )
    if dates.cells.dtype == pl.String:
        batch.warn(
            dates.cells,
            dates.cells.str.contains(r"^[0-9]{5}(\.[0-9]*)?$") & values.is_not_null(),
            "numbers in place of dates, which are read as a spreadsheet's count of days",
            f"Write them as dates; or if they are codes for missing, name them with "
            f"{option('missing')}.",
        )
