"""Parses a query event, and decides what its statement may have done to the wanted tables."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from rowferry.sources.sql.changes.binlog.charsets import TextDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.statements import ddl
from rowferry.sources.sql.changes.binlog.statements.tokens import UTF8, Charset, Token, tokens_of
from rowferry.sources.sql.changes.binlog.types import LogGapError
from rowferry.sources.sql.dialects.table import Table

_SQL_MODE, _CHARSETS, _INVOKER, _SCHEMAS = 1, 4, 11, 12
# The sizes of the other variables that MySQL writes before the schemas. None: a byte gives the size.
_SIZES = {0: 4, 1: 8, 3: 4, 4: 6, 5: None, 6: None, 7: 2, 8: 2, 9: 8, 10: 4}
_MAX_SCHEMAS = 16
# SET is logged only for passwords and roles, but for the prefix that `_without_settings` takes off.
_HARMLESS = {
    "ANALYZE",
    "OPTIMIZE",
    "FLUSH",
    "GRANT",
    "REVOKE",
    "SAVEPOINT",
    "ROLLBACK",
    "RELEASE",
    "XA",
    "SET",
}


class WatchedTables:
    """Finds the wanted tables by the names that the log uses, which may differ in case."""

    def __init__(self, tables: Iterable[Table], cased: Callable[[str], str]) -> None:
        self._cased = cased
        self._tables: dict[tuple[str, str], list[Table]] = {}
        for table in tables:
            self._tables.setdefault((cased(table.schema), cased(table.name)), []).append(table)

    def named(self, schema: str, name: str) -> list[Table]:
        return self._tables.get((self._cased(schema), self._cased(name)), [])

    def within(self, schema: str) -> list[Table]:
        return [
            one for key, tables in self._tables.items() if key[0] == self._cased(schema) for one in tables
        ]

    def all(self) -> list[Table]:
        return [one for tables in self._tables.values() for one in tables]


class QueryEvent:
    def __init__(self, kind: int, body: bytes, texts: TextDecoder, *, is_mariadb: bool) -> None:
        self._text, self._is_mariadb = events.query_text(body, kind), is_mariadb
        end_of_schema = len(body) - len(self._text) - 1
        self._schema = body[end_of_schema - body[8] : end_of_schema].decode()
        self._texts = texts
        self._sql_mode = self._collation = 0
        # Of all tables that it opened, also through triggers, views and functions. The server gives none if
        # a foreign key refers to one of those tables.
        self._used_schemas: list[str] = []
        self._read_variables(body[26 if kind == events.LOAD_QUERY else 13 : end_of_schema - body[8]])
        self._charset = UTF8 if self._text.isascii() else texts.charset_of(self._collation)
        # The rest may be megabytes of data.
        self._verb = next(self._tokens(self._charset), Token("", b"")).word

    def gap_reason(self, names: WatchedTables) -> str | None:
        """Say why the statement leaves a gap in the wanted tables' changes, or return None."""
        if self._verb in _HARMLESS:
            return None
        # Not even CREATE TABLE ... SELECT writes to other tables: MySQL refuses a function that would.
        if (redefined := self.redefined(names)) is not None:
            return next(iter(redefined.values()), None)
        # Triggers and functions are hidden from a login that may only select, so names prove nothing.
        used = self._used_schemas
        at_risk = [one for schema in used for one in names.within(schema)] if used else names.all()
        if not at_risk:
            return None
        return f"a change that may touch {at_risk[0].schema} was logged as a statement, not as rows"

    def redefined(self, names: WatchedTables) -> dict[Table, str] | None:
        """Find the wanted tables that it creates, alters, empties or removes, with a clause for each.

        Returns None for a statement that is no DDL of a known kind.
        """
        if self._verb not in ddl.VERBS or not (effect := self._effect(self._charset)):
            return None
        found = [self._tables(name, self._charset, names) for name in effect.names]
        if self._charset != UTF8 and (as_utf8 := self._effect(UTF8)):
            # The server writes some names itself, and then in UTF-8, whatever the client's character set.
            foreign = [name for name in as_utf8.names if not b"".join(filter(None, name)).isascii()]
            again = [self._tables(name, UTF8, names) for name in foreign]
            if again and None not in again:
                found = [*filter(None, found), *again]
        if None in found:
            raise LogGapError(f"a {effect.noun} whose name can't be read was {ddl.VERBS[self._verb]}")
        return {
            table: f"the {effect.noun} {table.schema if effect.noun == 'database' else table} "
            f"was {ddl.VERBS[self._verb]}"
            for tables in found
            for table in tables or ()
        }

    def _tokens(self, charset: Charset) -> Iterator[Token]:
        return _without_settings(tokens_of(self._text, charset, self._sql_mode, is_mariadb=self._is_mariadb))

    def _effect(self, charset: Charset) -> ddl.Effect | None:
        return ddl.effect_of(list(self._tokens(charset)))

    def _tables(self, name: ddl.Name, charset: Charset, names: WatchedTables) -> list[Table] | None:
        """Find the wanted tables of that name; None if it is no text in the character set."""
        schema = self._schema if name.schema is None else self._texts.decode_name(name.schema, charset.name)
        table = self._texts.decode_name(name.table or b"", charset.name)
        if schema is None or table is None:
            return None
        return names.named(schema, table) if table else names.within(schema)

    def _read_variables(self, data: bytes) -> None:
        """Read the SQL mode, the collation and the used databases from the event's status variables."""
        at = 0
        while at < len(data):
            code, at = data[at], at + 1
            if code == _SCHEMAS and data[at] <= _MAX_SCHEMAS:
                used = data[at + 1 :].split(b"\0")[: data[at]]
                # An empty name stands for those that the server has lost track of.
                self._used_schemas = [name.decode() for name in used] if all(used) else []
            if code == _SQL_MODE:
                self._sql_mode = int.from_bytes(data[at : at + 8], "little")
            if code == _CHARSETS:
                self._collation = int.from_bytes(data[at : at + 2], "little")
            if code == _INVOKER:
                at += 1 + data[at]
            elif code not in _SIZES:
                return
            at += _SIZES.get(code) or 1 + data[at]


def _without_settings(tokens: Iterator[Token]) -> Iterator[Token]:
    """Take off MariaDB's SET STATEMENT ... FOR, which may stand before any statement."""
    first = list(itertools.islice(tokens, 2))
    while [token.word for token in first] == ["SET", "STATEMENT"]:
        depth = 0
        for word, _ in tokens:
            if word == "FOR" and not depth:
                break
            depth += (word == "(") - (word == ")")
        first = list(itertools.islice(tokens, 2))
    return itertools.chain(first, tokens)
