"""Dates and times as people write them, as microseconds since 1970."""

import datetime
import re
from collections.abc import Sequence

import polars as pl

from polytomy.errors import InputError, option
from polytomy.io.cells import PADDING, as_text, first_row
from polytomy.io.names import quote
from polytomy.io.options import DATE_ORDERS
from polytomy.io.table import Table
from polytomy.preprocessing.spellings import without_missing

DAY, MINUTE = 86_400_000_000, 60_000_000
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_SERIAL_EPOCH = 25_569  # 1 January 1970 as a spreadsheet counts days

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_CLOCK = (
    r"(?:^|[ t,]+)(?<half>오전|오후)? ?(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<meridiem>[ap])?(?:\.?m\.?)?"
    r" ?(?<utc>z|utc|gmt)?"
    r" ?(?:(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?$"
)
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?", re.ASCII
)
_NO_ZONE = pl.lit(None, pl.Float64)
_WEEKDAY = re.compile(
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? | ?(\([월화수목금토일]\)|[월화수목금토일]요일)$"
)
_NUMERIC = re.compile(r"([0-9]{1,4})([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_EAST_ASIAN = re.compile(r"([0-9]{4}) ?[년年] ?([0-9]{1,2}) ?[월月](?: ?([0-9]{1,2}) ?[일日])?")
_YEAR_MONTH = re.compile(r"((?:19|20)[0-9]{2})[-/]([0-9]{2})()")
_COMPACT = r"^((?:19|20)[0-9]{6}(?:[0-9]{2}){0,3})$"
_DAY_NUMBER = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_MONTH_WORD = r"(?P<m>[a-z]{3,9})\.?"
_YEAR = r"(?P<y>[0-9]{4}|[0-9]{2})"
_WORDED = (
    re.compile(rf"{_DAY_NUMBER}[-/ ]?{_MONTH_WORD},?[-/ ]?{_YEAR}"),
    re.compile(rf"{_MONTH_WORD}[-/ ]{_DAY_NUMBER}(?:, ?|[-/ ]){_YEAR}"),
    re.compile(rf"(?P<y>[0-9]{{4}})[-/ ]{_MONTH_WORD}[-/ ]{_DAY_NUMBER}"),
    re.compile(rf"{_MONTH_WORD},?[- ](?P<y>[0-9]{{4}})(?P<d>)"),
)


class Dates:
    """A column read as dates in each order of day, month and year.

    Attributes
    ----------
    offsets : polars.Series
        By how many minutes each cell's clock is ahead of UTC; null where it has no zone.
    guessed : dict
        After `order`, if only custom put the day first, as in 01.02.2024 and 13/02/24: for another
        order that reads every date, the cells that it reads differently.
    """

    def __init__(self, column: pl.Series, missing: Sequence[str] | None) -> None:
        self.name = column.name
        self.guessed: dict[str, pl.Series] = {}
        if column.dtype in (pl.Date, pl.Datetime):
            zoned = getattr(column.dtype, "time_zone", None) is not None
            local = (column.dt.replace_time_zone(None) if zoned else column).dt.epoch("us")
            self.cells, self._readings = column, dict.fromkeys(DATE_ORDERS, local)
            ahead = (local - column.dt.epoch("us")) / MINUTE
            self.offsets = ahead if zoned else ahead.clear(len(ahead))
        else:
            self.cells = without_missing(as_text(column), missing)
            self._readings = _readings(self.cells)
            self.offsets = self._readings.pop("offset")

    @property
    def readable(self) -> int:
        """How many cells are dates, even if some put the day first and others the month."""
        year_last = self._readings["dmy"].fill_null(self._readings["mdy"])
        return max(year_last.count(), self._readings["ymd"].count())

    def values(self, order: str | None, *, utc: bool = False) -> pl.Series:
        """What each cell's own clock shows, or what one in UTC does."""
        values = self._readings[order or "dmy"]
        if self.cells.dtype == pl.String and values.count() < self.cells.count():
            values = values.fill_null(_from_numbers(self.cells))
        if utc:
            return values - (self.offsets.fill_null(0) * MINUTE).round().cast(pl.Int64)
        return values

    def offsets_of(self, values: pl.Series) -> list[int | None]:
        """The distinct offsets of the cells that have one of ``values``."""
        found = self.offsets.filter(values.is_not_null()).unique().sort()
        return [None if minutes is None else round(minutes) for minutes in found]

    def order(self, table: Table, stored: str | None) -> str | None:
        """The order that this column is written in, or None if every order reads it alike."""
        first, *others = self._readings.values()
        if all(first.equals(other) for other in others):
            return None
        said = table.options.date_order or stored
        orders = [said] if said else self._likely_orders()
        chosen = self._readings[orders[0]]
        for order, reading in self._readings.items():
            if (
                contrary := chosen.is_null() & reading.is_not_null() & self._is_evidence(order)
            ).any():
                raise self._error(table, contrary, f"is not a date in the order {orders[0]}")
        for order in orders[1:]:
            if (ambiguous := chosen != self._readings[order]).any():
                raise self._error(table, ambiguous, f"can be read as {orders[0]} or as {order}")
        if not said and orders[0] == "dmy":
            self.guessed = {
                order: chosen != reading
                for order, reading in self._readings.items()
                if order != "dmy" and reading.count() == chosen.count()
            }
        return orders[0]

    def _is_evidence(self, order: str) -> bool:
        """Whether cells that only ``order`` can read are evidence, and not slips like 31/02/24."""
        return order != "ymd" or self._readings[order].count() == self.cells.count()

    def _likely_orders(self) -> list[str]:
        most = max(reading.count() for reading in self._readings.values())
        orders = [order for order, reading in self._readings.items() if reading.count() == most]
        # Nobody writes 01.31.2024, and 24/01/31 is rare beside 31/01/24.
        dotted = self.cells.str.contains(r"^[0-9]{1,2}\. ?[0-9]{1,2}\.").any()
        slashed = self.cells.str.contains("/", literal=True).any()
        unusual = "mdy" if dotted else "ymd" if slashed else None
        return [order for order in orders if order != unusual] or orders

    def _error(self, table: Table, rows: pl.Series, problem: str) -> InputError:
        row = first_row(rows)
        return InputError(
            f"{quote(self.cells[row])} in column {quote(self.name)}, {table.place(row)}, "
            f"{problem}. Give the order of day, month and year with {option('date_order', 'dmy')}, "
            "mdy or ymd; all of a column must be in one order."
        )


def plain_time(cell: object, order: str | None) -> tuple[int, int | None] | None:
    """The local time and the offset of one Python value, if they take no guess."""
    if isinstance(cell, str):
        if _ISO.fullmatch(cell):
            try:
                cell = datetime.datetime.fromisoformat(cell)
            except ValueError:
                return None
        elif cell.isascii() and cell and cell == cell.strip(PADDING) and ":" not in cell:
            days = dict(zip(DATE_ORDERS, _days(cell.lower()), strict=True))
            day = days[order or "dmy"] if order or len(set(days.values())) == 1 else None
            return None if day is None else (day * DAY, None)
    if not isinstance(cell, datetime.date) or cell != cell:
        return None
    time = (cell.toordinal() - _EPOCH) * DAY
    if not isinstance(cell, datetime.datetime):
        return time, None
    time += (cell.hour * 60 + cell.minute) * MINUTE + cell.second * 10**6 + cell.microsecond
    ahead = cell.utcoffset()
    return time, None if ahead is None else round(ahead.total_seconds() / 60)


def are_compact_dates(numbers: pl.Series) -> bool:
    """Whether all of many numbers, none of them null, are dates such as 20240131 or 2024013109."""
    if not len(numbers) or numbers[0] < 19_000_000:
        return False
    head = as_text(numbers.head(1000))
    if not head.str.contains(_COMPACT).all() or _from_numbers(head).has_nulls():
        return False
    return numbers.n_unique() >= 10 and not _from_numbers(as_text(numbers)).has_nulls()


def count_day_numbers(cells: pl.Series) -> int:
    """How many cells are numbers that can stand for dates: 20240131, or a spreadsheet's 45322."""
    return _from_numbers(cells).count()


def _readings(cells: pl.Series) -> dict[str, pl.Series]:
    plain = pl.col("cell").str.normalize("NFKC").str.to_lowercase()
    parts = cells.alias("cell").to_frame().select(day=plain, time=0, offset=_NO_ZONE)
    if parts["day"].str.contains(":", literal=True).any():
        day = pl.col("day")
        clock = parts.select(day.str.extract_groups(_CLOCK).struct.unnest(), "day")
        parts = clock.select(day.str.replace(_CLOCK, ""), **_time_and_offset())
    # However many the rows, the distinct days are few.
    worded = parts["day"].filter(~parts["day"].str.contains(r"^[0-9]+(\.[0-9]*)?$"))
    distinct = worded.unique().to_list()
    days = pl.DataFrame(
        [(text, *_days(text)) for text in distinct],
        schema={"day": pl.String, **dict.fromkeys(DATE_ORDERS, pl.Int64)},
        orient="row",
    )
    joined = parts.join(days, on="day", how="left", maintain_order="left")
    instants = (pl.col(order) * DAY + pl.col("time") for order in DATE_ORDERS)
    return joined.select(*instants, "offset").to_dict()


def _time_and_offset() -> dict[str, pl.Expr]:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.coalesce("half", "meridiem")
    afternoon = half.is_in(["오후", "p"]).cast(pl.Int64)
    hour = pl.when(half.is_null()).then(number("hour"))
    hours = hour.otherwise(number("hour") % 12 + 12 * afternoon)
    east = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = east * (number("zone_hour") * 60 + number("zone_minute"))
    seconds = (hours * 60 + number("minute")) * 60 + number("second")
    return {
        "time": pl.when(number("hour") <= 24).then((seconds * 1e6).round().cast(pl.Int64)),
        "offset": pl.when(pl.coalesce("utc", "sign").is_not_null()).then(zone),
    }


def _days(text: str) -> list[int | None]:
    """Days since 1970 in each of the orders; a time with no date falls on day 0."""
    if not text:
        return [0] * len(DATE_ORDERS)
    text = _WEEKDAY.sub("", text[:60])
    if numeric := _NUMERIC.fullmatch(text):
        first, mark, second, third = numeric.groups()
        if len(first) == 4:
            return [_day(first, second, third)] * len(DATE_ORDERS)
        if mark == "." and len(third) < 4 and len(first + second + third) < 6:
            return [None] * len(DATE_ORDERS)  # a version, such as 1.2.10
        return [_day(third, second, first), _day(third, first, second), _day(first, second, third)]
    return [_unmistakable_day(text)] * len(DATE_ORDERS)


def _unmistakable_day(text: str) -> int | None:
    if match := _EAST_ASIAN.fullmatch(text) or _YEAR_MONTH.fullmatch(text):
        return _day(match[1], match[2], match[3] or "1")
    for pattern in _WORDED:
        if (match := pattern.fullmatch(text)) and match["m"] in _MONTHS:
            return _day(match["y"], str(_MONTHS[match["m"]]), match["d"] or "1")
    return None


def _day(year: str, month: str, day: str) -> int | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return datetime.date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def _from_numbers(cells: pl.Series) -> pl.Series:
    cell = pl.col("cell")
    serial = cell.cast(pl.Float64, strict=False)
    counted = ((serial - _SERIAL_EPOCH) * 86_400).round().cast(pl.Int64, strict=False) * 10**6
    digits = cell.str.extract(_COMPACT).str.pad_end(14, "0")
    compact = digits.str.to_datetime("%Y%m%d%H%M%S", strict=False)
    instant = pl.when(serial.is_between(10_000, 80_000)).then(counted)
    return cells.alias("cell").to_frame().select(instant.otherwise(compact.dt.epoch("us")))[:, 0]
