"""Read a folder of files as one table, in batches."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from polytomy.errors import InputError
from polytomy.io.names import listing
from polytomy.io.options import ReadOptions
from polytomy.io.reading import read_batches
from polytomy.io.table import Table
from polytomy.progress import Progress, no_progress, part_of

_JSON = (".jsonl", ".ndjson")
_SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", *_JSON, ".libsvm", ".svm", ".npz", ".xlsx")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_folder(location: str) -> bool:
    return location != "-" and os.path.isdir(os.path.expanduser(location))


def read_folder(
    location: str,
    options: ReadOptions | None = None,
    *,
    progress: Progress = no_progress,
    **arguments: Any,
) -> Iterator[Table]:
    """As ``read_batches``, for a file or for the tables anywhere in a folder, in order of name.

    A subfolder called ``key=value`` gives its files' rows that column, as Spark and Hive mean it.
    """
    if not is_folder(location):
        yield from read_batches(location, options, progress=progress, **arguments)
        return
    folder = Path(location).expanduser()
    files, skipped = _files(folder, any_name=options is not None and options.format is not None)
    notices = (f"Skipped {listing(skipped)}: not named as a table is.",) if skipped else ()
    first: Table | None = None
    for index, file in enumerate(files):
        share = part_of(progress, index, len(files))
        for batch in read_batches(file, options, progress=share, **arguments):
            table = _with_folder_columns(batch, file.relative_to(folder)).noting(*notices)
            first, notices = first or replace(table, frame=table.frame.clear(), lines=None), ()
            if _suffix(file) not in _JSON:  # whose keys may come and go
                _check_columns(table, first)
            yield table


def _files(folder: Path, *, any_name: bool) -> tuple[list[Path], list[str]]:
    """The tables, and the names of the other files. Hidden files and markers are neither."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}.")

    found: list[Path] = []
    visited: set[str] = set()
    for parent, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            raise InputError(f"{parent} is a second way to {real}. Remove that link.")
        if "_delta_log" in subfolders:
            raise InputError(
                f"{parent} is a Delta table, whose files may hold deleted rows. Export it to "
                "plain Parquet."
            )
        visited.add(real)
        subfolders[:] = [name for name in subfolders if not _is_hidden(name) or "=" in name]
        found += [Path(parent, name) for name in names if not _is_hidden(name)]
    tables = {file for file in found if any_name or _suffix(file) in _SUFFIXES}
    if not tables:
        raise InputError(
            f"{folder} holds no file named as a table is, such as .parquet or .csv. "
            "If its files have other names, give --format."
        )
    return sorted(tables), sorted(str(f.relative_to(folder)) for f in set(found) - tables)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_"))


def _suffix(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".gz")).suffix


def _with_folder_columns(table: Table, path: Path) -> Table:
    parts = (part.partition("=") for part in path.parent.parts)
    given = {unquote(key): unquote(value) for key, equals, value in parts if equals}
    added = [
        pl.Series(key, [None if value == _HIVE_NULL else value] * table.n_rows, pl.String)
        for key, value in given.items()
        if key not in table.columns
    ]
    return replace(table, frame=table.frame.hstack(added)) if added else table


def _check_columns(table: Table, first: Table) -> None:
    if odd := sorted(set(table.columns) ^ set(first.columns)):
        raise InputError(
            f"{table.name} and {first.name} have different columns: only one has {listing(odd)}. "
            "Give every file of the folder the same columns, or move that file out."
        )
