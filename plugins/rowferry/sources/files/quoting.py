"""Where the records of delimited text end: at a line end that is neither in quotes nor escaped."""

import re

from rowferry.sources.files.blocks import LINE_END, Framing, repeated


class QuotedFraming(Framing):
    """Stricter than Arrow's parser, which reads an unclosed quote as one long value."""

    def __init__(self, delimiter: str, quote: str, escape: str) -> None:
        self._marks = [mark.encode() for mark in (quote, escape) if mark]
        d, q, e = (re.escape(mark) for mark in (delimiter, quote, escape))
        escaped = f"|{e}." if e else ""
        plain = rf"(?:[^{d}{e}\r\n]++{escaped})*+"
        # A quote means something only at the start of a value, so 5" stays as it is.
        opened = f"{q}(?:[^{q}{e}]++|{q}{q}{escaped})*+"
        value = f"(?:{opened}{q}|(?!{q}){plain})" if q else plain
        self._record = f"{value}(?:{d}{value})*+".encode() + LINE_END
        last = f"(?:{opened}{q}?|(?!{q}){plain})" if q else plain
        unfinished = rf"(?:{value}{d})*+{last}[\r{e}]?\Z"
        self._unfinished = re.compile(unfinished.encode(), re.DOTALL)

    def whole(self, data: bytes, at: int, most: int) -> int:
        end = super().whole(data, at, most)
        if any(data.find(mark, at, end) >= 0 for mark in self._marks):
            return repeated(self._record, most)(data, at)
        return end

    def is_unfinished(self, data: bytes, at: int) -> bool:
        # A line must be there in full before it can be set aside.
        return bool(self._unfinished.match(data, at)) or super().whole(data, at, 1) == at
