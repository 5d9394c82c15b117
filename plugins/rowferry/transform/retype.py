"""`target.fields`: the types that the user chose, and values made to fit them without loss."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from rowferry.batch import Batch
from rowferry.errors import PermanentError
from rowferry.job.fields import FieldSpec
from rowferry.json_text import to_sorted_json
from rowferry.schema import ANY_NAME, TEXT_KINDS, Analysis, Field, Kind, Path, as_utc
from rowferry.transform.paths import existing, locate, matching, updated
from rowferry.transform.steps import Step, editing, value_edit
from rowferry.transform.vectors import as_vector

# A path, the name of its type, and what changes its value.
Conversion = tuple[Path, str, Callable[[Any], Any]]

_FIRST_EPOCH_MILLIS = 10**11
_KINDS = {"date": Kind.DATETIME, "path": Kind.KEYWORD}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def retype(schema: Field, types: Mapping[str, FieldSpec], has_vectors: bool) -> Step:
    """A target that has no vectors gets lists of numbers."""
    conversions: list[Conversion] = []
    for dotted, spec in types.items():
        path = locate(schema, dotted)
        if not (olds := matching(schema, path)):
            existing(schema, dotted)
        kind = _KINDS.get(spec.type_name) or Kind(spec.type_name)
        _refuse_unfit(dotted, path, kind, olds)
        if spec.dims:
            conversions.append((path, "vector", partial(_as_vector, spec.dims)))
            vector = Field(Kind.VECTOR, dims=spec.dims) if has_vectors else Field(Kind.DOUBLE, many=True)
            schema = schema.with_field(path, vector)
            continue
        if kind is Kind.DATETIME and olds and all(old.kind is Kind.DATE for old in olds):
            kind = Kind.DATE
        is_text = kind in TEXT_KINDS
        fits = olds and all(old.kind is kind or (is_text and old.kind in TEXT_KINDS) for old in olds)
        if (schema.open or not fits) and (convert := _as_text if is_text else _CONVERTERS.get(kind)):
            conversions.append((path, spec.type_name, partial(each, convert, leaves_out_blanks=not is_text)))
        analysis = Analysis(spec.language or "", spec.autocomplete, spec.search, spec.type_name == "path")
        new = Field(kind, many=kind is not Kind.JSON and not isinstance(spec.type, str), analysis=analysis)
        if any(analysis) and schema.open and len(path) > 1 and not schema.find(path):
            # The pattern is also for the names that a Python step makes.
            schema = schema.with_field(path, new)
        schema = updated(schema, path, partial(_replaced, new))
    return Step(schema, converting(conversions))


def _refuse_unfit(dotted: str, path: Path, kind: Kind, olds: Sequence[Field]) -> None:
    if any(old.embedding for old in olds):
        raise PermanentError(f"'{dotted}' is the vector that `embed` makes. Remove its type.")
    if kind is not Kind.JSON and any(old.kind is Kind.OBJECT for old in olds):
        raise PermanentError(f"'{dotted}' is an object. Give types to its fields, or give it 'json'.")
    if kind is Kind.VECTOR and (len(path) > 1 or ANY_NAME in path):
        raise PermanentError(
            f"'{dotted}' can't be a vector, which is one field at the top. Move it there with `rename`."
        )


def converting(conversions: Sequence[Conversion]) -> Callable[[Batch], None]:
    """Convert each path's values to the named type. A document with one that can't be is a reject."""
    edits = [value_edit(path, f"can't be of type {name}", change) for path, name, change in conversions]
    return editing(edits, say=str)


def _replaced(new: Field, old: Field | None) -> Field:
    many = new.many or (new.kind is not Kind.JSON and bool(old and old.many))
    return replace(new, many=many, is_key=bool(old and old.is_key))


def each(convert: Callable[[Any], Any], value: Any, *, leaves_out_blanks: bool = False) -> Any:
    """The value converted, or else each item of the list."""
    if isinstance(value, list):
        items = (each(convert, item, leaves_out_blanks=leaves_out_blanks) for item in value)
        return [item for item in items if item is not None]
    if value is None or (leaves_out_blanks and isinstance(value, str) and not value.strip()):
        return None
    try:
        return convert(value)
    except (ValueError, TypeError, KeyError, ArithmeticError, OSError):
        raise ValueError(f"its value is {repr(value)[:80]}") from None


def _as_text(value: Any) -> Any:
    return to_sorted_json(value).decode() if isinstance(value, dict) else value


def _as_vector(dims: int, value: Any) -> list[float] | None:
    if isinstance(value, str):
        if not value.strip():
            return None
        with suppress(ValueError):
            value = json.loads(value)
    try:
        return as_vector(value, dims)
    except ValueError as error:
        raise ValueError(f"it {error}") from None


def _as_long(value: Any) -> int:
    number = Decimal(value)
    if not -(2**63) <= number < 2**63 or number != int(number):
        raise ValueError
    return int(number)


def _as_double(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _as_boolean(value: Any) -> bool:
    return _BOOLEANS[value.lower()] if isinstance(value, str) else bool(Decimal(value))


def _as_time(value: Any) -> datetime:
    if isinstance(value, int | float | Decimal):
        return datetime.fromtimestamp(float(value) / (1000 if value >= _FIRST_EPOCH_MILLIS else 1), UTC)
    return as_utc(datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value))


def _as_point(value: Any) -> dict[str, float]:
    lat, lon = value.split(",") if isinstance(value, str) else (value["lat"], value["lon"])
    return {"lat": float(lat), "lon": float(lon)}


_CONVERTERS: dict[Kind, Callable[[Any], Any]] = {
    Kind.LONG: _as_long,
    Kind.DOUBLE: _as_double,
    Kind.BOOLEAN: _as_boolean,
    Kind.DATETIME: _as_time,
    Kind.POINT: _as_point,
}
