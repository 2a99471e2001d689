"""Splits SQL as the database will, and refuses every spelling on which a parser and a server could differ.

What is judged and what is sent are both built from these tokens, so a comment never reaches either.
"""

import re
import string
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from connectors.errors import InvalidArguments
from connectors.sql.target import POSTGRES_NAME_BYTES, Dialect

MAX_LENGTH = 50_000
MAX_TOKENS = 10_000
MAX_DEPTH = 32

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_BLOCK_COMMENT = r"/\*(?!M?!)(?:(?!/\*|\*/).)*+\*/"
_PLAIN_STRING = r"'(?:[^']|'')*+'"
_ESCAPED_STRING = r"'(?:[^'\\]|''|\\.)*+'"
_DOUBLE_QUOTED = r'"(?:[^"]|"")++"'
_BACKTICKED = r"`(?:[^`]|``)++`"


def _lexer(line_comment: str, text: str, quoted: str, symbols: str) -> re.Pattern[str]:
    kinds = {
        "space": rf"[ \t\r\n\f]+|(?:{line_comment})[^\r\n]*|{_BLOCK_COMMENT}",
        "string": rf"[xXbB]'[0-9a-fA-F]*'|{text}",
        "quoted": quoted,
        "number": r"(?>0x[0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?![\w$'])",
        "word": r"""(?![xXbB]'|[uU]&['"])[^\W\d][\w$]*""",
        "parameter": r"(?<![\w\])]):[^\W\d]\w*",
        "symbol": rf"(?!/\*)(?:{symbols}|[-+*/%<>=!~^&|(),.;])",
        "unknown": ".",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.DOTALL)


_LEXERS = {
    "postgres": _lexer(
        "--",
        rf"[eE]{_ESCAPED_STRING}|[nN]?{_PLAIN_STRING}|(?P<tag>\$(?:[A-Za-z_][A-Za-z0-9_]*)?\$).*?(?P=tag)",
        _DOUBLE_QUOTED,
        r"::|[:@#?\[\]]",
    ),
    "mysql": _lexer(r"--(?=\s|$)|#", rf'[nN]?{_ESCAPED_STRING}|"(?:[^"\\]|""|\\.)*+"', _BACKTICKED, "%"),
    "sqlite": _lexer("--", _PLAIN_STRING, rf"{_DOUBLE_QUOTED}|{_BACKTICKED}|\[[^\]]+\]", "%"),
}


class Token(NamedTuple):
    kind: str
    text: str
    spaced: bool
    """Whether white space comes before it."""
    depth: int
    """How many brackets are around it. A bracket itself stands outside."""
    name: str = ""
    """An identifier as the database reads it."""
    key: str = ""
    """A symbol, or a bare word in lower case: what to compare with syntax."""


_NOTHING = Token("", "", False, 0)


class Tokens(tuple[Token, ...]):
    def at(self, index: int) -> Token:
        """A blank token past either end, so that neighbours can be looked at freely."""
        return self[index] if 0 <= index < len(self) else _NOTHING

    def keyword(self, index: int) -> str:
        """After a dot, a word is a name whatever it says."""
        return "" if self.at(index - 1).key == "." else self.at(index).key

    def source(self, span: Sequence[int]) -> str:
        return "".join(" " * self[index].spaced + self[index].text for index in span).strip()


def fold(name: str) -> str:
    """One spelling for all the cases of a name."""
    return name.replace("İ", "i").lower()


def quote(name: str, dialect: Dialect) -> str:
    mark = '"' if dialect == "postgres" else "`"
    return mark + name.replace(mark, mark * 2) + mark


def tokenize(sql: str, dialect: Dialect) -> Tokens:
    """The tokens of exactly one statement."""
    if len(sql) > MAX_LENGTH:
        raise InvalidArguments(f"The SQL is longer than {MAX_LENGTH} characters. Pass long values in params.")
    if "\0" in sql:
        raise InvalidArguments("The SQL holds a NUL character.")
    tokens = list(islice(_scan(sql.removeprefix("\ufeff"), dialect), MAX_TOKENS + 1))
    if len(tokens) > MAX_TOKENS:
        raise InvalidArguments(f"The SQL has over {MAX_TOKENS} words and signs. Pass long lists in params.")
    while tokens and tokens[-1].key == ";":
        tokens.pop()
    if not tokens:
        raise InvalidArguments("The SQL is empty.")
    if any(token.key == ";" for token in tokens):
        raise InvalidArguments("Send one statement in each call.")
    return Tokens(tokens)


def _scan(sql: str, dialect: Dialect) -> Iterator[Token]:
    previous, spaced, depth = _NOTHING, False, 0
    for match in _LEXERS[dialect].finditer(sql):
        kind, text = str(match.lastgroup), match[0]
        if kind == "space":
            spaced = True
            continue
        if kind == "unknown" or _misplaces_string(previous, kind, text):
            at = match.start()
            raise InvalidArguments(
                f"The SQL cannot be read at character {at + 1}, near {sql[at : at + 20]!r}. "
                "Close quotes and comments, quote unusual names, and write parameters as :name. "
                "Variables, nested comments and executable comments are not accepted."
            )
        depth -= text in (")", "]")
        key = text.translate(_ASCII_LOWER) if kind in ("word", "symbol") else ""
        # In MySQL two minus signs start a comment only if a space follows, which a parameter may bring.
        spaced = spaced or text == previous.text == "-"
        previous = Token(kind, text, spaced, depth, _name(kind, text, key, dialect), key)
        yield previous
        spaced = False
        depth += text in ("(", "[")
        if not 0 <= depth <= MAX_DEPTH:
            raise InvalidArguments(f"The SQL's brackets do not match, or are nested over {MAX_DEPTH} deep.")


def _misplaces_string(previous: Token, kind: str, text: str) -> bool:
    """PostgreSQL joins two strings under the first one's escapes. SQLite takes t.'x' and 'f'() for names."""
    if previous.kind == "string":
        return kind == "string" or text in (".", "(")
    return kind == "string" and previous.text == "."


def _name(kind: str, text: str, key: str, dialect: Dialect) -> str:
    if kind == "quoted":
        name = text[1:-1].replace(text[-1] * 2, text[-1])
    elif kind == "word":
        name = key if dialect == "postgres" else text
    else:
        return ""
    # PostgreSQL would cut it short, and so find another name than the one that was judged.
    if dialect == "postgres" and len(name.encode()) > POSTGRES_NAME_BYTES:
        raise InvalidArguments(f"The name {name[:30]}... is longer than {POSTGRES_NAME_BYTES} bytes.")
    return name
