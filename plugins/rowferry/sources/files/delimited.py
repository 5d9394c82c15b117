"""CSV and other delimited text. Every value is text unless a type is stated."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.csv

from rowferry.errors import PermanentError
from rowferry.formats import values
from rowferry.formats.filesystem import Entry
from rowferry.job.files import FilesSourceSpec
from rowferry.schema import Field, Kind, Record
from rowferry.sources.files import header
from rowferry.sources.files.blocks import LONGEST_RECORD, TextFile, count_lines
from rowferry.sources.files.quoting import QuotedFraming
from rowferry.sources.files.reader import MalformedError, require_fields, to_records
from rowferry.sources.files.text import Parser, TextReader, decoded, unreadable

_ROWS_UNDER_A_HEADER = 20
# Stands for NULL while Arrow removes escapes and quotes, which would make \N an N. No text holds U+FFFF.
_NULL = "\uffffnull"


class CsvReader(TextReader):
    def __init__(self, spec: FilesSourceSpec, files: Sequence[Entry], exported: Field | None) -> None:
        super().__init__(spec, files, exported)
        self.framing = QuotedFraming(spec.delimiter, spec.quote, spec.escape or "")
        self._marked_null = None
        if any(mark and mark in spec.null_as for mark in (spec.escape, spec.quote)):
            edge = rf"[^{re.escape(spec.delimiter)}\r\n]"
            self._marked_null = re.compile(f"(?<!{edge}){re.escape(spec.null_as)}(?!{edge})")

    @cached_property
    def schema(self) -> Field:
        spec, exported = self._spec, self._exported
        names = spec.columns or (list(exported.fields) if exported else None)
        if not (names or spec.header):
            raise PermanentError(
                "With header: false, the columns have no names. List them in source.columns."
            )
        headers = (list(filter(None, self._header(file)[1])) for file in self._files)
        names = names or next(filter(None, headers), None)
        if not names and self._files:
            raise PermanentError(f"{self._files[0].location} has no header. Check it, and skip_rows.")
        require_fields(spec.types, names or spec.types, "source.types", "the list of columns")
        return Field(
            Kind.OBJECT, {name: self._stated_field(name) or Field(Kind.TEXT) for name in names or ()}
        )

    def begin(self, file: TextFile) -> tuple[int, Parser]:
        spec, wanted = self._spec, list(self.schema.fields)
        first, names = self._header(file) if spec.header else (file.top(spec.skip_rows), [*wanted])
        if present := list(filter(None, names)):
            require_fields(
                wanted, present, "source.columns" if spec.columns else "The first file", file.location
            )
        if not spec.columns and (extra := [name for name in present if name not in wanted]):
            raise PermanentError(
                f"{file.location} has the column '{extra[0]}', which the first file lacks. "
                "List the ones to read in source.columns."
            )
        return first, partial(self._parse, names, self._converters(values.text_reader))

    def _record_ends(self, file: TextFile, first: int, wanted: list[int]) -> Iterator[int]:
        if not (self._spec.quote or self._spec.escape):
            yield from super()._record_ends(file, first, wanted)
            return
        # Only by reading from the top can one tell whether a line end is within quotes.
        for block in file.blocks(self.framing, first, None, 5000):
            at, padded = 0, block.data + b" "
            while wanted and wanted[0] < block.end:
                while block.is_whole and block.start + at <= wanted[0]:
                    at = self.framing.whole(padded, at, 1)
                yield block.start + at if block.is_whole else block.end
                wanted = wanted[1:]
            if not wanted:
                return

    def _header(self, file: TextFile) -> tuple[int, list[str | None]]:
        spec = self._spec
        top = file.top(spec.skip_rows)
        try:
            rows = self._first_rows(file, top)
            if not rows:
                return top, []
            if self._exported:
                return rows[0].end, [*rows[0].cells]
            if "delimiter" not in spec.model_fields_set:
                header.refuse_other_delimiter(rows, spec.delimiter)
            if "skip_rows" not in spec.model_fields_set:
                header.refuse_title(rows)
            if "delimiter" not in spec.model_fields_set:
                header.refuse_spaced_delimiter(rows[0], spec.delimiter)
            return rows[0].end, header.column_names(rows)
        except MalformedError as error:
            raise unreadable(file, top, error) from None

    def _first_rows(self, file: TextFile, top: int) -> list[header.Row]:
        """The first that are not empty, whatever their widths."""
        spec, line = self._spec, self._spec.skip_rows + 1
        rows: list[header.Row] = []
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD * 4))
        dialect: dict[str, Any] = {"delimiter": spec.delimiter, "escapechar": spec.escape}
        dialect |= {"quotechar": spec.quote} if spec.quote else {"quoting": csv.QUOTE_NONE}
        for block in file.blocks(self.framing, top, None, 1):
            text = block.data.decode(file.encoding, "replace") if rows else decoded(block.data, file.encoding)
            if not (rows or block.is_whole):
                raise MalformedError("text follows a quote in the header. Check delimiter and quote")
            if not rows and "\0" in text:
                raise MalformedError("the header holds NUL bytes. Set encoding, such as utf-16-le")
            row = header.Row(line, block.end, next(csv.reader(io.StringIO(text, newline=""), **dialect)))
            rows += [row] if row.filled else []
            line += count_lines(block.data)
            if len(rows) > _ROWS_UNDER_A_HEADER:
                break
        return rows

    def _parse(self, names: Sequence[str | None], converters: dict[str, Any], text: str) -> list[Record]:
        is_blank = len(names) > 1 and text.isspace() and self._spec.delimiter not in text
        if is_blank or not names:
            return []
        table = self._table(len(names), text)
        # In an export these are rows of NULLs; elsewhere, the empty rows that spreadsheets leave.
        if not (self._exported or self._spec.null_as) and all(column.null_count for column in table.columns):
            rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
            table = table.filter([row.count(None) < len(row) for row in rows])
        for at, name in enumerate(names):
            if name is None and any(table[at].to_pylist()):
                raise MalformedError(f"column {at + 1} has a value, but no name in the header")
        columns = {name: table[names.index(name)].to_pylist() for name in self.schema.fields}
        for name, convert in converters.items():
            columns[name] = convert(columns[name])
        return to_records(list(columns), list(columns.values()))

    def _table(self, width: int, text: str) -> pa.Table:
        spec, null = self._spec, self._spec.null_as
        if self._marked_null:
            text, null = self._marked_null.sub(_NULL, text), _NULL
        # Arrow drops a leading byte-order mark, and the first value's own must stay.
        data = ("\ufeff" + text if text.startswith("\ufeff") else text).encode()
        names = list(map(str, range(width)))
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=spec.delimiter,
                    quote_char=spec.quote or False,
                    escape_char=spec.escape or False,
                    newlines_in_values=True,
                    ignore_empty_lines=not (self._exported and width == 1),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[null],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            counts = re.search(r"Expected (\d+) columns, got (\d+)", str(error))
            raise MalformedError(
                f"it has {counts[2]} values, not {counts[1]}. Check delimiter and quotes in {text[:60]!r}"
                if counts
                else str(error)
            ) from None
