"""Tokenizes SQL as MySQL's lexer does: byte by byte, before any decoding.

A general SQL parser would not do. It takes a versioned comment for a comment, and needs text, where a literal
may hold any bytes.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

_ANSI_QUOTES, _NO_BACKSLASH_ESCAPES = 1 << 2, 1 << 20
# Characters whose second byte may look like a backslash or a backtick.
_WIDE = {
    **dict.fromkeys(("sjis", "cp932"), rb"[\x81-\x9f\xe0-\xfc][\x40-\x7e\x80-\xfc]"),
    **dict.fromkeys(("gbk", "gb18030"), rb"[\x81-\xfe][\x40-\x7e\x80-\xfe]"),
    "big5": rb"[\xa1-\xf9][\x40-\x7e\xa1-\xfe]",
}
# A comment with a version is code. The server logs those that it passed over with a space for their `!`, and
# MySQL 5.7 leaves the comments inside them as they are.
_TOKEN = rb"""(?sx) [\s%(blanks)b]+ | (?:\#|--(?![^\x00-\x20\x7f%(blanks)b]))[^\n]*
    | (?P<opens> /\*%(mariadb)b!(?:\d{6}(?=\s)|\d{5})? ) | %(closes)b
    | /\*\ \d{5}(?:/\*.*?\*/|(?!\*/).)*+\*/ | /\*.*?\*/
    | (?P<quoted> `(?:%(wide)b|[^`]|``)*+` | "(?:%(wide)b|%(double)b|"")*+" | '(?:%(wide)b|%(single)b|'')*+' )
    | (?P<plain> (?:%(wide)b|(?![\s%(blanks)b])[\w$\x80-\xff])++ | . )"""


class Charset(NamedTuple):
    name: str
    # Bytes beyond ASCII that part words, as a no-break space does in latin1.
    blanks: bytes = b""


UTF8 = Charset("utf8mb4")


class Token(NamedTuple):
    # In capitals; `?` for what can only be a name or a text.
    word: str
    name: bytes


def lex(
    text: bytes, charset: Charset = UTF8, sql_mode: int = 0, *, is_mariadb: bool = False
) -> Iterator[re.Match[bytes]]:
    """Yield a match for every piece of the text, with its kind in `lastgroup`.

    The kinds are "plain", "quoted", and "opens" and "closes" around a versioned comment. White space and
    other comments have None.
    """
    outside, inside = _patterns(charset, sql_mode & (_ANSI_QUOTES | _NO_BACKSLASH_ESCAPES), is_mariadb)
    pattern, at = outside, 0
    while found := pattern.match(text, at):
        yield found
        at = found.end()
        if found.lastgroup == "opens":
            pattern = inside
        elif found.lastgroup == "closes":
            pattern = outside


def tokens_of(text: bytes, charset: Charset, sql_mode: int, *, is_mariadb: bool = False) -> Iterator[Token]:
    """Yield the words and names. A quote that nothing closes is a word of its own."""
    last = b""
    for found in lex(text, charset, sql_mode, is_mariadb=is_mariadb):
        token = found[0]
        if found.lastgroup == "quoted":
            yield Token("?", unquote(token))
        elif found.lastgroup == "plain":
            # Right after a dot, even a reserved word is a name.
            is_name = not token.isascii() or (last == b"." and token[:1].isalpha())
            yield Token("?" if is_name else token.decode().upper(), token)
        last = token


def unquote(token: bytes) -> bytes:
    """Strip a quoted token's quotes, and undouble those inside it."""
    return token[1:-1].replace(token[:1] * 2, token[:1])


@functools.cache
def _patterns(charset: Charset, sql_mode: int, is_mariadb: bool) -> list[re.Pattern[bytes]]:
    """Compile one pattern for outside a versioned comment, and one for inside."""
    escapes = not sql_mode & _NO_BACKSLASH_ESCAPES
    parts = {
        b"blanks": charset.blanks,
        b"mariadb": b"M?" if is_mariadb else b"",
        b"wide": _WIDE.get(charset.name, b"(?!)"),
        b"single": rb"[^'\\]|\\." if escapes else b"[^']",
        b"double": rb'[^"\\]|\\.' if escapes and not sql_mode & _ANSI_QUOTES else b'[^"]',
    }
    return [re.compile(_TOKEN % (parts | {b"closes": closes})) for closes in (b"(?!)", rb"(?P<closes>\*/)")]
