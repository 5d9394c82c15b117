"""The steps that make one list of several fields, and one value of a list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rowferry.errors import PermanentError
from rowferry.model.schema import NUMBER_KINDS, Field, Kind, Path, Record
from rowferry.transform import text
from rowferry.transform.paths import existing, holders, locate, names, unshare, updated
from rowferry.transform.steps import Step, editing, value_edit

# Paths that start alike share a branch, so that the values of one object stay together.
_Tree = dict[str, "_Tree"]


def collect(schema: Field, sources_by_name: Mapping[str, Sequence[str]]) -> Step:
    """Build the `collect` step. All lists are made at once, so one may take the name of an emptied field."""
    sources = {
        _list_path(schema, new): [existing(schema, old) for old in olds]
        for new, olds in sources_by_name.items()
    }
    leaving = [path for paths in sources.values() for path in paths]
    for into, paths in sources.items():
        if any(path[: len(into) - 1] != into[:-1] or len(path) < len(into) for path in paths):
            raise PermanentError(f"'{'.'.join(into)}' can collect only from within '{'.'.join(into[:-1])}'.")
        if schema.find(into) and into not in leaving:
            raise PermanentError(f"the name '{'.'.join(into)}' is taken. Collect that field too, or drop it.")
    if repeated := [path for path in leaving if leaving.count(path) > 1]:
        raise PermanentError(f"'{'.'.join(repeated[0])}' is named twice. A field can move only once.")
    types = {into: _common_type(schema, paths) for into, paths in sources.items()}
    trees = {into: _tree([path[len(into) - 1 :] for path in paths]) for into, paths in sources.items()}
    for path in leaving:
        schema = updated(schema, path, lambda _: None)
    for into, (field, _) in types.items():
        schema = updated(schema, into, lambda _, field=field: field)  # type: ignore[misc]
    changed = {path[:-1] for path in leaving if path[:-1]}

    def gather(record: Record) -> None:
        for path in changed:
            unshare([record], path, in_nested_lists=True)
        taken = [
            (holder, into, list(_take(holder, tree)))
            for into, tree in trees.items()
            for holder in holders([record], into[:-1])
        ]
        for holder, into, values in taken:
            holder[into[-1]] = [text.as_text(value, " ") for value in values] if types[into][1] else values

    return Step(schema, editing([(f"'{', '.join(sources_by_name)}' can't be collected", gather)]))


def _list_path(schema: Field, dotted: str) -> Path:
    """Return the path of a new list. No object is made on the way: the rest is one name, dots and all."""
    path = locate(schema, dotted)
    depth = next((at for at in range(1, len(path)) if not schema.find(path[:at])), len(path)) - 1
    return (*path[:depth], ".".join(path[depth:]))


def _common_type(schema: Field, paths: Sequence[Path]) -> tuple[Field, bool]:
    """Return the list's type, and whether its values must become text to share it."""
    fields = [schema.find(path) or Field(Kind.TEXT) for path in paths]
    kinds = {field.kind for field in fields}
    if Kind.OBJECT in kinds:
        raise PermanentError("it collects plain values, and one of its fields is an object. Name its fields.")
    if len(kinds) == 1:
        return replace(max(fields, key=lambda field: field.precision), many=True, is_key=False), False
    if kinds.issubset(NUMBER_KINDS):
        return Field(Kind.DOUBLE if Kind.DOUBLE in kinds else Kind.DECIMAL, many=True), False
    return Field(Kind.TEXT, many=True), True


def _tree(paths: Sequence[Path]) -> _Tree:
    tree: _Tree = {}
    for path in paths:
        branch = tree
        for name in path:
            branch = branch.setdefault(name, {})
    return tree


def _take(record: Record, tree: _Tree) -> Iterator[Any]:
    for step, branch in tree.items():
        for name in names(record, step):
            for item in _items(record.get(name) if branch else record.pop(name, None)):
                if not branch:
                    yield item
                elif isinstance(item, dict):
                    yield from _take(item, branch)


def _items(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _items(item)
    elif value is not None:
        yield value


def first(schema: Field, fields: Sequence[str]) -> Step:
    paths = [existing(schema, name) for name in fields]
    for path in paths:
        schema = updated(schema, path, lambda old: old and replace(old, many=False))
    edits = [
        value_edit(path, "has no first value", lambda value: next(_items(value), None)) for path in paths
    ]
    return Step(schema, editing(edits))
