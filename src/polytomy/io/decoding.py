"""Text in any encoding and with any line ends, as blocks of whole UTF-8 lines."""

import codecs
import re
from collections.abc import Iterator

import numpy as np

from polytomy.errors import InputError, option
from polytomy.io import limits
from polytomy.io.names import quote
from polytomy.io.source import Source
from polytomy.io.table import WarningNotice

_SAMPLE, _CONTEXT = 2**18, 64
_MOST_CHAOS = 0.6  # charset_normalizer's measure of how garbled a reading is
_COMMON_IN_CP949 = re.compile(rb"[\xa1\xa7\xb0-\xc8][\xa1-\xfe]")  # signs, units and syllables


class Lines:
    """Iterates over ``(first line's number, block)``. Every block ends with a line feed.

    ASCII is the same in all of the byte encodings, so the choice waits for the first other byte.
    """

    def __init__(self, source: Source, encoding: str | None, block_bytes: int) -> None:
        self._source, self._block_bytes, self._encoding = source, block_bytes, encoding
        if encoding is None and source.head.startswith(codecs.BOM_UTF8):
            self._encoding = "utf-8"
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
            if self._encoding is None and raw.isascii() and not self._source.is_wide_text:
                return raw
            self._encoding = self._encoding or self._detected(raw)
            self._decoder = codecs.getincrementaldecoder(self._encoding)()
        try:
            return self._decoder.decode(raw, final).encode()
        except UnicodeError as error:
            line = self._line + raw.count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"Line {line:,} is not valid {self._encoding}. If the file has another encoding, "
                f"name it with {option('encoding')}; otherwise it is damaged or mixes two."
            ) from error

    def _detected(self, raw: bytes) -> str:
        from charset_normalizer import from_bytes

        found = re.search(rb"[\x80-\xff]", raw)
        first = found.start() if found else 0
        line = self._line + raw.count(b"\n", 0, first)
        if self._source.is_wide_text:
            head = self._source.head  # cut at a line's end, and at a whole letter
            sample = head[: (head.rfind(b"\n") + 4) // 4 * 4] or head
            known = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
        else:
            sample = raw[max(0, first - _CONTEXT) :][:_SAMPLE]
            sample = sample if len(sample) < _SAMPLE else sample.rstrip(bytes(range(0x80, 0x100)))
            known = ["utf_8", "cp949", "cp1252"]
        # A table repeats a few words, whose letters say nothing of a language.
        matches = from_bytes(sample, cp_isolation=known, threshold=np.inf, language_threshold=2.0)
        # `best()` takes UTF-8's "£" for Korean, and cp1252's "°C" or "süß" for rare letters of it.
        unlikely = "cp1252" if _COMMON_IN_CP949.search(sample) else "cp949"
        match = min(
            (m for m in matches if m.encoding.startswith("utf") or m.chaos <= _MOST_CHAOS),
            key=lambda m: (m.encoding != "utf_8", m.encoding == unlikely),
            default=None,
        )
        if match is None:
            raise InputError(
                f"The text on line {line:,} is not UTF-8, UTF-16, cp949 or cp1252. Name the "
                f"encoding with {option('encoding')}, or save the file as UTF-8."
            )
        encoding = match.encoding.replace("_", "-")
        if not encoding.startswith("utf"):
            word = re.findall(r"\w*[^\0-\x7f]+\w*", str(match))[0]
            self._notices.append(
                WarningNotice(
                    f"Read as {encoding}, which is a guess: line {line:,} has {quote(word)}. "
                    f"Confirm it with {option('encoding', encoding)}, or name another."
                )
            )
        return encoding


def count_lines(text: bytes) -> int:
    """``text.count(b"\\n")``, several times as fast."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _with_line_feeds(block: bytes) -> bytes:
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return block if not block or block.endswith(b"\n") else block + b"\n"
