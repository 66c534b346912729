"""What the binary formats share: a check on zip files, and one error for damage."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from polytomy.errors import InputError
from polytomy.io import limits


@contextmanager
def damage_reported(format_name: str) -> Iterator[None]:
    """Turn whatever another library raises on a damaged file into our error."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in a library that is written in Rust is not an Exception.
        panicked = type(error).__name__ == pl.exceptions.PanicException.__name__
        if type(error) is MemoryError or not (panicked or isinstance(error, Exception)):
            raise
        if unknown := re.search(r"Unsupported cell error value '(#[A-Z_/0!?]+)'", str(error)):
            raise InputError(
                f"A cell holds the error {unknown[1]}, which fastexcel cannot read. Mend that "
                "formula, or save the sheet as CSV."
            ) from error
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise InputError(
            f"The file is damaged, or is not {format_name} ({cause!r}). Copy or save it again."
        ) from error


def checked_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """The archive, if it does not unpack to far more than its size."""
    size = file.seek(0, 2)
    archive = zipfile.ZipFile(file)
    limits.check_unpacked(sum(member.file_size for member in archive.infolist()), size)
    return archive
