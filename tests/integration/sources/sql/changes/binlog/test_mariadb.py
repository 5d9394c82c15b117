"""What MariaDB's log has that MySQL's lacks. `tests/system/versions` runs the log's other tests on it."""

import contextlib
import re

import pytest

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.log import Committed, LogGapError
from rowferry.sources.sql.changes.binlog.types import WantedColumns
from rowferry.sources.sql.changes.binlog.visibility import end
from tests.integration.sources.sql.changes.binlog.test_visible_end import stalled
from tests.integration.sources.sql.changes.binlog.watcher import ITEM, insert, inserted
from tests.support.replication import PrivateServer, shared_server

# Only some machines can get MariaDB.
pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    return shared_server(programs="mariadb")


def kinds(db):
    return {row[2] for row in db.run("SHOW BINLOG EVENTS")}


def test_compressed_rows_and_statements(db, server, watcher):
    server.set(log_bin_compress=1, log_bin_compress_min_len=10)
    db.fill("item", 50, "n, n, 0")
    db.run("UPDATE item SET parent_id = 0; DELETE FROM item")
    ids = range(1, 51)
    assert watcher.changes() == [
        *inserted(*ids),
        *(((id, id), (id, 0)) for id in ids),
        *(((id, 0), None) for id in ids),
    ]
    db.run("TRUNCATE TABLE item")
    with pytest.raises(LogGapError, match="item was truncated"):
        watcher.read()
    assert {f"{verb}_rows_compressed_v1" for verb in ("Write", "Update", "Delete")} < kinds(db)
    assert "Query_compressed" in kinds(db)


def test_its_own_types_are_spelt_as_select_spells_them(db, watcher):
    db.run("""CREATE TABLE t (text TEXT COMPRESSED, short VARCHAR(300) COMPRESSED, j JSON,
        long_key TEXT UNIQUE, v INT AS (LENGTH(j)) VIRTUAL, h INT INVISIBLE,
        u UUID, six INET6, four INET4, id INT PRIMARY KEY)""")
    watcher.mark()
    watcher.want(t=["u", "six", "four", "id"])
    db.run("""INSERT INTO t (text, short, j, long_key, u, six, four, id) VALUES
        (REPEAT('a', 999), 'b', '{}', 'x', '123e4567-e89b-12d3-a456-426614174000', '1::', '1.2.3.0', 1),
        ('', REPEAT('b', 300), NULL, 'y', '018e4567-e89b-72d3-a456-426614174001', '::ffff:1.2.3.4', NULL, 2),
        (NULL, NULL, '1', NULL, '00000000-0000-0000-0000-000000000000', '1:0:2:3:4:5:6:7', '0.0.0.0', 3)""")
    assert [after for _, after in watcher.changes()] == db.run("SELECT u, six, four, id FROM t ORDER BY id")
    watcher.want(t=["short"])
    db.run("DELETE FROM t")
    with pytest.raises(LogGapError, match=r"t\.short is compressed"):
        watcher.read()


def test_times_in_the_old_format_are_named(db, server, watcher):
    server.set(mysql56_temporal_format=0)
    db.run("CREATE TABLE t (id INT, at DATETIME(3))")
    watcher.mark()
    watcher.want(t=["id"])
    db.run("INSERT INTO t VALUES (1, NOW())")
    with pytest.raises(LogGapError, match=r"\.t stores times in an old format"):
        watcher.read()


PERIOD = """, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)"""


@pytest.mark.parametrize("period", ["", PERIOD], ids=["hidden", "declared"])
def test_a_deletion_under_system_versioning_is_no_update_of_unread_columns(db, watcher, period):
    db.run(f"""CREATE TABLE t (id INT, n INT {period}) WITH SYSTEM VERSIONING;
        SET system_versioning_alter_history = KEEP; ALTER TABLE t ADD later INT;
        INSERT INTO t (id, later) VALUES (1, 2)""")
    watcher.mark()
    watcher.want(t=[])
    watcher.wanted = dict.fromkeys(watcher.wanted, WantedColumns(("id", "later"), frozenset()))
    db.run("DELETE FROM t")
    assert watcher.changes() == [((1, 2), (1, 2))]


@pytest.mark.parametrize(
    "statement",
    [
        "SET STATEMENT max_statement_time = (9), lock_wait_timeout = 9 FOR TRUNCATE item",
        "SET STATEMENT lock_wait_timeout = 9 FOR SET STATEMENT max_statement_time = 9 FOR TRUNCATE item",
        "SET binlog_format = STATEMENT; SET STATEMENT lock_wait_timeout = 9 FOR DELETE FROM item",
        "ALTER TABLE item COMMENT 'x' /*M!100000 , DROP n */",
        "ALTER ONLINE IGNORE TABLE item COMMENT 'x'",
        "SET binlog_alter_two_phase = 1; ALTER TABLE item ADD m INT",
        "ALTER TABLE IF EXISTS item NOWAIT DROP n",
        "CREATE OR REPLACE TABLE item (id INT, parent_id INT, n INT)",
        "CREATE OR REPLACE DATABASE {db}",
        "SET sql_mode = MSSQL; TRUNCATE [item]",
    ],
)
def test_its_own_ways_to_change_a_table_are_gaps(db, watcher, statement):
    db.run(statement.format(db=db.name))
    with pytest.raises(LogGapError, match=r"was (truncated|altered|created)|logged as a statement"):
        watcher.read()


def test_its_own_harmless_statements_are_passed_over(db, watcher):
    db.run("""CREATE SEQUENCE s; DO NEXTVAL(s); ALTER SEQUENCE s RESTART 5; DROP SEQUENCE s;
        CREATE OR REPLACE INDEX a ON item (n); CREATE OR REPLACE TABLE other SELECT 1 AS n;
        SET NAMES utf8mb4 COLLATE utf8mb4_uca1400_ai_ci;
        SET STATEMENT lock_wait_timeout = 9 FOR ALTER TABLE other COMMENT 'é'""")
    insert(db, 1)
    assert watcher.changes() == inserted(1)


def test_a_position_holds_the_last_gtid_of_each_domain_and_server(db, server, watcher):
    own, states = server.connection["port"], []
    for id, (domain, writer) in enumerate([(0, own), (7, own), (0, 9), (7, 9), (0, own)]):
        db.run(f"SET gtid_domain_id = {domain}, server_id = {writer}")
        insert(db, id)
        [(state,)] = db.run("SELECT @@gtid_binlog_state")
        states.append(",".join(sorted(re.sub(r"-(\d+)$", r":1-\1", one) for one in state.split(","))))
    assert [item.position.gtids for item in watcher.read() if isinstance(item, Committed)] == states


def test_no_end_is_given_while_a_commit_that_began_a_new_file_cannot_be_seen(
    db, server, watcher, monkeypatch
):
    db.run("CREATE TABLE big (text TEXT)")
    server.set(max_binlog_size=4096)
    monkeypatch.setattr(end, "WAIT_SECONDS", 0.1)
    script = f"""USE {db.name}; BEGIN; INSERT INTO item VALUES (1, 1, 0);
        INSERT INTO big VALUES (REPEAT('x', 5000)); COMMIT"""
    with stalled(server, script):
        assert len(db.run("SHOW BINARY LOGS")) == 2 and db.run("SELECT * FROM item") == []
        with pytest.raises(TransientError, match="semi-synchronous replica"):
            watcher.log.end()
    monkeypatch.undo()
    assert watcher.changes() == inserted(1)


def test_a_transaction_that_stays_prepared_holds_up_nothing(db, watcher):
    with contextlib.closing(db.connect()) as other:
        for step in ["START x'ff00', 'b', 7", None, "END x'ff00', 'b', 7", "PREPARE x'ff00', 'b', 7"]:
            other.query(f"XA {step}" if step else "INSERT INTO item VALUES (1, 1, 0)")
        insert(db, 2)
        assert watcher.changes() == inserted(2)
        watcher.forget()
        assert watcher.log.end() == watcher.position
        other.query("XA COMMIT x'ff00', 'b', 7")
    assert watcher.changes() == inserted(1)


def test_each_missing_grant_and_the_default_format_come_with_their_cures(db, server, watch):
    db.run(f"CREATE USER {db.name} IDENTIFIED BY 'secret'; GRANT SELECT ON item TO {db.name}")
    server.set(binlog_format="MIXED")
    watcher = watch(db, login=db.name, password="secret")
    problems = watcher.log.problems()
    assert "GRANT REPLICATION CLIENT, REPLICATION SLAVE ON" in problems[1] and "PERSIST" not in problems[0]
    for problem in problems:
        db.run(re.search(r"[Rr]un (.*?);", problem)[1])
    watcher.close()
    db.reconnect(server)
    assert watcher.log.problems() == watcher.log.advice() == []
    watcher.mark()
    insert(db, 1)
    assert watcher.changes() == inserted(1)


def test_a_switch_to_a_replica_that_was_made_after_the_position(db, server, watcher):
    replica = shared_server("replica", programs="mariadb")
    insert(db, 1)
    replica.run(f"SET sql_log_bin = 0; CREATE DATABASE {db.name}; USE {db.name}; {ITEM}")
    replica.replicate(server)
    insert(db, 2)
    replica.catch_up(server)
    replica.promote()
    watcher.move_to(replica)
    with pytest.raises(LogGapError, match="transactions that are not in its log"):
        watcher.read()


def test_an_encrypted_log(watch, tmp_path):
    (keys := tmp_path / "keys").write_text(f"1;{'ab' * 32}\n")
    options = {"plugin_load_add": "file_key_management", "file_key_management_filename": keys}
    with PrivateServer("mariadb", encrypt_binlog="ON", **options) as server:
        db = server.database()
        db.run(ITEM)
        watcher = watch(db)
        watcher.mark()
        insert(db, 1)
        server.run("FLUSH BINARY LOGS")
        insert(db, 2)
        assert watcher.changes() == inserted(1, 2)
        assert "Start_encryption" in kinds(db)
