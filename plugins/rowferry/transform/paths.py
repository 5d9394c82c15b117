"""Dotted paths into schemas and records. A path passes through lists, and `*` through every name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rowferry.errors import PermanentError, suggest
from rowferry.model.schema import ANY_NAME, Field, Kind, Path, Record


def locate(schema: Field, dotted: str) -> Path:
    """Split a path at its dots, except within a field name that has dots of its own."""
    words, path = dotted.split("."), []
    field: Field | None = schema
    while words:
        known = field.fields if field else {}
        count = next((n for n in range(len(words), 1, -1) if ".".join(words[:n]) in known), 1)
        path.append(".".join(words[:count]))
        words = words[count:]
        field = field and field.child(path[-1])
    return tuple(path)


def existing(schema: Field, dotted: str) -> Path:
    path = locate(schema, dotted)
    is_in_json = any(
        (above := schema.find(path[:depth])) and above.kind is Kind.JSON for depth in range(1, len(path))
    )
    if not (schema.find(path) or schema.open or is_in_json):
        known = [".".join(known) for known, _ in schema.walk()]
        raise PermanentError(f"there is no field '{dotted}'. {suggest(dotted, known)}")
    return path


def matching(schema: Field, path: Path) -> list[Field]:
    """Return the fields at the path. A `*` stands for every field of an object."""
    found = [schema]
    for name in path:
        below = (each.fields.values() if name == ANY_NAME else [each.child(name)] for each in found)
        found = [child for children in below for child in children if child]
    return found


def updated(schema: Field, path: Path, change: Callable[[Field | None], Field | None]) -> Field:
    """Return a copy of the schema in which `change` has replaced, added or removed each field at the path."""
    for name in list(schema.fields) if path[0] == ANY_NAME else path[:1]:
        old = schema.child(name)
        new = updated(old or Field(Kind.OBJECT), path[1:], change) if path[1:] else change(old)
        fields = {**schema.fields, name: new}
        schema = replace(schema, fields={key: field for key, field in fields.items() if field})
    return schema


def holders(records: list[Record], path: Path) -> list[Record]:
    """Return the objects at the path, in all the records."""
    for name in path:
        values: list[Any] = [record.get(key) for record in records for key in names(record, name)]
        items = [item for value in values for item in (value if isinstance(value, list) else (value,))]
        records = [item for item in items if isinstance(item, dict)]
    return records


def names(record: Record, name: str) -> tuple[str, ...]:
    return tuple(record) if name == ANY_NAME else (name,)


def unshare(records: list[Record], path: Path, *, in_nested_lists: bool = False) -> None:
    """Give each record its own copy of the objects along the path, so that they can be changed.

    Below their top level, the records of a page may hold the very same lists and objects.
    """
    for name in path:
        below: list[Record] = []
        for record in records:
            for key in names(record, name):
                if isinstance(value := record.get(key), dict | list):
                    record[key] = _own(value, below, in_nested_lists)
        records = below


def _own(value: Record | list[Any], copies: list[Record], in_nested_lists: bool) -> Any:
    """Copy an object, or a list and its objects. Add the copied objects to `copies`."""
    if isinstance(value, dict):
        copies.append(value.copy())
        return copies[-1]
    kinds = (dict, list) if in_nested_lists else dict
    return [_own(item, copies, in_nested_lists) if isinstance(item, kinds) else item for item in value]


def change_values(records: list[Record], path: Path, change: Callable[[Any], Any]) -> None:
    if len(path) > 1:
        unshare(records, path[:-1])
        records = holders(records, path[:-1])
    for holder in records:
        for name in names(holder, path[-1]):
            if (value := holder.get(name)) is not None:
                holder[name] = change(value)
