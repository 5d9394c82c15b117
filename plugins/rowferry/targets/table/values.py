"""Converting values to column types. What a database would round or cut raises ValueError instead."""

import base64
import math
import re
from collections.abc import Callable, Collection
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from rowferry.util.json_text import from_json, to_finite_json

_NUMBER = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|nan|inf|infinity)\s*", re.I | re.A)
_NUMBERS = (Decimal, int, float)
_FRACTION = re.compile(r":\d\d[.,](\d+)")
_TIME_OF_DAY = re.compile(r"-?\d{1,3}:\d\d(:\d\d(\.\d+)?)?(?P<zone>Z|[-+]\d\d(:\d\d)?)?", re.A)
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_CALENDAR_ENDS = (datetime.min.replace(tzinfo=UTC), datetime.max.replace(microsecond=0, tzinfo=UTC))


def as_number(value: Any, scale: int | None = None) -> Decimal:
    if not (isinstance(value, _NUMBERS) or (isinstance(value, str) and _NUMBER.fullmatch(value))):
        raise ValueError("is not a number")
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if scale is not None and number.is_finite() and not number.same_quantum(_unit(scale)):
        _, digits, exponent = number.as_tuple()
        if (excess := -int(exponent) - scale) > 0 and any(digits[-excess:]):
            raise ValueError(f"has more than {scale} decimal places" if scale else "is not a whole number")
    return number


@cache
def _unit(scale: int) -> Decimal:
    return Decimal(f"1e{-scale}")


def as_finite(convert: Callable[[Any], Any], value: Any) -> Any:
    number = convert(value)
    if not (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)):
        raise ValueError("is not a finite number")
    return number


def as_integer(value: Any) -> int:
    if isinstance(value, str):
        if value.isascii() and value.isdigit():
            return int(value)
        value = _BOOLEANS[value.lower()] if value.lower() in ("true", "false") else value
    return int(as_finite(lambda number: as_number(number, 0), value))


def as_year(value: Any) -> int:
    if (year := as_integer(value)) and not 1901 <= year <= 2155:
        raise ValueError("is not a year from 1901 to 2155")
    return year


def as_float(value: Any, scale: int | None = None) -> float:
    if type(value) is float and scale is None:
        return value
    number = as_number(value, scale)
    near = float(number)
    if number.is_finite() and (math.isinf(near) or (number and not near) or _loses_units(number, near)):
        raise ValueError("does not fit a floating-point number")
    return near


def _loses_units(number: Decimal, near: float) -> bool:
    return number.as_tuple().exponent == 0 and number not in (Decimal(near), Decimal(repr(near)))


def as_boolean(value: Any) -> bool:
    if (known := _BOOLEANS.get(str(value).lower())) is None:
        raise ValueError("is not true, false, 1 or 0")
    return known


def as_text(value: Any, longest: int | None = None) -> str:
    if isinstance(value, Decimal):
        text = format(value, "f")
    elif isinstance(value, float):
        text = repr(value)
    else:
        plain = value if isinstance(value, str | dict | list) else msgspec.to_builtins(value)
        text = plain if isinstance(plain, str) else as_json(plain)
    if longest is not None and len(text) > longest:
        raise ValueError(f"has {len(text):,} characters, and the column takes {longest:,}")
    return text


def as_label(value: Any, labels: Collection[str]) -> str:
    # MySQL would take a number for a position.
    if (text := as_text(value)) not in labels:
        raise ValueError(f"is not one of {', '.join(labels)}")
    return text


def as_labels(value: Any, labels: Collection[str]) -> str:
    is_listed = isinstance(value, str) and not value.startswith("[")
    items = (value.split(",") if value else []) if is_listed else _as_list(value)
    return ",".join(as_label(item, labels) for item in items)


def as_json(value: Any) -> str:
    return to_finite_json(value).decode()


def as_json_text(value: Any) -> str:
    """Encode a value as JSON. Text is taken for JSON that is already encoded, which the database checks."""
    return value if isinstance(value, str) else as_json(value)


def as_bytes(value: Any, is_base64: bool, width: int | None = None) -> bytes:
    if isinstance(value, str):
        try:
            value = base64.b64decode(value, validate=True) if is_base64 else value.encode()
        except ValueError:
            raise ValueError("is not base64") from None
    if not isinstance(value, bytes):
        raise ValueError("is not binary")
    if width is not None and len(value) != width:
        raise ValueError(f"has {len(value)} bytes, and the column takes exactly {width}")
    return value


def as_datetime(value: Any, zone: ZoneInfo, is_instant: bool, digits: int) -> datetime:
    """Convert a value to a naive datetime: in UTC for a column of instants, else in the zone's local time."""
    moment = value if type(value) is datetime else _as_moment(value, digits)
    if moment.microsecond and moment.microsecond % 10 ** (6 - digits):
        raise _too_exact(digits)
    if not (is_instant or moment.tzinfo):
        return moment
    # The calendar's ends mean "always" and "never" in every zone.
    if moment.tzinfo is UTC and (
        is_instant or zone.key == "UTC" or moment.replace(microsecond=0) in _CALENDAR_ENDS
    ):
        return _without_zone(moment)
    try:
        instant = moment if moment.tzinfo else moment.replace(tzinfo=zone)
        return _without_zone(instant.astimezone(UTC if is_instant else zone))
    except OverflowError:
        raise ValueError("falls outside the years 1 to 9999 in the column's zone") from None


def as_date(value: Any, zone: ZoneInfo) -> date:
    moment = as_datetime(value, zone, is_instant=False, digits=6)
    if moment.time() != time():
        raise ValueError("has a time of day, and the column takes a date")
    return moment.date()


def as_time(value: Any, digits: int, has_zone: bool) -> str:
    match = _TIME_OF_DAY.fullmatch(text := as_text(value))
    if not match or (match["zone"] and not has_zone):
        raise ValueError("is not a time like 13:45:00")
    _refuse_long_fraction(text, digits)
    return text


def as_json_array(value: Any) -> list[str | None]:
    return [None if item is None else as_json(item) for item in _as_list(value)]


def as_array(value: Any, convert: Callable[[Any], Any]) -> list[Any]:
    return [
        as_array(item, convert) if isinstance(item, list) else None if item is None else convert(item)
        for item in _as_list(value)
    ]


def _without_zone(moment: datetime) -> datetime:
    # Several times as fast as `replace`.
    return datetime.combine(moment.date(), moment.time())


def _as_list(value: Any) -> list[Any]:
    try:
        items = from_json(value) if isinstance(value, str) else value
    except msgspec.DecodeError:
        items = None
    if not isinstance(items, list):
        raise ValueError("is not a list, nor one written as JSON")
    return items


def _as_moment(value: Any, digits: int) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, time())
    try:
        moment = datetime.fromisoformat(value)
    except (ValueError, TypeError):
        raise ValueError("is not a date or time like 2024-05-17 13:45:00") from None
    _refuse_long_fraction(value, digits)
    return moment


def _refuse_long_fraction(text: str, digits: int) -> None:
    if (fraction := _FRACTION.search(text)) and len(fraction[1].rstrip("0")) > digits:
        raise _too_exact(digits)


def _too_exact(digits: int) -> ValueError:
    return ValueError(f"has more than the column's {digits} decimal places of a second")
