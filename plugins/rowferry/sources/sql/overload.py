"""Judges the load of a SQL source's servers by the job's limits."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from rowferry.connectors.sql.load import Gauge
from rowferry.errors import RowferryError
from rowferry.job.throttle import ThrottleSpec
from rowferry.sources.sql.connection import SourceConnection

# How long a server that has shown no replication is not asked for it again.
PRIMARY_SECONDS = 60.0


class Overloads:
    def __init__(self) -> None:
        self._gauges: dict[str, Gauge | None] = {}
        self._was_primary_at: dict[str, float] = {}

    def first(self, connections: Iterable[SourceConnection], limits: ThrottleSpec) -> str | None:
        """Say, as a clause, which limit one of these connections' servers is past."""
        for connection in dict.fromkeys(connections):
            # The next read meets the same failure, and retries or reports it.
            with suppress(RowferryError):
                if reason := connection.gate.call(partial(self._of, connection, limits)):
                    return f"the server of connection '{connection.conn_id}' {reason}"
        return None

    def _of(self, connection: SourceConnection, limits: ThrottleSpec) -> str | None:
        name = connection.conn_id
        if name not in self._gauges:
            self._gauges[name] = connection.db.gauge()
        if not (gauge := self._gauges[name]):
            return None
        if given := limits.max_active_sessions:
            limit = gauge.session_limit if given == "auto" else given
            if (active := gauge.active_sessions(limit)) > limit:
                return f"has {active:,} active sessions, and throttle.max_active_sessions is {limit:,}"
        is_primary = time.monotonic() - self._was_primary_at.get(name, -math.inf) < PRIMARY_SECONDS
        if limits.max_replica_lag and not is_primary:
            if (behind := gauge.backlog()) is None:
                self._was_primary_at[name] = time.monotonic()
            elif behind > (allowed := limits.max_replica_lag.total_seconds()):
                return f"is {behind:,.0f} s behind its primary, and throttle.max_replica_lag is {allowed:g}s"
        return None
