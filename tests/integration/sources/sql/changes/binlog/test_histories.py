"""Positions that meet a purge, a reset, a restart, a replica or another server."""

import time

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.log import Committed, LogGapError
from tests.integration.sources.sql.changes.binlog.watcher import ITEM, insert, inserted
from tests.support.replication import PrivateServer, shared_server, wait_until

with_gtids = pytest.mark.parametrize("gtids", [True])
on_and_off = pytest.mark.parametrize("gtids", [False, True])


@pytest.fixture
def replica(server, gtids):
    made = shared_server("replica", gtids=gtids)
    made.replicate(server)
    yield made
    made.promote()


@pytest.fixture
def replicated(server, replica):
    db = server.database()
    db.run(ITEM)
    replica.catch_up(server)
    return db


def purge(server):
    """A file stays until the server has noticed that its last reader is gone."""
    wait_until(lambda: server.purge_log() or len(server.run("SHOW BINARY LOGS")) == 1)


def test_a_purged_position(db, server, watcher):
    insert(db, 1)
    purge(server)
    end = watcher.log.end()
    assert watcher.log.bytes_between(watcher.position, end) is None
    with pytest.raises(LogGapError, match="purged"):
        watcher.read(end)


@on_and_off
@pytest.mark.parametrize("is_new_process", [False, True])
def test_a_log_that_was_reset_and_has_grown_past_the_same_offset(db, server, watch, is_new_process):
    server.reset_log()
    watcher = watch(db)
    watcher.mark()
    insert(db, 1)
    watcher.read()
    if is_new_process:
        watcher.forget()
    # MariaDB's log tells its files apart only by the second.
    time.sleep(server.is_mariadb)
    server.reset_log()
    insert(db, 2)
    assert db.run("SHOW BINARY LOGS")[0][:2] == watcher.position.file_offset
    insert(db, 3)
    with pytest.raises(LogGapError, match="reset"):
        watcher.read()
    watcher.mark()
    insert(db, 4)
    assert watcher.changes() == inserted(4)


def test_a_log_that_was_reset_and_is_shorter(db, server, watcher):
    server.reset_log()
    with pytest.raises(LogGapError, match="reset"):
        watcher.read()


@on_and_off
def test_a_replica_is_read_like_a_primary(replicated, server, replica, watch):
    watcher = watch(replicated, port=replica.connection["port"])
    assert watcher.log.problems() == []
    watcher.mark()
    insert(replicated, 1, 2)
    [(committed,)] = server.run("SELECT UNIX_TIMESTAMP(SYSDATE(6))")
    replica.catch_up(server)
    assert watcher.changes() == inserted(1, 2)
    replica.run("STOP REPLICA SQL_THREAD")
    insert(replicated, 3)
    [(applied,)] = server.run("SELECT UNIX_TIMESTAMP(SYSDATE(6))")
    replica.run("START REPLICA")
    replica.catch_up(server)
    assert committed - server.is_mariadb < watcher.read()[-1].committed_at < applied
    replicated.run("TRUNCATE item")
    replica.catch_up(server)
    with pytest.raises(LogGapError, match="truncated"):
        watcher.read()


@with_gtids
@pytest.mark.parametrize("is_end_of_the_old_server", [False, True])
def test_with_gtids_a_reader_survives_a_switch(replicated, server, replica, watch, is_end_of_the_old_server):
    watcher = watch(replicated)
    watcher.mark()
    insert(replicated, 1)
    assert watcher.changes() == inserted(1)
    insert(replicated, 2)
    replica.catch_up(server)
    replica.run("FLUSH BINARY LOGS")
    insert(replicated, 3)
    end = watcher.log.end()
    replica.catch_up(server)
    replica.promote()
    watcher.move_to(replica)
    if is_end_of_the_old_server:
        watcher.forget()
    replicated.reconnect(replica)
    insert(replicated, 4)
    items = watcher.read(end if is_end_of_the_old_server else None)
    assert [item.after for item in items if not isinstance(item, Committed)] == [
        [(id, id)] for id in (2, 3, 4)
    ]
    watcher.position = items[1].position
    assert watcher.changes() == inserted(3, 4)


@pytest.mark.mysql_only
def test_without_gtids_a_switch_is_noticed(replicated, server, replica, watch):
    watcher = watch(replicated)
    watcher.mark()
    insert(replicated, 1)
    replica.catch_up(server)
    watcher.move_to(replica)
    with pytest.raises(LogGapError, match="from another server, and GTIDs are off"):
        watcher.read()


@with_gtids
def test_a_switch_to_a_replica_that_lacks_what_was_read(replicated, replica, watch):
    replica.promote()
    insert(replicated, 1)
    watcher = watch(replicated)
    watcher.mark()
    watcher.move_to(replica)
    with pytest.raises(LogGapError, match="whose transactions this one lacks"):
        watcher.read()


@with_gtids
def test_a_switch_to_a_replica_that_has_purged_what_was_not_read(replicated, server, replica, watch):
    watcher = watch(replicated)
    watcher.mark()
    insert(replicated, 1)
    replica.catch_up(server)
    purge(replica)
    watcher.move_to(replica)
    with pytest.raises(LogGapError, match="purged"):
        watcher.read()


def test_an_address_that_leads_to_two_servers(replicated, replica, watch):
    watcher = watch(replicated)
    watcher.mark()
    insert(replicated, 1)
    watcher.connections.fields["shop"]["port"] = replica.connection["port"]
    with pytest.raises(TransientError, match="led to two servers in turn"):
        watcher.read()


@pytest.mark.slow
def test_a_replica_that_does_not_log_what_it_applies(watch):
    server = shared_server(gtids=True)
    with PrivateServer(log_replica_updates="OFF") as replica:
        replica.replicate(server)
        db = server.database()
        db.run(ITEM)
        replica.catch_up(server)
        watcher = watch(db, port=replica.connection["port"])
        [problem] = watcher.log.problems()
        assert "Set log_replica_updates=ON" in problem
        watcher.mark()
        insert(db, 1)
        replica.catch_up(server)
        with pytest.raises(LogGapError, match="transactions that are not in its log"):
            watcher.read()


@pytest.mark.slow
@on_and_off
@pytest.mark.parametrize("kill", [False, True])
def test_a_reader_goes_on_after_a_restart(watch, gtids, kill):
    options = {"gtid_mode": "ON", "enforce_gtid_consistency": "ON"} if gtids else {}
    with PrivateServer(innodb_flush_log_at_trx_commit=1, **options) as server:
        db = server.database()
        db.run(ITEM)
        watcher = watch(db)
        start = watcher.mark()
        insert(db, 1)
        assert watcher.changes() == inserted(1)
        insert(db, 2)
        server.restart(kill)
        db.reconnect(server)
        insert(db, 3)
        assert watcher.changes() == inserted(2, 3)
        watcher.position = start
        assert watcher.changes() == inserted(1, 2, 3)


@pytest.mark.slow
def test_a_replica_takes_the_address_of_a_primary_that_died(watch):
    options = {"gtid_mode": "ON", "enforce_gtid_consistency": "ON"}
    with PrivateServer(**options) as primary, PrivateServer(**options) as replica:
        replica.replicate(primary)
        db = primary.database()
        db.run(ITEM)
        watcher = watch(db)
        watcher.mark()
        insert(db, 1)
        assert watcher.changes() == inserted(1)
        insert(db, 2)
        replica.catch_up(primary)
        replica.take_over(primary)
        db.reconnect(replica)
        insert(db, 3)
        assert watcher.changes() == inserted(2, 3)
