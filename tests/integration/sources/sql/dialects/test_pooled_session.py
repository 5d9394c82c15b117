"""Sessions that share MySQL connections do not notice each other."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_struct

from rowferry.errors import PermanentError, StartOverError
from rowferry.model.scopes import KeyList
from rowferry.model.source_identity import AnotherDatabaseError
from rowferry.sources.sql.dialects.base import PAGE_SECONDS
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.statements.fragments import sql
from rowferry.util.session_pool import SessionPool
from tests.support import items
from tests.support.connections import LocalConnections
from tests.support.database import Database
from tests.support.ferry import Ferry


@pytest.fixture
def pool():
    with closing(SessionPool(overdue_seconds=3600)) as pool:
        yield pool


@pytest.fixture
def other():
    database = Database()
    yield database
    database.drop()


@pytest.fixture
def session(pool):
    made = []

    def make(connection, **options):
        conn_id = f"shop{len(made)}"
        made.append(MySql(LocalConnections(**{conn_id: connection}), conn_id))
        made[-1].borrow_from(pool, **options)
        return made[-1]

    yield make
    for one in made:
        one.close()


def ask(session, expression="CONNECTION_ID()"):
    """Read one value, and give the connection back."""
    [(value,)] = session.rows(sql(f"SELECT {expression}"))
    session.release()
    return value


def test_many_threads_share_four_connections_and_each_keeps_its_database(db, other, session):
    def read(database):
        own = session(database.connection)
        seen = [ask(own, "CONCAT(DATABASE(), ' ', CONNECTION_ID())").split() for _ in range(10)]
        assert {name for name, _ in seen} == {database.name}
        return {number for _, number in seen}

    with ThreadPoolExecutor(30) as threads:
        assert len(set().union(*threads.map(read, [db, other] * 15))) <= 4


def test_a_borrower_inherits_no_state(db, session):
    first, second = session(db.connection), session(db.connection)
    [(number, _)] = first.rows(sql("SELECT CONNECTION_ID(), REPEAT('x', 100000)"), planning=True)
    first.close()
    assert ask(second, "@@max_execution_time") == PAGE_SECONDS * 1000
    assert ask(second) == number
    assert 0 < second.take_bytes_read() < 100
    assert ask(session(db.connection | {"schema": ""}), "DATABASE()") is None


def test_a_missing_database_fails_only_its_own_session(db, session):
    ask(good := session(db.connection))
    with pytest.raises(PermanentError, match="Correct the connection's schema"):
        ask(session(db.connection | {"schema": f"{db.name}_gone"}))
    assert ask(good, "DATABASE()") == db.name


def test_each_borrower_is_held_to_its_own_origin_and_asks_once(db, other, session):
    ours, theirs = session(db.connection), session(other.connection)
    origin = ours.origin()
    ours.expect(origin)
    ours.release()

    def statements():
        count = int(ours.rows(sql("SHOW SESSION STATUS LIKE 'Questions'"))[0][1])
        ours.release()
        return count

    assert statements() + 1 == statements()
    theirs.expect(origin)
    with pytest.raises(AnotherDatabaseError):
        ask(theirs)


def test_a_pinned_session_reads_no_other_server(db, session):
    pinned, free = session(db.connection, is_pinned=True), session(db.connection)
    origin = free.origin()
    for one in (pinned, free):
        one.expect(replace_struct(origin, server="its primary", machine="", peers=[origin.server]))
    assert ask(free, "1") == 1
    with pytest.raises(StartOverError, match="another server"):
        ask(pinned)


def test_a_connection_that_died_while_idle_is_replaced(db, session):
    one = session(db.connection)
    db.run(f"KILL {ask(one)}")
    db.run(f"KILL {ask(one)}")
    assert list(one.stream(sql("SELECT 7"))) == [((7,),)]


def test_a_connection_in_a_snapshot_or_a_stream_is_not_passed_on(db, session):
    one, another = session(db.connection), session(db.connection)
    first, second = one.in_snapshot(lambda: (ask(one), ask(another)))
    assert first != second
    rows = one.stream(sql("SELECT CONNECTION_ID()"))
    assert next(rows) == ((first,),)
    one.close()
    assert ask(one) == second


def test_contexts_give_their_connections_back(db, pool, name, tmp_path):
    items.create(db, 3)
    ferry = Ferry(name, tmp_path, db.connection, db.connection, {}).define({"table": "t", "binlog": True})
    ferry.job["target"] = {"type": "table", "conn_id": "target", "name": "copy"}
    with ferry.open() as plain:
        plain.release()
        contexts = [replace(plain, pool=pool).copy() for _ in range(6)]
    numbers = set()
    for ctx in contexts:
        ctx.release()
        assert ctx.source.read_plan(KeyList(["1"]), lambda _: 1).replica_lag == 0
        assert [page.size for page in ctx.lookup.fetch([("1",), ("2",)])] == [2]
        numbers |= set(ctx.source.root.db.rows(sql("SELECT CONNECTION_ID()")))
        ctx.release()
        assert ctx.source._connections[0].log_feed.log.server._lister is None
    assert len(numbers) == 1
    for ctx in contexts:
        ctx.close()
