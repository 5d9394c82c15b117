"""Converts schemas and records into Arrow's schemas and tables."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

import pyarrow as pa

from rowferry.errors import PermanentError
from rowferry.formats.values import field_of, to_text
from rowferry.model.columns import Columns
from rowferry.model.schema import ANY_NAME, TEXT_KINDS, Field, Kind, Record
from rowferry.util.json_text import to_plain_json

# The metadata of a text column whose values are JSON.
JSON_METADATA = {b"rowferry": b"json"}

_UNSIZED_DECIMAL = pa.decimal128(38, 18)
_ARROW_ERRORS = (pa.ArrowException, ValueError, TypeError, ArithmeticError)
_SCALARS: dict[Kind, tuple[pa.DataType, set[type]]] = {
    **dict.fromkeys(TEXT_KINDS, (pa.string(), {str})),
    Kind.LONG: (pa.int64(), {int}),
    Kind.UNSIGNED: (pa.uint64(), {int}),
    Kind.DECIMAL: (_UNSIZED_DECIMAL, {Decimal, int}),
    Kind.DOUBLE: (pa.float64(), {float, int}),
    Kind.BOOLEAN: (pa.bool_(), {bool}),
    Kind.DATETIME: (pa.timestamp("us", "UTC"), {datetime}),
    Kind.DATE: (pa.date32(), {date}),
    Kind.BINARY: (pa.binary(), {bytes}),
    Kind.POINT: (pa.struct({"lat": pa.float64(), "lon": pa.float64()}), {dict}),
}
_Fit = Callable[[Any], Any]
_AS_NUMBER: dict[Kind, _Fit] = {Kind.LONG: int, Kind.UNSIGNED: int, Kind.DOUBLE: float, Kind.DECIMAL: Decimal}


class InvalidValueError(PermanentError):
    """A value that its column can't hold without loss."""


def arrow_schema(schema: Field) -> pa.Schema:
    return pa.schema([_arrow_field(name, field) for name, field in schema.fields.items()])


def to_table(records: Sequence[Record], schema: Field) -> pa.Table:
    """Convert records into a table of `arrow_schema(schema)`.

    If the schema is open, the table has the fields that these records hold, typed by their values where the
    schema's type is missing or wrong, so two tables may differ. A field that holds only NULL has Arrow's null
    type.
    """
    if schema.open:
        names = dict.fromkeys(chain.from_iterable(records))
        return pa.table({name: _free_column(name, schema.child(name), records) for name in names})
    fixed = arrow_schema(schema)
    plain = [column for column in fixed if not _holds_json(schema.fields[column.name])]
    try:
        # In one call, which is much the fastest.
        converted = pa.array(records, pa.struct(plain)).flatten()
    except _ARROW_ERRORS:
        return to_checked_table(records, schema)
    columns = {column.name: array for column, array in zip(plain, converted, strict=True)}
    for name in schema.fields.keys() - columns.keys():
        columns[name] = _column(name, schema.fields[name], [record.get(name) for record in records])
    return pa.table([columns[name] for name in fixed.names], schema=fixed)


def to_checked_table(records: Sequence[Record], schema: Field) -> pa.Table:
    """Convert records into a table of `arrow_schema(schema)`, checking each value. Omit other fields."""
    columns = [
        _column(name, field, [record.get(name) for record in records])
        for name, field in schema.fields.items()
    ]
    return pa.table(columns, schema=arrow_schema(schema))


def columns_to_table(columns: Columns) -> pa.Table | None:
    """Convert columns into the table that `to_table` would make. Return None if a value needs its checks."""
    schema, fixed = columns.schema, arrow_schema(columns.schema)
    try:
        if columns.rows and not _holds_json(schema):
            return pa.table(pa.array(columns.rows, pa.struct(fixed)).flatten(), schema=fixed)
        arrays = []
        for values, column in zip(columns.by_field or zip(*columns.rows, strict=True), fixed, strict=True):
            if _holds_json(field := schema.fields[column.name]):
                arrays.append(_column(column.name, field, list(values)))
            else:
                arrays.append(
                    values if isinstance(values, pa.ChunkedArray) else pa.array(values, column.type)
                )
        return pa.table(arrays, schema=fixed)
    except (InvalidValueError, *_ARROW_ERRORS):
        return None


def _is_json(field: Field) -> bool:
    """Return whether the field is stored as JSON, as is an object whose names come from the data."""
    return field.kind is Kind.JSON or (
        field.kind is Kind.OBJECT and (ANY_NAME in field.fields or not field.fields)
    )


def _holds_json(field: Field) -> bool:
    return _is_json(field) or any(map(_holds_json, field.fields.values()))


def _arrow_field(name: str, field: Field) -> pa.Field:
    if _is_json(field):
        return pa.field(name, pa.string(), metadata=JSON_METADATA)
    if field.kind is Kind.OBJECT:
        one = pa.struct(arrow_schema(field))
    elif field.kind is Kind.DECIMAL and field.precision:
        digits = max(field.precision, field.scale)
        decimal = pa.decimal128 if digits <= 38 else pa.decimal256
        one = decimal(digits, field.scale) if digits <= 76 else _UNSIZED_DECIMAL
    else:
        one = _SCALARS[field.kind][0]
    return pa.field(name, pa.list_(one) if field.many else one)


def _are_plain(field: Field, values: list[Any]) -> bool:
    if field.many or field.kind not in _SCALARS:
        return False
    return set(map(type, values)) - {NoneType} <= _SCALARS[field.kind][1]


def _column(name: str, field: Field, values: list[Any]) -> pa.Array:
    type = _arrow_field(name, field).type
    try:
        return pa.array(values if _are_plain(field, values) else _fitted_list(_fitter(field), values), type)
    except _ARROW_ERRORS as error:
        raise InvalidValueError(
            f"'{name}' has a value that is no {type} ({str(error)[:120]}). "
            "Give it another type in target.fields."
        ) from None


def _free_column(name: str, listed: Field | None, records: Sequence[Record]) -> pa.Array:
    values = [record.get(name) for record in records]
    if listed and (listed.many or listed.kind not in _SCALARS or _are_plain(listed, values)):
        with suppress(InvalidValueError):
            return _column(name, listed, values)
    if all(value is None for value in values):
        return pa.nulls(len(values))
    return _column(name, field_of(values), values)


def _fitter(field: Field) -> _Fit:
    """Return the function that converts a value other than NULL for Arrow, or raises.

    Arrow would cut 1.5 to 1, and drop a struct's unknown names.
    """
    if _is_json(field):
        return lambda value: to_plain_json(value).decode()
    if field.many:
        return partial(_fitted_list, _fitter(replace(field, many=False)))
    if field.kind in TEXT_KINDS:
        return to_text
    if field.kind is Kind.OBJECT:
        return partial(_fitted_object, {name: _fitter(child) for name, child in field.fields.items()})
    return partial(_fitted_scalar, _SCALARS[field.kind][1], _AS_NUMBER.get(field.kind))


def _fitted_list(fit: _Fit, value: Any) -> list[Any]:
    return [None if item is None else fit(item) for item in (value if isinstance(value, list) else [value])]


def _fitted_object(fitters: dict[str, _Fit], value: Any) -> Record:
    if not (isinstance(value, dict) and value.keys() <= fitters.keys()):
        raise ValueError(repr(value))
    return {name: None if item is None else fitters[name](item) for name, item in value.items()}


def _fitted_scalar(ready: set[type], as_number: _Fit | None, value: Any) -> Any:
    if type(value) in ready:
        return value
    if as_number and isinstance(value, float | Decimal):
        exact = Decimal(str(value))
        if Decimal(str(number := as_number(exact))) == exact:
            return number
    raise ValueError(repr(value))
