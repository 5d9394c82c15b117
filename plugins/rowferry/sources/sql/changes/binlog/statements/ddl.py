"""Finds the tables whose rows, columns or cascades a DDL statement may change.

A statement is harmless only if it is known to be, so that new syntax costs a reconcile and loses nothing.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rowferry.sources.sql.changes.binlog.statements.tokens import Token

VERBS = {
    "ALTER": "altered",
    "CREATE": "created",
    "DROP": "dropped",
    "RENAME": "renamed",
    "REPAIR": "repaired",
    "TRUNCATE": "truncated",
}
_NOUNS = {"TABLE": "table", "TABLES": "table", "VIEW": "view", "DATABASE": "database", "SCHEMA": "database"}
_WITHOUT_ROWS = {
    *("INDEX", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "USER", "ROLE", "TABLESPACE", "INSTANCE"),
    *("SERVER", "REFERENCE", "RESOURCE", "LOGFILE", "LIBRARY", "TEMPORARY", "SEQUENCE", "PACKAGE"),
}
_ENGINES_WITH_ROWS = {b"INNODB", b"MYISAM"}
_OPTION = r"""(
    COMMENT | AUTO_INCREMENT | (DEFAULT\ )?(CHARSET | CHAR(ACTER)?\ SET | COLLATE) | ROW_FORMAT
    | KEY_BLOCK_SIZE | STATS_\w+ | COMPRESSION | ENCRYPTION | TABLESPACE | AUTOEXTEND_SIZE
    | AVG_ROW_LENGTH | (MAX|MIN)_ROWS | PACK_KEYS | CHECKSUM | DELAY_KEY_WRITE
    | ENGINE | SECONDARY_ENGINE | (SECONDARY_)?ENGINE_ATTRIBUTE
    )\ (=\ )?\S+\ """
# A clause of ALTER TABLE: its words outside parentheses, each followed by a space.
_HARMLESS_CLAUSE = re.compile(
    rf"""(?x) (
    ADD\ (INDEX | KEY | FULLTEXT | SPATIAL | PARTITION)\ .*
    | ADD\ (CONSTRAINT\ (\S+\ )?)?(UNIQUE | CHECK | FOREIGN(?!.*\ (CASCADE|SET)\ ))\ .*
    # A dropped cascade changes the hash of the watched tables and columns, which is a gap by itself.
    | (DROP|RENAME|ALTER)\ (INDEX | KEY | CHECK | CONSTRAINT | FOREIGN | PRIMARY)\ .*
    | ALTER\ (COLUMN\ )?\S+\ (SET|DROP)\ DEFAULT\ .*
    | (COALESCE | REORGANIZE | REBUILD | ANALYZE | CHECK | OPTIMIZE)\ (\S+\ )?PARTITION\ .*
    | (DIS|EN)ABLE\ KEYS\ | WITH(OUT)?\ VALIDATION\ | (ALGORITHM|LOCK)\ (=\ )?\S+\ | ORDER\ BY\ .*
    # FORCE, or the next name in a list of partitions or of columns to order by.
    | \S+\ (ASC\ | DESC\ | INTO\ \(\ )?
    | ({_OPTION})*
    ) (PARTITION\ BY\ .* | REMOVE\ PARTITIONING\ )?"""
)


class Name(NamedTuple):
    # None for the session's database.
    schema: bytes | None
    # None for all tables of the database.
    table: bytes | None


class Effect(NamedTuple):
    """The kind of object that a statement is about, and the names of those that it may change."""

    noun: str
    names: Sequence[Name] = ()


def effect_of(tokens: Sequence[Token]) -> Effect | None:
    """Find what a statement that begins with one of VERBS may change; None if it is of no known kind."""
    verb, (thing, rest) = tokens[0].word, _object_of(tokens)
    # A bracket quotes a name in MariaDB's mode MSSQL.
    if not thing or any(token.word == "[" for token in tokens):
        return None
    modifiers = {token.word for token in tokens[: len(tokens) - len(rest)]}
    noun = _NOUNS.get(thing, "")
    is_conditional = rest[0].word == "IF" if rest else False
    if is_conditional:
        rest = rest[3 if verb == "CREATE" else 2 :]
    starts: Iterable[int]
    if noun == "database":
        return Effect(noun, [Name(rest[0].name, None)] if verb == "DROP" or "REPLACE" in modifiers else [])
    if not noun:
        starts = []
    elif verb == "CREATE":
        # IF NOT EXISTS is logged even if the table was there. One that was not has been dropped in the log.
        starts = [] if is_conditional and all(token.word != "SELECT" for token in rest) else [0]
    elif verb == "ALTER":
        starts = _altered(rest) if noun == "table" and "IGNORE" not in modifiers else [0]
    else:
        starts = [0, *(at + 1 for at, token in enumerate(rest[:-1]) if token.word in (",", "TO"))]
    return Effect(noun, [_name_at(rest, at)[0] for at in starts])


def _object_of(tokens: Sequence[Token]) -> tuple[str, Sequence[Token]]:
    """Return the kind of thing that DDL is about, empty if unknown, and the tokens after that word."""
    if tokens[0].word == "TRUNCATE":
        return "TABLE", tokens[2 if tokens[1].word == "TABLE" else 1 :]
    for at, (word, _) in enumerate(tokens[1:], 1):
        # DEFINER = user@host
        if (word in _NOUNS or word in _WITHOUT_ROWS) and tokens[at - 1].word not in ("=", "@"):
            return word, tokens[at + 1 :]
    return "", []


def _name_at(tokens: Sequence[Token], at: int) -> tuple[Name, int]:
    """Return a table's name, and where it ends."""
    # MySQL 5.7 takes `.table`.
    at += tokens[at].word == "."
    if at + 2 < len(tokens) and tokens[at + 1].word == ".":
        return Name(tokens[at].name, tokens[at + 2].name), at + 3
    return Name(None, tokens[at].name), at + 1


def _altered(tokens: Sequence[Token]) -> list[int]:
    """Find where ALTER TABLE names tables that may change."""
    if _is_harmless(tokens[_name_at(tokens, 0)[1] :]):
        return []
    # RENAME [TO | AS] name, and EXCHANGE PARTITION ... WITH TABLE name.
    words, starts = [token.word for token in tokens], [0]
    for at, word in enumerate(words[:-1]):
        if word == "TABLE" or (word == "RENAME" and words[at + 1] not in ("COLUMN", "INDEX", "KEY")):
            starts.append(at + 1 + (words[at + 1] in ("TO", "AS", "=")))
    return starts


def _is_harmless(changes: Sequence[Token]) -> bool:
    """Tell whether the clauses of an ALTER TABLE are known to leave rows, columns and cascades alone."""
    clauses, depth = [""], 0
    for word, _ in changes:
        if word in ("'", '"', "`"):
            return False
        if not depth:
            clauses += [""] if word == "," else [clauses.pop() + word + " "]
        depth += (word == "(") - (word == ")")
    return not depth and all(map(_HARMLESS_CLAUSE.fullmatch, clauses)) and not _may_lose_rows(changes)


def _may_lose_rows(changes: Sequence[Token]) -> bool:
    """Tell whether clauses of a harmless form have a part that is not."""
    words = [token.word for token in changes]
    # MySQL silently drops the rows whose value the new lists leave out.
    if "REORGANIZE" in words and "IN" in words:
        return True
    return any(
        word == "ENGINE" and changes[at + 1 + (words[at + 1] == "=")].name.upper() not in _ENGINES_WITH_ROWS
        for at, word in enumerate(words[:-1])
    )
