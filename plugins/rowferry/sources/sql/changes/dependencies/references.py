"""Lists the tables and routines that SQL names, by tokens alone, so that it can read routines too."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from rowferry.sources.sql.changes.binlog.statements.tokens import lex, unquote
from rowferry.util.sql_names import TableName, fold

_BEFORE_A_TABLE = {"JOIN", "STRAIGHT_JOIN", "OJ"}
_AFTER_THE_TABLES = {
    *("WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "INTO", "UNION", "EXCEPT", "INTERSECT"),
    *("SELECT", "WITH", "VALUES"),
}
_NO_TABLES = {"DUAL", "LATERAL", "JSON_TABLE"}

_POSTGRES_NAME = r""""(?:[^"]|"")++"|[^\W\d][\w$]*+"""
_POSTGRES_TOKEN = re.compile(
    rf"""\s+ | --[^\n]* | /\*(?:/\*.*?\*/|.)*?\*/
    | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | \$(?P<tag>(?!\d)\w*)\$.*?\$(?P=tag)\$
    | (?P<name> (?:{_POSTGRES_NAME}) (?:\s*\.\s*(?:{_POSTGRES_NAME}))* ) | (?P<sign> . )""",
    re.VERBOSE | re.DOTALL,
)


class Call(NamedTuple):
    name: TableName
    # No built-in function is called in this way.
    is_surely_stored: bool


@dataclass
class References:
    # Once for each mention.
    tables: list[TableName] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    # Every name, folded.
    words: set[str] = field(default_factory=set)
    # It may read columns without naming them, as `SELECT *` does.
    has_wildcard: bool = False


class _Token(NamedTuple):
    # In capitals. Empty for a name that is quoted or has a dot before it, which is no keyword.
    word: str
    name: TableName | None
    precedes_a_bracket: bool = False


@dataclass
class _Level:
    """The text between a pair of brackets."""

    # FROM has other uses, as in TRIM and FETCH.
    is_query: bool = False
    is_in_from: bool = False
    is_in_with: bool = False


def references(text: str, dialect: str = "mysql") -> References:
    """For PostgreSQL, the tables and calls may include names that are neither. Its catalog tells which."""
    is_postgres = dialect == "postgres"
    found, tokens, levels = (
        References(),
        list(_postgres_tokens(text) if is_postgres else _tokens(text)),
        [_Level()],
    )
    named_queries: set[TableName] = set()
    before, wants_table = "", False
    for token, after in zip(tokens, [*(token.word for token in tokens[1:]), ""], strict=False):
        word, name, level = token.word, token.name, levels[-1]
        expects_table, wants_table = wants_table, False
        found.words.update(map(fold, filter(None, name or ())))
        found.has_wildcard |= _is_wildcard(before, word, after)
        if word == "(":
            levels.append(_Level(is_in_from=expects_table))
            wants_table = expects_table
        elif word == ")":
            levels = levels[:-1] or levels
        elif word == ";":
            levels = [_Level()]
        elif word == "TABLE" or (word == "FROM" and level.is_query):
            level.is_in_from = wants_table = True
        elif word in _AFTER_THE_TABLES and before != "FOR":
            level.is_in_from, level.is_in_with = False, word == "WITH"
            level.is_query |= word == "SELECT"
        elif word in _BEFORE_A_TABLE or word in (",", "{"):
            wants_table = level.is_in_from and before != "FOR"
        elif name and expects_table and not (is_postgres and after == "(" and word != "LATERAL"):
            found.tables += [] if word in _NO_TABLES else [name]
        elif name and level.is_in_with and not is_postgres and before in ("WITH", "RECURSIVE", ","):
            named_queries.add(name)
        elif name and (after == "(" or before == "CALL"):
            is_surely_stored = before == "CALL" or (not word and token.precedes_a_bracket)
            found.calls.append(Call(name, is_surely_stored))
        before = word
    found.tables = [name for name in found.tables if name not in named_queries]
    return found


def _is_wildcard(before: str, word: str, after: str) -> bool:
    if word == "*":
        # Neither a product nor COUNT(*).
        return before in ("SELECT", ",", ".") or after in (",", "FROM", "INTO")
    return (
        word == "TABLE" or (word == "NATURAL" and after != "LANGUAGE") or (word, after) == ("PARTITION", "(")
    )


def _tokens(text: str) -> Iterator[_Token]:
    """Yield tokens, with `a.b` as one, and without comments and strings."""
    data = text.encode(errors="surrogatepass")
    skipped = (None, "opens", "closes")
    found = [match for match in lex(data) if match.lastgroup not in skipped and match[0][:1] != b"'"]
    at = 0
    while at < len(found):
        first = found[at]
        at += 1
        if not _is_name(first):
            yield _Token(first[0].decode(), None)
            continue
        parts = [first]
        while at + 1 < len(found) and found[at][0] == b"." and _is_name(found[at + 1]):
            parts.append(found[at + 1])
            at += 2
        *qualifiers, name = map(_name, parts)
        word = name.upper() if first.lastgroup == "plain" and not qualifiers else ""
        whole = TableName(qualifiers[-1] if qualifiers else None, name)
        yield _Token(word, whole, data.startswith(b"(", parts[-1].end()))


def _postgres_tokens(text: str) -> Iterator[_Token]:
    """Yield the same tokens for PostgreSQL's SQL and PL/pgSQL."""
    for match in _POSTGRES_TOKEN.finditer(text):
        if match["sign"]:
            yield _Token(match[0], None)
        elif match["name"]:
            parts = re.findall(_POSTGRES_NAME, match[0])
            *qualifiers, name = (
                part[1:-1].replace('""', '"') if part[0] == '"' else part.encode().lower().decode()
                for part in parts
            )
            word = "" if qualifiers or parts[0][0] == '"' else name.upper()
            if word != "ONLY":
                whole = TableName(qualifiers[-1] if qualifiers else None, name)
                yield _Token("SELECT" if word == "PERFORM" else word, whole)


def _is_name(match: re.Match[bytes]) -> bool:
    """Tell a word or a quoted name from punctuation. Under ANSI_QUOTES, a name stands in double quotes."""
    start = match[0][:1]
    return match.lastgroup == "quoted" or start.isalnum() or start in b"_$" or not start.isascii()


def _name(match: re.Match[bytes]) -> str:
    return (unquote(match[0]) if match.lastgroup == "quoted" else match[0]).decode(errors="surrogatepass")
