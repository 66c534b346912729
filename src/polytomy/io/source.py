"""The bytes of a file, a pipe or a stream, unpacked if gzipped; and which format they are in."""

import gzip
import io
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import IO, Any, TypeAlias

from polytomy.errors import InputError
from polytomy.io import limits

Location: TypeAlias = str | os.PathLike[str] | IO[bytes]
"""A path, ``"-"`` for standard input, or a file opened in binary mode."""

_HEAD = 2**16
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm", ".svmlight"), "libsvm"),
}
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain xlsx or CSV",
    rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x1f\x8b": "compressed. Unpack it first",
    rb"ARROW1|SQLite format|%PDF-|\x89PNG|\x89HDF|\x93NUMPY|<stata_dta|\$FL2|\x80[\x02-\x05]": (
        "not in a format that polytomy reads: CSV, Parquet, xlsx, JSON Lines, libsvm or npz"
    ),
    rb"(?i)\s*<(\?xml|!doctype|html|table)": "a web page or XML. Save it as xlsx or CSV",
}
_LIBSVM_ROW = re.compile(r"([^\s:;\"]+[ \t]+)?(qid:\d+[ \t]+)?\d+:[-+.\deE]+([ \t]+\d+:|\s*(#|$))")


class _Counting:
    """A stream that knows how much was read from it, and whose start can be read twice."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._unread = b""
        self.count = 0
        self.head = self.read(_HEAD)
        self._unread, self.count = self.head, 0

    def read(self, size: int) -> bytes:
        """``size`` bytes, or fewer at the end."""
        parts, self._unread = [self._unread[:size]], self._unread[size:]
        wanted = size - len(parts[0])
        while wanted and (part := self._stream.read(wanted)):
            if isinstance(part, str):
                raise InputError("The file is open in text mode. Open it with 'rb'.")
            parts.append(part)
            wanted -= len(part)
        self.count += size - wanted
        return b"".join(part for part in parts if part)


class Source:
    """Bytes to read once from start to end."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._file = file
        self._size = _size(file)
        self._packed = _Counting(file)
        self._gzipped = self._packed.head.startswith(b"\x1f\x8b")
        with _gzip_errors():
            unpack = gzip.GzipFile(fileobj=self._packed) if self._gzipped else None  # type: ignore[call-overload]
            self._plain = self._packed if unpack is None else _Counting(unpack)

    @property
    def head(self) -> bytes:
        return self._plain.head

    @property
    def share_read(self) -> float:
        return min(1.0, self._packed.count / self._size) if self._size else 0.0

    def read(self, size: int) -> bytes:
        with _gzip_errors():
            data = self._plain.read(size)
        limits.check_unpacked(self._plain.count, self._packed.count)
        return data

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """All the bytes, for a format whose index is at its end."""
        if self._size and not self._gzipped:
            self._file.seek(0)
            yield self._file
            return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(iter(lambda: self.read(2**20), b""))
            copy.seek(0)
            yield copy


def name_of(location: Location) -> str:
    if isinstance(location, str | os.PathLike):
        return "standard input" if location == "-" else os.fsdecode(location)
    name = getattr(location, "name", None)
    return name if isinstance(name, str) else "the file"


@contextmanager
def opened(location: Location) -> Iterator[Source]:
    name = name_of(location)
    if not isinstance(location, str | os.PathLike):
        if not hasattr(location, "read"):
            raise InputError(f"Expected a path or a binary file, got {type(location).__name__}.")
        yield Source(location, name)
    elif location == "-":
        yield Source(sys.stdin.buffer, name)
    else:
        try:
            file = open(os.path.expanduser(location), "rb")  # noqa: SIM115
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the path.") from error
        with file:
            yield Source(file, name)


def format_of(source: Source) -> str:
    """The format that the first bytes show; for text, the one that the name or first row does."""
    head = source.head
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"PK\x03\x04"):
        first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
        return "npz" if first_member.endswith(b".npy") else "xlsx"
    for signature, what in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise InputError(f"The file is {what}.")
    suffix = PurePath(source.name.lower().removesuffix(".gz")).suffix
    if head.startswith(b"PAR1") and suffix not in _BY_SUFFIX:
        return "parquet"
    return _BY_SUFFIX.get(suffix) or _text_format(head)


def _text_format(head: bytes) -> str:
    text = head.replace(b"\0", b"").decode("ascii", errors="ignore")
    rows = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    if rows and re.match(r'\[?\s*\{\s*("|\}|$)|\[$', rows[0]):
        return "jsonl"
    # A libsvm row whose features are all 0 is a bare label.
    spaced = [row for row in rows if " " in row or "\t" in row or ":" in row]
    first_is_row = bool(rows) and (":" in rows[0] or re.fullmatch(r"[-+.\d]+", rows[0]))
    return "libsvm" if first_is_row and spaced and _LIBSVM_ROW.match(spaced[0]) else "csv"


def _size(file: IO[bytes]) -> int:
    """The length of a file that is at its start, or 0 if it cannot be known."""
    try:
        if not isinstance(file, io.BufferedReader | io.BytesIO) or file.tell():
            return 0
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
    except OSError:
        return 0
    return size


@contextmanager
def _gzip_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"The gzip file is damaged or cut short ({error}). Copy or save it again."
        ) from error
