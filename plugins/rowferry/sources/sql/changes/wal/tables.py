"""Finds the relations under whose ids a job's tables appear in the stream, and what DDL can change."""

from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.dialects.postgres.catalog import FIRST_USER_OID
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import Sql

_LIVE_COLUMNS = "pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped"
_USABLE_KEY = "pg_index i WHERE i.indrelid = c.oid AND i.indisvalid AND i.indimmediate"
# A rewrite or a TRUNCATE gives a new file, and each entry in a publication or a parent a new row.
_VERSION = f"""md5(concat_ws(' ', c.oid, c.relfilenode, c.relreplident, c.relpersistence,
    ARRAY(SELECT ROW(a.attnum, a.attname, a.atttypid, a.atttypmod, ARRAY(
        SELECT e.enumlabel FROM pg_type t JOIN pg_enum e ON e.enumtypid IN (t.oid, t.typelem, t.typbasetype)
        WHERE t.oid = a.atttypid ORDER BY e.oid)) FROM {_LIVE_COLUMNS} ORDER BY a.attnum),
    ARRAY(SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
    (SELECT ev_action::text FROM pg_rewrite WHERE ev_class = c.oid AND rulename = '_RETURN'),
    (SELECT ROW(p.oid, p.xmin, ARRAY(
        SELECT d.objid FROM pg_depend d JOIN pg_depend o USING (classid, objid)
        WHERE d.refclassid = 'pg_publication'::regclass AND d.refobjid = p.oid
        AND (o.refclassid, o.refobjid) IN (
            ('pg_class'::regclass::oid, c.oid), ('pg_namespace'::regclass::oid, c.relnamespace))
        ORDER BY 1)) FROM pg_publication p WHERE p.pubname = %s)))"""
_MEMBERS = f"""WITH RECURSIVE wanted AS (
        SELECT w.at::int, c.oid FROM unnest(%s::name[], %s::name[]) WITH ORDINALITY w (nspname, relname, at)
        JOIN pg_namespace n USING (nspname)
        JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, w.relname)
    ), below AS (
        SELECT * FROM wanted UNION SELECT at, inhrelid FROM below JOIN pg_inherits ON inhparent = below.oid
    ), above AS (
        SELECT * FROM wanted UNION SELECT at, inhparent FROM above JOIN pg_inherits ON inhrelid = above.oid
        JOIN pg_class c ON c.oid = above.oid AND c.relispartition
    )
    SELECT m.at, c.oid, format('%%I.%%I', n.nspname, c.relname), c.relkind::text,
        (c.relkind = 'r' AND c.relpersistence = 'p' AND c.oid >= {FIRST_USER_OID} AND m.is_read)::int,
        (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
        ARRAY(SELECT a.attname::text FROM {_LIVE_COLUMNS} AND a.attgenerated = ''),
        ARRAY(SELECT a.attname::text FROM {_LIVE_COLUMNS} AND (c.relreplident = 'f' OR EXISTS (
            SELECT FROM {_USABLE_KEY} AND a.attnum = ANY ((i.indkey::int2[])[:i.indnkeyatts - 1])
            AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END))),
        EXISTS (SELECT FROM {_USABLE_KEY} AND i.indisprimary)::int, m.is_read::int,
        (m.is_read AND (m.at, m.oid) NOT IN (TABLE wanted))::int, {_VERSION}
    FROM (SELECT *, true AS is_read FROM below
        UNION ALL SELECT *, false FROM (TABLE above EXCEPT TABLE wanted) up) m
    JOIN pg_class c ON c.oid = m.oid JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY 1, 2"""


class Member(NamedTuple):
    """A wanted table, one of its partitions or heirs, or a table of which it is a partition."""

    table: Table
    oid: int
    # Quoted for a statement.
    name: str
    kind: str
    # Whether it stores rows of the wanted table, and a publication can hold it.
    has_logged_rows: int
    # The table of which it is a partition.
    parent: int | None
    # The columns that the stream has, and those of its replica identity, whose old values it has too.
    columns: list[str]
    identity: list[str]
    has_primary_key: int
    # False above the wanted table.
    is_read: int
    # True below it.
    is_part: int
    version: str


def members_of(db: Database, publication: str, tables: Iterable[Table]) -> list[Member]:
    """Ask the catalog as it is now. A table that is not there has no member."""
    listed = sorted(tables)
    values = [table.schema for table in listed], [table.name for table in listed], publication
    return [Member(listed[at - 1], *rest) for at, *rest in db.rows(Sql(_MEMBERS, values), planning=True)]


def versions_of(members: Iterable[Member]) -> str:
    """Hash what DDL can change without a trace in the stream. It is stored, so a release must keep it."""
    return xxh3_64_hexdigest(" ".join(member.version for member in members).encode())
