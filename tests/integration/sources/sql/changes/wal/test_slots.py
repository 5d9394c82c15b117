"""How far a job's slot moves, and what happens when it is lost."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rowferry.errors import TransientError
from rowferry.follow import acknowledger
from rowferry.sources.sql.changes.wal import following
from tests.integration.sources.sql.changes.wal.conftest import PUBLISHED, TABLES, wal
from tests.support.ferry import Ferry
from tests.support.following import Following, has, synced
from tests.support.postgres_servers import PrivatePostgres
from tests.support.replication import wait_until

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]


def end_of(db):
    return db.run("SELECT pg_current_wal_insert_lsn()::text")[0][0]


def have_passed(db, lsn, which="NOT temporary", column="confirmed_flush_lsn"):
    return db.run(f"SELECT bool_and({column} >= %s) FROM pg_replication_slots WHERE {which}", (lsn,))[0][0]


def write_segments(db, count):
    for _ in range(count):
        db.run("CREATE TABLE busy (); DROP TABLE busy; SELECT pg_switch_wal()")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(acknowledger, "INTERVAL", 0.1)
    monkeypatch.setattr(following, "CONFIRM_INTERVAL", 0.1)


def test_a_sync_moves_the_slot_although_the_jobs_tables_are_idle(job, db):
    job.run()
    db.run("CREATE TABLE busy AS SELECT 1")
    end = end_of(db)
    job.run("audit")
    assert not have_passed(db, end)
    job.run("sync")
    assert have_passed(db, end)


@pytest.mark.slow
def test_the_follower_frees_the_wal_but_not_what_a_run_needs(job, db, values, eager):
    job.run()
    db.run("UPDATE p SET v = 1 WHERE id = 1")
    early = job.start("sync")
    with Following(job) as follower:
        db.run("CREATE TABLE busy AS SELECT 1")
        end = end_of(db)
        follower.catch_up()
        follower.catch_up()
        assert not have_passed(db, end)
        assert early.finish().total.read == 1

        def is_freed():
            db.run("SELECT pg_log_standby_snapshot()")
            return have_passed(db, end, "true", "restart_lsn")

        follower.until(is_freed)
    assert follower.causes == []
    synced(job)


@pytest.mark.slow
def test_a_held_generation_gives_way_before_the_slot_is_lost(job, db, server, values):
    server.set(max_slot_wal_keep_size="100MB")
    job.run()
    job.run("rebuild", hold=True)
    db.run("DELETE FROM p WHERE id = 1")
    write_segments(db, 5)
    end = end_of(db)
    job.run("sync")
    assert have_passed(db, end)
    assert job.run("promote").total.read == 2
    assert values() == {2: 0, 3: 0}


@pytest.mark.slow
def test_a_slot_that_the_server_has_given_up_is_made_again(job, db, server, values):
    server.set(max_slot_wal_keep_size="1MB")
    job.run()
    db.run("DELETE FROM p WHERE id = 1")
    write_segments(db, 3)
    db.run("CHECKPOINT")
    assert db.run("SELECT wal_status FROM pg_replication_slots WHERE NOT temporary") == [("lost",)]
    assert job.run().mode == "reconcile"
    db.run("DELETE FROM p WHERE id = 2")
    synced(job)
    assert values() == {3: 0}


@pytest.mark.slow
def test_a_follower_without_a_slot_goes_on_and_asks_for_a_run(job, db, server, values):
    job.run()
    db.run("DELETE FROM p WHERE id = 1")
    server.drop_slots()
    with Following(job, repairs=False) as follower:
        follower.until(lambda: "was dropped" in (follower.heartbeat().gap or ""))
        # Again and again, since the gap lasts until the stream has its temporary slot.
        follower.until(lambda: db.run("UPDATE p SET v = 1 WHERE id = 2") or values()[2] == 1)
        follower.repairs = True
        follower.catch_up()
    assert values() == {2: 1, 3: 0}
    synced(job)


@pytest.mark.slow
def test_a_slot_that_is_dropped_under_a_follower_is_made_again(job, db, server, eager):
    job.run()
    [slot] = server.slots()
    with Following(job) as follower:
        follower.catch_up()
        dropping = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE NOT active"
        wait_until(lambda: db.run(dropping))
        follower.until(lambda: slot in server.slots())
    assert follower.causes


@pytest.mark.slow
def test_a_new_slot_names_the_transaction_that_it_waits_for(job, db, caplog):
    with db.connect() as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN")
        [(xid,)] = other.execute("SELECT pg_current_xact_id()::text")
        run = pool.submit(job.run)
        try:
            wait_until(lambda: f"of any database: {xid}" in caplog.text)
        finally:
            other.execute("COMMIT")
        assert run.result().mode == "rebuild"


@pytest.mark.slow
def test_a_slot_that_another_has_moved_is_a_gap(job, db, server, values):
    job.run()
    db.run("DELETE FROM p WHERE id = 1")
    db.run("SELECT pg_replication_slot_advance(%s, pg_current_wal_flush_lsn())", server.slots())
    assert job.run("sync").mode == "reconcile"
    assert 1 not in values()


@pytest.mark.slow
def test_two_deployments_of_a_job_have_a_slot_each(job, db, server, engine, name, tmp_path):
    staging = Ferry(name, tmp_path, db.connection, db.connection, {"type": "table", "name": "copied"})
    db.run("CREATE TABLE copied (id int PRIMARY KEY, v int)")
    for ferry in (job, staging.define(wal())):
        ferry.run()
    db.run("DELETE FROM p WHERE id = 1")
    assert [synced(ferry).deleted for ferry in (job, staging)] == [1, 1]
    with job.open() as ctx:
        assert [held.is_own for held in ctx.source.retention()] == [True, False]


@pytest.mark.slow
def test_shards_in_two_databases_have_a_slot_each(ferry, db, server, values, eager):
    other = server.database()
    for each in (db, other):
        each.run(f"{TABLES}; {PUBLISHED}")
    other.run("UPDATE p SET id = id + 10")
    ferry.connections.fields["other"] = other.connection
    ferry.define(wal(conn_id=["source", "other"]), follow=True).run()
    db.run("DELETE FROM p WHERE id = 1")
    other.run("DELETE FROM p WHERE id = 11")
    assert synced(ferry).deleted == 2
    with Following(ferry) as follower:
        other.run("UPDATE p SET v = 1 WHERE id = 12")
        end = end_of(db)
        follower.until(lambda: values()[12] == 1 and have_passed(db, end))
    assert (len(server.slots()), follower.causes) == (2, [])


@pytest.mark.slow
def test_the_jobs_of_a_follower_share_one_stream(job, db, engine, name, tmp_path, values):
    other = Ferry(
        f"{name}b", tmp_path, db.connection, engine.connection, {"type": engine.type, "name": f"{name}b"}
    )
    for ferry in (job, other.define(wal("c"), follow=True)):
        ferry.run()
    with Following(job, other) as follower:
        follower.catch_up()
        db.run("INSERT INTO c VALUES (8, 2)")
        follower.until(lambda: values("kids")[2] == [8] and "8" in engine.documents(other.name))
        wait_until(lambda: db.run("SELECT count(*) FROM pg_replication_slots WHERE temporary") == [(1,)])
    assert follower.causes == []


@pytest.mark.slow
def test_a_restart_is_no_gap_and_a_failover_is_one(ferry, values):
    with PrivatePostgres() as primary, PrivatePostgres(standby_of=primary) as standby:
        db = primary.database()
        db.run(f"{TABLES}; {PUBLISHED}")
        ferry.connections.fields["source"] = db.connection
        ferry.define(wal(), follow=True).run()

        def run(statement):
            with db.connect() as session:
                session.execute(statement)

        with Following(ferry) as follower:
            follower.catch_up()
            primary.restart()
            run("UPDATE p SET v = 1 WHERE id = 1")
            follower.until(has(values, 1, 1))
            follower.catch_up()
            assert follower.causes == []
            run("DELETE FROM p WHERE id = 3")
            standby.take_over(primary)
            run("UPDATE p SET v = 2 WHERE id = 2")
            follower.until(lambda: values() == {1: 1, 2: 2})
            follower.catch_up()
        assert follower.causes
        synced(ferry)


@pytest.mark.slow
def test_a_read_waits_for_a_free_slot(job, db, impatient):
    job.run()
    db.run("DELETE FROM p WHERE id = 1")
    wait_until(lambda: db.run("SELECT count(*) FROM pg_replication_slots") == [(1,)])
    with db.connect() as others:
        others.execute("""SELECT pg_create_physical_replication_slot('taken_' || n, false, true)
            FROM generate_series(2, current_setting('max_replication_slots')::int) n""")
        with pytest.raises(TransientError, match="Raise max_replication_slots"):
            job.run("sync")
        others.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE temporary")
    assert synced(job).deleted == 1
