"""Encodes and decodes JSON. A decimal is a number with all of its digits."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from math import inf
from typing import Any

import msgspec

_MAX_DIGITS = 100
# The exponents that a column can be declared to hold. Written out, JSON's 1e999999999 would take a gigabyte.
_SMALLEST_EXPONENT, _LARGEST_EXPONENT = -1000, 65
_EXPONENT = re.compile(rb"E[+-][0-9]+(?:[,\]}\n]|\Z)")
_TEXT_OR_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"|-?[0-9.]++(?:E([+-][0-9]+))?')
_PLAIN = frozenset({str, int, bool, type(None)})
_encoder = partial(msgspec.json.Encoder, decimal_format="number")

# These two may write a decimal with an exponent. Their bytes are stored or hashed, and must never change.
to_json = _encoder().encode
to_hashed_json = _encoder(order="sorted").encode


def without_exponents(text: bytes, largest: int = _LARGEST_EXPONENT) -> bytes:
    """Write out the decimals in compact JSON, as 0.0000001 for 1E-7. Floats, with their small e, stay."""
    if not _EXPONENT.search(text):
        return text

    def written_out(token: re.Match[bytes]) -> bytes:
        if token[1] and _SMALLEST_EXPONENT <= int(token[1]) <= largest:
            return f"{Decimal(token[0].decode()):f}".encode()
        return token[0]

    return _TEXT_OR_NUMBER.sub(written_out, text)


def _for_readers(encode: Callable[[Any], bytes]) -> Callable[[Any], bytes]:
    return lambda value: without_exponents(encode(value))


# For what a target's readers get.
to_plain_json = _for_readers(to_json)
to_json_lines = _for_readers(_encoder().encode_lines)
# For JSON inside a text, which is compared: equal values give equal bytes.
to_sorted_json = _for_readers(to_hashed_json)
# For people to read: a value that JSON has no form for is shown as its text.
to_lenient_json = _for_readers(_encoder(enc_hook=str).encode)

from_json = msgspec.json.Decoder(float_hook=Decimal).decode


def refuse_non_finite(value: Any, text: bytes) -> None:
    """Raise ValueError for a NaN or an infinity. `text` is the value's JSON, where a float's is null."""
    # `in` first tries to read its operand as a byte's number, which takes about as long as the search.
    if text.find(b"null") >= 0 or text.find(b"NaN") >= 0 or text.find(b"Infinity") >= 0:
        _check_numbers(value, "a number")


def to_finite_json(value: Any) -> bytes:
    refuse_non_finite(value, text := to_plain_json(value))
    return text


def _check_numbers(value: Any, name: str) -> None:
    if isinstance(value, float | Decimal) and (value != value or value in (inf, -inf)):
        raise ValueError(f"{name} is {value}, which JSON can't hold; make it NULL or text")
    if isinstance(value, dict | msgspec.Struct):
        for key, item in _items(value):
            if type(item) not in _PLAIN:
                _check_numbers(item, f"'{key}'")
    elif isinstance(value, list | tuple):
        for item in value:
            _check_numbers(item, name)


def _items(value: dict[str, Any] | msgspec.Struct) -> Iterable[tuple[str, Any]]:
    if isinstance(value, dict):
        return value.items()
    return zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)


def plain_number(value: Any) -> Any:
    """Return a number in its canonical form, for a key: 1.0 and 1e0 are 1, and 1.50 is 1.5."""
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) <= 2**53 else value
    if type(value) is not Decimal or abs(value.adjusted()) > _MAX_DIGITS:
        return value
    return int(value) if value == int(value) else Decimal(f"{value:f}".rstrip("0"))


# JSON's null, for a table target, which tells it from SQL's NULL. Everywhere else both are None.
JSON_NULL = msgspec.Raw(b"null")
