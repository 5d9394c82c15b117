"""Reads the facts that identify a source database across runs, also after a failover."""

import re

from rowferry.connectors.sql.table_identity import Ask, ask_if_allowed, uuids_in
from rowferry.model.connections import Connection
from rowferry.model.source_identity import Origin, address_of, hashed

_MYSQL = """SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'hostname', 'datadir', 'read_only',
    'innodb_read_only', 'gtid_mode', 'wsrep_on', 'gtid_current_pos')"""
_GALERA = "SHOW GLOBAL STATUS LIKE 'wsrep_cluster_state_uuid'"
# The column number of Replica_IO_Running, whose name differs by version.
_IS_RECEIVING = 10
# A UUID, and the end of its last interval without a tag.
_LAST_GTID = re.compile(r"([0-9a-f-]{36})(?:[:-](\d+))+")
# MariaDB's domain and last number, in the server's `0-1-17` and in a position's `0-1:1-17`.
_LAST_IN_DOMAIN = re.compile(r"(?:^|,)(\d+)-\d+(?::1)?-(\d+)(?=,|$)")

_POSTGRES = """SELECT current_database()::text, current_schema()::text,
    extract(epoch FROM pg_postmaster_start_time())::text,
    has_function_privilege('pg_control_system()', 'EXECUTE')::text, pg_is_in_recovery()::text"""
_ON_A_STANDBY = "SELECT (pg_last_wal_replay_lsn() - '0/0')::text, '0'::text"
_ON_A_PRIMARY = "SELECT (pg_current_wal_lsn() - '0/0')::text, left(pg_walfile_name(pg_current_wal_lsn()), 8)"


def mysql_origin(ask: Ask, to: Connection) -> Origin:
    facts = dict(map(tuple, ask(_MYSQL)))
    executed: dict[str, int] = {}
    purged: dict[str, int] = {}
    if facts.get("gtid_mode") == "ON":
        executed, purged = map(_last_gtids, ask("SELECT @@GLOBAL.gtid_executed, @@GLOBAL.gtid_purged")[0])
    primaries = ask_if_allowed(ask, "SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
    peers = uuids_in(
        [
            # A copy that was cut off from its primary still names it.
            *(row for row in primaries if row[_IS_RECEIVING] != "No"),
            *ask_if_allowed(ask, "SHOW REPLICAS", "SHOW SLAVE HOSTS"),
            *(ask(_GALERA) if facts.get("wsrep_on") == "ON" else ()),
        ]
    )
    return Origin(
        address=address_of(to),
        server=hashed(facts["server_uuid"], to.schema) if "server_uuid" in facts else "",
        machine=hashed(facts.get("hostname"), facts.get("datadir"), to.schema),
        peers=[hashed(uuid, to.schema) for uuid in sorted(peers)],
        is_read_only="ON" in (facts.get("read_only"), facts.get("innodb_read_only")),
        progress=_progress(executed or _last_gtids(facts.get("gtid_current_pos", "")), to),
        replayed=[hashed(uuid, to.schema) for uuid, last in executed.items() if last > purged.get(uuid, 0)],
    )


def postgres_origin(ask: Ask, to: Connection) -> Origin:
    *names, started, may_ask, is_standby = ask(_POSTGRES)[0]
    address, machine = address_of(to), hashed(started, *names)
    if may_ask != "true":
        return Origin(address=address, machine=machine)
    # Aurora, for one, has no such log.
    log = ask_if_allowed(ask, _ON_A_STANDBY if is_standby == "true" else _ON_A_PRIMARY)
    position, timeline = log[0] if log else (0, "0")
    return Origin(
        address=address,
        server=hashed(ask("SELECT system_identifier::text FROM pg_control_system()")[0][0], *names),
        machine=machine,
        is_read_only=is_standby == "true",
        progress={"wal": int(position or 0)},
        timeline=int(timeline, 16),
    )


def mysql_progress(gtids: str, to: Connection) -> dict[str, int]:
    """Return the progress of a server that has executed these transactions."""
    return _progress(_last_gtids(gtids), to)


def _progress(last_gtids: dict[str, int], to: Connection) -> dict[str, int]:
    return {hashed(uuid, to.schema): last for uuid, last in last_gtids.items()}


def _last_gtids(gtids: str) -> dict[str, int]:
    """Return the last number of each of MySQL's servers, or of MariaDB's domains."""
    found = _LAST_GTID.findall(gtids) or _LAST_IN_DOMAIN.findall(gtids)
    return {writer: int(last) for writer, last in sorted(found, key=lambda pair: int(pair[1]))}
