"""CSV and other delimited text. Every value is text unless a type is stated."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import compress, islice
from typing import Any

import pyarrow as pa
import pyarrow.csv

from rowferry.errors import PermanentError
from rowferry.formats import values
from rowferry.formats.filesystem import Entry
from rowferry.job.files import FilesSourceSpec, LineEnd
from rowferry.schema import Field, Kind, Record
from rowferry.sources.files import header
from rowferry.sources.files.blocks import Framing, TextFile, count_lines
from rowferry.sources.files.dialect import DelimitedFraming, Dialect, Splitter
from rowferry.sources.files.reader import MalformedError, require_fields, to_records
from rowferry.sources.files.text import Parser, TextReader, decoded, unreadable

_ROWS_UNDER_A_HEADER = 20
_RECORDS_THAT_SHOW_THE_LINE_END = 1000

_framing = cache(DelimitedFraming)
_splitter = cache(Splitter)


class CsvReader(TextReader):
    def __init__(self, spec: FilesSourceSpec, files: Sequence[Entry], exported: Field | None) -> None:
        super().__init__(spec, files, exported)
        self._line_ends: dict[str, LineEnd] = {}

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

    def framing(self, file: TextFile) -> Framing:
        return _framing(self._dialect(file), file.encoding)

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
        return first, partial(
            self._parse, _splitter(self._dialect(file)), names, self._converters(values.text_reader)
        )

    def _dialect(self, file: TextFile) -> Dialect:
        spec, path = self._spec, file.location.path
        dialect = Dialect(spec.delimiter, spec.quote, spec.escape or "", spec.line_end or "any")
        if spec.line_end or spec.quote or not spec.escape:
            return dialect
        if path not in self._line_ends:
            self._line_ends[path] = self._line_end(file, _framing(dialect, file.encoding))
        return dialect._replace(line_end=self._line_ends[path])

    def _line_end(self, file: TextFile, at_any_end: Framing) -> LineEnd:
        """MySQL escapes only its own line end. So where lines end in LF, a bare CR is part of a value."""
        records = file.blocks(at_any_end, file.top(self._spec.skip_rows), None, 1)
        is_crlf = [
            record.data.endswith(b"\r\n")
            for record in islice(records, _RECORDS_THAT_SHOW_THE_LINE_END)
            # A last line may have been given an end that the file lacks.
            if record.data.endswith(b"\n") and len(record.data) == record.end - record.start
        ]
        if all(is_crlf) or (self._spec.header and is_crlf[0]):
            return "any"
        # INTO OUTFILE writes no header, so a file that has one may as well have been edited by hand.
        if sum(is_crlf) > (0 if self._spec.header else len(is_crlf) / 2):
            raise PermanentError(
                f"Some lines of {file.location} end in CRLF, and some in LF. Set line_end: lf if a CR is "
                "part of a value, crlf if an LF is, or any if both end a record."
            )
        return "lf"

    def _record_ends(self, file: TextFile, first: int, wanted: list[int]) -> Iterator[int]:
        if not (self._spec.quote or self._spec.escape):
            yield from super()._record_ends(file, first, wanted)
            return
        # Only by reading from the top can one tell whether a line end is within quotes.
        framing = self.framing(file)
        for block in file.blocks(framing, first, None, 5000):
            at, padded = 0, block.data + b" "
            while wanted and wanted[0] < block.end:
                while block.is_whole and block.start + at <= wanted[0]:
                    at = framing.whole(padded, at, 1)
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
        splitter = _splitter(self._dialect(file))
        for block in file.blocks(self.framing(file), top, None, 1):
            text = block.data.decode(file.encoding, "replace") if rows else decoded(block.data, file.encoding)
            if not (rows or block.is_whole):
                raise MalformedError("text follows a quote in the header. Check delimiter and quote")
            if not rows and "\0" in text:
                raise MalformedError("the header holds NUL bytes. Set encoding, such as utf-16-le")
            records = splitter.records(text) if block.is_whole else []
            cells = splitter.values(records[0]) if records else text.rstrip("\r\n").split(spec.delimiter)
            row = header.Row(line, block.end, [cell or "" for cell in cells])
            rows += [row] if row.filled else []
            line += count_lines(block.data)
            if len(rows) > _ROWS_UNDER_A_HEADER:
                break
        return rows

    def _parse(
        self, splitter: Splitter, names: Sequence[str | None], converters: dict[str, Any], text: str
    ) -> list[Record]:
        is_blank = len(names) > 1 and text.isspace() and self._spec.delimiter not in text
        if is_blank or not names:
            return []
        if self._suits_arrow(splitter.dialect):
            found = self._columns_by_arrow(len(names), text)
        else:
            found = self._columns(splitter, len(names), text)
        # In an export these are rows of NULLs; elsewhere, the empty rows that spreadsheets leave.
        if not (self._exported or self._spec.null_as) and all(None in column for column in found):
            is_kept = [row.count(None) < len(row) for row in zip(*found, strict=True)]
            found = [list(compress(column, is_kept)) for column in found]
        for at, name in enumerate(names):
            if name is None and any(found[at]):
                raise MalformedError(f"column {at + 1} has a value, but no name in the header")
        columns = {name: found[names.index(name)] for name in self.schema.fields}
        for name, convert in converters.items():
            columns[name] = convert(columns[name])
        return to_records(list(columns), list(columns.values()))

    def _suits_arrow(self, dialect: Dialect) -> bool:
        """Arrow reads `\\n` as the letter, ends a line at any CR, and can't take a quoted text for NULL."""
        is_null_quoted = dialect.quote and dialect.quote in self._spec.null_as
        return (
            len(dialect.delimiter) == 1
            and dialect.line_end == "any"
            and not (dialect.escape or is_null_quoted)
        )

    def _columns(self, splitter: Splitter, width: int, text: str) -> list[list[Any]]:
        spec = self._spec
        # A program that escapes and does not quote has no other way to write a lone empty value.
        keeps_empty_lines = width == 1 and (self._exported or (spec.escape and not spec.quote))
        rows = [
            splitter.values(record, spec.null_as)
            for record in splitter.records(text)
            if record or keeps_empty_lines
        ]
        if other_widths := set(map(len, rows)) - {width}:
            raise _wrong_width(min(other_widths), width, text)
        return list(map(list, zip(*rows, strict=True))) or [[] for _ in range(width)]

    def _columns_by_arrow(self, width: int, text: str) -> list[list[Any]]:
        spec = self._spec
        # Arrow drops a leading byte-order mark, and the first value's own must stay.
        data = ("\ufeff" + text if text.startswith("\ufeff") else text).encode()
        names = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(
                    delimiter=spec.delimiter,
                    quote_char=spec.quote or False,
                    newlines_in_values=True,
                    ignore_empty_lines=not (self._exported and width == 1),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[spec.null_as],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            count = re.search(r"Expected \d+ columns, got (\d+)", str(error))
            raise _wrong_width(int(count[1]), width, text) if count else MalformedError(str(error)) from None
        return [column.to_pylist() for column in table.columns]


def _wrong_width(count: int, width: int, text: str) -> MalformedError:
    return MalformedError(f"it has {count} values, not {width}. Check delimiter and quotes in {text[:60]!r}")
