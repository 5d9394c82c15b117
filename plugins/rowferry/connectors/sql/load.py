"""Asks a database how busy it is with the sessions of other logins, and how much a replica has to apply."""

import math
from functools import cached_property
from typing import Protocol

from rowferry.connectors.sql.replica_lag import AskByName, mysql_backlog, postgres_backlog
from rowferry.connectors.sql.table_identity import Ask, ask_if_allowed

# No server tells a plain login its cores, so its memory stands for its size. Hosted servers have 4 to 8 GB
# for each core and give MySQL's cache three quarters, so this allows 1.5 to 3 sessions for each core.
CACHE_BYTES_PER_SESSION = 2 * 2**30
MIN_SESSIONS = 4
# So many sessions that have run at every look are taken for log streams, if the login may not see them.
MAX_UNSEEN_STREAMS = 8

_RUNNING = "SHOW GLOBAL STATUS LIKE 'Threads_running'"
_MARIADB_STREAMS = "SHOW GLOBAL STATUS LIKE 'Slaves_connected'"
_SESSIONS = """SELECT USER = LEFT(USER(), CHAR_LENGTH(USER()) - LOCATE('@', REVERSE(USER()))), USER, COMMAND,
    COUNT(*) FROM information_schema.PROCESSLIST GROUP BY USER, COMMAND"""
_NO_CLIENTS = ("system user", "event_scheduler", "unauthenticated user")
_STREAMS = ("Binlog Dump", "Binlog Dump GTID")
_IDLE = ("Sleep", "Daemon", *_STREAMS)

# Only pg_read_all_stats shows another login's state, but all may see whether a session holds a snapshot.
_POSTGRES_SESSIONS = """SELECT count(*) FROM pg_stat_activity WHERE usename <> session_user AND COALESCE(
    state = 'active' AND backend_type = 'client backend', backend_xmin IS NOT NULL AND datid IS NOT NULL)"""


class Gauge(Protocol):
    """One server's load. What the login may not ask counts as none."""

    @property
    def session_limit(self) -> int:
        """The number of active sessions that suits a server of this size."""

    def active_sessions(self, limit: int) -> int:
        """Count the other logins' sessions that run a statement. Up to `limit`, the count may be too high."""

    def backlog(self) -> float | None:
        """Return by how many seconds a running replica is late. None if the server is not known to be one."""


class MySqlGauge:
    def __init__(self, ask: Ask, ask_by_name: AskByName) -> None:
        self._ask, self._ask_by_name = ask, ask_by_name
        self._fewest_running = math.inf

    @cached_property
    def session_limit(self) -> int:
        return _limit_for(_number(self._ask, "SELECT @@innodb_buffer_pool_size"))

    def active_sessions(self, limit: int) -> int:
        # The list of sessions takes a lock in the server, so it is read only if this count is high.
        if (running := self._running()) <= limit:
            return running
        sessions = ask_if_allowed(self._ask, _SESSIONS)
        others = [(user, command, count) for is_own, user, command, count in sessions if not is_own]
        if others:
            return sum(
                count for user, command, count in others if not (user in _NO_CLIENTS or command in _IDLE)
            )
        # Without PROCESS, the list holds only this login's sessions.
        streams = sum(count for _, _, command, count in sessions if command in _STREAMS)
        own = sum(count for _, _, command, count in sessions if command not in _IDLE)
        # Counted again, since this login's statements may have ended before they were listed.
        running = min(running, self._running())
        standing = max(streams, min(self._fewest_running, streams + MAX_UNSEEN_STREAMS))
        standing = next((int(count) for _, count in ask_if_allowed(self._ask, _MARIADB_STREAMS)), standing)
        return max(0, int(running - max(0, own - 1) - standing))

    def backlog(self) -> float | None:
        return mysql_backlog(self._ask, self._ask_by_name)

    def _running(self) -> int:
        """Count the threads that are not asleep, but for the one that asks."""
        running = max(0, _number(self._ask, _RUNNING) - 1)
        self._fewest_running = min(self._fewest_running, running)
        return running


class PostgresGauge:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    @cached_property
    def session_limit(self) -> int:
        # Its cache is usually a quarter of the memory.
        return _limit_for(3 * _number(self._ask, "SELECT pg_size_bytes(current_setting('shared_buffers'))"))

    def active_sessions(self, limit: int) -> int:
        return _number(self._ask, _POSTGRES_SESSIONS)

    def backlog(self) -> float | None:
        return postgres_backlog(self._ask)


def _limit_for(cache_bytes: int) -> int:
    return max(MIN_SESSIONS, cache_bytes // CACHE_BYTES_PER_SESSION)


def _number(ask: Ask, statement: str) -> int:
    return next((int(row[-1]) for row in ask_if_allowed(ask, statement)), 0)
