"""Values as text, and text without its markup."""

import base64
from datetime import date, datetime
from decimal import Decimal
from html.parser import HTMLParser
from typing import Any

# Tags that sit inside a word. Any other tag separates words.
_INLINE = {"a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q", "s"}
_INLINE |= {"small", "span", "strike", "strong", "sub", "sup", "tt", "u", "wbr"}
_UNSEEN = {"script", "style", "template"}


def as_text(value: Any, separator: str) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | str():
            return str(value)
        case Decimal():
            return format(value, "f")
        case datetime() | date():
            return value.isoformat().replace("+00:00", "Z")
        case bytes():
            return base64.b64encode(value).decode()
        case dict() | list() | tuple():
            items = value.values() if isinstance(value, dict) else value
            return separator.join([as_text(item, separator) for item in items])
    return str(value)


class _TextCollector(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_unseen = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._is_unseen |= tag in _UNSEEN
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        self._is_unseen &= tag not in _UNSEEN
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if not self._is_unseen:
            self.pieces.append(data)

    def _separate(self, tag: str) -> None:
        if tag not in _INLINE:
            self.pieces.append(" ")


def strip_html(markup: str) -> str:
    collector = _TextCollector()
    collector.feed(markup)
    collector.close()
    return " ".join("".join(collector.pieces).split())
