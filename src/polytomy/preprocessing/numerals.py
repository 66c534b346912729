"""Numbers as people write them: decimal commas, thousands separators, signs and units."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polytomy.arrays import Floats
from polytomy.errors import InputError, option
from polytomy.io.cells import EITHER_WAY, as_text, first_row, nulled
from polytomy.io.names import quote
from polytomy.io.table import Table
from polytomy.preprocessing.spellings import without_missing

BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "wahr", "vrai", "verdadero", "예", "네", "참"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "faux", "falso"), 0.0),
    **dict.fromkeys(("아니오", "아니요", "거짓"), 0.0),
}

_PARTS = (
    r"^(?<open>\()?(?<sign>[+-])? ?(?<before>[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|KRW|CHF)? ?"
    r"(?<late_sign>-)?(?<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][+-]?[0-9]+)?)(?<minus>-)?"
    r"(?<early_close>\))? ?(?<after>[%\p{Sc}°\p{L}][\p{L}/°]{0,9}[23]?)?(?<close>\))?$"
)
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?$"
_GROUPS = r"[1-9][0-9]{0,2}(?:[%s' ][0-9]{3})+"
_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_VALID = {
    ".": rf"^(?:[0-9]*|{_GROUPS % ','}|{_LAKHS})(?:\.[0-9]*)?{_EXPONENT}",
    ",": rf"^(?:[0-9]*|{_GROUPS % '.'})(?:,[0-9]*)?{_EXPONENT}",
}
_CURRENCY = r"\p{Sc}|^(USD|EUR|GBP|KRW|CHF)$"
_CODE_LIST = re.compile(r"0|[1-9][0-9]?(,[1-9][0-9]?)*")
_LARGEST_CODE = 30
_MULTIPLES = ("k", "K", "M", "bn")
_OTHER = {".": ",", ",": "."}


@dataclass(frozen=True)
class Spelling:
    """How a column wrote its numbers.

    Attributes
    ----------
    decimal : str or None
        The decimal mark, if anything showed it.
    grouped : bool
        Whether the other mark separated thousands.
    unit : str
        A currency or unit beside the numbers.
    """

    decimal: str | None = None
    grouped: bool = False
    unit: str = ""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or not isinstance(self.unit, str):
            raise ValueError("The spelling of a column's numbers is not valid.")


class Numerals:
    """A column read as numbers in both ways: with a decimal point, and with a decimal comma."""

    def __init__(
        self, column: pl.Series, missing: Sequence[str] | None, *, boolean: bool = False
    ) -> None:
        self.name = column.name
        self._units: pl.Series | None = None
        self._stored: Floats | None = None
        self.guessed: pl.Series | None = None  # cells such as 1,234 that nothing but custom settled
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            self._read_stored(column.cast(pl.Float64).to_numpy(), missing)
        else:
            self.cells = without_missing(as_text(column), missing)
            self._read_text(boolean)

    def _read_stored(self, values: Floats, missing: Sequence[str] | None) -> None:
        """In NumPy: a call to polars costs more than a short column does, and tables are wide."""
        if missing:
            codes = pl.Series(missing, dtype=pl.String).cast(pl.Float64, strict=False)
            values = np.where(np.isin(values, codes.to_numpy()), np.nan, values)
        self._stored = values
        self.cells = finite = pl.Series(self.name, values, nan_to_null=True)
        if (infinite := np.isinf(values)).any():
            finite = pl.Series(self.name, np.where(infinite, np.nan, values), nan_to_null=True)
        self._readings = {".": finite, ",": finite}

    def _read_text(self, boolean: bool) -> None:
        plain = self.cells.cast(pl.Float64, strict=False)
        if plain.null_count() == self.cells.null_count():
            self._readings = {".": plain, ",": self._plain_with_comma(plain)}
            return
        if boolean:
            said = self.cells.str.to_lowercase().replace_strict(BOOLEAN_WORDS, default=None)
            if said.null_count() == self.cells.null_count():
                self._readings = {".": said, ",": said}
                return
        parts = _both_readings(self.cells, boolean)
        self._readings = {mark: parts[mark] for mark in ".,"}
        self._units, self._percent = parts["unit"], parts["percent"]

    def _plain_with_comma(self, plain: pl.Series) -> pl.Series:
        """The decimal-comma reading of cells that are all as a program writes numbers."""
        pointed = self.cells.str.contains(".", literal=True)
        if not pointed.any():
            return plain
        grouped = self.cells.str.contains(EITHER_WAY)
        return nulled(plain, pointed).zip_with(~grouped.fill_null(False), (plain * 1000).round())

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark with which more of the cells are numbers."""
        point, comma = (self._readings[mark].null_count() for mark in ".,")
        return None if point == comma else "." if point < comma else ","

    @property
    def shown_mark(self) -> str | None:
        """``proven_mark``; or the point, for fractions that were stored as numbers."""
        if self._stored is None:
            return None if self.may_list_codes else self.proven_mark
        parts = (self._stored[:100], self._stored)
        return "." if any((part > np.floor(part)).any() for part in parts) else None

    @cached_property
    def may_list_codes(self) -> bool:
        """Whether the commas could part a few codes, as 1,3 does in a survey's multiple choice."""
        if self.proven_mark != ",":
            return False
        distinct = self.cells.drop_nulls().unique()
        lists = [cell.split(",") for cell in distinct.head(1000) if _CODE_LIST.fullmatch(cell)]
        codes = {int(code) for cell in lists for code in cell}
        no_repeats = all(len(set(cell)) == len(cell) for cell in lists)
        few = max(codes, default=0) <= min(2 * len(codes), _LARGEST_CODE)
        return len(lists) == len(distinct) and no_repeats and few

    @property
    def commonest_unit(self) -> str:
        if self._units is None or not self._units.count():
            return ""
        units = self._units.drop_nulls()
        # One cell such as "12b" among plain numbers is a slip, but a currency's sign is none.
        if not self._most_have(self._units.is_not_null()):
            units = units.filter(units.str.contains(_CURRENCY))
        return str(units.mode().sort()[0]) if len(units) else ""

    def _most_have(self, sign: pl.Series) -> bool:
        """Whether most cells have a unit's ``sign``, of those that need one: 0 does not."""
        zeros = (self._readings["."].fill_null(self._readings[","]) == 0) & ~sign.fill_null(False)
        return bool(sign.sum() > (self.cells.count() - zeros.sum()) / 2)

    def bare(self, values: pl.Series) -> pl.Series | None:
        """Which ``values`` other than 0 have no unit or %, if some have one."""
        if self._units is None:
            return None
        signed = self._units.is_not_null() | self._percent.fill_null(False)
        return ~signed & (values != 0) if values.filter(signed).count() else None

    def values(self, mark: str | None, unit: str) -> pl.Series:
        """The numbers; null where a cell is missing, infinite, in another unit or no number."""
        values = self._readings[mark or "."]
        if self._stored is not None:
            return values
        if self._units is not None:
            values = nulled(values, self._units != unit)
            # Beside 1.5K or 20%, a bare 300 may or may not be on their scale.
            if unit in _MULTIPLES:
                values = nulled(values, self._units.is_null() & (values != 0))
            elif self._percent.sum() > self.cells.count() / 2:
                values = nulled(values, ~self._percent & (values.abs() > 1))
        return nulled(values, ~values.is_finite())

    def spelling(self, table: Table, others: str | None, stored: Spelling | None) -> Spelling:
        """How to read this column, given the mark that the ``others`` show and a model's memory."""
        mark = table.options.decimal or self.proven_mark or others
        if self._stored is not None:
            return Spelling(mark, unit="" if stored is None else stored.unit)
        if mark is None and (ambiguous := self._readings["."] != self._readings[","]).any():
            mark = self._resolve_ambiguity(table, ambiguous, stored)
        if mark is not None:
            self._check_one_mark(table, mark)
        grouped = mark is not None and self.cells.str.contains(_OTHER[mark], literal=True).any()
        unit = self.commonest_unit if stored is None else stored.unit
        return Spelling(mark, bool(grouped), unit)

    def _resolve_ambiguity(
        self, table: Table, ambiguous: pl.Series, stored: Spelling | None
    ) -> str:
        if stored is not None and stored.decimal is not None:
            other_mark = self.cells.filter(ambiguous).str.contains(
                _OTHER[stored.decimal], literal=True
            )
            if stored.grouped or not other_mark.any():
                return stored.decimal
        if table.usual_decimal is not None:
            # A program writes 1.234 as it does any fraction, and no price has three decimals.
            other = self.cells.str.contains(_OTHER[table.usual_decimal], literal=True)
            self.guessed = ambiguous & other & ~self.cells.str.contains(r"\p{Sc}")
            return table.usual_decimal
        row = first_row(ambiguous)
        raise InputError(
            f"{quote(self.cells[row])} in column {quote(self.name)}, {table.place(row)}, is "
            f"{self._readings['.'][row]:g} with a decimal point and {self._readings[','][row]:g} "
            f"with a decimal comma. Say which with {_either_mark()}"
        )

    def _check_one_mark(self, table: Table, mark: str) -> None:
        """Cells such as 1,234 cannot be trusted in a column that uses both marks."""
        chosen, other = self._readings[mark], self._readings[_OTHER[mark]]
        contrary = chosen.is_null() & other.is_not_null()
        if contrary.any() and table.options.decimal is None and (chosen != other).any():
            row = first_row(contrary)
            raise InputError(
                f"Column {quote(self.name)} has both decimal points and decimal commas, such as "
                f"{quote(self.cells[row])} on {table.place(row)}. Correct the cells, or say which "
                f"mark holds with {_either_mark()}"
            )


def _either_mark() -> str:
    return f"{option('decimal', '.')} or {option('decimal', ',')}"


def common_mark(columns: Mapping[str, Numerals], stored: Mapping[str, Spelling]) -> str | None:
    """The one decimal mark that a table's columns show, unless the model has stored it already."""
    # Only text can be in doubt, and looking through stored numbers takes time.
    if stored and all(column.cells.dtype != pl.String for column in columns.values()):
        return None
    shown = {name: column.shown_mark for name, column in columns.items()}
    marks = set(shown.values()) - {None}
    is_new = any(m and (n not in stored or stored[n].decimal != m) for n, m in shown.items())
    return marks.pop() if len(marks) == 1 and is_new else None


def read_numbers(table: Table, names: Sequence[str], *, boolean: bool = False) -> list[pl.Series]:
    """These columns as floats, with null where a cell is no finite number."""
    missing = table.options.missing
    columns = {name: Numerals(table.frame[name], missing, boolean=boolean) for name in names}
    mark = common_mark(columns, {}) if len(columns) > 1 else None
    spellings = {name: cells.spelling(table, mark, None) for name, cells in columns.items()}
    return [columns[name].values(s.decimal, s.unit).alias(name) for name, s in spellings.items()]


def _both_readings(cells: pl.Series, boolean: bool) -> pl.DataFrame:
    distinct = cells.drop_nulls().unique().alias("cell").to_frame()
    plain = pl.col("cell").str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    parts = distinct.with_columns(plain.str.extract_groups(_PARTS).struct.unnest(), plain=plain)
    unit = pl.concat_str("before", "after", ignore_nulls=True)
    readings = parts.select(
        "cell",
        *(_reading(mark, boolean).alias(mark) for mark in ".,"),
        unit=pl.when(unit != "", unit != "%").then(unit),
        percent=unit == "%",
    )
    every = cells.alias("cell").to_frame()
    return every.join(readings, on="cell", how="left", maintain_order="left")


def _reading(mark: str, boolean: bool) -> pl.Expr:
    digits = pl.col("digits")
    bare = digits.str.replace_all(f"[{_OTHER[mark]}' ]", "").str.replace(",", ".", literal=True)
    size = bare.cast(pl.Float64, strict=False)
    size = pl.when(pl.col("after") == "%").then(size / 100).otherwise(size)
    opened = pl.col("open").is_not_null()
    closed = pl.col("close").is_not_null() | pl.col("early_close").is_not_null()
    signs = [opened, *(pl.col(part).eq_missing("-") for part in ("sign", "late_sign", "minus"))]
    negative = pl.sum_horizontal(signs)
    valid = digits.str.contains(_VALID[mark]) & (opened == closed) & (negative <= 1)
    number = pl.when(valid).then(pl.when(negative == 1).then(-size).otherwise(size))
    if not boolean:
        return number
    word = pl.col("plain").str.to_lowercase()
    return number.otherwise(
        word.replace_strict(BOOLEAN_WORDS, default=None, return_dtype=pl.Float64)
    )
