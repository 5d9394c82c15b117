"""An index's settings and mappings: from the schema, or from the user's own file."""

import json
from typing import Any

from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.model.schema import ANY_NAME, DEPENDENCY_TAGS, Field, Kind, Path
from rowferry.targets.search.elasticsearch.analyzers import with_options
from rowferry.targets.search.elasticsearch.names import mappable
from rowferry.targets.search.encoding import EMBEDDED, FINGERPRINT, OWNER

Json = dict[str, Any]

_TYPES: dict[Kind, Json] = {
    Kind.TEXT: {"type": "text"},
    Kind.KEYWORD: {"type": "keyword"},
    Kind.SORTABLE: {"type": "text", "fields": {"keyword": {"type": "keyword", "ignore_above": 1024}}},
    Kind.STORED: {"type": "keyword", "index": False, "doc_values": False},
    Kind.LONG: {"type": "long"},
    Kind.UNSIGNED: {"type": "unsigned_long"},
    # The document keeps every digit; sorting and ranges use a double.
    Kind.DECIMAL: {"type": "double"},
    Kind.DOUBLE: {"type": "double"},
    Kind.BOOLEAN: {"type": "boolean"},
    Kind.DATETIME: {"type": "date"},
    Kind.DATE: {"type": "date"},
    Kind.BINARY: {"type": "binary"},
    Kind.POINT: {"type": "geo_point"},
}
OWN_FIELDS: dict[str, Json] = {
    FINGERPRINT: {"type": "long", "index": False},
    OWNER: {"type": "keyword"},
    DEPENDENCY_TAGS: {"type": "keyword", "doc_values": False},
    EMBEDDED: _TYPES[Kind.STORED],
}
MAX_FIELDS = 10_000


def from_schema(schema: Field) -> Json:
    schema = mappable(schema)
    text = of_field(Field(Kind.TEXT, analysis=schema.analysis))
    untyped = [
        {f"rowferry_{seen}": {"match_mapping_type": seen, "mapping": text}}
        for seen in ("string", "long", "double", "boolean")
    ]
    return {
        "settings": limits(schema),
        "mappings": {
            "date_detection": False,
            "dynamic_templates": templates(schema) + untyped,
            "properties": properties(schema),
        },
    }


def from_file(include: Include, name: str) -> Json:
    """Read the user's file: a whole request to create an index, or its mappings alone."""
    path = include.folder / name
    try:
        given = json.loads(include.text(name))
    except (json.JSONDecodeError, RecursionError) as error:
        raise PermanentError(f"{path} is not valid JSON: {error}. Correct it.") from None
    if isinstance(given, dict) and not given.keys() & {"settings", "mappings", "aliases"}:
        given = {"mappings": given}
    if not isinstance(given, dict) or not all(isinstance(part, dict) for part in given.values()):
        raise PermanentError(f"{path} is no mapping. Write an object with 'mappings' and 'settings'.")
    if given.pop("aliases", None):
        raise PermanentError(f"{path} sets aliases, which would show a partial index. Remove 'aliases'.")
    return {**given, "settings": _flat(given.get("settings", {})), "mappings": given.get("mappings", {})}


def with_fingerprint(layout: Json) -> Json:
    mappings = layout["mappings"]
    fields = mappings.get("properties", {}) | {name: OWN_FIELDS[name] for name in (FINGERPRINT, EMBEDDED)}
    return layout | {"mappings": mappings | {"properties": fields}}


def properties(field: Field) -> Json:
    return {name: of_field(child) for name, child in field.fields.items() if name != ANY_NAME}


def of_field(field: Field) -> Json:
    if field.kind is Kind.OBJECT:
        return {"type": "nested" if field.nested else "object", "properties": properties(field)}
    if field.kind is Kind.JSON:
        mapped = {"dynamic": False, "properties": properties(field)}
        return {"type": "object"} | (mapped if field.fields else {"enabled": False})
    if field.kind is Kind.VECTOR:
        return {"type": "dense_vector", "dims": field.dims, "index": True, "similarity": "cosine"}
    return with_options(_TYPES[field.kind], field)


def for_opensearch(layout: Json) -> Json:
    """Translate vector fields to OpenSearch's type, with Lucene's engine, which needs no native library."""

    def translated(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(translated, part))
        if not isinstance(part, dict):
            return part
        if part.get("type") == "dense_vector":
            method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
            return {"type": "knn_vector", "dimension": part.get("dims"), "method": method}
        return {name: translated(child) for name, child in part.items()}

    settings = layout["settings"] | {"index.knn": True}
    return layout | {"settings": settings, "mappings": translated(layout["mappings"])}


def limits(schema: Field) -> Json:
    """Return the field limit. Each name from a `by` repeats its child's fields, and sortables count twice."""
    return {"index.mapping.total_fields.limit": max(MAX_FIELDS, 3 * sum(1 for _ in schema.walk()))}


def templates(schema: Field) -> list[Json]:
    # In a template `*` also spans dots, so longer paths come first, and then the more exact ones.
    by_data = [item for item in schema.walk() if ANY_NAME in item[0]]
    by_data.sort(key=lambda item: (-len(item[0]), item[0].count(ANY_NAME)))
    return [template for path, field in by_data for template in _templates(path, field)]


def _templates(path: Path, field: Field) -> list[Json]:
    if field.kind is Kind.OBJECT and not field.nested:
        return []
    pattern = ".".join(path)
    own = {f"rowferry_{pattern}": {"path_match": pattern, "mapping": of_field(field)}}
    if path[-1] != ANY_NAME or field.kind in (Kind.OBJECT, Kind.JSON, Kind.POINT):
        return [own]
    # A new name with a dot makes an object on the way to its value, and the pattern matches that too.
    on_the_way = {"path_match": pattern, "match_mapping_type": "object", "mapping": {"type": "object"}}
    return [{f"rowferry_{pattern} object": on_the_way}, own]


def _flat(settings: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for name, value in settings.items():
        full = prefix + name if prefix or name.split(".")[0] == "index" else f"index.{name}"
        flat |= _flat(value, f"{full}.") if isinstance(value, dict) else {full: value}
    return flat
