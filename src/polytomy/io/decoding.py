"""Text in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from polytomy.errors import InputError
from polytomy.io import limits
from polytomy.io.source import Source

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_SAMPLE = 2**18


class Lines:
    """Iterates over ``(first line's number, block)``. Every block ends with a line feed.

    ASCII is the same in all of the byte encodings, so the choice waits for the first other byte.
    """

    def __init__(self, source: Source, encoding: str | None, block_bytes: int) -> None:
        self._source, self._block_bytes = source, block_bytes
        self._encoding = encoding or _declared_encoding(source.head)
        self._decoder: codecs.IncrementalDecoder | None = None
        self._line = 1
        self._notices: list[str] = []

    def new_notices(self) -> tuple[str, ...]:
        notices, self._notices = tuple(self._notices), []
        return notices

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        rest, more = b"", True
        while more:
            raw = self._source.read(self._block_bytes)
            more = len(raw) == self._block_bytes
            if more and self._encoding is None and not raw.isascii():
                raw += self._source.read(_SAMPLE)  # enough to judge by, wherever the byte lies
            text = rest + self._utf8(raw, final=not more)
            if self._line == 1:
                text = text.removeprefix(codecs.BOM_UTF8)
            # A carriage return at the very end may yet be followed by its line feed.
            cut = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if more else len(text)
            block, rest = _with_line_feeds(text[:cut]), text[cut:]
            if block:
                yield self._line, block
                self._line += count_lines(block)
            if len(rest) > limits.ROW_BYTES:
                raise limits.row_too_long(self._line)

    def _utf8(self, raw: bytes, *, final: bool) -> bytes:
        if self._decoder is None:
            if self._encoding in (None, "utf-8") and raw.isascii():
                return raw
            self._decoder = codecs.getincrementaldecoder(self._encoding or self._choose(raw))()
        try:
            return self._decoder.decode(raw, final).encode()
        except UnicodeError as error:
            line = self._line + raw.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"Line {line:,} is not valid {self._encoding}. If the file has another encoding, "
                "name it with --encoding; otherwise it is damaged or mixes two."
            ) from error

    def _choose(self, raw: bytes) -> str:
        foreign = b"\n".join(line for line in raw.splitlines() if not line.isascii())[:_SAMPLE]
        self._encoding = _likely_encoding(foreign)
        if self._encoding is None:
            first = _HIGH_RUN.search(raw)
            raise _unknown_encoding(
                foreign, self._line + raw.count(b"\n", 0, first and first.end())
            )
        if self._encoding != "utf-8":
            self._notices.append(f"Read as {self._encoding}; --encoding names another.")
        return self._encoding


def count_lines(text: bytes) -> int:
    """``text.count(b"\\n")``, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _with_line_feeds(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if not block or block.endswith(b"\n") else block + b"\n"


def _declared_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows by the zero half of each separator, digit and line end.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 20, 3 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > max(2, len(head) / 50):
        raise InputError(
            "The file is not text, and not Parquet, xlsx or npz. If it is text, give --encoding."
        )
    return None


def _likely_encoding(sample: bytes) -> str | None:
    """UTF-8, cp949 or cp1252, if the text reads as that language would.

    A general detector errs on the few words that a table of numbers has, so it only advises.
    """
    as_utf8 = _decoded(sample, "utf-8")
    if as_utf8.count("\ufffd") <= len(re.findall("[^\0-\x7f\ufffd]", as_utf8)) / 2:
        return "utf-8"
    as_korean = _decoded(sample, "cp949")
    wide = re.findall("[^\0-\x7f]", as_korean)
    # Symbols and common syllables; what other encodings turn into is rarer ones, and hanja.
    usual = sum(b"\xa1\xa1" <= c < b"\xc9" and c[1] >= 0xA1 for c in map(_in_cp949, wide))
    if usual >= 0.8 * len(wide) and re.search("[가-힣℃㎀-㏝]", as_korean):
        return "cp949"
    # Western words have an accent here and there; other scripts have runs of high bytes.
    runs = [len(run) for run in _HIGH_RUN.findall(sample)]
    stray = re.search(
        "[\ufffdƒˆ‚„†‡‰‹›Ž][A-Za-z@\\[-`]?[^\0-\x7f]|\ufffd", _decoded(sample, "cp1252")
    )
    return "cp1252" if not stray and sum(n for n in runs if n > 2) <= sum(runs) / 4 else None


def _decoded(sample: bytes, encoding: str) -> str:
    return codecs.getincrementaldecoder(encoding)("replace").decode(sample)


def _in_cp949(character: str) -> bytes:
    return character.encode("cp949", errors="replace")


def _unknown_encoding(sample: bytes, line: int) -> InputError:
    from charset_normalizer import from_bytes

    best = from_bytes(sample).best()
    guess = f" It may be {best.encoding}." if best else ""
    return InputError(
        f"The text on line {line:,} is not UTF-8, and does not look like cp949 or cp1252.{guess} "
        "Name the encoding with --encoding, or save the file as UTF-8."
    )
