"""Encoding documents for Elasticsearch: as they are, less their NULLs."""

from collections.abc import Callable
from typing import Any

from rowferry.model.schema import Field, Kind, Record
from rowferry.targets.search.encoding import Encoded, Encoder, encode_with_fingerprint

MAX_ID_BYTES = 512
_CONTAINERS = frozenset({dict, list, tuple})


def encoder(schema: Field, adapt: Callable[[Record], Record] | None = None) -> Encoder:
    is_flat = not schema.open and not any(f.many or f.kind is Kind.OBJECT for f in schema.fields.values())
    json_fields = _down_to_json(schema)

    def encode(id: str, document: Record) -> Encoded:
        if not is_valid_id(id):
            raise ValueError(
                f"Elasticsearch takes ids of 1 to {MAX_ID_BYTES} bytes; change `key` or target.id"
            )
        if is_flat:
            stored = {name: value for name, value in document.items() if value is not None}
        else:
            stored = without_nulls(document, json_fields)
        return encode_with_fingerprint(id, adapt(stored) if adapt else stored)

    return encode


def is_valid_id(id: str) -> bool:
    return 0 < len(id) <= MAX_ID_BYTES // 4 or 0 < len(id.encode()) <= MAX_ID_BYTES


def _down_to_json(field: Field) -> Field:
    """Cut off the branches without a JSON field, so that `without_nulls` need not follow them."""
    has_json = any(each.kind is Kind.JSON for _, each in field.walk())
    fields = {name: _down_to_json(each) for name, each in field.fields.items()} if has_json else {}
    return Field(field.kind, fields, field.many)


def without_nulls(value: Any, field: Field | None) -> Any:
    """Return the value without its NULLs. Nulls inside a JSON field stay."""
    is_json = False
    if field and (is_json := field.kind is Kind.JSON) and (not field.many or isinstance(value, dict)):
        return value
    if isinstance(value, dict):
        return {
            name: without_nulls(item, field and field.child(name)) if type(item) in _CONTAINERS else item
            for name, item in value.items()
            if item is not None
        }
    return [
        without_nulls(item, field) if type(item) in _CONTAINERS and not is_json else item
        for item in value
        if item is not None
    ]
