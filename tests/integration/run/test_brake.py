"""Bulk work pauses for a busy server or a late replica. The servers are private, so no other test does."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest

from rowferry.inspect.diff.job_diff import diff
from rowferry.run.loading import brake, page_loop
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.dialects.postgres.session import Postgres
from tests.contract.kits.postgres import with_copies
from tests.integration.sources.sql.test_replicas import login
from tests.support.connections import LocalConnections, connect_to_mysql
from tests.support.following import Following
from tests.support.replication import shared_server, wait_until

pytestmark = pytest.mark.engines("opensearch")
SHORT = {"max_pause": 0.01}
BUSY = "connection 'source' has 6 active sessions, and throttle.max_active_sessions is 4"


@pytest.fixture
def server():
    return shared_server()


@pytest.fixture
def db(server):
    return with_rows(server.database())


@pytest.fixture(autouse=True)
def _looks_after_every_page(monkeypatch):
    monkeypatch.setattr(brake, "LOOK_INTERVAL", 0)
    for module in (brake, page_loop):
        monkeypatch.setattr(module, "SMALL_RUN_ROWS", 20)


def with_rows(db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
    db.fill("t", 50, "n, 0")
    return db


@contextmanager
def waiting(server, count, to=None):
    """So many sessions wait for a lock, and so are active without using the CPU."""
    to, lock = to or server.connection, secrets.token_hex(4)
    address = {"host": to["host"], "port": to["port"], "user": to["login"], "password": to["password"]}

    def wait():
        with closing(connect_to_mysql(**address)) as session:
            session.cursor().execute(f"DO GET_LOCK('{lock}', 100)")

    listed = f"SELECT id FROM information_schema.PROCESSLIST WHERE info LIKE 'DO%{lock}%'"
    with ThreadPoolExecutor(count) as pool, closing(connect_to_mysql(**address)) as holder:
        holder.cursor().execute(f"DO GET_LOCK('{lock}', 100)")
        for _ in range(count):
            pool.submit(wait)
        wait_until(lambda: len(server.run(listed)) == count)
        yield


@contextmanager
def gauge_of(connection, kind=MySql):
    with closing(kind(LocalConnections(shop=connection), "shop")) as session:
        yield session.gauge()


def pauses(ferry, mode="rebuild", source="t", **throttle):
    total = ferry.define(source, page_size=10, throttle=SHORT | throttle).run(mode).total
    return round(total.throttled_seconds / SHORT["max_pause"])


def test_a_run_pauses_after_each_page_and_still_ends(server, db, ferry, engine, name, caplog):
    ferry.connections.fields["source"] = login(server, db, "PROCESS ON *.*")
    with waiting(server, 6):
        assert pauses(ferry) == 3
        assert len(engine.documents(name)) == 50
        assert caplog.text.count(BUSY) == 1
        assert pauses(ferry, "reconcile", max_active_sessions=6) == 0
        assert ferry.define("t").run(keys=["1", "2"]).total.throttled_seconds == 0
        outcome = ferry.define("t", page_size=10, throttle=False).run()
        assert (outcome.mode, outcome.total.throttled_seconds) == ("reconcile", 0)


def test_select_is_enough_and_the_own_login_does_not_count(server, db):
    own = login(server, db)
    with gauge_of(own) as gauge:
        assert gauge.session_limit == 4
        assert gauge.active_sessions(0) == 0
        with waiting(server, 3, own):
            assert gauge.active_sessions(0) == 0
            with waiting(server, 5):
                assert gauge.active_sessions(0) == 5
    with waiting(server, 14), gauge_of(own) as gauge:
        assert gauge.active_sessions(4) > 4


@pytest.mark.slow
def test_a_pause_holds_no_snapshot_and_outlives_its_connection(server, db, ferry, engine, name, monkeypatch):
    own = ferry.connections.fields["source"] = login(server, db, "PROCESS ON *.*")
    transactions = []

    def pause(_):
        transactions.extend(server.run("SELECT 1 FROM information_schema.INNODB_TRX"))
        for (session,) in server.run(
            "SELECT id FROM information_schema.PROCESSLIST WHERE user = %s", [own["login"]]
        ):
            server.run(f"KILL {session}")

    monkeypatch.setattr(page_loop, "time", SimpleNamespace(**vars(time) | {"sleep": pause}))
    family = {"table": "t", "children": {"twin": {"table": "t", "join": {"id": "id"}, "value": "v"}}}
    with waiting(server, 6):
        assert pauses(ferry, source=family) == 3
    assert not transactions
    assert len(engine.documents(name)) == 50


@pytest.mark.slow
def test_an_audit_and_a_whole_diff_pause(server, db, ferry, caplog):
    ferry.connections.fields["source"] = login(server, db, "PROCESS ON *.*")
    db.fill("t", 500, "n + 50, 0")
    ferry.define("t").run()
    with waiting(server, 6):
        with ferry.open() as ctx:
            assert diff(ctx, compares_all=True).rows.compared == 550
        assert BUSY in caplog.text
        assert ferry.define("t", page_size=300, throttle=SHORT).run("audit").total.throttled_seconds == 0.02


@pytest.mark.slow
def test_only_the_shard_of_the_busy_server_pauses(server, db, ferry):
    quiet = shared_server("replica")
    other = with_rows(quiet.database())
    other.run("UPDATE t SET id = id + 100")
    ferry.connections.fields["source"] = login(quiet, other, "PROCESS ON *.*")
    ferry.connections.fields["under_load"] = login(server, db, "PROCESS ON *.*")
    with waiting(server, 6):
        assert pauses(ferry, source={"table": "t", "conn_id": ["source", "under_load"]}) == 5


@pytest.mark.slow
def test_the_slow_lane_pauses_and_says_so_while_the_fast_lane_goes_on(server, db, ferry, engine, name):
    ferry.connections.fields["source"] = login(
        server, db, "PROCESS, REPLICATION CLIENT, REPLICATION SLAVE ON *.*"
    )
    db.fill("t", 1500, "n + 50, 0")
    ferry.define({"table": "t", "binlog": True}, follow=True, page_size=100, throttle={"max_pause": 1}).run()
    with Following(ferry) as follower:
        follower.catch_up()
        with waiting(server, 6):
            db.run("UPDATE t SET v = 1")
            follower.until(lambda: follower.heartbeat().throttled)
            db.run("INSERT INTO t VALUES (0, 2)")
            follower.until(lambda: "0" in engine.documents(name))
            health = ferry.status().health
            assert BUSY in health.reason
            assert health.queued
            assert health.is_healthy
        follower.catch_up()
        follower.until(lambda: not follower.heartbeat().throttled)
    assert all(document["v"] for document in engine.documents(name).values())


@pytest.mark.slow
def test_a_late_replica_causes_pauses_and_a_stopped_or_delayed_one_does_not(server, ferry, caplog):
    replica = shared_server("replica")
    replica.replicate(server)
    (db := with_rows(server.database())).run("CREATE TABLE other (id INT PRIMARY KEY)")
    replica.catch_up(server)
    for each in (server, replica):
        for grants in ([], ["PROCESS ON *.*"]):
            with gauge_of(login(each, db, *grants)) as gauge:
                assert gauge.active_sessions(0) == 0
    client = ferry.connections.fields["source"] = login(replica, db, "REPLICATION CLIENT ON *.*")
    with gauge_of(client) as gauge, gauge_of(login(replica, db, "SHOW VIEW ON *.*")) as blind:
        assert gauge.backlog() == 0
        with closing(replica.database().connect()) as holder:
            holder.cursor().execute(f"LOCK TABLES {db.name}.other WRITE")
            db.run("INSERT INTO other VALUES (1)")
            wait_until(lambda: gauge.backlog() > 1)
            assert blind.backlog() is None
            assert pauses(ferry, max_replica_lag="1s") == 3
            assert "s behind its primary, and throttle.max_replica_lag is 1s" in caplog.text
            assert pauses(ferry, "reconcile", max_replica_lag=False) == 0
        replica.run("STOP REPLICA")
        db.run("SET timestamp = UNIX_TIMESTAMP() - 100; INSERT INTO other VALUES (2)")
        assert gauge.backlog() == 0
        replica.run("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 600; START REPLICA")
        wait_until(
            lambda: replica.run("SELECT 1 FROM information_schema.PROCESSLIST WHERE state LIKE '%_DELAY%'")
        )
        assert gauge.backlog() == 0


@pytest.mark.slow
def test_postgres_counts_other_logins_and_a_standby_s_backlog():
    import psycopg

    def connect(to):
        address = {"host": to["host"], "port": to["port"], "user": to["login"], "dbname": to["schema"]}
        return psycopg.connect(**address, autocommit=True)

    script = "CREATE ROLE reader LOGIN; CREATE TABLE t (id int)"
    with with_copies(script) as (primary, standby, _), ExitStack() as stack:
        plain, own, late = (
            stack.enter_context(gauge_of(to, Postgres))
            for to in (primary | {"login": "reader"}, primary, standby)
        )
        assert (plain.session_limit, plain.active_sessions(0), plain.backlog()) == (4, 0, None)
        with ThreadPoolExecutor() as pool, connect(primary) as holder:
            holder.execute("SELECT pg_advisory_lock(1)")
            waiter = stack.enter_context(connect(primary))
            pool.submit(waiter.execute, "SELECT pg_advisory_lock(1)")
            wait_until(lambda: plain.active_sessions(0) == 1)
            assert own.active_sessions(0) == 0

        reader = stack.enter_context(connect(standby))
        to = f"host={primary['host']} port={primary['port']} user={primary['login']}"
        reader.execute(f"ALTER SYSTEM SET primary_conninfo = '{to}'")
        reader.execute("SELECT pg_reload_conf()")
        waiter.execute("INSERT INTO t VALUES (1)")
        wait_until(lambda: reader.execute("SELECT 1 FROM t").fetchall() and late.backlog() == 0)
        # The standby can't apply the DROP while this transaction lasts.
        reader.execute("BEGIN; SELECT 1 FROM t")
        waiter.execute("DROP TABLE t")
        wait_until(lambda: late.backlog() > 0.2)
        reader.execute("SELECT pg_wal_replay_pause()")
        assert late.backlog() == 0
