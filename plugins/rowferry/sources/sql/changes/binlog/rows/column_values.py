"""The binary format of each column type: its size and, for types that can be keys, how to decode it."""

import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from rowferry.sources.sql.dialects.mysql.types import MARIADB_TYPES

TINY, SHORT, LONG, FLOAT, DOUBLE, LONGLONG, INT24, DATE, YEAR, VARCHAR, BIT = (
    1,
    2,
    3,
    4,
    5,
    8,
    9,
    10,
    13,
    15,
    16,
)
TIMESTAMP, DATETIME, TIME, VECTOR, JSON, DECIMAL, ENUM, SET = 17, 18, 19, 242, 245, 246, 247, 248
BLOB, STRING, GEOMETRY = 252, 254, 255
# MariaDB's compressed columns, and the types that are laid out alike.
_COMPRESSED = {140: BLOB, 141: VARCHAR}
# TIMESTAMP, TIME and DATETIME as before MySQL 5.6. In MariaDB, only the catalog tells their sizes.
OLD_TIMES = frozenset({7, 11, 12})

# By the catalog's name. Any other name is a geometry type.
TYPES = {
    **{"tinyint": TINY, "smallint": SHORT, "mediumint": INT24, "int": LONG, "bigint": LONGLONG},
    **{"float": FLOAT, "double": DOUBLE, "decimal": DECIMAL, "bit": BIT, "json": JSON, "vector": VECTOR},
    **{"date": DATE, "year": YEAR, "timestamp": TIMESTAMP, "datetime": DATETIME, "time": TIME},
    **{"char": STRING, "binary": STRING, "varchar": VARCHAR, "varbinary": VARCHAR, "enum": ENUM, "set": SET},
    **{size + kind: BLOB for size in ("tiny", "", "medium", "long") for kind in ("blob", "text")},
    **dict.fromkeys(MARIADB_TYPES, STRING),
}

_INTEGERS = {TINY: 1, SHORT: 2, INT24: 3, LONG: 4, LONGLONG: 8}
_PLAIN = {**_INTEGERS, DATE: 3, YEAR: 1}
_WHOLE_SECONDS = {TIMESTAMP: 4, DATETIME: 5, TIME: 3}
# Nine digits take four bytes; fewer take this many.
_DIGIT_BYTES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 4)

Decode = Callable[[bytes], Any]


class ColumnFormat(NamedTuple):
    """How a row event stores one column."""

    type: int
    # One of the two is 0: the value's size, or that of the length before it.
    size: int
    prefix: int = 0
    # All digits of a decimal, or the bytes of a CHAR or BINARY; and the digits after the point.
    width: int = 0
    scale: int = 0


def formats_of(types: bytes, metadata: bytes) -> list[ColumnFormat]:
    """Parse a table map's lists of column types and metadata."""
    forms, at = [], 0
    for type in (_COMPRESSED.get(code, code) for code in types):
        if type in _PLAIN:
            forms.append(ColumnFormat(type, _PLAIN[type]))
        elif type in (VARCHAR, BIT, DECIMAL, STRING):
            forms.append(_of_two_bytes(type, metadata[at], metadata[at + 1]))
            at += 2
        else:
            forms.append(_of_one_byte(type, metadata[at]))
            at += 1
    if at != len(metadata):
        raise ValueError("metadata is left over")
    return forms


def _of_one_byte(type: int, number: int) -> ColumnFormat:
    if type in (FLOAT, DOUBLE):
        return ColumnFormat(type, number)
    if type in _WHOLE_SECONDS and number <= 6:
        return ColumnFormat(type, _WHOLE_SECONDS[type] + (number + 1) // 2, scale=number)
    if type in (BLOB, JSON, GEOMETRY, VECTOR) and 1 <= number <= 4:
        return ColumnFormat(type, 0, number)
    raise ValueError("an unknown type")


def _of_two_bytes(type: int, first: int, second: int) -> ColumnFormat:
    if type == VARCHAR:
        return ColumnFormat(type, 0, 2 if second else 1)
    if type == BIT:
        return ColumnFormat(type, second + (first > 0))
    if type == DECIMAL:
        size = sum(_DIGIT_BYTES[digits] for digits in _digit_groups(first, second))
        return ColumnFormat(type, size, width=first, scale=second)
    if first in (ENUM, SET):
        return ColumnFormat(first, second)
    # Two bits of a long CHAR's width lie inverted in the byte for its type.
    width = (~first & 0x30) << 4 | second
    return ColumnFormat(first | 0x30, 0, 2 if width > 255 else 1, width)


def decoder(form: ColumnFormat, is_unsigned: bool, *, is_mariadbs: bool = False) -> Decode | None:
    """Return the decoding function for a number or a time, or None for any other type."""
    if form.type in _INTEGERS:
        return lambda data: int.from_bytes(data, "little", signed=not is_unsigned)
    if form.type in _WHOLE_SECONDS:
        timestamp = _mariadb_timestamp if is_mariadbs else _timestamp
        as_text = {TIMESTAMP: timestamp, DATETIME: _datetime, TIME: _time}[form.type]
        return lambda data: as_text(data, form.scale)
    if form.type == DECIMAL:
        groups = _digit_groups(form.width, form.scale)
        return lambda data: _decimal(data, groups, form.scale)
    others: dict[int, Decode] = {
        BIT: int.from_bytes,
        DATE: _date,
        YEAR: lambda data: data[0] and 1900 + data[0],
    }
    return others.get(form.type)


def _digit_groups(width: int, scale: int) -> list[int]:
    whole = width - scale
    return [digits for digits in (whole % 9, *[9] * (whole // 9 + scale // 9), scale % 9) if digits]


def _decimal(data: bytes, groups: list[int], scale: int) -> Decimal:
    # The first bit is set for a positive number. A negative one has all bits inverted.
    is_negative, bits = data[0] < 0x80, 8 * len(data)
    packed = int.from_bytes(data) ^ (1 << bits - 1)
    packed, number = ~packed if is_negative else packed, 0
    for digits in groups:
        size = 8 * _DIGIT_BYTES[digits]
        bits -= size
        number = number * 10**digits + (packed >> bits & (1 << size) - 1)
    return Decimal(f"{-number if is_negative else number}e-{scale}")


def _date(data: bytes) -> str:
    number = int.from_bytes(data, "little")
    return f"{number >> 9:04}-{number >> 5 & 15:02}-{number & 31:02}"


def _fraction(number: int, scale: int) -> str:
    # Each byte holds two digits.
    return f".{number:0{scale + scale % 2}}"[: scale + 1] if scale else ""


def _timestamp(data: bytes, scale: int) -> str:
    seconds = int.from_bytes(data[:4])
    whole = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds)) if seconds else "0000-00-00 00:00:00"
    return whole + _fraction(int.from_bytes(data[4:]), scale)


def _mariadb_timestamp(data: bytes, scale: int) -> str:
    # There, a fraction after second 0 is no zero date.
    return _timestamp(data, scale).replace("0000-00-00", "1970-01-01" if any(data) else "0000-00-00")


def _datetime(data: bytes, scale: int) -> str:
    number = int.from_bytes(data[:5]) - (1 << 39)
    year, month = divmod(number >> 22, 13)
    day = f"{year:04}-{month:02}-{number >> 17 & 31:02}"
    return f"{day} {_clock(number & 0x1FFFF)}{_fraction(int.from_bytes(data[5:]), scale)}"


def _time(data: bytes, scale: int) -> str:
    number = int.from_bytes(data) - (1 << 8 * len(data) - 1)
    whole, fraction = divmod(abs(number), 1 << 8 * (len(data) - 3))
    return f"{'-' if number < 0 else ''}{_clock(whole)}{_fraction(fraction, scale)}"


def _clock(number: int) -> str:
    return f"{number >> 12:02}:{number >> 6 & 63:02}:{number & 63:02}"
