"""What a statement in the log may have done to the wanted tables."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from rowferry.sources.sql.binlog import events
from rowferry.sources.sql.binlog.types import Table

_SQL_MODE, _CHARSETS, _INVOKER, _SCHEMAS = 1, 4, 11, 12
# The sizes of the other variables that MySQL writes before the schemas. None: a byte gives the size.
_SIZES = {0: 4, 1: 8, 3: 4, 4: 6, 5: None, 6: None, 7: 2, 8: 2, 9: 8, 10: 4}
_MOST_SCHEMAS = 16
_ANSI_QUOTES, _NO_BACKSLASH_ESCAPES = 1 << 2, 1 << 20

# A comment with a version is code: the server logs those that it passed over as plain comments.
_TOKEN = r"""(?sx) \s+ | /\*!\d* | \*/ | /\*.*?\*/ | (?:\#|--\s)[^\n]*
    | (?P<quoted> `(?:[^`]|``)*+` | "(?:{double}|"")*+" ) | (?P<text> '(?:{single}|'')*+' )
    | (?P<plain> [\w$\x80-\U0010ffff]+ | . )"""
_HARMLESS = {"ANALYZE", "OPTIMIZE", "FLUSH", "GRANT", "REVOKE", "SAVEPOINT", "ROLLBACK", "RELEASE", "XA"}
_VERBS = {
    "ALTER": "altered",
    "CREATE": "created",
    "DROP": "dropped",
    "RENAME": "renamed",
    "REPAIR": "repaired",
    "TRUNCATE": "truncated",
}
_WITH_ROWS = {"TABLE", "TABLES", "VIEW", "DATABASE", "SCHEMA"}
_WITHOUT_ROWS = {
    *("INDEX", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "USER", "ROLE", "TABLESPACE", "INSTANCE"),
    *("SERVER", "REFERENCE", "RESOURCE", "LOGFILE", "LIBRARY"),
}
_INDEX_CLAUSE = re.compile(
    r"(ADD (UNIQUE|FULLTEXT|SPATIAL)|(ADD|DROP|RENAME|ALTER) (INDEX|KEY)"
    r"|(DIS|EN)ABLE KEYS|ALGORITHM|LOCK)( |$)"
)


class Token(NamedTuple):
    # In capitals; empty if it was quoted.
    word: str
    name: str


class Names:
    """The wanted tables, under the names that the log may use."""

    def __init__(self, tables: Iterable[Table], folds_case: bool) -> None:
        self._fold: Callable[[str], str] = str.lower if folds_case else str
        self._tables: dict[tuple[str, str], list[Table]] = {}
        for table in tables:
            self._tables.setdefault((self._fold(table.schema), self._fold(table.name)), []).append(table)

    def named(self, schema: str, name: str) -> list[Table]:
        return self._tables.get((self._fold(schema), self._fold(name)), [])

    def within(self, schema: str) -> list[Table]:
        return [one for key, tables in self._tables.items() if key[0] == self._fold(schema) for one in tables]

    def all(self) -> list[Table]:
        return [one for tables in self._tables.values() for one in tables]


class Statement:
    def __init__(self, kind: int, body: bytes, decode: Callable[[bytes, int], str]) -> None:
        """`decode` reads text in the collation with that id."""
        self._text = events.query_text(body, kind)
        end_of_schema = len(body) - len(self._text) - 1
        self._schema = body[end_of_schema - body[8] : end_of_schema].decode()
        self._decode = decode
        self._sql_mode = self._collation = 0
        # Of all tables that it opened, also through triggers, views and functions. None if unknown.
        self._used_schemas: list[str] | None = None
        self._read_variables(body[26 if kind == events.LOAD_QUERY else 13 : end_of_schema - body[8]])

    def doubt(self, names: Names) -> str | None:
        """Why the log does not tell what became of the wanted tables' rows."""
        if reason := next(iter(self.redefined(names).values()), None):
            return reason
        if not self._may_write_rows():
            return None
        # Triggers and functions are hidden from a login that may only select, so names prove nothing.
        used = self._used_schemas
        at_risk = [one for schema in used for one in names.within(schema)] if used else names.all()
        if not at_risk:
            return None
        return f"a change that may touch {at_risk[0].schema} was logged as a statement, not as rows"

    def redefined(self, names: Names) -> dict[Table, str]:
        """The wanted tables that it creates, alters, empties or removes, each with a clause that says so."""
        if (verb := self._verb()) not in _VERBS:
            return {}
        thing, rest = _object_of(list(self._tokens()))
        if thing in ("DATABASE", "SCHEMA"):
            dropped = names.within(rest[0].name) if verb == "DROP" else []
            return {table: f"the database {table.schema} was dropped" for table in dropped}
        if thing not in _WITH_ROWS:
            return {}
        if verb == "CREATE" or (verb, thing) == ("ALTER", "VIEW"):
            starts: Iterable[int] = [0]
        elif verb == "ALTER":
            starts = _altered(rest)
        else:
            starts = [0, *(at + 1 for at, token in enumerate(rest[:-1]) if token.word in (",", "TO"))]
        found = [table for at in starts for table in names.named(*self._name_at(rest, at))]
        noun = "view" if thing == "VIEW" else "table"
        return {table: f"the {noun} {table} was {_VERBS[verb]}" for table in found}

    def _may_write_rows(self) -> bool:
        verb = self._verb()
        if verb not in _VERBS:
            # SET is logged only for passwords and roles.
            return verb not in _HARMLESS and verb != "SET"
        thing, rest = _object_of(list(self._tokens()))
        # In a statement's format, CREATE TABLE ... SELECT may call a function that writes.
        selects = verb == "CREATE" and any(token.word == "SELECT" for token in rest)
        return not thing or (selects and thing in ("TABLE", "TEMPORARY"))

    def _verb(self) -> str:
        # The words at the start are ASCII in every character set, and the rest may be megabytes of data.
        return next(_tokens(self._text.decode("latin-1"), self._sql_mode), Token("", "")).word

    def _tokens(self) -> Iterator[Token]:
        text = self._text.decode() if self._text.isascii() else self._decode(self._text, self._collation)
        return _tokens(text, self._sql_mode)

    def _name_at(self, tokens: list[Token], at: int) -> tuple[str, str]:
        if at + 2 < len(tokens) and tokens[at + 1].word == ".":
            return tokens[at].name, tokens[at + 2].name
        return self._schema, tokens[at].name

    def _read_variables(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            code, at = data[at], at + 1
            if code == _SCHEMAS and data[at] <= _MOST_SCHEMAS:
                self._used_schemas = [name.decode() for name in data[at + 1 :].split(b"\0")[: data[at]]]
            if code == _SQL_MODE:
                self._sql_mode = int.from_bytes(data[at : at + 8], "little")
            if code == _CHARSETS:
                self._collation = int.from_bytes(data[at : at + 2], "little")
            if code == _INVOKER:
                at += 1 + data[at]
            elif code not in _SIZES:
                return
            at += _SIZES.get(code) or 1 + data[at]


def _tokens(text: str, sql_mode: int) -> Iterator[Token]:
    escapes = not sql_mode & _NO_BACKSLASH_ESCAPES
    single = r"[^'\\]|\\." if escapes else "[^']"
    double = r'[^"\\]|\\.' if escapes and not sql_mode & _ANSI_QUOTES else '[^"]'
    for found in re.finditer(_TOKEN.format(single=single, double=double), text, re.ASCII):
        token = found[0]
        if found.lastgroup == "plain":
            yield Token(token.upper() if token.isascii() else "", token)
        elif found.lastgroup:
            yield Token("", token[1:-1].replace(token[0] * 2, token[0]))


def _object_of(tokens: list[Token]) -> tuple[str, list[Token]]:
    """The kind of thing that DDL is about, empty if unknown, and the tokens from its name on."""
    words = [token.word for token in tokens]
    if words[0] == "TRUNCATE":
        return "TABLE", tokens[2 if words[1] == "TABLE" else 1 :]
    for at, word in enumerate(words):
        if word in _WITH_ROWS or word in _WITHOUT_ROWS or word == "TEMPORARY":
            start = words.index("EXISTS", at) + 1 if words[at + 1 : at + 2] == ["IF"] else at + 1
            return word, tokens[start:]
    return "", []


def _altered(tokens: list[Token]) -> list[int]:
    """Where ALTER TABLE names tables whose rows or columns may change."""
    words = [token.word or "?" for token in tokens]
    clauses, depth = [""], 0
    for word in words[3 if words[1:2] == ["."] else 1 :]:
        depth += (word == "(") - (word == ")")
        if word == "," and not depth:
            clauses.append("")
        else:
            clauses[-1] += word + " "
    if "PARTITION" not in words and all(map(_INDEX_CLAUSE.match, clauses)):
        return []
    # RENAME [TO | AS] name, and EXCHANGE PARTITION ... WITH TABLE name.
    starts = [0]
    for at, word in enumerate(words[:-1]):
        if word == "TABLE" or (word == "RENAME" and words[at + 1] not in ("COLUMN", "INDEX", "KEY")):
            starts.append(at + 1 + (words[at + 1] in ("TO", "AS", "=")))
    return starts
