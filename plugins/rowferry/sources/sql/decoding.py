"""From a server's text to Python values. A time that Python can't hold is None."""

from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import msgspec

parse_json = msgspec.json.Decoder(float_hook=Decimal).decode


def utc_time(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text + "Z")
    except ValueError:
        return None


def wall_time(zone: ZoneInfo, text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text).replace(tzinfo=zone).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
