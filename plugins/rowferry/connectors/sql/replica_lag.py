"""Asks a database how far it is behind its primary.

A lag is an upper bound in seconds: every commit that the primary made longer ago is visible here. It is 0 on
a primary, and None on a replica that shows no bound.

A backlog is the part of the lag that less load could shorten. So it leaves out a delay that is there on
purpose, and is 0 on a replica that is stopped or has applied all that has arrived.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rowferry.connectors.sql.table_identity import Ask, ask_if_allowed
from rowferry.errors import PermanentError

# Runs a statement, and gives its rows by their columns' names.
AskByName = Callable[[str], Sequence[Mapping[str, Any]]]


def _age(time: str) -> str:
    """Return MySQL's expression for the seconds since a time, or NULL for the zero that stands for never."""
    return f"UNIX_TIMESTAMP(NOW(6)) - NULLIF(UNIX_TIMESTAMP({time}), 0)"


# Group Replication's channels have no heartbeat, and its primary has them too.
_RECEIVERS = """performance_schema.replication_connection_status r
    WHERE CHANNEL_NAME NOT LIKE 'group_replication%%'"""
_WORKERS = "performance_schema.replication_applier_status_by_worker w WHERE w.CHANNEL_NAME = r.CHANNEL_NAME"
_QUEUED, _APPLIED, _APPLYING = (
    f"{which}_TRANSACTION_ORIGINAL_COMMIT_TIMESTAMP" for which in ("LAST_QUEUED", "LAST_APPLIED", "APPLYING")
)
_PROGRESS = f"""SELECT CHANNEL_NAME, {_age("LAST_HEARTBEAT_TIMESTAMP")}, {_age(_QUEUED)},
    (SELECT MIN({_age(_APPLIED)}) FROM {_WORKERS}), (SELECT MAX({_age(_APPLYING)}) FROM {_WORKERS}),
    {_QUEUED} != LAST_QUEUED_TRANSACTION_IMMEDIATE_COMMIT_TIMESTAMP FROM {_RECEIVERS}"""
_PROGRESS_ON_5_7 = f"""SELECT CHANNEL_NAME, {_age("LAST_HEARTBEAT_TIMESTAMP")}, NULL, NULL, NULL, 0
    FROM {_RECEIVERS}"""
_TIMEOUT = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('replica_net_timeout', 'slave_net_timeout')"
_GROUP = "SHOW GLOBAL VARIABLES LIKE 'group_replication_group_name'"

_POSTGRES = """SELECT extract(epoch FROM clock_timestamp() - GREATEST(pg_last_xact_replay_timestamp(), (
    SELECT last_msg_send_time FROM pg_stat_wal_receiver WHERE latest_end_lsn <= pg_last_wal_replay_lsn()
)))::float8"""
_POSTGRES_BACKLOG = """SELECT CASE WHEN NOT pg_is_in_recovery() THEN NULL
    WHEN pg_is_wal_replay_paused() OR pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
    ELSE COALESCE(extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()
        - current_setting('recovery_min_apply_delay')::interval), 0) END::float8"""


class _Progress(NamedTuple):
    """What performance_schema knows of a channel. Each number is an age in seconds."""

    # The source sends one when it has nothing else to send.
    heartbeat: float | None = None
    # Of commits on the primary: the last that was received, the last that was applied, the first in work.
    queued: float | None = None
    applied: float | None = None
    applying: float | None = None
    # The source is a replica itself. That it has nothing to send says nothing of the primary.
    is_chained: bool = False

    def receiver_lag(self, silence: float | None = None) -> float | None:
        """Bound the age of what has not arrived. `silence` is the longest that a running receiver bears."""
        if self.is_chained:
            return self.queued
        # A receiver that works off a backlog is not silent either, which only the commits' times show.
        return _least(self.heartbeat, silence if self.queued is None else self.queued)

    def applier_lag(self) -> float | None:
        """Bound the age of what has not been applied."""
        return self.applied if self.applying is None else self.applying

    def lag(self) -> float | None:
        is_drained = self.applying is None and self.queued is not None and self.queued == self.applied
        return self.receiver_lag() if is_drained else self.applier_lag()


def mysql_lag(ask: Ask, ask_by_name: AskByName) -> float | None:
    """Return the lag of the channel that is furthest behind, by all that the login may see."""
    version, *flags = ask("SELECT VERSION(), @@read_only, @@innodb_read_only")[0]
    is_mariadb = "MariaDB" in version
    is_read_only, is_reader = (str(flag) not in ("0", "OFF") for flag in flags)
    # Aurora's readers and a group's secondaries show no channel.
    if is_reader or (is_read_only and any(name for _, name in ask(_GROUP))):
        return None
    if (channels := _channels(ask_by_name, is_mariadb)) == []:
        return 0.0
    progress = {} if is_mariadb else _progress(ask)
    if channels:
        timeout = float(ask(_TIMEOUT)[0][1])
        # Asked again, since only a later status shows that what had arrived by then is applied.
        channels = (_channels(ask_by_name, is_mariadb) if progress else None) or channels
        return largest(
            _channel_lag(one, progress.get(one.get("channel_name", ""), _Progress()), timeout)
            for one in channels
        )
    if progress:
        return largest(one.lag() for one in progress.values())
    if is_mariadb and any(int(count) for _, count in ask("SHOW GLOBAL STATUS LIKE 'Slaves_running'")):
        return None
    return None if is_read_only else 0.0


def postgres_lag(ask: Ask) -> float | None:
    """Return the age of the last commit that was replayed, or of a later word that there is no other."""
    if ask("SELECT pg_is_in_recovery()::text")[0][0] != "true":
        return 0.0
    # Aurora, for one, has no such log.
    return next((_seconds(age) for (age,) in ask_if_allowed(ask, _POSTGRES)), None)


def mysql_backlog(ask: Ask, ask_by_name: AskByName) -> float | None:
    """Return the largest backlog of a channel, or None if the login sees no channel."""
    channels = _channels(ask_by_name, "MariaDB" in ask("SELECT VERSION()")[0][0]) or []
    late = ((one["seconds_behind_source"] or 0) - one["sql_delay"] for one in channels)
    return _seconds(max(late, default=None))


def postgres_backlog(ask: Ask) -> float | None:
    """Return a standby's backlog, or None on a primary."""
    return next((_seconds(age) for (age,) in ask_if_allowed(ask, _POSTGRES_BACKLOG)), None)


def largest(lags: Iterable[float | None]) -> float | None:
    """Return the largest lag, or None if one is not known."""
    known = 0.0
    for lag in lags:
        if lag is None:
            return None
        known = max(known, lag)
    return known


def _channels(ask: AskByName, is_mariadb: bool) -> list[dict[str, Any]] | None:
    """Return each channel's status under today's names, or None if the login may not see it."""
    for words in ["ALL SLAVES"] if is_mariadb else ["REPLICA", "SLAVE"]:
        try:
            rows = ask(f"SHOW {words} STATUS")
        except PermanentError:
            continue
        return [
            {name.lower().replace("slave", "replica").replace("master", "source"): row[name] for name in row}
            for row in rows
        ]
    return None


def _progress(ask: Ask) -> dict[str, _Progress]:
    return {
        channel: _Progress._make([*map(_seconds, ages), bool(is_chained)])
        for channel, *ages, is_chained in ask_if_allowed(ask, _PROGRESS, _PROGRESS_ON_5_7)
    }


def _channel_lag(status: Mapping[str, Any], progress: _Progress, timeout: float) -> float | None:
    """Bound a channel's lag. Seconds_Behind_Source alone is 0 while nothing arrives, whatever the cause."""
    receiver = progress.receiver_lag(timeout if status["replica_io_running"] == "Yes" else None)
    received = status["source_log_file"], status["read_source_log_pos"]
    if received == (status["relay_source_log_file"], status["exec_source_log_pos"]):
        return receiver
    if (behind := status["seconds_behind_source"]) is None:
        return progress.applier_lag()
    # It is cut to whole seconds, and may be 0 while a delayed transaction waits.
    return largest([receiver, behind + 1.0, float(status["sql_delay"]), progress.applying or 0.0])


def _least(*bounds: float | None) -> float | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def _seconds(age: Any) -> float | None:
    return None if age is None else max(0.0, float(age))
