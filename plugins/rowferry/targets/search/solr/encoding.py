"""Documents as Solr stores them: flat, with dotted names, and child documents where asked for."""

from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from rowferry.errors import PermanentError
from rowferry.json_text import to_sorted_json
from rowferry.schema import ANY_NAME, Field, Kind, Record
from rowferry.targets.search.encoding import Encoded, Encoder, sealed
from rowferry.targets.search.solr.names import merge_guard

IS_CHILD = "rowferry_child"
DOUBLE_DIGITS = 15
_LONG_LIMIT = 2**63
_LISTS = (list, tuple, set)
_TEXTS = (Kind.TEXT, Kind.KEYWORD, Kind.SORTABLE, Kind.STORED)


def fits_a_double(field: Field) -> bool:
    return 0 < field.precision <= DOUBLE_DIGITS


def refuse_other_id(schema: Field, has_template: bool) -> None:
    if (field := schema.fields.get("id")) and (has_template or not field.is_key):
        raise PermanentError(
            "Solr's field 'id' holds the document id, and this job's 'id' is something else. "
            "Add the step `rename: {id: source_id}` under `transform`."
        )


class _Shape:
    """A field, prepared for flattening many documents."""

    __slots__ = ("any", "children", "field", "is_flattened", "is_json", "many", "untouched")

    def __init__(self, field: Field, many: bool) -> None:
        self.field = field
        self.many = not field.nested and (many or field.many)
        self.is_json = field.kind is Kind.JSON
        self.is_flattened = field.kind is Kind.OBJECT and not field.nested
        self.children = {
            name: _Shape(child, self.many or self.is_json) for name, child in field.fields.items()
        }
        self.any = self.children.get(ANY_NAME)
        # The type of the values that are sent as they are.
        self.untouched: type | None = str if field.kind in _TEXTS else None
        if field.kind is Kind.DECIMAL and fits_a_double(field):
            self.untouched = Decimal
        elif field.kind is Kind.BOOLEAN:
            self.untouched = bool
        elif field.kind is Kind.LONG:
            self.untouched = int


_UNTYPED = _Shape(Field(Kind.TEXT), many=True)


def encoder(schema: Field) -> Encoder:
    shape = _Shape(schema, many=False)
    has_id = "id" in schema.fields
    refuse_merged_names = merge_guard(schema)

    def encode(id: str, document: Record) -> Encoded:
        if not id:
            raise ValueError("Solr takes no empty id; set target.id to a template with some text")
        if not has_id and str(document.get("id", id)) != id:
            raise ValueError("the field 'id' is not the document id; give it another name")
        if refuse_merged_names:
            refuse_merged_names(document)
        flat: Record = {"id": id}
        _add_fields(flat, "", document, shape)
        return sealed(id, flat)

    return encode


def _add_fields(flat: Record, prefix: str, record: Record, shape: _Shape) -> None:
    """The common values are handled here, without a call for each; `_add_value` can handle any."""
    children = shape.children
    for key, value in record.items():
        if value is None or (name := prefix + key) == "id":
            continue
        child, given = children.get(key) or shape.any or _UNTYPED, type(value)
        if given is child.untouched and (given is not int or -_LONG_LIMIT <= value < _LONG_LIMIT):
            if not child.many:
                flat[name] = value
            elif name in flat:
                flat[name].append(value)
            else:
                flat[name] = [value]
        elif given is dict and child.is_flattened:
            _add_fields(flat, name + ".", value, child)
        elif given is list and child.is_flattened:
            inner = name + "."
            for item in value:
                if type(item) is dict:
                    _add_fields(flat, inner, item, child)
                elif item is not None:
                    _add_value(flat, name, item, child, is_item=True)
        else:
            _add_value(flat, name, value, child)


def _add_value(flat: Record, name: str, value: Any, shape: _Shape, is_item: bool = False) -> None:
    field = shape.field
    if isinstance(value, _LISTS) and (not shape.is_json or (field.many and not is_item)):
        for item in sorted(value) if isinstance(value, set) else value:
            if type(item) is str is shape.untouched:
                flat.setdefault(name, []).append(item)
            elif item is not None:
                _add_value(flat, name, item, shape, is_item=True)
    elif isinstance(value, dict) and field.nested:
        siblings = flat.setdefault(name, [])
        child: Record = {"id": f"{flat['id']}/{name}#{len(siblings)}", IS_CHILD: True}
        _add_fields(child, f"{name}.", value, shape)
        siblings.append(child)
    elif isinstance(value, dict) and not shape.is_json and field.kind is not Kind.POINT:
        # Never sent as an object, which Solr would take for an atomic update.
        _add_fields(flat, f"{name}.", value, shape)
    else:
        if shape.is_json and isinstance(value, dict):
            _add_fields(flat, f"{name}.", {key: value.get(key) for key in shape.children}, shape)
        stored = _scalar(name, value, field)
        if shape.many or is_item:
            flat.setdefault(name, []).append(stored)
        else:
            flat[name] = stored


def _scalar(name: str, value: Any, field: Field) -> Any:
    kind = field.kind
    if kind is Kind.JSON:
        return to_sorted_json(value).decode()
    if type(value) is int:
        if kind in _TEXTS:
            return str(value)
        if not -_LONG_LIMIT <= value < _LONG_LIMIT:
            raise ValueError(f"'{name}' is {value}, past Solr's long; set `fields: {{{name}: keyword}}`")
    elif isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    elif isinstance(value, date):
        return value.isoformat() if kind in _TEXTS else f"{value.isoformat()}T00:00:00Z"
    elif isinstance(value, Decimal) and kind is not Kind.DOUBLE:
        return format(value, "f")
    elif isinstance(value, dict):
        return f"{value.get('lat')},{value.get('lon')}"
    return value
