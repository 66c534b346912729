"""Read JSON Lines: one object on each line, whose keys are the columns."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.cells import as_text
from polytomy.io.decoding import Lines
from polytomy.io.frames import from_strings
from polytomy.io.names import fold, tidy
from polytomy.io.table import Table


class _Number(str):
    """A JSON number as written, as opposed to a string that looks like one."""


_decode = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False
).decode


def read_json_lines(lines: Lines) -> Iterator[Table]:
    """The batches of a file. A key that a row lacks is missing there."""
    names = _Names()
    for first_line, block in lines:
        numbered = [
            (n, text) for n, text in enumerate(block.splitlines(), first_line) if text.strip()
        ]
        columns: dict[str, list[str | None]] = {n: [None] * len(numbered) for n in names.known}
        for row, (number, text) in enumerate(numbered):
            for key, cell in _cells(text, number):
                name = names.of(key, columns, row)
                if name not in columns:
                    columns[name] = [None] * len(numbered)
                columns[name][row] = cell
        if numbered and columns:
            frame = pl.DataFrame({name: _column(cells) for name, cells in columns.items()})
            places = np.array([number for number, _ in numbered])
            yield Table(frame, notices=lines.new_notices(), lines=places, unit="line")


def _column(cells: list[str | None]) -> pl.Series:
    """Text; but fractions that are JSON numbers are floats, so that 1.234 is never in doubt."""
    text = as_text(from_strings(cells))
    numeric = all(cell is None or type(cell) is _Number for cell in cells)
    if numeric and text.str.contains(".", literal=True).any():
        return text.cast(pl.Float64, strict=False)
    return text


class _Names:
    """Column names for keys. Keys that differ only in case are one, unless a row has both."""

    def __init__(self) -> None:
        self.known: list[str] = []
        self._by_key: dict[str, str] = {}
        self._by_fold: dict[str, str] = {}

    def of(self, key: str, columns: dict[str, list[str | None]], row: int) -> str:
        if key not in self._by_key:
            name = tidy(key.encode(errors="replace").decode()) or "column"
            alike = self._by_fold.setdefault(fold(name), name)
            if alike in columns and columns[alike][row] is None and len(alike) > 1:
                name = alike
            elif name not in columns:
                self.known.append(name)
            limits.check_columns(len(self._by_key))
            self._by_key[key] = name
        return self._by_key[key]


def _cells(text: bytes, line: int) -> list[tuple[str, str | None]]:
    try:
        record = _decode(text.decode().strip("\ufeff\x1e, \t"))
        if isinstance(record, dict):
            return list(_flattened(record, ""))
        problem = "it is not an object"
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except RecursionError:
        problem = "it is nested too deeply"
    raise InputError(
        f"Line {line:,} is not a row of JSON Lines: {problem}. Each line must hold one whole "
        'object, such as {"age": 31}. If this is another format, give --format.'
    )


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | None]]:
    for key, value in record.items():
        if value is None or isinstance(value, str):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, json.dumps(value, ensure_ascii=False)
