"""Puts the conversions between zones into a statement. All its other text stays as it was written."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from sqlglot import exp

from rowferry.errors import PermanentError
from rowferry.job.sql_text import SQL_TOKEN, with_versioned_code
from rowferry.sources.sql.dialects.mysql.catalog import MySqlCatalog
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.parsing import Node, UnclearError, parse
from rowferry.sources.sql.statements.volatile import CLOCK_CALLS, CLOCK_WORDS
from rowferry.sources.sql.time_zones.instants import GIVES, TAKES, WITH_OFFSET, Instants, Outputs
from rowferry.sources.sql.time_zones.offsets import as_instant, as_unix_time, as_wall_time
from rowferry.util.sql_names import TableName, fold

_CALLS = CLOCK_CALLS | CLOCK_WORDS | {"from_unixtime", "unix_timestamp", "convert_tz"}
_PARTS_OF_NOW = {"curdate": "DATE", "current_date": "DATE", "curtime": "TIME", "current_time": "TIME"}
# sqlglot does not say where a call stands, and has its own forms for some. So it sees each under this name.
_CALL = "rowferry_call_"
_SESSION_ZONE = re.compile(r"\s*@@(session\s*\.\s*|local\s*\.\s*)?time_zone\s*", re.IGNORECASE)


class Rewritten(NamedTuple):
    parts: list[str]
    outputs: Outputs
    # It reaches SQL that can't be seen or changed, such as a stored function's.
    is_opaque: bool
    # Those that were replaced by their queries.
    views: Sequence[Table] = ()


def rewritten(parts: Sequence[str], zone: ZoneInfo, catalog: MySqlCatalog) -> Rewritten:
    """Rewrite a SELECT that is given in parts. No token may lie in two."""
    statement = _Statement(list(map(with_versioned_code, parts)), zone, catalog)
    try:
        result = statement.rewritten()
        return result if statement.is_edited else result._replace(parts=list(parts))
    except (UnclearError, RecursionError):
        if call := next(iter(statement.calls.values()), None):
            raise PermanentError(
                f"its SQL can't be parsed, and so its {call.upper()} can't be made to follow `timezone`. "
                "Simplify the SQL, or write @now for the time."
            ) from None
        return Rewritten(list(parts), [], is_opaque=True)


class _Statement:
    def __init__(self, parts: Sequence[str], zone: ZoneInfo, catalog: MySqlCatalog) -> None:
        self._zone, self._catalog = zone, catalog
        # Tokens, and the space between them.
        self._pieces: list[str] = []
        self._code: list[int] = []
        self._ends = [self._add(part) for part in parts]
        self.calls = {at: self._word(at) for at in range(len(self._code)) if self._is_call(at)}
        # What to do with the tokens from a first to a last.
        self._edits: dict[tuple[int, int], Callable[[], str]] = {}
        self._tokens_by_start: dict[int, int] = {}
        self._instants = Instants(self._of_table)
        self._is_opaque = False
        self._views: list[Table] = []

    @property
    def is_edited(self) -> bool:
        return bool(self._edits)

    def rewritten(self) -> Rewritten:
        tree = self._parsed()
        calls = {int(n.name.removeprefix(_CALL)): n for n in tree.find_all(exp.Anonymous) if _CALL in n.name}
        self._is_opaque = len(calls) < len(list(tree.find_all(exp.Anonymous)))
        self._is_opaque |= any(WITH_OFFSET.fullmatch(node.name) for node in tree.find_all(exp.Literal))
        for at, call in calls.items():
            self._classify(at, call)
        outputs = self._instants.outputs(tree)
        for at, call in calls.items():
            self._convert_call(at, call)
        for node in tree.find_all(exp.Column):
            if not node.is_star and self._instants.is_instant(node) and not self._instants.stays_one(node):
                self._convert_column(node)
        self._instants.visit_tables(tree)
        if name := self._instants.mixed_join_column(tree):
            raise PermanentError(
                f"its SQL joins '{name}' by USING or NATURAL, but only one of those columns has a time zone. "
                "Write the join with ON, so that it can follow `timezone`."
            )
        for first, last in sorted(self._edits, key=lambda span: span[1] - span[0]):
            start, end = self._code[first], self._code[last] + 1
            self._pieces[start:end] = [self._edits[first, last](), *[""] * (end - start - 1)]
        parts = [
            "".join(self._pieces[start:end]) for start, end in zip([0, *self._ends], self._ends, strict=False)
        ]
        return Rewritten(parts, outputs, self._is_opaque, self._views)

    def _add(self, part: str) -> int:
        end = 0
        for token in SQL_TOKEN.finditer(part):
            self._pieces += [part[end : token.start()], token[0]]
            self._code += [] if token["comment"] else [len(self._pieces) - 1]
            end = token.end()
        self._pieces.append(part[end:])
        return len(self._pieces)

    def _word(self, at: int) -> str:
        return self._pieces[self._code[at]].lower() if 0 <= at < len(self._code) else ""

    def _text(self, first: int, last: int) -> str:
        return "".join(self._pieces[self._code[first] : self._code[last] + 1])

    def _is_call(self, at: int) -> bool:
        word = self._word(at)
        return (
            word in _CALLS
            and self._word(at - 1) != "."
            and (word in CLOCK_WORDS or self._word(at + 1) == "(")
        )

    def _parsed(self) -> Node:
        shown = [piece if not piece or piece.isspace() else " " for piece in self._pieces]
        for at, place in enumerate(self._code):
            call = f"{_CALL}{at}{'' if self._word(at + 1) == '(' else '()'}"
            shown[place] = call if at in self.calls else self._pieces[place]
        starts = [0, *accumulate(map(len, shown))]
        self._tokens_by_start = {starts[place]: at for at, place in enumerate(self._code)}
        return parse("".join(shown))

    def _span(self, node: Node) -> tuple[int, int]:
        """Return the first and last token of a name with its qualifiers."""
        parts = node.parts
        first, last = (self._tokens_by_start.get(part.meta.get("start")) for part in (parts[0], parts[-1]))
        if first is None or last is None:
            raise UnclearError
        return first, last

    def _arguments(self, call: int) -> tuple[list[tuple[int, int]], int]:
        """Return each argument's first and last token, and the call's last."""
        if self._word(call + 1) != "(":
            return [], call
        cuts, depth = [call + 1], 0
        for at in range(call + 1, len(self._code)):
            depth += {"(": 1, ")": -1}.get(word := self._word(at), 0)
            if depth == 0 or (depth == 1 and word == ","):
                cuts.append(at)
            if depth == 0:
                break
        return [(a + 1, b - 1) for a, b in pairwise(cuts) if b > a + 1], cuts[-1]

    def _classify(self, at: int, call: Node) -> None:
        name, arguments = self.calls[at], [self._text(*span) for span in self._arguments(at)[0]]
        if name == "convert_tz":
            call.meta[TAKES], call.meta[GIVES] = (
                any(map(_SESSION_ZONE.fullmatch, arguments[side : side + 1])) for side in (1, 2)
            )
        elif name == "unix_timestamp":
            call.meta[TAKES] = bool(arguments)
        else:
            call.meta[GIVES] = name not in _PARTS_OF_NOW and (name != "from_unixtime" or len(arguments) == 1)

    def _convert_call(self, at: int, call: Node) -> None:
        name, (spans, last) = self.calls[at], self._arguments(at)
        wall = partial(as_wall_time, zone=self._zone)
        takes_wall = call.meta.get(TAKES) and not self._instants.is_instant(call.expressions[0])
        gives_wall = call.meta.get(GIVES) and not self._instants.stays_one(call)

        def converted() -> str:
            whole, arguments = self._text(at, last), [self._text(*span) for span in spans]
            if name in _PARTS_OF_NOW:
                return f"{_PARTS_OF_NOW[name]}({wall('NOW(' + ''.join(arguments) + ')')})"
            if name == "from_unixtime" and len(arguments) > 1:
                return f"DATE_FORMAT({wall(f'FROM_UNIXTIME({arguments[0]})')}, {arguments[1]})"
            if takes_wall and name == "unix_timestamp":
                return as_unix_time(arguments[0], self._zone)
            if takes_wall:
                whole = f"CONVERT_TZ({', '.join([as_instant(arguments[0], self._zone), *arguments[1:]])})"
            return wall(whole) if gives_wall else whole

        if takes_wall or gives_wall or (not call.meta.get(GIVES) and TAKES not in call.meta):
            self._edits[at, last] = converted

    def _convert_column(self, node: Node) -> None:
        span = self._span(node)
        is_selected = isinstance(node.parent, exp.Select)

        def converted() -> str:
            text = self._text(*span)
            name = f" AS {self._text(span[1], span[1])}" if is_selected else ""
            return f"IF({text} = 0, {text}, {as_wall_time(text, self._zone)}){name}"

        self._edits[span] = converted

    def _of_table(self, node: Node) -> Outputs:
        """Return a table's or view's columns. A view that needs conversions is replaced by its query."""
        if node.name.lower() == "dual":
            return []
        try:
            table = self._catalog.table(TableName(node.db or None, node.name))
            origin, view = self._catalog.origin(table), self._catalog.view(table)
        except PermanentError:
            # A view may read tables that the login may not.
            raise UnclearError from None
        inside = None
        with suppress(PermanentError):
            inside = rewritten([view], self._zone, self._catalog) if view else None
        outputs = [(fold(name), type.startswith("timestamp")) for name, type in origin.declared.items()]
        self._is_opaque |= inside.is_opaque if inside else view is not None or origin.has_virtual_columns
        if not (inside and inside.outputs):
            return outputs
        if inside.parts != [view]:
            self._views += [table, *inside.views]
            quote = self._catalog.db.quote
            names = [name for name, _ in outputs]
            listed = (
                ""
                if names == [name for name, _ in inside.outputs]
                else ", ".join(map(quote, origin.declared))
            )
            first, last = self._span(node)
            alias = quote(node.alias_or_name) + (listed and f" ({listed})")
            end = self._tokens_by_start[node.args["alias"].this.meta["start"]] if node.alias else last
            self._edits[first, end] = lambda: f"({inside.parts[0]}) {alias}"
        return [(name, is_one) for (name, _), (_, is_one) in zip(outputs, inside.outputs, strict=True)]
