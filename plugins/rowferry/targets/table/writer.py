"""One split's writing: a transaction for each batch, which is halved until the refused rows stand alone."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection

from rowferry.batch import Batch
from rowferry.errors import RefusedError
from rowferry.schema import Record
from rowferry.tally import Rejection, Tally
from rowferry.targets.table.deleter import Deleter
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.server import Destination, Row, Server


class _Group(NamedTuple):
    """Documents that have the same fields, and their positions in the batch."""

    fields: tuple[str, ...]
    positions: Sequence[int]


class TableWriter:
    # Two transactions on neighbouring keys would wait for each other's locks.
    concurrency = 1
    resumes = True

    def __init__(self, server: Server, layout: Layout, to: Destination, deleter: Deleter | None) -> None:
        self._server = server
        self._layout = layout
        self._to = to
        self._deleter = deleter
        self._columns = cache(layout.columns)
        self._fields = tuple(layout.fields)

    def write(self, batch: Batch) -> Tally:
        tally = Tally()
        tally.reject(batch.rejects)
        # First, since a key may have changed only in case, or have left a unique value to another row.
        if self._deleter and batch.absent:
            tally.deleted = self._delete(self._deleter, batch.absent, tally)
        for fields, positions in self._groups(batch.documents):
            failed = self._put(fields, [batch.documents[at] for at in positions])
            tally.written += len(positions) - len(failed)
            tally.reject(Rejection(self._name(batch, positions[at]), failed[at]) for at in sorted(failed))
        return tally

    def finish(self) -> None:
        pass

    def _groups(self, documents: list[Record]) -> Iterator[_Group]:
        if not self._layout.is_open:
            yield _Group(self._fields, range(len(documents)))
            return
        # A column that only some documents fill keeps its default, or its value, for the others.
        known = set(self._fields)
        by_added: dict[tuple[str, ...], list[int]] = {}
        for at, document in enumerate(documents):
            by_added.setdefault(tuple(sorted(document.keys() - known)), []).append(at)
        for added, positions in by_added.items():
            fields = (*self._fields, *added)
            filled = set(map(self._layout.column_name, fields))
            yield _Group((*fields, *(name for name in self._to.key if name not in filled)), positions)

    def _put(self, fields: tuple[str, ...], documents: list[Record]) -> dict[int, str]:
        """Why documents were not written, by position."""
        columns = self._columns(fields)
        failed: dict[int, str] = {}
        values = [
            column.convert_all(_values(field, documents), failed)
            for field, column in zip(fields, columns, strict=True)
        ]
        rows = list(zip(*values, strict=True))
        names = [column.name for column in columns]

        def put(connection: Connection, some: Sequence[Row]) -> int:
            self._server.put(connection, self._to, names, some)
            return len(some)

        self._isolating(put, rows, [at for at in range(len(rows)) if at not in failed], failed)
        return failed

    def _delete(self, deleter: Deleter, ids: Sequence[str], tally: Tally) -> int:
        failed: dict[int, str] = {}
        keys = deleter.keys(ids)
        deleted = self._isolating(
            partial(deleter.delete, self._server), keys, [at for at, key in enumerate(keys) if key], failed
        )
        tally.reject(Rejection(ids[at], f"can't be deleted: {reason}") for at, reason in failed.items())
        return deleted

    def _isolating(
        self,
        send: Callable[..., int],
        rows: Sequence[Any],
        positions: list[int],
        failed: dict[int, str],
    ) -> int:
        if not positions:
            return 0
        try:
            return self._server.run(partial(send, some=[rows[at] for at in positions]))
        except (RefusedError, UnicodeEncodeError) as error:
            if len(positions) == 1:
                failed[positions[0]] = str(error)
                return 0
        middle = len(positions) // 2
        return sum(
            self._isolating(send, rows, half, failed) for half in (positions[:middle], positions[middle:])
        )

    def _name(self, batch: Batch, at: int) -> str:
        if batch.ids:
            return batch.ids[at]
        by_column = {self._layout.column_name(field): value for field, value in batch.documents[at].items()}
        return ":".join(str(by_column.get(name)) for name in self._to.key)


def _values(field: str, documents: list[Record]) -> list[Any]:
    try:
        return list(map(itemgetter(field), documents))
    except KeyError:
        return [document.get(field) for document in documents]
