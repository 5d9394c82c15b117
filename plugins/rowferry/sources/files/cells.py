"""Parses a block of delimited text into columns."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rowferry.job.files import FilesSourceSpec
from rowferry.model.columns import Columns
from rowferry.model.schema import Field, Kind
from rowferry.sources.files.dialect import Splitter
from rowferry.sources.files.reader import MalformedError


@dataclass
class Cells:
    spec: FilesSourceSpec
    splitter: Splitter
    # The names of the file's columns; None for one that the header leaves blank.
    names: Sequence[str | None]
    schema: Field
    converters: dict[str, Callable[[list[Any]], list[Any]]]
    is_export: bool

    def columns(self, text: str) -> Columns:
        return Columns(self.schema, by_field=[self._typed(*column) for column in self._texts(text).items()])

    def _typed(self, name: str, texts: pa.ChunkedArray) -> pa.ChunkedArray | list[Any]:
        if not (convert := self.converters.get(name)):
            return texts
        if (field := self.schema.fields[name]).kind is Kind.LONG and not field.many:
            # Arrow also reads 0x10, so it is trusted only with numbers that it writes back the same.
            with suppress(pa.ArrowInvalid):
                if (numbers := texts.cast(pa.int64())).cast(pa.string()).equals(texts):
                    return numbers
        return convert(texts.to_pylist())

    def _texts(self, text: str) -> dict[str, pa.ChunkedArray]:
        """Return the column of texts for each of the schema's fields."""
        names = self.names
        if not names or (len(names) > 1 and text.isspace() and self.spec.delimiter not in text):
            return {}
        found = self._split(text, self._needed)
        # In an export these are rows of NULLs; elsewhere, the empty rows that spreadsheets leave.
        if not (self.is_export or self.spec.null_as) and all(column.null_count for column in found.columns):
            if len(self._needed) < len(names):
                found = self._split(text, range(len(names)))
            found = found.filter(reduce(pc.or_, map(pc.is_valid, found.columns)))
        for at, name in enumerate(names):
            if name is None and any(found[str(at)].to_pylist()):
                raise MalformedError(f"column {at + 1} has a value, but no name in the header")
        return {name: found[str(names.index(name))] for name in self.schema.fields}

    @cached_property
    def _needed(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if name is None or name in self.schema.fields]

    def _split(self, text: str, positions: Sequence[int]) -> pa.Table:
        """Return the columns at these positions, each named by its position."""
        return (self._split_by_arrow if self._suits_arrow else self._split_here)(text, positions)

    @cached_property
    def _suits_arrow(self) -> bool:
        """Whether Arrow can parse this dialect.

        Arrow reads `\\n` as the letter, ends a line at any CR, and can't take a quoted text for NULL.
        """
        dialect = self.splitter.dialect
        is_null_quoted = dialect.quote and dialect.quote in self.spec.null_as
        return (
            len(dialect.delimiter) == 1
            and dialect.line_end == "any"
            and not (dialect.escape or is_null_quoted)
        )

    def _split_here(self, text: str, positions: Sequence[int]) -> pa.Table:
        spec, width = self.spec, len(self.names)
        # A program that escapes and does not quote has no other way to write a lone empty value.
        keeps_empty_lines = width == 1 and (self.is_export or (spec.escape and not spec.quote))
        rows = [
            self.splitter.values(record, spec.null_as)
            for record in self.splitter.records(text)
            if record or keeps_empty_lines
        ]
        if other_widths := set(map(len, rows)) - {width}:
            raise _wrong_width(min(other_widths), width, text)
        return pa.table({str(at): pa.array([row[at] for row in rows], pa.string()) for at in positions})

    def _split_by_arrow(self, text: str, positions: Sequence[int]) -> pa.Table:
        spec, width = self.spec, len(self.names)
        # Arrow drops a leading byte-order mark, and the first value's own must stay.
        data = ("\ufeff" + text if text.startswith("\ufeff") else text).encode()
        names, wanted = list(map(str, range(width))), list(map(str, positions))
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=spec.delimiter,
                    quote_char=spec.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=not (self.is_export and width == 1),
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict.fromkeys(wanted, pa.string()),
                    null_values=[spec.null_as],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            count = re.search(r"Expected \d+ columns, got (\d+)", str(error))
            raise _wrong_width(int(count[1]), width, text) if count else MalformedError(str(error)) from None


def _wrong_width(count: int, width: int, text: str) -> MalformedError:
    return MalformedError(f"it has {count} values, not {width}. Check delimiter and quotes in {text[:60]!r}")
