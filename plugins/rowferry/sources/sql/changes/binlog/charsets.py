"""Decodes text in MySQL's character sets: in Python where both are sure to agree, and else on the server."""

import codecs
import re
import unicodedata
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from rowferry.sources.sql.changes.binlog.statements.tokens import UTF8, Charset
from rowferry.sources.sql.changes.binlog.types import LogGapError
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.statements.fragments import Sql, sql

_UTF8 = ("utf8mb4", "utf8mb3", "utf8")
_UNLIKE_ASCII = ("ucs2", "utf16", "utf16le", "utf32", "swe7")
# MySQL's latin1 is Windows-1252, with control characters in that one's five gaps.
_LATIN1 = "".join(bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(256))
_PRINTABLE = re.compile(rb"[ -~]*")
_AT_ONCE = 500
# From version 10.10 on, MariaDB has the ids of its newer collations only in the second table.
_CHARSET = """SELECT CHARACTER_SET_NAME, MAXLEN FROM (
        SELECT CHARACTER_SET_NAME, ID FROM information_schema.COLLATIONS /*M!101001 UNION
        SELECT CHARACTER_SET_NAME, ID FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY */) known
    JOIN information_schema.CHARACTER_SETS USING (CHARACTER_SET_NAME) WHERE ID = %s"""


def _invalid(charset: str) -> LogGapError:
    return LogGapError(f"the log holds text that is not valid {charset}")


class TextDecoder:
    def __init__(self, db: MySql) -> None:
        self._db = db
        self._charsets: dict[int, Charset] = {}

    def decode_all(self, values: Iterable[bytes], charset: str) -> dict[bytes, str]:
        """Return each value's text. Raise LogGapError if a value is invalid in the character set."""
        if charset in _UTF8:
            try:
                return {value: value.decode() for value in values}
            except UnicodeDecodeError:
                # Unlike in ucs2, the server could not look such a value up.
                raise _invalid(charset) from None
        if charset == "latin1":
            return {value: codecs.charmap_decode(value, "strict", _LATIN1)[0] for value in values}
        distinct = set(values)
        plain = () if charset in _UNLIKE_ASCII else filter(_PRINTABLE.fullmatch, distinct)
        texts = {value: value.decode() for value in plain}
        others = list(distinct - texts.keys())
        if None in (converted := self._converted(others, charset)):
            raise _invalid(charset)
        return texts | dict(zip(others, converted, strict=True))

    def spell_all(self, values: Iterable[bytes], type_name: str, width: int) -> dict[bytes, str]:
        """Return the text of each of MariaDB's UUIDs or addresses, whose last zeros the log leaves out."""
        whole = {value: value.ljust(width, b"\0") for value in values}
        if type_name == "uuid":
            return {value: str(uuid.UUID(bytes=filled)) for value, filled in whole.items()}
        # The server shortens an address in a way of its own.
        casts = [f"CAST(x'{filled.hex()}' AS {type_name})" for filled in whole.values()]
        return dict(zip(whole, self._evaluated(casts), strict=True))

    def decode_name(self, name: bytes, charset: str) -> str | None:
        try:
            return self.decode_all([name], charset)[name]
        except LogGapError:
            return None

    def charset_of(self, collation_id: int) -> Charset:
        """Describe the character set in which a client with that collation writes its statements."""
        if collation_id not in self._charsets:
            name, widest = self._db.rows(Sql(_CHARSET, (collation_id,)), planning=True)[0]
            self._charsets[collation_id] = (
                UTF8
                if name in (*_UTF8, "binary")
                else Charset(name, b"" if widest > 1 else self._blanks(name))
            )
        return self._charsets[collation_id]

    def _blanks(self, charset: str) -> bytes:
        """Return the bytes beyond ASCII that are white space in a single-byte character set."""
        codes = [bytes([code]) for code in range(0x80, 0x100)]
        pairs = zip(codes, self._converted(codes, charset), strict=True)
        return b"".join(code for code, text in pairs if text and unicodedata.category(text) in ("Zs", "Cc"))

    def _converted(self, values: Iterable[bytes], charset: str) -> list[Any]:
        return self._evaluated([f"CONVERT(x'{value.hex()}' USING {charset})" for value in values])

    def _evaluated(self, expressions: Sequence[str]) -> list[Any]:
        results: list[Any] = []
        for at in range(0, len(expressions), _AT_ONCE):
            listed = ", ".join(f"{one} AS c" for one in expressions[at : at + _AT_ONCE])
            results += self._db.rows(sql(f"SELECT {listed}"), planning=True)[0]
        return results
