"""``read_table``: a file as a frame whose columns have their own types."""

import warnings
from collections.abc import Sequence

import polars as pl

from polytomy.errors import DataWarning
from polytomy.io.names import as_names
from polytomy.io.options import ReadOptions
from polytomy.io.reading import read
from polytomy.io.source import Location
from polytomy.io.table import Caution
from polytomy.preprocessing.forks import check_polars_answers
from polytomy.preprocessing.typed import typed


def read_table(
    source: Location,
    *,
    categorical: Sequence[str] | str = (),
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    missing: Sequence[str] | None = None,
    index_base: int | None = None,
) -> pl.DataFrame:
    """Read a table as people save it. Every option that is None is found out from the file.

    Parameters
    ----------
    source : path or binary file
        CSV or TSV, Parquet, xlsx, JSON Lines, libsvm or npz, gzipped or not. ``"-"`` is
        standard input.
    categorical : list of str
        Columns to keep as text even if they look like numbers or dates.
    format : {"csv", "parquet", "xlsx", "jsonl", "libsvm", "npz"}, optional
    separator : str, optional
        The character between cells.
    encoding : str, optional
        Any text encoding that Python knows. UTF-8, UTF-16, cp949 and cp1252 are recognised.
    decimal : {".", ","}, optional
    header : int, optional
        The line of the column names, counted from 1; or 0 if there are none.
    sheet : str, optional
        The name of a sheet in a workbook.
    date_order : {"dmy", "mdy", "ymd"}, optional
    missing : list of str, optional
        Spellings of a missing value. In a column of text they replace the usual ones.
    index_base : {0, 1}, optional
        The first index of a libsvm file.

    Returns
    -------
    polars.DataFrame
        With null for missing values. A sparse matrix is the one column ``features``, which
        ``TableEncoder`` turns into CSR.

    Raises
    ------
    InputError
        If the file is broken or ambiguous. The message names the line and the option.

    Warns
    -----
    DataWarning
        If a few cells in a column of numbers or dates are neither, and are read as missing; or
        if a row of units, totals or notes is skipped.
    """
    options = ReadOptions(
        format=format,
        separator=separator,
        encoding=encoding,
        decimal=decimal,
        header=header,
        sheet=sheet,
        date_order=date_order,
        missing=None if missing is None else as_names(missing),
        index_base=index_base,
    )
    names = as_names(categorical)
    check_polars_answers()
    table = read(source, options, as_written=names)
    frame, slips = typed(table, names)
    for notice in [*(notice for notice in table.notices if isinstance(notice, Caution)), *slips]:
        warnings.warn(str(notice), DataWarning, stacklevel=2)
    return frame
