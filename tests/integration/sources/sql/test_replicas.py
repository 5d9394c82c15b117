"""A replica's lag is never too small, and a switch to one does not take the target back in time."""

import time
from contextlib import closing
from datetime import datetime

import pytest

from rowferry import errors
from rowferry.errors import TransientError
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.dialects.postgres.session import Postgres
from tests.contract.kits.postgres import with_copies
from tests.support import items
from tests.support.connections import LocalConnections
from tests.support.items import SYNCED, in_index
from tests.support.replication import shared_server, wait_until

pytestmark = pytest.mark.engines("opensearch")
BEHIND = r"Connection '\w+' now leads to a server that lacks commits.*Wait.*\"source_moved\": true"


def lag_of(connection, kind=MySql):
    with closing(kind(LocalConnections(shop=connection), "shop")) as session:
        return session.replica_lag()


def pair(gtids=False, **options):
    primary, replica = shared_server(gtids=gtids, **options), shared_server("replica", **options)
    replica.replicate(primary)
    items.create(db := primary.database(), 3)
    replica.catch_up(primary)
    return primary, replica, db


def login(server, db, *grants):
    """The connection of a new login that may read the database, and has these further grants."""
    name = f"{db.name}_{len(grants)}_{abs(hash(grants)) % 10**6}"
    granted = [f"GRANT {grant} TO {name}" for grant in (f"SELECT ON {db.name}.*", *grants)]
    server.run("; ".join(["SET sql_log_bin = 0", f"CREATE USER {name} IDENTIFIED BY 'secret'", *granted]))
    return server.connection | {"schema": db.name, "login": name, "password": "secret"}


def miss_a_commit(db):
    """Commit on the primary. Return a check that a lag reaches back to that commit."""
    db.run("UPDATE t SET v = CONCAT(v, '!')")
    committed = time.monotonic()
    time.sleep(1.2)

    def is_covered(connection):
        age = time.monotonic() - committed
        return lag_of(connection) >= age

    return is_covered


def test_a_primary_has_no_lag_whatever_the_login_may_see(db):
    db.run(f"CREATE USER {db.name} IDENTIFIED BY 'secret'; GRANT SELECT ON {db.name}.* TO {db.name}")
    try:
        assert lag_of(db.connection | {"login": db.name, "password": "secret"}) == lag_of(db.connection) == 0
    finally:
        db.run(f"DROP USER {db.name}")


@pytest.mark.slow
@pytest.mark.parametrize("programs", ["mysql80", "mysql"])
@pytest.mark.parametrize("thread", ["SQL_THREAD", "IO_THREAD", ""])
def test_a_stopped_replica_shows_its_last_commit(programs, thread):
    primary, replica, db = pair(programs=programs)
    assert 0 < lag_of(replica.connection) < 30
    replica.run(f"STOP REPLICA {thread}")
    is_covered = miss_a_commit(db)
    assert is_covered(replica.connection)
    assert is_covered(login(replica, db, "SELECT ON performance_schema.*"))
    assert lag_of(replica.connection) < 30
    assert lag_of(login(replica, db, "REPLICATION CLIENT ON *.*")) is None
    replica.set(read_only=1)
    assert lag_of(login(replica, db)) is None
    assert lag_of(primary.connection) == 0


@pytest.mark.slow
def test_heartbeats_bound_an_idle_replica_until_its_primary_falls_silent():
    primary, replica, db = pair()
    client = login(replica, db, "REPLICATION CLIENT ON *.*")
    assert lag_of(client) == replica.run("SELECT @@replica_net_timeout")[0][0]
    replica.run("STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_HEARTBEAT_PERIOD = 0.1; START REPLICA")
    time.sleep(1)
    wait_until(lambda: (lag_of(replica.connection) or 1) < 1)
    with primary.frozen():
        time.sleep(1.5)
        assert lag_of(replica.connection) > 1


@pytest.mark.slow
def test_a_delayed_replica_and_a_second_channel():
    _, replica, db = pair()
    replica.run("STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 600; START REPLICA")
    assert miss_a_commit(db)(replica.connection)
    replica.run("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1' FOR CHANNEL 'never_started'")
    assert lag_of(replica.connection) is None


@pytest.mark.slow
def test_the_replica_of_a_stopped_replica():
    primary, middle, last = shared_server(), shared_server("replica"), shared_server("second replica")
    middle.replicate(primary)
    last.replicate(middle)
    last.run("STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_HEARTBEAT_PERIOD = 0.1; START REPLICA")
    items.create(db := primary.database(), 3)
    middle.catch_up(primary)
    last.catch_up(middle)
    middle.run("STOP REPLICA")
    assert miss_a_commit(db)(last.connection)


@pytest.mark.slow
def test_mysql_5_7():
    primary, replica, db = pair(programs="mysql57")
    assert lag_of(primary.connection) == 0
    assert 0 < lag_of(replica.connection) <= 60
    replica.run("STOP SLAVE SQL_THREAD")
    miss_a_commit(db)
    assert lag_of(replica.connection) is None


@pytest.mark.slow
def test_a_postgres_standby(ferry):
    import psycopg

    def run(to, statement):
        login = {"user": to["login"], "dbname": to["schema"], "autocommit": True}
        with psycopg.connect(host=to["host"], port=to["port"], **login) as session:
            cursor = session.execute(statement)
            return cursor.description and cursor.fetchall()

    def load(to):
        ferry.connections.fields["source"] = to
        return ferry.define({"type": "sql", "table": "t"}).run()

    with with_copies("CREATE TABLE t (id int PRIMARY KEY)") as (primary, standby, _):
        run(primary, "INSERT INTO t VALUES (1)")
        assert (lag_of(primary, Postgres), lag_of(standby, Postgres)) == (0, None)
        load(primary)
        with pytest.raises(TransientError, match=BEHIND):
            load(standby)

        to = f"host={primary['host']} port={primary['port']} user={primary['login']}"
        run(standby, f"ALTER SYSTEM SET primary_conninfo = '{to}'")
        run(standby, "SELECT pg_reload_conf()")
        [(end,)] = run(primary, "SELECT pg_current_wal_lsn()::text")
        wait_until(lambda: run(standby, f"SELECT pg_last_wal_replay_lsn() >= '{end}'") == [(True,)])
        assert load(standby).total.unchanged == 1
        assert 0 < ferry.live().position.replica_lag < 60

        run(standby, "SELECT pg_wal_replay_pause()")
        wait_until(lambda: run(standby, "SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
        run(primary, "INSERT INTO t VALUES (2)")
        time.sleep(1)
        assert lag_of(standby, Postgres) >= 1


@pytest.mark.slow
@pytest.mark.parametrize(("gtids", "binlog"), [(True, True), (True, False), (False, True), (False, False)])
def test_a_switch_to_a_replica_waits_for_it(ferry, engine, name, gtids, binlog):
    primary, replica, db = pair(gtids)
    replica.run("STOP REPLICA SQL_THREAD")
    db.run("UPDATE t SET v = 'new'")
    ferry.connections.fields |= {"source": db.connection, "copy": replica.connection | {"schema": db.name}}
    ferry.define(SYNCED | {"binlog": binlog}).run()
    ferry.job["source"]["conn_id"] = "copy"
    for mode in ("auto", "reconcile", "rebuild"):
        with pytest.raises(TransientError, match=BEHIND):
            ferry.run(mode)
    assert set(in_index(engine, name).values()) == {"new"}

    replica.run("START REPLICA")
    db.run("UPDATE t SET v = 'newer'")
    replica.catch_up(primary)
    ferry.run()
    assert set(in_index(engine, name).values()) == {"newer"}


@pytest.mark.slow
def test_lost_commits_are_given_up_on_request(ferry, engine, name):
    _, replica, db = pair(gtids=True)
    replica.run("STOP REPLICA SQL_THREAD")
    ferry.connections.fields["source"] = db.connection
    ferry.define(SYNCED).run()
    db.run("UPDATE t SET v = 'lost'")
    ferry.run()
    ferry.connections.fields["source"] = replica.connection | {"schema": db.name}
    assert ferry.run(source_moved=True).mode == "reconcile"
    assert (ferry.run().mode, set(in_index(engine, name).values())) == ("sync", {"old"})


@pytest.mark.slow
@pytest.mark.parametrize("gtids", [True, False])
def test_a_switch_during_a_run_writes_nothing_older(ferry, engine, name, monkeypatch, gtids):
    monkeypatch.setattr(errors, "RETRY_SECONDS", 0.2)
    _, replica, db = pair(gtids)
    replica.run("STOP REPLICA SQL_THREAD")
    db.run("UPDATE t SET v = 'new'")
    ferry.connections.fields["source"] = db.connection
    ferry.define(SYNCED).run()
    run = ferry.start("reconcile")
    ferry.connections.fields["source"] = replica.connection | {"schema": db.name}
    with pytest.raises(TransientError, match=BEHIND):
        run.load()
    assert set(in_index(engine, name).values()) == {"new"}


@pytest.mark.slow
def test_a_sync_finds_the_rows_that_a_replica_got_later_than_lookback(ferry, engine, name):
    primary, replica, db = pair()
    replica.run("STOP REPLICA SQL_THREAD")
    ferry.connections.fields["source"] = replica.connection | {"schema": db.name}
    db.run("UPDATE t SET v = 'new'")
    time.sleep(3)
    ferry.define(SYNCED, lookback="1s").run()
    position = ferry.live().position
    assert position.replica_lag >= 3
    assert datetime.fromisoformat(position.source) < position.as_of
    replica.run("START REPLICA")
    replica.catch_up(primary)
    assert (ferry.run().mode, set(in_index(engine, name).values())) == ("sync", {"new"})
