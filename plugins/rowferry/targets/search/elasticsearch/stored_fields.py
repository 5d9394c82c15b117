"""What Elasticsearch gives back of a document: its `_source`, less what the mapping excludes."""

from collections.abc import Iterator, Sequence
from math import dist, hypot
from typing import Any

from rowferry.model.schema import ANY_NAME, Field, Kind, Record
from rowferry.targets.search.diff import as_list, is_number
from rowferry.targets.search.elasticsearch.mapping import Json
from rowferry.targets.search.engine import Leaf
from rowferry.targets.search.fields.schema_fit import matches

# Several roundings of a 32-bit float, and a few rebuilds that each copy the vector.
_VECTOR_ERROR = 2e-6


class ElasticsearchStoredFields:
    def __init__(self, mappings: Json, schema: Field, changed: Sequence[str] | None = ()) -> None:
        """`changed` has patterns of the fields that the index changes by itself; None if that is unknown."""
        self._source = mappings.get("_source", {})
        self._changed = [ANY_NAME] if self._source.get("mode") == "synthetic" else changed
        # An engine may keep vectors apart from `_source`, as floats of 32 bits.
        self._vectors = {".".join(path) for path, field in schema.walk() if field.kind is Kind.VECTOR}
        self._vectors |= set(_vectors_in(mappings))
        # Whatever filters or changes `_source` also rounds its numbers to doubles.
        self._is_verbatim = not (self._source or self._vectors or changed or changed is None)
        self.fields: Sequence[str] = () if self._is_verbatim else ("*",)

    def leaves(self, document: Record, prefix: str = "", within: str = "") -> Iterator[Leaf]:
        for key, value in document.items():
            path, name = prefix + key, within + key
            if isinstance(value, dict):
                yield from self.leaves(value, f"{path}.", f"{name}.")
            elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
                for at, item in enumerate(value):
                    yield from self.leaves(item, f"{path}[{at}].", f"{name}.")
                    if not item and self._is_verbatim:
                        yield Leaf(f"{path}[{at}]", name, item)
            elif value is not None:
                yield Leaf(path, name, value)

    def returns(self, name: str) -> bool:
        source = self._source
        if source.get("enabled") is False or name in self._vectors:
            return False
        return _is_in(name, source.get("includes") or ["*"]) and not _is_in(name, source.get("excludes", ()))

    def may_change(self, name: str, sent: Any, held: Any) -> bool:
        if self._changed is None:
            return sent is None or held is None
        return _is_in(name, self._changed)

    def adds(self, name: str, held: Any) -> bool:
        return False

    def agree(self, name: str, sent: Any, held: Any) -> bool:
        if name in self._vectors and all(map(is_number, as_list(sent) + as_list(held))):
            return _same_vector(as_list(sent), as_list(held))
        return _same(as_list(sent), as_list(held))


def _is_in(name: str, patterns: Sequence[str]) -> bool:
    return any(matches(pattern, name) or matches(f"{pattern}.*", name) for pattern in patterns)


def _vectors_in(mapping: Json, prefix: str = "") -> Iterator[str]:
    for name, field in mapping.get("properties", {}).items():
        if field.get("type") in ("dense_vector", "knn_vector"):
            yield prefix + name
        yield from _vectors_in(field, f"{prefix}{name}.")


def _same_vector(sent: list[Any], held: list[Any]) -> bool:
    """Compare vectors within rounding. From 9.2 on, a cosine vector is stored as direction and length."""
    return len(sent) == len(held) and dist(sent, held) <= _VECTOR_ERROR * hypot(*sent)


def _same(sent: Any, held: Any) -> bool:
    if isinstance(sent, list) and isinstance(held, list):
        return len(sent) == len(held) and all(map(_same, sent, held))
    if isinstance(sent, dict) and isinstance(held, dict):
        return sent.keys() == held.keys() and all(_same(sent[key], held[key]) for key in sent)
    if is_number(sent) and is_number(held):
        return bool(float(sent) == held if type(held) is float else sent == held)
    return type(sent) is type(held) and sent == held
