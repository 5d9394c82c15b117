"""A reader's search, in Elasticsearch's query language."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from rowferry.targets.base import Near, Wanted
from rowferry.targets.search.analysis.options import PREFIX
from rowferry.targets.search.elasticsearch.client import Client
from rowferry.targets.search.elasticsearch.mapping import Json
from rowferry.targets.search.engine import Places

_TEXTS = {"text", "match_only_text", "search_as_you_type"}
_MIN_CANDIDATES = 100


def request_for(client: Client, index: str, wanted: Wanted, limit: int, only: Json) -> Json:
    if not isinstance(wanted, Near):
        clauses = _clauses(client, index, wanted) or [{"match_none": {}}]
        return {"query": {"bool": {"should": clauses, "minimum_should_match": 1, "filter": only}}}
    if client.is_opensearch:
        return {"query": {"knn": {wanted.field: {"vector": wanted.vector, "k": limit, "filter": only}}}}
    near = {"field": wanted.field, "query_vector": wanted.vector, "k": limit, "filter": only}
    return {"knn": near | {"num_candidates": max(limit, _MIN_CANDIDATES)}}


def lucene_query(text: str, nested: Collection[str]) -> Json:
    query = {"query_string": {"query": text}}
    return {"bool": {"should": [_within(path, query) for path in nested]}} if nested else query


def places_of(client: Client, index: str, fields: Sequence[str]) -> Places:
    types = _field_types(client, index)
    return {name: _nested_path(types, name) for name in fields if name in types}


def _clauses(client: Client, index: str, words: str) -> list[Json]:
    """Return a query for the document's text fields, and one for each kind of nested child."""
    types = _field_types(client, index)
    fields = defaultdict(list)
    for name in sorted(types):
        is_text = any(types[name][each]["searchable"] for each in _TEXTS & types[name].keys())
        holder, _, last = name.rpartition(".")
        is_prefix = last == PREFIX and types.get(holder, {}).keys() & {"text", "keyword"}
        if is_text and not is_prefix:
            fields[_nested_path(types, name)].append(name)
    return [
        _within(path, {"multi_match": {"query": words, "fields": names, "tie_breaker": 0.5}})
        for path, names in fields.items()
    ]


def _field_types(client: Client, index: str) -> Json:
    """Return the field capabilities, which any reader may ask for."""
    return dict(client.call("GET", f"/{index}/_field_caps?fields=*")["fields"])


def _nested_path(types: Json, name: str) -> str:
    """Return the path of the innermost nested child that has the field, or '' for the document."""
    while name and "nested" not in types.get(name, ()):
        name = name.rpartition(".")[0]
    return name


def _within(path: str, query: Json) -> Json:
    return {"nested": {"path": path, "query": query, "score_mode": "max"}} if path else query
