"""A session that borrows its connection from a pool, if it is given one."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

from rowferry.errors import RowferryError, StartOverError
from rowferry.model.source_identity import Origin
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.session import Link, Result, Session
from rowferry.sources.sql.statements.fragments import Sql, sql
from rowferry.util.session_pool import Lender, Loan, SessionPool


class PooledSession(Session):
    """Borrows at its next statement, and keeps the connection until `release` or `close`."""

    _lender: Lender[Link] | None = None
    _loan: Loan[Link] | None = None
    _is_pinned = False
    _is_streaming = False
    _has_failed = False

    @abstractmethod
    def _take_over(self, link: Link) -> None:
        """Set up a connection that another session has used."""

    @property
    def is_pooled(self) -> bool:
        return self._lender is not None

    def borrow_from(self, pool: SessionPool, *, is_pinned: bool = False) -> None:
        """Share connections from now on. A pinned session reads only the very server that it expects."""
        self.close()
        to = self._connections.get(self._conn_id)
        # A default database can be changed, but not taken away.
        server = to.conn_type, to.host, to.port, to.login, to.password, repr(to.extra), bool(to.schema)
        self._lender, self._is_pinned = pool.lender(server), is_pinned

    def release(self) -> None:
        """Give the connection back to the pool, unless a snapshot or a stream needs it."""
        if not (self._lender and self._loan) or self._in_snapshot or self._is_streaming:
            return
        if self._has_failed and self._link:
            # It shows whether the connection still works.
            self._roll_back()
        link, self._link = self._link, None
        self._end_loan(link)

    def stream(self, query: Sql) -> Iterator[Sequence[Row]]:
        if self._lender and not self._link:
            # The connection may have died while it was idle, and a stream is not retried.
            self._run(sql("SELECT 1", self.no_table))
        self._is_streaming = True
        try:
            yield from super().stream(query)
        finally:
            self._is_streaming = False

    def close(self) -> None:
        self.release()
        self.disconnect()

    def disconnect(self) -> None:
        super().disconnect()
        self._is_streaming = False
        self._end_loan(None)

    def _end_loan(self, link: Link | None) -> None:
        loan, self._loan, self._has_failed = self._loan, None, False
        if self._lender and loan:
            self._lender.give_back(loan, link)

    def _new_link(self) -> Link:
        if not self._lender:
            return super()._new_link()
        self._loan = self._lender.borrow()
        link = self._loan.connection
        try:
            if link:
                self._take_over(link)
            return link or super()._new_link()
        except BaseException:
            if link:
                link.close()
            self._end_loan(None)
            raise

    def _execute(self, query: Sql, planning: bool = False) -> Result:
        try:
            return super()._execute(query, planning)
        except BaseException:
            self._has_failed = self._loan is not None
            raise

    def _lose_connection(self) -> None:
        self.disconnect()
        if self._lender:
            # The idle ones have most likely shared its fate.
            self._lender.close_idle()

    def _refusal(self, found: Origin, expected: Origin) -> RowferryError | None:
        # The log is read on another connection, and rows from any other server may be older than it.
        if self._is_pinned and found.continues(expected) and not found.is_same_server(expected):
            return StartOverError(f"Connection '{self._conn_id}' now leads to another server than before.")
        return super()._refusal(found, expected)
