"""The follower's reader, while its server restarts, hangs or is replaced."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog import change_log
from rowferry.sources.sql.changes.binlog.protocol import client
from rowferry.sources.sql.changes.log import reader
from tests.support.connections import LocalConnections
from tests.support.following import FAMILY, Following, has, is_right
from tests.support.replication import PrivateServer, shared_server, wait_until

pytestmark = pytest.mark.engines("opensearch")


def followed(ferry, server):
    db = server.database()
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v INT); INSERT INTO p VALUES (1, 0), (2, 0), (3, 0);
        CREATE TABLE c (id INT PRIMARY KEY, p_id INT)""")
    ferry.connections.fields["source"] = db.connection
    ferry.define(FAMILY, follow=True).run()
    return db


def test_an_xa_commit_arrives_from_an_earlier_file_and_a_reset_is_a_gap(ferry, values):
    server = shared_server()
    db = followed(ferry, server)
    with Following(ferry, repairs=False) as follower:
        db.run("XA START 'x'; UPDATE p SET v = 1 WHERE id = 1; XA END 'x'; XA PREPARE 'x'")
        server.run("FLUSH BINARY LOGS")
        follower.catch_up()
        db.run("XA COMMIT 'x'")
        follower.until(has(values, 1, 1))
        assert follower.causes == []
        server.reset_log()
        follower.until(lambda: follower.heartbeat().gap == "the log was reset")
        db.run("UPDATE p SET v = 2 WHERE id = 2")
        follower.until(has(values, 2, 2))


def test_a_silent_connection_is_given_up(monkeypatch):
    monkeypatch.setattr(change_log, "MAX_SILENT_SECONDS", 1)
    server = shared_server()
    connections = LocalConnections(source=server.connection)
    inbox = reader.Inbox(lambda: change_log.BinlogStream(connections, "source"), None, bool, lambda: None)
    with closing(reader.LogReader()) as log:
        log.subscribe(inbox)
        wait_until(lambda: log.take(inbox)[1])
        with server.frozen():
            wait_until(lambda: log.take(inbox)[2], seconds=30)
        wait_until(lambda: not log.take(inbox)[2])


def test_a_server_that_falls_silent_after_its_greeting_is_given_up(monkeypatch):
    server = shared_server()
    connections = LocalConnections(source=server.connection)
    log_in = client._Driver._request_authentication

    def log_in_to_a_frozen_server(driver):
        with server.frozen():
            log_in(driver)

    monkeypatch.setattr(client._Driver, "_request_authentication", log_in_to_a_frozen_server)
    monkeypatch.setattr(client, "READ_TIMEOUT_SECONDS", 3600)
    with pytest.raises(TransientError, match="timed out"):
        client.BinlogClient(connections.get("source"), "", read_timeout=0.5)


@pytest.mark.slow
def test_a_restart_that_leaves_the_database_out_of_the_log_is_a_gap(ferry):
    with PrivateServer() as server:
        db = followed(ferry, server)
        with Following(ferry, repairs=False) as follower:
            follower.catch_up()
            server.restart(binlog_ignore_db=db.name)
            restarted_at = datetime.now(UTC)
            follower.until(lambda: "out of its log" in (ferry.status().health.reason or ""))
    assert ferry.status().fresh_as_of < restarted_at


@pytest.mark.slow
@pytest.mark.parametrize("gtids", [True, False])
def test_it_goes_on_after_a_failover(ferry, values, gtids):
    options = {"gtid_mode": "ON", "enforce_gtid_consistency": "ON"} if gtids else {}
    with PrivateServer(**options) as primary, PrivateServer(**options) as replica:
        replica.replicate(primary)
        db = followed(ferry, primary)
        with Following(ferry) as follower:
            follower.catch_up()
            db.run("DELETE FROM p WHERE id = 1")
            replica.catch_up(primary)
            replica.take_over(primary)
            db.reconnect(replica)
            db.run("UPDATE p SET v = 1 WHERE id = 2")
            follower.until(lambda: values() == {2: 1, 3: 0})
            follower.catch_up()
        assert (bool(follower.causes), is_right(ferry)) == (not gtids, True)
