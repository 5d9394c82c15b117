"""The `rename`, `drop` and `concat` steps, and the helpers that all steps are built with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from rowferry.errors import PermanentError
from rowferry.job.steps import ConcatSpec
from rowferry.model.batch import Batch
from rowferry.model.schema import ANY_NAME, Field, Kind, Path, Record
from rowferry.transform import text
from rowferry.transform.paths import change_values, existing, holders, locate, names, unshare, updated
from rowferry.transform.step_errors import described

_ABSENT = object()


class Step(NamedTuple):
    schema: Field
    apply: Callable[[Batch], None]


# How a reject's reason begins, and what changes one document.
Edit = tuple[str, Callable[[Record], None]]


def editing(edits: Sequence[Edit], say: Callable[[Exception], str] = described) -> Callable[[Batch], None]:
    """Return a step that makes each edit to each document. A document for which one raises is a reject."""

    def apply(batch: Batch) -> None:
        failed: dict[int, str] = {}
        for complaint, edit in edits:
            for at, document in enumerate(batch.documents):
                try:
                    edit(document)
                except MemoryError:
                    raise
                except Exception as error:
                    failed[at] = f"{complaint}: {say(error)}"
        batch.reject(failed)

    return apply


def value_edit(path: Path, complaint: str, change: Callable[[Any], Any]) -> Edit:
    """Make the edit that changes each value at the path."""
    return f"'{'.'.join(path)}' {complaint}", lambda document: change_values([document], path, change)


class _Move(NamedTuple):
    """A move from `old` to `new`, within each object at `within`."""

    within: Path
    old: Path
    new: Path


def rename(schema: Field, pairs: Mapping[str, str]) -> Step:
    """Build the `rename` step. All fields move at once, so that two can swap names."""
    moves = [_move(schema, old, new) for old, new in pairs.items()]
    leaving = {move.within + move.old for move in moves}
    arriving = [move.within + move.new for move in moves]
    for path in arriving:
        holder = schema.find(path[:-1])
        if (holder and path[-1] in holder.fields and path not in leaving) or arriving.count(path) > 1:
            raise PermanentError(f"the name '{'.'.join(path)}' is taken. Drop that field first.")
    changed = {move.within + path[:-1] for move in moves for path in (move.old, move.new)}
    if (depth := max((len(move.new) for move in moves), default=0)) > 1:
        # A value may be put into one that has just moved.
        changed |= {path + (ANY_NAME,) * (depth - 2) for path in leaving}

    def apply(batch: Batch) -> None:
        for path in changed:
            unshare(batch.documents, path)
        taken = [
            (holder, move.new, _take(holder, move.old))
            for move in moves
            for holder in holders(batch.documents, move.within)
        ]
        for holder, path, value in taken:
            if value is not _ABSENT:
                _put(holder, path, value)

    return Step(_renamed(schema, moves), apply)


def _move(schema: Field, old_name: str, new_name: str) -> _Move:
    old, new = existing(schema, old_name), locate(schema, new_name)
    within = tuple(
        name for name, _ in takewhile(lambda pair: pair[0] == pair[1], zip(old[:-1], new[:-1], strict=False))
    )
    for path in (old, new):
        passed = [schema.find(path[:depth]) for depth in range(len(within) + 1, len(path))]
        blocked = any(
            field and (field.many or field.kind not in (Kind.OBJECT, Kind.JSON)) for field in passed
        )
        if blocked or ANY_NAME in path[len(within) :]:
            raise PermanentError(
                f"'{old_name}' can't move to '{new_name}': a list or a plain value lies between them. "
                f"Write the whole new path, such as '{'.'.join((*old[:-1], new[-1]))}'."
            )
    return _Move(within, old[len(within) :], new[len(within) :])


def _renamed(schema: Field, moves: Sequence[_Move]) -> Field:
    """Return the schema after the moves. A renamed field keeps its position, which `concat` follows."""
    in_place: dict[Path, dict[str, str]] = {}
    result = schema
    for within, old, new in moves:
        holder = schema.find(within)
        if len(old) == len(new) == 1 and holder and old[0] in holder.fields:
            in_place.setdefault(within, {})[old[0]] = new[0]
        else:
            result = updated(result, within + old, lambda _: None)

    def relabel(new_names: dict[str, str], holder: Field | None) -> Field | None:
        return holder and replace(holder, fields={new_names.get(n, n): f for n, f in holder.fields.items()})

    for within in sorted(in_place, key=len, reverse=True):
        change = partial(relabel, in_place[within])
        result = updated(result, within, change) if within else change(result) or result
    for within, old, new in moves:
        if old[0] not in in_place.get(within, ()) or len(old) > 1:
            moved = schema.find(within + old)
            result = updated(result, within + new, lambda _, moved=moved: moved)  # type: ignore[misc]
    return result


def _take(record: Any, path: Path) -> Any:
    for name in path[:-1]:
        if not isinstance(record := record.get(name), dict):
            return _ABSENT
    return record.pop(path[-1], _ABSENT)


def _put(record: Record, path: Path, value: Any) -> None:
    for name in path[:-1]:
        if not isinstance(record.get(name), dict):
            record[name] = {}
        record = record[name]
    record[path[-1]] = value


def drop(schema: Field, fields: Sequence[str]) -> Step:
    paths = [existing(schema, name) for name in fields]
    for path in paths:
        schema = updated(schema, path, lambda _: None)

    def apply(batch: Batch) -> None:
        for path in paths:
            unshare(batch.documents, path[:-1])
            for holder in holders(batch.documents, path[:-1]):
                for name in names(holder, path[-1]):
                    holder.pop(name, None)

    return Step(schema, apply)


def concat(schema: Field, spec: ConcatSpec) -> Step:
    into, separator = locate(schema, spec.into), spec.separator
    if any((above := schema.find(into[:depth])) and above.many for depth in range(1, len(into))):
        raise PermanentError(f"'{spec.into}' lies inside a list. Join into a field outside it.")
    paths = [existing(schema, name) for name in spec.fields] if spec.fields else [(n,) for n in schema.fields]
    top_names = [path[0] for path in paths]
    is_flat = all(len(path) == 1 for path in paths)

    def parts(record: Record) -> Iterable[Any]:
        if not is_flat:
            return [[h.get(n) for h in holders([record], p[:-1]) for n in names(h, p[-1])] for p in paths]
        if schema.open and not spec.fields:
            return [record.get(name) for name in top_names + sorted(record.keys() - schema.fields.keys())]
        return map(record.get, top_names)

    def join(record: Record) -> None:
        texts = [part if type(part) is str else text.as_text(part, separator) for part in parts(record)]
        if len(into) > 1:
            unshare([record], into[:-1])
        _put(record, into, separator.join(texts))

    apply = editing([(f"'{spec.into}' can't be joined", join)])
    return Step(updated(schema, into, lambda _: Field(Kind.TEXT)), apply)
