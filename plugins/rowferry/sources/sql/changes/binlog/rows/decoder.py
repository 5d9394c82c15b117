"""Decodes the wanted columns of row events, and skips the other columns unread.

An update is left out if the columns that are read have the same bytes before and after it. Neighbouring
columns are compared at once, as a run.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from rowferry.sources.sql.changes.binlog.charsets import TextDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.events import packed_integer
from rowferry.sources.sql.changes.binlog.rows import column_values
from rowferry.sources.sql.changes.binlog.rows.column_values import ColumnFormat, Decode
from rowferry.sources.sql.changes.binlog.rows.table_schemas import DeclaredColumn, TableSchema
from rowferry.sources.sql.changes.binlog.types import LogGapError, RowChanges
from rowferry.sources.sql.dialects.table import Table

MAX_ROWS = 4096
_MAX_REMEMBERED = 1024

_RUN_START, _RUN_END = -1, -2
# Equals no value.
_EDITED = object()

# Bytes to step over; the size of a length, or else of the value; where to keep the value, or a run's mark.
Step = tuple[int, int, int, int | None]
# The kept columns' bytes, a bit for each compared column that is NULL, and the bytes of each run.
RawRow = list[Any]
# The steps, the bytes after them, and the row to fill.
Plan = tuple[list[Step], int, RawRow]


def mapped_name(table_map: bytes) -> tuple[str, str]:
    """Return the database and table that a table map event names."""
    schema_end = 9 + table_map[8]
    name_end = schema_end + 2 + table_map[schema_end + 1]
    if table_map[schema_end] or table_map[name_end]:
        raise ValueError("a name has no end")
    return table_map[9:schema_end].decode(), table_map[schema_end + 2 : name_end].decode()


def _mapped_formats(table_map: bytes) -> list[ColumnFormat]:
    schema_end = 9 + table_map[8]
    count, types_at = packed_integer(table_map, schema_end + 3 + table_map[schema_end + 1])
    size, at = packed_integer(table_map, types_at + count)
    if not column_values.OLD_TIMES.isdisjoint(table_map[types_at : types_at + count]):
        table = Table(*mapped_name(table_map))
        raise LogGapError(f"{table} stores times in an old format, which ALTER TABLE ... FORCE converts")
    return column_values.formats_of(table_map[types_at : types_at + count], table_map[at : at + size])


class _Image:
    """A row image: the columns that an event holds of each row, before or after the change."""

    def __init__(
        self, logged: Sequence[ColumnFormat], present: int, kept: Sequence[int], compared: int
    ) -> None:
        held = [at for at in range(len(logged)) if present >> at & 1]
        self._columns = [(at, logged[at], kept.index(at) if at in kept else None) for at in held]
        self._compared = compared
        self._null_bytes = (len(held) + 7) // 8
        self._kept_count = len(kept)
        self._plans: dict[bytes, Plan] = {}
        self.absent = [slot for slot, at in enumerate(kept) if at not in held]

    def slice_row(self, body: bytes, at: int) -> tuple[RawRow, int]:
        """Return a row, and the offset of its end."""
        nulls = body[at : at + self._null_bytes]
        start = at = at + self._null_bytes
        steps, rest, empty = self._plans.get(nulls) or self._plan(nulls)
        row = empty.copy()
        for skipped, prefix, size, slot in steps:
            at += skipped
            if prefix == 1:
                size = body[at]
            elif prefix == 2:
                size = body[at] | body[at + 1] << 8
            elif prefix:
                size = int.from_bytes(body[at : at + prefix], "little")
            at += prefix + size
            if slot is not None:
                if slot >= 0:
                    row[slot] = body[at - size : at]
                elif slot == _RUN_START:
                    start = at
                else:
                    row.append(body[start:at])
        return row, at + rest

    def _plan(self, nulls: bytes) -> Plan:
        """Compute the steps through a row. A NULL takes no room, so rows with the same NULLs share them."""
        steps: list[Step] = []
        skipped, bits, null_columns = 0, int.from_bytes(nulls, "little"), 0
        compared = self._compared
        starts, ends = compared & ~(compared << 1), compared & ~(compared >> 1)
        for at, form, slot in self._columns:
            if starts >> at & 1:
                _add_mark(steps, skipped, _RUN_START)
                skipped = 0
            if bits & 1:
                null_columns |= 1 << at
            elif form.prefix or slot is not None:
                steps.append((skipped, form.prefix, form.size, slot))
                skipped = 0
            else:
                skipped += form.size
            if ends >> at & 1:
                _add_mark(steps, skipped, _RUN_END)
                skipped = 0
            bits >>= 1
        plan = steps, skipped, [*[None] * self._kept_count, null_columns & compared]
        if len(self._plans) < _MAX_REMEMBERED:
            self._plans[nulls] = plan
        return plan


def _add_mark(steps: list[Step], skipped: int, mark: int) -> None:
    """Mark the place `skipped` bytes after the last step, as a part of that step if it can be."""
    if steps and not skipped and steps[-1][3] is None:
        steps[-1] = (*steps[-1][:3], mark)
    elif steps or skipped or mark != _RUN_START:
        steps.append((skipped, 0, 0, mark))


class _Layout(NamedTuple):
    """The images of an event's rows."""

    first: _Image
    second: _Image | None
    # Whether an update whose two rows are equal is left out.
    is_compared: bool
    # The compared JSON columns, which are in no run: where a row keeps each, and its bit in a partial update.
    documents: list[tuple[int, int]]


class RowDecoder:
    """Decodes the row events that follow one table map event."""

    def __init__(self, table: Table, table_map: bytes, schema: TableSchema, texts: TextDecoder) -> None:
        self._table, self._texts, self._is_mariadbs = table, texts, schema.is_mariadbs
        self._logged = _mapped_formats(table_map)
        if not schema.fits(self._logged):
            raise LogGapError(f"the table {table} has other columns than its rows in the log")
        self._kept = list(dict.fromkeys(column.at for column in schema.wanted))
        self._wanted = [(self._kept.index(one.at), one, self._decoder(one)) for one in schema.wanted]
        self._json_columns = [at for at, form in enumerate(self._logged) if form.type == column_values.JSON]
        self._read = schema.read
        self._layouts: dict[tuple[bytes, bytes], _Layout] = {}

    def changes(self, kind: int, body: bytes) -> Iterator[RowChanges]:
        """Yield an event's rows, at most MAX_ROWS at a time, except updates of unread columns."""
        count, at = packed_integer(body, 8 if kind in events.OLD_ROWS else 8 + body[8] + (body[9] << 8))
        if count != len(self._logged):
            raise ValueError("a row does not fit its table")
        size = (count + 7) // 8
        rows_at = at + (2 * size if kind in events.UPDATES else size)
        present = body[at : at + size], body[at + size : rows_at]
        first, second, is_compared, documents = self._layouts.get(present) or self._add_layout(present)
        at, end = rows_at, len(body)
        while True:
            firsts: list[RawRow] = []
            seconds: list[RawRow] = []
            for _ in range(MAX_ROWS):
                row, at = first.slice_row(body, start := at)
                if not second:
                    firsts.append(row)
                else:
                    if kind == events.PARTIAL_UPDATE:
                        updated, at = self._slice_partial(second, documents, row, body, at)
                    else:
                        updated, at = second.slice_row(body, at)
                    for slot in second.absent:
                        updated[slot] = row[slot]
                    if not (is_compared and row == updated):
                        firsts.append(row)
                        seconds.append(updated)
                if not start < at < end:
                    break
            if at > end or start == at < end:
                raise ValueError("a row does not end with its event")
            if firsts:
                if first.absent:
                    name = next(column.name for slot, column, _ in self._wanted if slot in first.absent)
                    raise LogGapError(f"a row of {self._table} was logged without its column {name}")
                values = self._values(firsts + seconds)
                split = 0 if kind in events.INSERTS else len(firsts)
                yield RowChanges(self._table, values[:split], values[split:])
            if at == end:
                return

    def _add_layout(self, present: tuple[bytes, bytes]) -> _Layout:
        """Make the layout of the events that have these bitmaps of columns. Only an update has the second."""
        every = (1 << len(self._logged)) - 1
        before, after = (int.from_bytes(bitmap, "little") & every for bitmap in present)
        # A column that the second image lacks is unchanged. One that only the first lacks may have changed.
        is_compared = bool(present[1] and every & ~self._read and not self._read & after & ~before)
        compared = self._read & after if is_compared else 0
        kept, documents = self._kept.copy(), []
        for number, at in enumerate(self._json_columns):
            if compared >> at & 1:
                compared ^= 1 << at
                documents.append((len(kept), 1 << number))
                kept.append(at)
        image = partial(_Image, self._logged, kept=kept, compared=compared)
        if len(self._layouts) > 16:
            self._layouts.clear()
        self._layouts[present] = _Layout(
            image(before), image(after) if present[1] else None, is_compared, documents
        )
        return self._layouts[present]

    def _slice_partial(
        self, image: _Image, documents: list[tuple[int, int]], old: RawRow, body: bytes, at: int
    ) -> tuple[RawRow, int]:
        """Slice a second image in which a JSON value may be a list of edits, empty for no change."""
        options, at = packed_integer(body, at)
        values_at = at + ((len(self._json_columns) + 7) // 8 if options & 1 else 0)
        are_edits = int.from_bytes(body[at:values_at], "little")
        row, end = image.slice_row(body, values_at)
        for slot, bit in documents:
            if are_edits & bit:
                row[slot] = old[slot] if row[slot] == b"" else _EDITED
        return row, end

    def _values(self, rows: list[RawRow]) -> list[tuple[Any, ...]]:
        columns = []
        for slot, column, decode in self._wanted:
            decode = decode or self._text_decoder(column, [row[slot] for row in rows])
            columns.append([None if (data := row[slot]) is None else decode(data) for row in rows])
        return list(zip(*columns, strict=True)) if columns else [()] * len(rows)

    def _text_decoder(self, column: DeclaredColumn, values: list[bytes | None]) -> Decode:
        present = (one for one in values if one is not None)
        if column.spelt_as:
            return self._texts.spell_all(present, column.spelt_as, self._logged[column.at].width).__getitem__
        texts = self._texts.decode_all(present, column.charset or "")
        if column.type == column_values.STRING:
            return lambda data: texts[data].rstrip(" ").ljust(column.padded_to)
        return texts.__getitem__

    def _label(self, column: DeclaredColumn, data: bytes) -> str | bytes:
        number = int.from_bytes(data, "little")
        # MySQL 5.7's catalog ends a binary ENUM at the first label that is no text.
        if number >= len(column.labels) or (label := column.labels[number]) is None:
            raise LogGapError(f"no row tells how a label of {self._table}.{column.name} is spelt")
        return label

    def _decoder(self, column: DeclaredColumn) -> Decode | None:
        """Return a column's decoding function, or None for text, which is decoded in batches."""
        form = self._logged[column.at]
        if form.type == column_values.ENUM:
            return partial(self._label, column)
        if form.type in (column_values.STRING, column_values.VARCHAR, column_values.BLOB):
            # The log leaves out the zeros that fill a BINARY.
            return None if column.charset or column.spelt_as else lambda data: data.ljust(form.width, b"\0")
        if decode := column_values.decoder(form, column.is_unsigned, is_mariadbs=self._is_mariadbs):
            return decode
        raise LogGapError(f"the column {self._table}.{column.name} has a type that can't serve as a key")
