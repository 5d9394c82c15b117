"""One split's writing: a transaction for each batch, which is halved until the refused rows stand alone."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection

from rowferry.batch import Batch
from rowferry.errors import RefusedError
from rowferry.halving import halving
from rowferry.schema import Record
from rowferry.tally import Rejection, Tally
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.parking import park
from rowferry.targets.table.rows import Rows
from rowferry.targets.table.server import ConflictError, Destination, Server

T = TypeVar("T", bound=Hashable)

# Each round drops the rows whose value is held by a row that stays.
MAX_TRADING_ROUNDS = 20

# Is given a transaction, the rows' addresses by id, and what writes those rows. It must call that.
Around = Callable[[Connection, Mapping[str, str], Callable[[], None]], None]


class _Group(NamedTuple):
    """Documents that have the same fields, and their positions in the batch."""

    fields: tuple[str, ...]
    positions: Sequence[int]


class _StuckError(Exception):
    """Undoes a trade, since these rows would keep their parked values."""


def isolating(send: Callable[[Sequence[T]], object], items: Sequence[T]) -> dict[T, Exception]:
    """Send the items, and halve what is refused. Return why each of those that stand alone was."""

    def attempt(some: Sequence[T]) -> None:
        try:
            send(some)
        except UnicodeEncodeError as error:
            raise RefusedError(str(error)) from None

    return {some[0]: error for some, error in halving(items, attempt, RefusedError) if error}


class TableWriter:
    # Two transactions on neighbouring keys would wait for each other's locks.
    concurrency = 1
    resumes = True

    def __init__(self, server: Server, layout: Layout, to: Destination, around: Around | None = None) -> None:
        self._server = server
        self._layout = layout
        self._to = to
        self._around = around
        self._rows = Rows(server, layout)
        self._columns = cache(layout.columns)
        self._fields = tuple(layout.fields)

    def write(self, batch: Batch, around: Around | None = None) -> Tally:
        tally = Tally()
        tally.reject(batch.rejects)
        for fields, positions in self._groups(batch.documents):
            documents = [batch.documents[at] for at in positions]
            ids = [batch.ids[at] for at in positions] if batch.ids else []
            failed = self._put(fields, documents, ids, around or self._around)
            tally.written += len(positions) - len(failed)
            tally.conflicts += sum(isinstance(why, ConflictError) for why in failed.values())
            tally.reject(
                Rejection(self._name(batch, positions[at]), str(failed[at])) for at in sorted(failed)
            )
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

    def _put(
        self, fields: tuple[str, ...], documents: list[Record], ids: list[str], around: Around | None
    ) -> dict[int, object]:
        """Return why documents were not written, by position."""
        columns = self._columns(fields)
        unfit: dict[int, str] = {}
        values = [
            column.convert_all(_values(field, documents), unfit)
            for field, column in zip(fields, columns, strict=True)
        ]
        rows = list(zip(*values, strict=True))
        names = [column.name for column in columns]
        key = [names.index(name) for name in self._rows.key]

        def address(at: int) -> str:
            return self._rows.address([rows[at][part] for part in key])

        def put(connection: Connection, some: Sequence[int]) -> None:
            write = partial(self._server.put, connection, self._to, names, [rows[at] for at in some])
            if around:
                around(connection, {ids[at] if ids else str(at): address(at) for at in some}, write)
            else:
                write()

        def trade(connection: Connection, some: Sequence[int]) -> None:
            park(self._server, connection, self._layout, self._rows, names, list(map(address, some)))
            if stuck := isolating(partial(self._server.attempt_within, connection, put), some):
                raise _StuckError(stuck)

        fit = [at for at in range(len(rows)) if at not in unfit]
        failed = isolating(lambda some: self._server.run(partial(put, some=some)), fit)
        traders = [at for at, why in failed.items() if isinstance(why, ConflictError)]
        for at in self._traded(trade, traders) if self._to.updates else ():
            del failed[at]
        return {**unfit, **failed}

    def _traded(self, trade: Callable[..., None], positions: list[int]) -> list[int]:
        """Write together the rows that wait for each other's unique values, and return those that arrive."""
        for _ in range(MAX_TRADING_ROUNDS):
            try:
                if positions:
                    self._server.run(partial(trade, some=positions))
                return positions
            except _StuckError as error:
                positions = [at for at in positions if at not in error.args[0]]
            except RefusedError:
                # The table takes no parked value.
                break
        return []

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
