"""Find the separator and the layout of delimited text from its first rows."""

import re
from collections import Counter
from itertools import islice

from polytomy.errors import InputError
from polytomy.io.layout import ROWS_STUDIED, Layout, Record, find_layout
from polytomy.io.options import ReadOptions
from polytomy.io.records import Records, unclosed_quote

SAMPLE_BYTES = 2**18
# In order of preference: a semicolon or tab in every row is no accident, and a comma may be.
_SEPARATORS = "\t;,|"
_SEP_LINE = re.compile(rb'"?sep=([^"\n])"?[,;\t]*\n', re.I)


def find_dialect(start: bytes, options: ReadOptions) -> tuple[str, Layout]:
    """The separator and layout of a file that begins with the lines ``start``."""
    declared = _SEP_LINE.match(start)
    if declared:
        start = start[declared.end() - 1 :]
    separator = options.separator or (declared[1].decode() if declared else _likely(start))
    wanted = ROWS_STUDIED + (options.header or 0)
    reader = Records(start, 1, separator)
    records = _filled(reader, wanted)
    if len(records) < 2 and reader.rest:
        raise unclosed_quote(start.count(b"\n") - reader.rest.count(b"\n") + 1)
    return separator, find_layout(records, options.header, "line")


def _filled(reader: Records, most: int) -> list[Record]:
    records, size = [], 0
    for record in islice((record for record in reader if record.filled), most):
        records.append(record)
        size += len(record.cells)
        if size > SAMPLE_BYTES and len(records) >= 10:
            break
    return records


def _likely(start: bytes) -> str:
    present = [mark for mark in _SEPARATORS if mark.encode() in start[:SAMPLE_BYTES]]
    scores = {mark: _score(start, mark) for mark in present}
    best = max(present, key=scores.__getitem__, default=",")
    if scores.get(best, (0,))[0]:
        return best
    # One column: any separator that does not occur will do.
    return next((mark for mark in ",\t;|\x1f" if mark not in present), ",")


def _score(start: bytes, separator: str) -> tuple[float, bool, int]:
    """The share of rows with the usual number of cells, if that is two or more; and tie-breaks."""
    try:
        records = _filled(Records(start, 1, separator), ROWS_STUDIED)
    except InputError:
        return 0.01, False, 0
    widths = Counter(len(record.cells) for record in records)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    if width < 2:
        return 0.0, False, 0
    first = next(record for record in records if len(record.cells) == width)
    # One column of decimal commas or of sentences: its name has no separator, and no title does.
    if len(records[0].cells) == 1 and first is records[1] and _splits_cells(records[1:]):
        return 0.0, False, 0
    cut_quotes = any('"' in cell for cell in first.cells)
    return widths[width] / len(records), not cut_quotes, 0 if separator in "\t;" else -1


def _splits_cells(records: list[Record]) -> bool:
    pieces = records[0].cells
    return len(pieces) == 2 and all(re.fullmatch(r"-?[\d.]+", piece) for piece in pieces)
