"""A writer's session on each kind of server. It sends many commits in one round trip."""

import select
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import psutil
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from benchmarks.cpu import used_by


class Session(ABC):
    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor
        self._worker = self._prepare()

    @abstractmethod
    def _prepare(self) -> int:
        """Set the session up, and return the id of the server's thread or process for it."""

    @abstractmethod
    def send(self, commits: Sequence[str]) -> None:
        """Each is one statement, or several from BEGIN to COMMIT."""

    @abstractmethod
    def wait(self) -> None:
        """Return when all that was sent is committed."""

    @abstractmethod
    def cpu_seconds(self) -> float:
        """Return what the server has used for this session."""

    def _value(self, query: str) -> int:
        self.cursor.execute(query)
        return int(self.cursor.fetchone()[0])


class MySqlSession(Session):
    def _prepare(self) -> int:
        # Without gap locks, the sessions never wait for each other.
        self.cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        return self._thread()

    def _thread(self) -> int:
        own = "processlist_id = CONNECTION_ID()"
        # This saves MySQL about a fifth of a commit's CPU time. The other servers keep no such records.
        self.cursor.execute(f"UPDATE performance_schema.threads SET instrumented = 'NO' WHERE {own}")
        return self._value(f"SELECT thread_os_id FROM performance_schema.threads WHERE {own}")

    def send(self, commits: Sequence[str]) -> None:
        self.cursor.connection.send_query(";".join(commits))

    def wait(self) -> None:
        self.cursor.connection.read_query_result()
        while self.cursor.connection.next_result() == 0:
            pass

    def cpu_seconds(self) -> float:
        threads = psutil.Process(self._worker).threads()
        return sum(each.user_time + each.system_time for each in threads if each.id == self._worker)


class MariaDbSession(MySqlSession):
    def _thread(self) -> int:
        return self._value("SELECT tid FROM information_schema.processlist WHERE id = CONNECTION_ID()")


class PostgresSession(Session):
    def _prepare(self) -> int:
        self._libpq = self.cursor.connection.pgconn
        return self._value("SELECT pg_backend_pid()")

    def send(self, commits: Sequence[str]) -> None:
        # Bare statements that are sent as one text would share a transaction.
        enclosed = (sql if sql.startswith("BEGIN") else f"BEGIN; {sql}; COMMIT" for sql in commits)
        self._libpq.send_query(";".join(enclosed).encode())
        while self._libpq.flush():
            select.select([], [self._libpq.socket], [])

    def wait(self) -> None:
        while result := self._next_result():
            if result.status == ExecStatus.FATAL_ERROR:
                raise error_from_result(result)

    def cpu_seconds(self) -> float:
        return used_by(psutil.Process(self._worker))

    def _next_result(self) -> Any:
        # Waits outside the driver, so that the searches go on meanwhile.
        while self._libpq.is_busy():
            select.select([self._libpq.socket], [], [])
            self._libpq.consume_input()
        return self._libpq.get_result()
