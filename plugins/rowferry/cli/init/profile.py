"""A table's columns, sorted by what they are good for in a document."""

import re

from rowferry.cli.init import names
from rowferry.cli.init.catalog import Catalog, Table

LOOKS_SECRET = "looks like a secret"

_TIMES = ("datetime", "timestamp")
_SHORT_TEXTS = ("char", "varchar", "tinytext")
_LONG = ("text", "mediumtext", "longtext", "json")
_NEVER_SECRET = (*_TIMES, "date", "tinyint", "bit", "enum")
_BINARY = re.compile(r".*(blob|binary)|vector")
_SHAPES = re.compile(r"geom.*|(multi)?(point|linestring|polygon)")


class Profile:
    def __init__(self, catalog: Catalog, table: Table) -> None:
        self.table = table
        self.origin = origin = catalog.origin(table)
        self.foreign_keys = catalog.keys_from(table)
        self.types = {name: re.split(r"[( ]", declared)[0] for name, declared in origin.declared.items()}
        # Columns that no document gets, each with the reason.
        self.unfit = {name: why for name in origin.names if (why := self._why_unfit(name))}
        self.updated_at = self._clock(catalog.set_on_update(table))
        self.linking = {column for key in self.foreign_keys for column in key.columns}
        # A natural key, such as a tag's text, says something; a counter does not.
        self.counters = [name for name in origin.primary_key if self.types.get(name, "").endswith("int")]
        dull = {*self.unfit, *self.linking, *self.counters, self.updated_at}
        self.content = [name for name in origin.names if name not in dull and not self._is_bookkeeping(name)]

    @property
    def labels(self) -> list[str]:
        """The columns that name a row, or else its first short text."""
        texts = [name for name in self.content if self.types[name] in (*_SHORT_TEXTS, "text")]
        named = [name for name in texts if names.is_label(name, self.table.name)]
        short = [name for name in texts if self.is_short_text(name)]
        return named or [name for name in short if name not in self.origin.primary_key][:1]

    @property
    def holds_people(self) -> bool:
        return any(names.is_personal(name, self.table.name) for name in self.origin.names)

    @property
    def holds_events(self) -> bool:
        """Orders, payments and log lines have a date and a key of their own, and pile up without end."""
        is_dated = any(
            self.types[name] in (*_TIMES, "date") and name not in self.origin.nullable
            for name in self.content
        )
        is_named = any(names.is_label(name, self.table.name) for name in self.labels)
        stands_alone = not self.linking.intersection(self.origin.primary_key)
        return names.is_activity(self.table.name) or (is_dated and stands_alone and not is_named)

    def is_text(self, name: str) -> bool:
        return self.types[name] in (*_SHORT_TEXTS, "text", "enum")

    def is_short_text(self, name: str) -> bool:
        return self.types[name] in _SHORT_TEXTS

    def is_long(self, name: str) -> bool:
        return self.types[name] in _LONG

    def is_unique(self, columns: tuple[str, ...]) -> bool:
        wanted = {column.lower() for column in columns}
        return any({part.lower() for part in key} <= wanted for key in self.origin.unique_keys)

    def _why_unfit(self, name: str) -> str | None:
        type = self.types[name]
        if type not in _NEVER_SECRET and names.is_secret(name):
            return LOOKS_SECRET
        if _BINARY.fullmatch(type):
            return "binary"
        if type == "point":
            return "list it if it holds longitude and latitude"
        return "a shape" if _SHAPES.fullmatch(type) else None

    def _clock(self, set_on_update: list[str]) -> str | None:
        named = [
            name
            for name, type in self.types.items()
            if type in (*_TIMES, "int", "bigint") and names.tells_of_change(name, self.table.name)
        ]
        # Best is what the server keeps up by itself; then what is in UTC, whatever the server's zone.
        return min(
            [*named, *set_on_update],
            key=lambda name: (name not in set_on_update, not {"gmt", "utc"} & set(names.words(name))),
            default=None,
        )

    def _is_bookkeeping(self, name: str) -> bool:
        return names.tells_of_creation(name, self.table.name) or names.tells_of_change(name, self.table.name)
