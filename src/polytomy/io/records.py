"""Cut delimited text into records: quickly where its quotes are regular, else as Python does."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polytomy.arrays import Ints
from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.cells import PADDING
from polytomy.io.decoding import count_lines
from polytomy.io.layout import Record

_QUOTE, _LINE_FEED = ord('"'), ord("\n")


class Shape(NamedTuple):
    """Where the complete records of a block end, and the line of each, from 0."""

    ends: Ints
    lines: Ints
    quotes: Ints

    def widths(self, block: bytes, separator: str) -> Ints:
        """The number of cells in each record."""
        marks = np.flatnonzero(np.frombuffer(block, np.uint8) == ord(separator))
        return np.diff(np.searchsorted(_outside(marks, self.quotes), self.ends), prepend=0) + 1


def regular_shape(block: bytes, separator: str) -> Shape | None:
    """The shape of ``block``, unless it has a quote that neither opens nor closes a cell."""
    text = np.frombuffer(block, np.uint8)
    feeds = np.flatnonzero(text == _LINE_FEED)
    if b'"' not in block:
        return Shape(feeds + 1, np.arange(len(feeds)), feeds[:0])
    quotes = np.flatnonzero(text == _QUOTE)
    # A block ends with a line feed, so index -1 serves for the byte before the first.
    beside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]])
    if not np.isin(beside, [_QUOTE, _LINE_FEED, ord(separator)]).all():
        return None
    ends = _outside(feeds, quotes) + 1
    return Shape(ends, np.searchsorted(feeds, np.concatenate([[0], ends])[:-1]), quotes)


def _outside(positions: Ints, quotes: Ints) -> Ints:
    return positions[np.searchsorted(quotes, positions) % 2 == 0] if len(quotes) else positions


class Records:
    """The records of a block, empty ones too. Afterwards, ``rest`` is an unfinished last one."""

    def __init__(self, block: bytes, first_line: int, separator: str) -> None:
        self._lines = block.splitlines(keepends=True)
        self._first_line, self._separator = first_line, separator
        self._done = 0
        self._exhausted = False

    @property
    def rest(self) -> bytes:
        return b"".join(self._lines[self._done :])

    def __iter__(self) -> Iterator[Record]:
        # The csv module's limit is one for the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
        reader = csv.reader(self._text(), delimiter=self._separator, skipinitialspace=True)
        try:
            for cells in reader:
                if self._exhausted:
                    return
                line = self._first_line + self._done
                if reader.line_num > self._done + 1:
                    self._check_quotes(self._lines[self._done : reader.line_num], line)
                self._done = reader.line_num
                yield Record(line, [cell.strip(PADDING) for cell in cells])
        except csv.Error as error:
            raise limits.cell_too_long(f"line {self._first_line + self._done:,}") from error

    def _text(self) -> Iterator[str]:
        yield from map(bytes.decode, self._lines)
        self._exhausted = True

    def _check_quotes(self, lines: list[bytes], first_line: int) -> None:
        """A stray quote must not swallow the rows up to the next one."""
        unpadded = (re.sub(r'" +', '"', line.decode()) for line in lines)
        try:
            list(
                csv.reader(unpadded, delimiter=self._separator, skipinitialspace=True, strict=True)
            )
        except csv.Error as error:
            raise unclosed_quote(first_line) from error


def swallowing_row(block: bytes, line: int, starts: Ints, separator: str, width: int) -> int | None:
    """The first record of several lines that are each a whole row, if its quotes are ignored.

    ``block`` begins on ``line``, and its records on the lines ``starts``.
    """
    if width < 2 or b'"' not in block or not len(starts):
        return None
    bounds = np.append(starts - line, count_lines(block))
    long = np.flatnonzero(np.diff(bounds) > 1)
    texts, mark = block.split(b"\n") if len(long) else [], separator.encode()
    for at in long:
        rows = [text for text in texts[bounds[at] : bounds[at + 1]] if text.strip(mark + b" ")]
        opens = len(rows) > 1 and rows[0].count(b'"') % 2
        if opens and all(row.count(mark) == width - 1 for row in rows):
            return int(starts[at])
    return None


def unclosed_quote(line: int) -> InputError:
    return InputError(
        f"A quote in the row on line {line:,} is never closed. Close it; a quote that is part "
        'of a quoted cell is written twice ("").'
    )
