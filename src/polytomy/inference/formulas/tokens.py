"""The words and signs of a formula. This is the one place that decides what is a name."""

import re
from typing import Literal, NamedTuple

# Any character but white space and ASCII's signs, so that accents and units stay in their word.
_LETTER = r"[^\s!-\-/:-@\[-^`{-~]"
_DIGITS = r"[0-9](?:_?[0-9])*"
_NUMBER = rf"(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<number>{_NUMBER}(?!{_LETTER}))
    | (?P<function>{_LETTER}+(?=\())
    | (?P<name>`[^`]*`|{_LETTER}+)
    | (?P<sign>\*\*|[=!<>]=|%in%|\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    """``source`` is as written, with any quotes or backticks."""

    kind: Literal["text", "number", "function", "name", "sign"]
    source: str

    @property
    def name(self) -> str:
        return self.source[1:-1] if self.source.startswith("`") else self.source


def tokenize(text: str) -> list[Token]:
    return [Token(found.lastgroup, found[0]) for found in _TOKEN.finditer(text)]  # type: ignore[arg-type]


def names_in(text: str) -> list[str]:
    """The words of a formula that could be columns: not functions, options or quoted text."""
    tokens = tokenize(text)
    following = [token.source for token in tokens[1:]] + [""] * bool(tokens)
    pairs = zip(tokens, following, strict=True)
    return [token.name for token, after in pairs if token.kind == "name" and after != "="]


def is_word(name: str) -> bool:
    """Whether ``name`` can be written without backticks."""
    return name != "." and tokenize(name) == [Token("name", name)] and not name.startswith("`")
