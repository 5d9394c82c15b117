"""Maps MySQL's types to neutral fields and Python values."""

import re
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from MySQLdb.constants import FIELD_TYPE as TYPE
from MySQLdb.constants import FLAG

from rowferry.model.keys import DATE_TEXT
from rowferry.model.schema import Field, Kind
from rowferry.sources.sql.dialects import value_ranges
from rowferry.sources.sql.dialects.columns import Column, Family
from rowferry.sources.sql.dialects.decoding import (
    enum_label,
    parse_date,
    single_precision,
    utc_time,
    wall_time,
)
from rowferry.sources.sql.dialects.mysql.coordinates import decode_point
from rowferry.util.json_text import from_json

_INTEGERS = (TYPE.TINY, TYPE.SHORT, TYPE.INT24, TYPE.LONG, TYPE.LONGLONG)
_BITS = {TYPE.TINY: 8, TYPE.SHORT: 16, TYPE.INT24: 24, TYPE.LONG: 32, TYPE.LONGLONG: 64}
_SMALL_INTEGERS = (TYPE.TINY, TYPE.SHORT, TYPE.INT24)
# The driver has no name for this type.
_VECTOR = 242
# In Python, each of its numbers takes eight times its bytes.
_SMALL_VECTOR_BYTES = 4000
# The scale of a FLOAT that declares none.
_ANY_SCALE = 31
_AS_TEXT = "CONCAT({})"
# MariaDB stores these as bytes, gives them as text, and reads several spellings of each value.
MARIADB_TYPES = ("uuid", "inet4", "inet6")
# In these, ORDER BY puts some texts in another order than `>` does, so paging would pass over rows.
_MISSORTED = {
    *("big5_chinese_ci", "cp1250_czech_cs", "gb18030_chinese_ci", "tis620_thai_ci"),
    *("latin7_estonian_cs", "latin7_general_ci", "latin7_general_cs"),
}
# Every character of these reaches the client as it is stored.
_LOSSLESS_CHARSETS = ("utf8mb4_", "latin1_")
# Whether a `?` is left when the real ones are removed. A round trip would not do: sjis has two backslashes.
_LOSS_TEST = "INSTR(CAST(CONVERT(REPLACE({}, '?', '') USING utf8mb4) AS BINARY), '?')"
# A full first page of longer values, such as TEXT can hold, could take hundreds of megabytes.
_LARGEST_ORDINARY_BYTES = 32_000


class ResultColumn(NamedTuple):
    """What MySQL says about one column of a result."""

    type: int
    length: int
    scale: int
    flags: int
    collation: str
    # As CREATE TABLE has it; empty for an expression.
    declared: str
    # Whether an expression that gives a geometry is known to give a point.
    is_point: bool
    # Tells whether an SRID is that of a map projection.
    is_projected: Callable[[int], bool]


def converted(expression: str, collation: str) -> str:
    """Return the expression in this collation and its character set."""
    return f"CONVERT({expression} USING {collation.split('_')[0]}) COLLATE {collation}"


def to_column(name: str, expression: str, about: ResultColumn, zone: ZoneInfo) -> Column:
    column = _typed(name, expression, about, zone)
    return replace(column, fits=_range_of(column, about))


def _range_of(column: Column, about: ResultColumn) -> value_ranges.Fits:
    unsigned, fraction = bool(about.flags & FLAG.UNSIGNED), rf"\.\d{{{about.scale}}}" if about.scale else ""
    match column.family:
        case Family.INTEGER if about.type == TYPE.YEAR:
            return lambda text: text == "0" or 1901 <= int(text) <= 2155
        case Family.INTEGER if about.type == TYPE.BIT:
            return value_ranges.integers(about.length, unsigned=True)
        case Family.INTEGER:
            return value_ranges.integers(_BITS[about.type], unsigned=unsigned)
        case Family.DECIMAL:
            return value_ranges.decimals(column.field.precision, about.scale, unsigned=unsigned)
        case Family.DATE:
            return value_ranges.times(DATE_TEXT)
        case Family.WALL_TIME | Family.INSTANT:
            return value_ranges.times(rf"{DATE_TEXT} \d\d:\d\d:\d\d{fraction}")
        case Family.DURATION:
            return re.compile(rf"-?\d{{2,3}}:[0-5]\d:[0-5]\d{fraction}").fullmatch
        case Family.BINARY if about.length >= 0:
            return value_ranges.lengths(
                2 * about.length * about.declared.startswith("binary("), 2 * about.length
            )
        case Family.TEXT if about.length >= 0:
            # The length counts four bytes for each character.
            return value_ranges.lengths(0, about.length // 4)
    return column.fits


def _typed(name: str, expression: str, about: ResultColumn, zone: ZoneInfo) -> Column:
    def column(kind: Kind, family: Family, decode: Callable[[Any], Any] | None = None, **more: Any) -> Column:
        return Column(name, expression, more.pop("select", expression), Field(kind), family, decode, **more)

    unsigned = bool(about.flags & FLAG.UNSIGNED)
    if about.type == TYPE.YEAR:
        year = column(Kind.LONG, Family.INTEGER, is_no_epoch=True)
        return replace(year, field=Field(Kind.LONG, is_year=True))
    if about.type in _INTEGERS:
        kind = Kind.UNSIGNED if unsigned and about.type == TYPE.LONGLONG else Kind.LONG
        is_no_epoch = about.type in _SMALL_INTEGERS or bool(about.flags & FLAG.AUTO_INCREMENT)
        return column(kind, Family.INTEGER, is_no_epoch=is_no_epoch)
    match about.type:
        case TYPE.BIT if about.length == 1:
            return column(Kind.BOOLEAN, Family.INTEGER, bool, select=f"({expression} + 0)")
        case TYPE.BIT:
            kind = Kind.UNSIGNED if about.length == 64 else Kind.LONG
            return column(kind, Family.INTEGER, select=f"CAST({expression} AS UNSIGNED)")
        case TYPE.DECIMAL | TYPE.NEWDECIMAL:
            # The length counts the sign and the point.
            digits = about.length - (not unsigned) - (about.scale > 0)
            field = Field(Kind.DECIMAL, precision=digits, scale=about.scale)
            return replace(column(Kind.DECIMAL, Family.DECIMAL), field=field)
        case TYPE.FLOAT if about.scale >= _ANY_SCALE:
            # MySQL prints only six of its digits, and all of a double's.
            widened = f"({expression} * 1e0)"
            return column(
                Kind.DOUBLE, Family.INEXACT, single_precision, select=widened, order_term=expression
            )
        case TYPE.FLOAT | TYPE.DOUBLE:
            return column(Kind.DOUBLE, Family.INEXACT)
        case TYPE.TIMESTAMP:
            return column(Kind.DATETIME, Family.INSTANT, utc_time)
        case TYPE.DATETIME:
            decode = utc_time if zone.key == "UTC" else partial(wall_time, zone)
            return column(Kind.DATETIME, Family.WALL_TIME, decode)
        case TYPE.DATE:
            return column(Kind.DATE, Family.DATE, parse_date)
        case TYPE.TIME:
            return column(Kind.KEYWORD, Family.DURATION)
        case TYPE.JSON:
            return column(Kind.JSON, Family.INEXACT, from_json, is_large=True)
        case TYPE.GEOMETRY if about.declared.startswith("point"):
            return column(Kind.POINT, Family.INEXACT, partial(decode_point, about.is_projected))
        case TYPE.GEOMETRY if about.is_point:
            point = partial(decode_point, about.is_projected)
            return column(Kind.POINT, Family.INEXACT, point, order_term=f"ST_AsText({expression})")
        case TYPE.GEOMETRY:
            # Search engines and GeoJSON put the longitude first, and MySQL's SRID 4326 the latitude.
            wkt = f"ST_AsText({expression} /*!80001 , 'axis-order=long-lat' */)"
            order = f"ST_AsText({expression})"
            return column(Kind.STORED, Family.INEXACT, select=wkt, order_term=order, is_large=True)
        case type if type == _VECTOR:
            numbers = column(Kind.DOUBLE, Family.INEXACT, _vector, order_term=f"HEX({expression})")
            field = Field(Kind.DOUBLE, many=True)
            return replace(
                numbers, field=field, is_no_epoch=True, is_large=about.length > _SMALL_VECTOR_BYTES
            )
        case TYPE.NULL:
            return column(Kind.TEXT, Family.INEXACT)

    is_large = not 0 <= about.length <= _LARGEST_ORDINARY_BYTES
    if about.collation == "binary":
        data = column(Kind.BINARY, Family.BINARY, placeholder="_binary %s", is_large=is_large)
        return replace(data, ordered_as=_AS_TEXT) if about.flags & (FLAG.ENUM | FLAG.SET) else data
    text = column(Kind.TEXT, Family.TEXT, collation=about.collation, is_large=is_large)
    text = replace(text, field=Field(Kind.TEXT, collation=about.collation))
    if not about.collation.startswith("utf8mb4"):
        # A value that the column's character set lacks would otherwise be an error.
        text = replace(text, placeholder=converted("%s", about.collation))
    if not about.collation.startswith(_LOSSLESS_CHARSETS):
        text = replace(text, loss_test=_LOSS_TEST)
    if about.flags & FLAG.SET or about.declared.startswith("set("):
        return replace(text, field=Field(Kind.KEYWORD, many=True), family=Family.INEXACT, decode=_set)
    if about.flags & FLAG.ENUM or about.declared.startswith("enum("):
        keyword = replace(text, field=replace(text.field, kind=Kind.KEYWORD), labels=_labels(about.declared))
        # The catalog is in utf8mb3, and has a question mark for each character that this lacks.
        return replace(keyword, ordered_as=_AS_TEXT) if "?" in about.declared else keyword
    if about.declared in MARIADB_TYPES:
        return replace(text, type_name=about.declared)
    if about.collation in _MISSORTED:
        return replace(text, ordered_as="CAST({} AS BINARY)", index_keeps_order=True)
    return text


def _labels(declared: str) -> tuple[str, ...]:
    quoted = re.findall(r"'((?:[^']|'')*)'", declared)
    return tuple(map(enum_label, quoted))


def _set(text: str) -> list[str]:
    return text.split(",") if text else []


def _vector(stored: bytes) -> list[float]:
    return [single_precision(number) for (number,) in struct.iter_unpack("<f", stored)]
