"""Lists what a server lacks for its WAL to be followed, each with the statement that mends it.

Rowferry runs none of them. A publication over a table without a replica identity makes the application's
updates fail, so identities come first.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rowferry.sources.sql.changes.log.types import Wanted
from rowferry.sources.sql.changes.wal.slot import Slot
from rowferry.sources.sql.changes.wal.tables import Member, members_of
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.statements.fragments import Sql
from rowferry.util.sql_names import fold

MIN_VERSION = 13

_FACTS = """SELECT current_setting('server_version_num')::int / 10000, pg_is_in_recovery()::int,
    current_setting('wal_level'), current_setting('max_slot_wal_keep_size', true),
    current_setting('max_wal_senders')::int, current_setting('max_replication_slots')::int,
    (SELECT count(*) FROM pg_replication_slots WHERE NOT temporary AND slot_name <> %s),
    quote_ident(session_user), EXISTS (SELECT FROM pg_roles
        WHERE (rolname = session_user AND (rolsuper OR rolreplication))
        OR (rolname = 'rds_replication' AND pg_has_role(session_user, oid, 'MEMBER')))::int"""
_PUBLICATION = """SELECT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)::int,
    ARRAY(SELECT relid FROM pg_get_publication_tables(pubname::text)),
    ARRAY(SELECT prrelid FROM pg_publication_rel r WHERE prpubid = p.oid
        AND COALESCE(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL)
    FROM pg_publication p WHERE pubname = %s"""
_RESTART = "and restart the server."


class _Facts(NamedTuple):
    version: int
    is_standby: int
    wal_level: str
    wal_limit: str
    max_senders: int
    max_slots: int
    other_slots: int
    login: str
    may_replicate: int


def problems(db: Database, slot: Slot, publication: str, wanted: Wanted) -> Iterator[str]:
    facts = _Facts(*db.rows(Sql(_FACTS, (slot.name,)), planning=True)[0])
    if facts.version < MIN_VERSION:
        yield f"It needs PostgreSQL {MIN_VERSION} or later, which can limit the WAL that a slot keeps."
    elif facts.is_standby:
        yield f"Connection '{slot.conn_id}' leads to a standby. Give it the address of the primary."
    else:
        yield from _of_the_server(facts)
        yield from _of_the_tables(db, publication, wanted)


def advice(db: Database, slot: Slot) -> Iterator[str]:
    for other in slot.retention(db)[1:]:
        yield (
            f"The slot {other.slot} keeps WAL for a job of this name with another target. If no deployment "
            f"writes there any more, run: SELECT pg_drop_replication_slot('{other.slot}');"
        )


def _of_the_server(facts: _Facts) -> Iterator[str]:
    if facts.wal_level != "logical":
        yield f"wal_level is {facts.wal_level}. Run: ALTER SYSTEM SET wal_level = logical; {_RESTART}"
    if facts.wal_limit == "-1":
        yield (
            "A slot that nobody reads would fill the disk. Choose a size that it can spare, and run: "
            "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();"
        )
    if not facts.max_senders:
        yield f"max_wal_senders is 0. Run: ALTER SYSTEM SET max_wal_senders = 10; {_RESTART}"
    # The job's own, and a copy to read from.
    if facts.max_slots - facts.other_slots < 2:
        more = facts.other_slots + 10
        yield f"Too few slots are free. Run: ALTER SYSTEM SET max_replication_slots = {more}; {_RESTART}"
    if not facts.may_replicate:
        yield f"The login may not read the WAL. Run: ALTER ROLE {facts.login} REPLICATION;"


def _of_the_tables(db: Database, publication: str, wanted: Wanted) -> Iterator[str]:
    members, quoted = members_of(db, publication, wanted), db.quote(publication)
    found = db.rows(Sql(_PUBLICATION, (publication,)), planning=True)
    has_all_actions, listed, filtered = found[0] if found else (True, [], [])
    by_oid, published = {member.oid: member for member in members}, set(listed)
    for table in sorted(wanted.keys() - {member.table for member in members}):
        if table.name:
            yield f"There is no table {table}. Correct the job's SQL, or give it `false` in `watch`."
    lines, missing = list[str](), list[str]()
    for member in members:
        if member.is_part and member.kind in "rf" and not member.has_logged_rows:
            lines.append(
                f"{member.name} is a foreign or unlogged part of {member.table}. Make it an ordinary table."
            )
        if not member.has_logged_rows:
            continue
        line = _line_of(member, by_oid)
        # Its changes come under the name of this one.
        carrier = next((each for each in line if each.oid in published), None)
        if not carrier:
            # Later partitions are published with their parent, and only a primary key gives them an identity.
            top = [each for each in line if each.is_read][-1]
            missing.append(top.name if top.kind == "p" and top.has_primary_key else f"ONLY {member.name}")
        for each in dict.fromkeys(one.oid for one in (member, carrier or member)):
            lines += _of_the_columns(by_oid[each], wanted[member.table].keys)
        lines += [
            f"The publication has a row filter or a column list for {each.name}. Name another in "
            f"`publication`, or run: ALTER PUBLICATION {quoted} DROP TABLE ONLY {each.name}; "
            f"ALTER PUBLICATION {quoted} ADD TABLE ONLY {each.name};"
            for each in line
            if each.oid in filtered
        ]
    yield from dict.fromkeys(lines)
    tables = ", ".join(dict.fromkeys(missing))
    if not found:
        contents = tables and f" FOR TABLE {tables}"
        yield f"There is no publication {quoted}. Run: CREATE PUBLICATION {quoted}{contents};"
    elif tables:
        yield f"The publication lacks some tables. Run: ALTER PUBLICATION {quoted} ADD TABLE {tables};"
    if not has_all_actions:
        yield (
            "The publication leaves some kinds of change out. Name another in `publication`, or see that "
            f"each of its tables has a replica identity, and run: ALTER PUBLICATION {quoted} SET "
            "(publish = 'insert, update, delete, truncate');"
        )


def _line_of(member: Member, by_oid: dict[int, Member]) -> list[Member]:
    """Return a member, and the tables of which it is a partition, from the nearest on."""
    return [member, *(_line_of(by_oid[member.parent], by_oid) if member.parent else ())]


def _of_the_columns(member: Member, needed: Sequence[str]) -> Iterator[str]:
    columns, identity = list(map(fold, member.columns)), set(map(fold, member.identity))
    for name in (name for name in needed if columns.count(name) != 1):
        yield (
            f"The WAL can't give the column {name} of {member.name}: it is generated, or differs from "
            "another only in case. Choose another for the key or the join."
        )
    if not identity or not identity.issuperset(set(needed) & set(columns)):
        lacks = (
            f"the old {', '.join(name for name in needed if name not in identity)}" if identity else "any key"
        )
        statement = f"ALTER TABLE {member.name} REPLICA IDENTITY FULL;"
        yield f"A change in {member.name} does not log {lacks}. Run: {statement}"
