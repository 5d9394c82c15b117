"""A commit may be in the WAL before it is visible, or visible before it is flushed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.wal import following
from rowferry.sources.sql.changes.wal import server as wal_server
from tests.support.following import Following, has, synced
from tests.support.replication import wait_until

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(wal_server, "VISIBLE_SECONDS", 0.2)


@contextmanager
def without_its_standby(server, db, statement, names="absent"):
    """The statement is committed in the WAL, and waits."""
    server.set(synchronous_standby_names=names)
    # The checkpointer is the one to tell the sessions, and has read the setting once it takes a request.
    server.run("CHECKPOINT")
    with db.connect() as session, ThreadPoolExecutor() as pool:
        commit = pool.submit(session.execute, statement)
        try:
            wait_until(lambda: server.run(WAITING) == [(1,)])
            yield
        finally:
            server.set(synchronous_standby_names=None)
        commit.result()


@pytest.mark.parametrize("mode", ["sync", pytest.param("rebuild", marks=pytest.mark.slow)])
def test_no_run_passes_a_commit_that_waits_for_its_standby(job, db, server, values, impatient, mode):
    job.run()
    with without_its_standby(server, db, "UPDATE p SET v = 1 WHERE id = 1"):
        assert db.run("SELECT v FROM p WHERE id = 1") == [(0,)]
        with pytest.raises(TransientError, match="can't see it yet"):
            job.run(mode)
    assert synced(job).written == 1
    assert values()[1] == 1


@pytest.mark.slow
def test_the_follower_waits_for_such_a_commit(job, db, server, values):
    job.run()
    with Following(job) as follower:
        follower.catch_up()
        with without_its_standby(server, db, "UPDATE p SET v = 1 WHERE id = 1"):
            follower.until(lambda: "can't see it yet" in (follower.heartbeat().blocked or ""))
        follower.until(has(values, 1, 1))
    assert follower.causes == []


@pytest.mark.slow
def test_the_follower_never_stands_in_for_a_standby(job, db, server, monkeypatch):
    monkeypatch.setattr(following, "CONFIRM_INTERVAL", 0)
    db.run("CREATE TABLE unpublished (id int)")
    job.run()
    with (
        Following(job) as follower,
        without_its_standby(server, db, "INSERT INTO unpublished VALUES (1)", "*"),
    ):
        follower.catch_up()
        follower.catch_up()
        assert server.run(WAITING) == [(1,)]
        assert server.run("SELECT flush_lsn FROM pg_stat_replication") == [(None,)]


@pytest.mark.slow
def test_a_sync_sees_a_commit_that_is_not_flushed_yet(job, db, server):
    server.set(wal_writer_delay="2s")
    job.run()
    with db.connect() as session:
        db.run("SET synchronous_commit = off; UPDATE p SET v = 1 WHERE id = 1")
        # It leaves the WAL's last page unflushed.
        session.execute("BEGIN; INSERT INTO c SELECT n, 3 FROM generate_series(10, 500) n")
        assert job.run("sync").total.written == 1
