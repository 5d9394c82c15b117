"""Text in MySQL's character sets. Python reads those in which it is sure to agree; MySQL reads the others."""

import codecs
import re
from collections.abc import Iterable

from rowferry.sources.sql.binlog.types import CannotTellError
from rowferry.sources.sql.fragments import Sql, sql
from rowferry.sources.sql.mysql import MySql

_UTF8 = ("utf8mb4", "utf8mb3", "utf8")
_UNLIKE_ASCII = ("ucs2", "utf16", "utf16le", "utf32", "swe7")
# MySQL's latin1 is Windows-1252, with control characters in that one's five gaps.
_LATIN1 = "".join(bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(256))
_PRINTABLE = re.compile(rb"[ -~]*")
_AT_ONCE = 500


class Texts:
    def __init__(self, db: MySql) -> None:
        self._db = db
        self._charsets: dict[int, str] = {}

    def decode_all(self, values: Iterable[bytes], charset: str) -> dict[bytes, str]:
        if charset in _UTF8:
            return {value: value.decode() for value in values}
        if charset == "latin1":
            return {value: codecs.charmap_decode(value, "strict", _LATIN1)[0] for value in values}
        distinct = set(values)
        plain = () if charset in _UNLIKE_ASCII else filter(_PRINTABLE.fullmatch, distinct)
        texts = {value: value.decode() for value in plain}
        others = list(distinct - texts.keys())
        for at in range(0, len(others), _AT_ONCE):
            some = others[at : at + _AT_ONCE]
            listed = ", ".join(f"CONVERT(x'{value.hex()}' USING {charset}) AS c" for value in some)
            converted = self._db.rows(sql(f"SELECT {listed}"), planning=True)[0]
            if None in converted:
                raise CannotTellError(f"the log holds text that is not valid {charset}")
            texts.update(zip(some, converted, strict=True))
        return texts

    def decode_statement(self, text: bytes, collation_id: int) -> str:
        if collation_id not in self._charsets:
            query = "SELECT CHARACTER_SET_NAME FROM information_schema.COLLATIONS WHERE ID = %s"
            self._charsets[collation_id] = self._db.rows(Sql(query, (collation_id,)), planning=True)[0][0]
        charset = self._charsets[collation_id]
        if charset in _UTF8 or charset == "binary":
            # Its literals may hold any bytes.
            return text.decode(errors="replace")
        return self.decode_all([text], charset)[text]
