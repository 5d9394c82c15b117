"""Formats values as text, and strips HTML."""

import base64
import re
from datetime import date, datetime
from decimal import Decimal
from html import unescape
from html.parser import HTMLParser
from typing import Any

# Tags that sit inside a word. Any other tag separates words.
_INLINE = {"a", "abbr", "b", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark", "q", "s"}
_INLINE |= {"small", "span", "strike", "strong", "sub", "sup", "tt", "u", "wbr"}
_ALSO_INLINE = {
    "acronym",
    "basefont",
    "bdo",
    "dfn",
    "img",
    "input",
    "label",
    "samp",
    "select",
    "textarea",
    "var",
}
_UNSEEN = {"script", "style", "template"}
# The content of these is hidden, or is not read as markup.
_SPECIAL = _UNSEEN | {"iframe", "noembed", "noframes", "noscript", "plaintext", "textarea", "title", "xmp"}
# A tag that can be read in only one way, such as `</p>`, `<br/>` or `<a href="/">`.
_PLAIN_TAG = re.compile(r"""</?([a-z][a-z0-9]*+)(?: [a-z-]++="(?:[^"<>&]++|&(?!#))*+")*+ ?/?>""")
# More than any database's decimal has. Written out, JSON's 1e999999999 would take a gigabyte.
_MAX_DIGITS = 200_000


def as_text(value: Any, separator: str) -> str:
    # A pattern takes as long as the conversion, so the commonest type goes first.
    if type(value) is int:
        return str(value)
    match value:
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | str():
            return str(value)
        case Decimal() if abs(value.adjusted()) <= _MAX_DIGITS:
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
    separator = " "
    inline = _INLINE

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_unseen = False

    @classmethod
    def text_of(cls, markup: str) -> str:
        # Plain tags need no parser, which takes ten times as long.
        pieces = _PLAIN_TAG.split(markup)
        tags = pieces[1::2]
        if len(tags) == markup.count("<") and _SPECIAL.isdisjoint(tags):
            if "&" in markup:
                pieces[::2] = map(unescape, pieces[::2])
            pieces[1::2] = ["" if tag in cls.inline else cls.separator for tag in tags]
            return "".join(pieces)
        parser = cls()
        parser.feed(markup)
        parser.close()
        return "".join(parser.pieces)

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
        if tag not in self.inline:
            self.pieces.append(self.separator)


class _LineCollector(_TextCollector):
    separator = "\n"
    inline = _INLINE | _ALSO_INLINE

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._separate(tag)

    def _separate(self, tag: str) -> None:
        # A script or a style sheet is one break as a whole.
        if not self._is_unseen:
            super()._separate(tag)


def strip_html(markup: str) -> str:
    return " ".join(_TextCollector.text_of(markup).split())


def without_tags(markup: str) -> str:
    """Strip the tags, and space the text as Lucene's HTMLStripCharFilter does."""
    return _LineCollector.text_of(markup.replace("&nbsp;", " "))
