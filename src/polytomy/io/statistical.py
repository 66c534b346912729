"""Read the files of Stata, SPSS, SAS and Weka, which declare each column's type and levels.

Declared levels become a ``polars.Enum`` in their declared order.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from polytomy.errors import InputError, import_extra, option
from polytomy.io.archives import damage_reported
from polytomy.io.cells import as_text, nulled
from polytomy.io.decoding import Lines
from polytomy.io.frames import simplified
from polytomy.io.names import quote
from polytomy.io.options import ReadOptions
from polytomy.io.table import Table, WarningNotice

_TITLES = {"stata": "Stata", "spss": "SPSS", "sas": "SAS"}
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{.*\}|[a-z]+).*""")


def read_statistical(file: IO[bytes], name: str, format_name: str, options: ReadOptions) -> Table:
    """A Stata, SPSS or SAS file. The missing codes that it declares, such as ``.a``, are null."""
    readstat = import_extra("pyreadstat", "formats")
    is_transport = file.read(13) == b"HEADER RECORD"
    ending = {"stata": "dta", "spss": "sav"}.get(
        format_name, "xport" if is_transport else "sas7bdat"
    )
    read = getattr(readstat, f"read_{ending}")
    with damage_reported(_TITLES[format_name]):
        file.seek(0)
        frame, about = read(file, output_format="polars", encoding=options.encoding)
        labels = about.variable_value_labels
        if format_name == "spss":
            file.seek(0)
            spans = read(file, metadataonly=True, user_missing=True, output_format="dict")[1]
            for column, ranges in spans.missing_ranges.items():
                labels[column] = {
                    code: label
                    for code, label in labels.get(column, {}).items()
                    if not any(span["lo"] <= code <= span["hi"] for span in ranges)
                }
        elif format_name == "sas" and (catalog := _catalog(name)):
            formats = readstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
            labels = {key: formats.get(used, {}) for key, used in about.variable_to_label.items()}
    notices: list[str] = []
    columns = [_labelled(c, labels.get(c.name, {}), options.missing, notices) for c in frame]
    frame = simplified(pl.DataFrame(columns))
    described = zip(frame.columns, about.column_labels, strict=True)
    return Table(
        frame,
        notices=tuple(notices),
        lines=np.arange(frame.height) + 1,
        variable_labels={column: label for column, label in described if label},
    )


def _catalog(name: str) -> Path | None:
    """SAS keeps value labels in a file of their own, beside the data."""
    path = Path(name).expanduser()
    places = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    return next((place for place in places if path.is_file() and place.is_file()), None)


def _labelled(
    column: pl.Series,
    labels: Mapping[float | str, str],
    missing: Sequence[str] | None,
    notices: list[str],
) -> pl.Series:
    """``column`` with its value labels, in the order of their codes."""
    numeric = column.dtype.is_numeric()
    if not numeric and column.dtype != pl.String:
        return column
    column = column if numeric else as_text(column)
    # Among numbers, a code that is a letter is one of Stata's or SAS's missing values.
    codes = [code for code in labels if isinstance(code, str) != numeric]
    if not codes:
        return column
    spelled = as_text(pl.Series(codes, dtype=pl.Float64 if numeric else pl.String))
    named = {text: labels[code] for text, code in zip(spelled, codes, strict=True) if text}
    absent = [*(missing or ()), *(code for code in named if named[code] in (missing or ()))]
    column = nulled(column, as_text(column).is_in(absent))
    named = {code: label for code, label in named.items() if code not in absent}
    cells = as_text(column)
    found = set(cells.drop_nulls().unique())
    bare, name = sorted(found - set(named)), quote(column.name)
    if len(bare) > len(named):
        if used := sorted(found & set(named)):
            notices.append(
                WarningNotice(
                    f"Column {name} keeps its codes, as most have no label; but {used[0]} is "
                    f"{quote(named[used[0]])}. If that means missing, give "
                    f"{option('missing', [used[0]])}."
                )
            )
        return column
    if bare:
        notices.append(
            WarningNotice(
                f"Column {name} has codes with no label, such as {bare[0]}: each is a level."
            )
        )
    levels = {
        code: named.get(code) or code
        for code in sorted({*named, *bare}, key=float if numeric else str)
    }
    uses = Counter(levels.values())
    levels = {c: f"{level} ({c})" if uses[level] > 1 else level for c, level in levels.items()}
    return cells.replace_strict(levels, return_dtype=pl.Enum(list(levels.values())), default=None)


def read_arff(lines: Lines) -> Table:
    """A dense or sparse ARFF file, whose ``?`` is null."""
    import arff

    text = _ATTRIBUTE.sub(_plain_attribute, b"".join(block for _, block in lines).decode())
    try:
        content = arff.loads(text)
    except (arff.ArffException, ValueError, IndexError) as error:
        # The library's own message fails on a row that holds a per cent sign.
        cause = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        place = f" on line {error.line:,}" if isinstance(error, arff.ArffException) else ""
        raise InputError(f"The file is not valid ARFF: {cause}{place}. Mend it there.") from error
    rows, columns = content["data"], []
    for at, (name, kind) in enumerate(content["attributes"]):
        dtype: pl.DataType = pl.String() if kind == "STRING" else pl.Float64()
        if isinstance(kind, list):
            dtype = pl.Enum([level for level in dict.fromkeys(kind) if level is not None])
        column = pl.Series(name, [row[at] for row in rows], dtype=dtype)
        columns.append(as_text(column) if dtype == pl.String else column)
    frame = simplified(pl.DataFrame(columns))
    return Table(frame, notices=lines.new_notices(), lines=np.arange(frame.height) + 1)


def _plain_attribute(match: re.Match[str]) -> str:
    """The library knows no ranges, and no dates: those go on as text, as from a CSV file."""
    return f"@attribute {match[1]} {'string' if match[2].lower() == 'date' else match[2]}"
