"""What Solr gives back of a document: its stored fields, in its types' own forms."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from rowferry.model.schema import Kind, Record
from rowferry.targets.search.diff import as_float32, as_list, is_number
from rowferry.targets.search.engine import Leaf
from rowferry.targets.search.fields.schema_fit import matches
from rowferry.targets.search.solr.declared import FILLED_BY_SOLR, Declaration, Declared
from rowferry.targets.search.solr.encoding import IS_CHILD
from rowferry.targets.search.solr.update_chain import UpdateChain

_PLAIN_CHILDREN = "_childDocuments_"
# Doc values hold a point to about a centimetre.
_DEGREES = 1e-6
# These types keep a value's parts in fields such as `place_0_d`.
_WITH_SUBFIELDS = ("Point", "LatLon", "BBox", "Currency", "CurrencyField")
_PARSED = (Kind.LONG, Kind.DOUBLE, Kind.BOOLEAN, Kind.DATETIME)


class SolrStoredFields:
    def __init__(self, declared: Declared, chain: UpdateChain | None) -> None:
        """`chain` is None if the account may not read it."""
        self._declared = declared
        self._chain = chain
        # Every document asks about the same names, and matching them with patterns is slow.
        self._find, self._is_copy = cache(declared.find), cache(self._is_copy_destination)
        self._renamed = cache(self._rename)
        self.fields: Sequence[str] = ["*"]
        # Also for a job without children, since someone may have attached one.
        has_paths = "_nest_path_" in declared.fields
        if "_root_" in declared.fields and (has_paths or IS_CHILD in declared.fields):
            parents = "" if has_paths else f' parentFilter="*:* -{IS_CHILD}:true"'
            self.fields = ["*", f"[child limit=-1{parents}]"]

    def leaves(self, document: Record, prefix: str = "", within: str = "") -> Iterator[Leaf]:
        key = self._declared.key
        for given, value in document.items():
            name = self._renamed(given)
            path, items = prefix + name.removeprefix(within), as_list(value)
            if name == _PLAIN_CHILDREN:
                # Plain children come back as one list, whatever their depth.
                for child in items:
                    yield from self.leaves(child, f"[{child.get(key)}].")
                    yield Leaf(f"[{child.get(key)}].{key}", key, str(child.get(key)))
            elif items and isinstance(items[0], dict):
                for at, child in enumerate(items):
                    yield from self.leaves(child, f"{path}[{at}].", f"{name}.")
                    # This shows a child that is missing or extra, even if none of its values is stored.
                    yield Leaf(f"{path}[{at}]", key, "a child document")
            # Solr's usual update chain removes empty texts.
            elif name != key and name not in FILLED_BY_SOLR and any(item != "" for item in items):
                yield Leaf(path, name, value)

    def returns(self, name: str) -> bool:
        found = self._find(name)
        # A get may leave out a copy's destination, even what was sent to it.
        return found is None or (found.is_stored and not self._is_copy(name))

    def adds(self, name: str, held: Any) -> bool:
        found = self._find(name)
        if found and found.default is not None:
            return found.default.startswith(("NOW", "NEW")) or self.agree(name, found.default, held)
        wholes = (self._find(name[:at]) for at, letter in enumerate(name) if letter == "_")
        return self._is_copy(name) or any(each and each.java_class in _WITH_SUBFIELDS for each in wholes)

    def may_change(self, name: str, sent: Any, held: Any) -> bool:
        if not (chain := self._chain):
            return sent is None or held is None
        if any(matches(pattern, name) for pattern in chain.changed):
            return True
        if not (found := self._find(name)):
            return chain.ignores_unknown
        # A time that Rowferry has converted ends in Z. Other texts may be in formats of the chain's own.
        is_text = any(type(item) is str and not item.endswith("Z") for item in as_list(sent))
        return chain.parses_texts and is_text and held is not None and found.kind in _PARSED

    def agree(self, name: str, sent: Any, held: Any) -> bool:
        found = self._find(name) or Declaration("", "")
        ours, theirs = ([item for item in as_list(value) if item != ""] for value in (sent, held))
        if self._is_copy(name):
            return all(any(_same(found, one, other) for other in theirs) for one in ours)
        if len(ours) == len(theirs) and all(_same(found, *pair) for pair in zip(ours, theirs, strict=True)):
            return True
        if found.is_stored:
            return False
        # Doc values come sorted, and without repeats.
        pairs = [[_same(found, one, other) for other in theirs] for one in ours]
        return all(map(any, pairs)) and all(map(any, zip(*pairs, strict=True)))

    def _is_copy_destination(self, name: str) -> bool:
        return any(matches(destination, name) for _, destination in self._declared.copies)

    def _rename(self, name: str) -> str:
        for pattern, replacement in self._chain.renames if self._chain else ():
            # Java has patterns that Python lacks.
            with suppress(re.error):
                name = re.sub(pattern, replacement, name, flags=re.ASCII)
        return name


def _same(field: Declaration, sent: Any, held: Any) -> bool:
    if type(sent) is type(held) and sent == held:
        return True
    try:
        if field.is_single_precision or field.kind is Kind.VECTOR:
            return as_float32(sent) == as_float32(held)
        match field.kind:
            case Kind.DATETIME:
                return abs(_time(sent) - _time(held)) < timedelta(milliseconds=1)
            case Kind.DOUBLE:
                return float(sent) == float(held)
            case Kind.LONG:
                return Decimal(sent) == Decimal(held)
            case Kind.BOOLEAN:
                return str(sent).lower() in (("true", "t", "1") if held else ("false", "f", "0"))
            case Kind.POINT:
                pairs = zip(str(sent).split(","), str(held).split(","), strict=True)
                return all(abs(float(one) - float(other)) < _DEGREES for one, other in pairs)
        if type(sent) is Decimal or (is_number(sent) and type(held) is float):
            # As a text, it has passed through Java's double.
            return float(sent) == float(held)
    except (ValueError, TypeError, ArithmeticError):
        return False
    if type(sent) is bool or field.java_class == "UUID":
        return str(sent).lower() == str(held).lower()
    return str(sent) == str(held)


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)
