"""Changes that the log holds only as SQL."""

import pytest

from rowferry.sources.sql.changes.binlog.log import LogGapError, RowChanges
from tests.integration.sources.sql.changes.binlog.watcher import ITEM, insert, inserted
from tests.support.replication import PrivateServer

AS_TEXT = "SET binlog_format = STATEMENT;"
PARTS = """ALTER TABLE item PARTITION BY RANGE (id)
    (PARTITION a VALUES LESS THAN (9), PARTITION b VALUES LESS THAN (99))"""
TWIN = "CREATE TABLE twin LIKE item"
# What comes before the position, what after it, and the reason.
DOUBTFUL = [
    ("", "TRUNCATE item", "item was truncated"),
    ("", "/* item? */ truncate -- no\n table `{db}` . `item`", "item was truncated"),
    ("", "USE demo; /*!50000 TRUNCATE */ {db}.item", "item was truncated"),
    ("", 'SET sql_mode = ANSI_QUOTES; TRUNCATE "item"', "item was truncated"),
    (TWIN, "DROP TABLE IF EXISTS twin, item", "item was dropped"),
    (TWIN, "RENAME TABLE twin TO other, item TO old, other TO item", "item was renamed"),
    (f"{TWIN}; DROP TABLE item", "ALTER TABLE twin RENAME TO item", "item was altered"),
    (f"{TWIN}; DROP TABLE item", "CREATE TABLE item AS SELECT * FROM twin", "item was created"),
    ("", "ALTER TABLE item ADD INDEX (n, id), MODIFY n BIGINT", "item was altered"),
    (PARTS, "ALTER TABLE item DROP PARTITION a", "item was altered"),
    (PARTS, "ALTER TABLE item TRUNCATE PARTITION a", "item was altered"),
    (
        f"{TWIN}; {PARTS.replace('item', 'twin')}",
        "ALTER TABLE twin EXCHANGE PARTITION a WITH TABLE item",
        "item was altered",
    ),
    (TWIN, "RENAME TABLE\n--\n-- a swap\n--\nitem TO old, twin TO item", "item was renamed"),
    (
        "ALTER TABLE item PARTITION BY LIST (id) (PARTITION a VALUES IN (1, 2))",
        "ALTER TABLE item REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1))",
        "item was altered",
    ),
    ("", "ALTER TABLE item ADD FOREIGN KEY (n) REFERENCES item (id) ON DELETE SET NULL", "item was altered"),
    ("", "ALTER TABLE item COMMENT 'x' ENGINE BLACKHOLE", "item was altered"),
    ("DROP TABLE item", f"{AS_TEXT} CREATE TABLE IF NOT EXISTS item SELECT 1 AS id", "item was created"),
    ("", "DROP DATABASE {db}", "database .* was dropped"),
    ("", f"{AS_TEXT} INSERT INTO item VALUES (1, 1, 1)", "logged as a statement"),
    ("", "SET binlog_format = MIXED; USE demo; DELETE FROM {db}.item", "logged as a statement"),
    (
        "CREATE TABLE demo.{db} (n INT); CREATE TRIGGER demo.{db} AFTER INSERT ON demo.{db} "
        "FOR EACH ROW DELETE FROM {db}.item",
        f"{AS_TEXT} USE demo; INSERT INTO {{db}} VALUES (1)",
        "logged as a statement",
    ),
    (
        # A foreign key makes the server lose track of the databases that a statement uses.
        "CREATE DATABASE {db}_2; CREATE TABLE {db}_2.t (n INT PRIMARY KEY, m INT, FOREIGN KEY (m) REFERENCES "
        "t (n)); CREATE TRIGGER {db}_2.t AFTER INSERT ON {db}_2.t FOR EACH ROW DELETE FROM {db}.item",
        f"{AS_TEXT} USE {{db}}_2; INSERT INTO t VALUES (1, NULL)",
        "logged as a statement",
    ),
    (
        "CREATE DATABASE {db}_2; CREATE VIEW {db}_2.v AS SELECT * FROM {db}.item",
        f"{AS_TEXT} USE {{db}}_2; INSERT INTO v VALUES (1, 1, 1)",
        "logged as a statement",
    ),
    (
        "CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM item; RETURN 1; END; "
        "INSERT INTO item VALUES (1, 1, 1)",
        f"{AS_TEXT} SELECT wipe()",
        "logged as a statement",
    ),
]
# MariaDB does not log which databases a statement used, so there every change that is logged so is a gap.
HARMLESS = """CREATE TABLE items (item INT COMMENT 'DROP TABLE item'); TRUNCATE items;
    CREATE TABLE twin LIKE item;
    ALTER TABLE twin ADD item INT, ADD FOREIGN KEY (n) REFERENCES item (id); RENAME TABLE twin TO `item``s`;
    CREATE TABLE copy AS SELECT * FROM item; DROP TABLE copy, items;
    CREATE INDEX a ON item (n); ALTER TABLE item DROP INDEX a, ADD UNIQUE b (n, id)
        /*!80013 , ADD INDEX ((n + 1)) */;
    CREATE TABLE IF NOT EXISTS item (id INT); ALTER TABLE item ADD CONSTRAINT u UNIQUE (id, n), COMMENT 'x';
    ALTER TABLE item DROP CONSTRAINT u, ALTER n SET DEFAULT 1, ENGINE = InnoDB;
    SET binlog_format = STATEMENT; CREATE TABLE counted SELECT COUNT(*) n FROM item; SET binlog_format = ROW;
    ANALYZE TABLE item; OPTIMIZE TABLE item; FLUSH TABLES; CREATE VIEW v AS SELECT * FROM item; DROP VIEW v;
    CREATE PROCEDURE p() TRUNCATE item; CREATE TRIGGER t BEFORE DELETE ON item FOR EACH ROW SET @a = 1;
    CREATE USER {db}; GRANT SELECT ON item TO {db}; SET PASSWORD FOR {db} = ''; DROP USER {db};
    CREATE TEMPORARY TABLE item (n INT); DROP TABLE item;
    CREATE DATABASE {db}_2; USE {db}_2; CREATE TABLE item (n INT); TRUNCATE item;
    SET @a = NULL /*!50700 , binlog_format = STATEMENT */; INSERT INTO item VALUES (RAND() + @a);
    SET binlog_format = ROW; DROP DATABASE {db}_2; USE {db}"""


@pytest.mark.parametrize("setup, statement, reason", DOUBTFUL, ids=[case[1] for case in DOUBTFUL])
def test_a_statement_that_may_change_a_wanted_table_is_never_passed_over(db, watch, setup, statement, reason):
    db.run(setup.format(db=db.name) or "DO 0")
    watcher = watch(db)
    watcher.mark()
    db.run(statement.format(db=db.name))
    with pytest.raises(LogGapError, match=reason):
        watcher.read()


def test_load_data_as_a_statement(db, server, watcher):
    server.set(local_infile="ON")
    (server.data / "rows.txt").write_text("1\t1\t1\n")
    server.run(
        f"{AS_TEXT} LOAD DATA LOCAL INFILE %s INTO TABLE {db.name}.item", (str(server.data / "rows.txt"),)
    )
    with pytest.raises(LogGapError, match="logged as a statement"):
        watcher.read()


@pytest.mark.parametrize("gtids", [False, True])
def test_other_statements_are_passed_over(db, watcher):
    insert(db, 1)
    db.run(HARMLESS.format(db=db.name))
    insert(db, 2)
    assert watcher.changes() == inserted(1, 2)


@pytest.mark.parametrize("charset, name", [("utf8", "é表"), ("latin1", "é"), ("sjis", "表")])
def test_a_name_is_known_in_the_character_set_of_its_statement(db, watcher, charset, name):
    db.run(f"CREATE TABLE {name} (id INT)")
    watcher.mark()
    watcher.want(**{name: ["id"]})
    db.run(f"INSERT INTO {name} VALUES (1)")
    assert watcher.changes() == [(None, (1,))]
    db.run(f"SET NAMES {charset}")
    db.run(f"TRUNCATE `{name}`".encode(charset))
    with pytest.raises(LogGapError, match=f"{name} was truncated"):
        watcher.read()


@pytest.mark.parametrize("charset, name", [("latin1", "é"), ("sjis", "表"), ("gbk", "表")])
def test_a_view_is_known_although_the_server_writes_its_name_in_utf_8(db, watcher, charset, name):
    db.run(f"CREATE VIEW {name} AS SELECT 1; SET NAMES {charset}")
    watcher.mark()
    watcher.want(**{name: []})
    db.run(f"CREATE VIEW `{name}{name}{name}` AS SELECT '{name}' AS a".encode(charset))
    assert watcher.changes() == []
    db.run(f"ALTER VIEW `{name}` AS SELECT '{name}' AS a".encode(charset))
    with pytest.raises(LogGapError, match=f"{name} was altered"):
        watcher.read()


@pytest.mark.mysql_only
def test_a_generated_primary_key_that_the_catalog_hides(db, server, watch):
    server.set(show_gipk_in_create_table_and_information_schema="OFF")
    db.run("SET sql_generate_invisible_primary_key = ON; CREATE TABLE bare (a BIGINT, b INT)")
    watcher = watch(db)
    watcher.mark()
    watcher.want(bare=["a", "b"])
    db.run("INSERT INTO bare VALUES (7, 8)")
    assert watcher.changes() == [(None, (7, 8))]


@pytest.mark.parametrize("is_after_the_end", [False, True])
def test_old_rows_are_never_read_by_a_later_order_of_columns(db, server, watcher, is_after_the_end):
    insert(db, 1)
    end = watcher.log.end()
    server.run("FLUSH BINARY LOGS")
    db.run("ALTER TABLE item MODIFY parent_id INT AFTER n")
    reading = watcher.log.read(
        watcher.position, end if is_after_the_end else watcher.log.end(), watcher.wanted
    )
    with pytest.raises(LogGapError, match="item was altered"):
        next(reading)
    watcher.mark()
    db.run("INSERT INTO item (id, parent_id, n) VALUES (2, 2, 0)")
    assert watcher.changes() == inserted(2)


def test_a_reader_that_knows_the_columns_reads_up_to_their_change(db, watcher):
    insert(db, 1)
    watcher.read()
    insert(db, 2)
    db.run("ALTER TABLE item MODIFY parent_id INT AFTER n; INSERT INTO item VALUES (3, 0, 3)")
    given = []
    with pytest.raises(LogGapError, match="item was altered"):
        given.extend(watcher.log.read(watcher.position, watcher.log.end(), watcher.wanted))
    assert [item.after for item in given if isinstance(item, RowChanges)] == [[(2, 2)]]


@pytest.mark.parametrize(
    "change, reason",
    [
        ("ALTER TABLE item ADD first INT FIRST", "has other columns"),
        ("ALTER TABLE item DROP parent_id", "has no column parent_id"),
        ("DROP TABLE item", "is gone"),
    ],
)
def test_unlogged_ddl_is_noticed_where_the_columns_differ(db, watcher, change, reason):
    insert(db, 1)
    db.run(f"SET sql_log_bin = 0; {change}")
    with pytest.raises(LogGapError, match=reason):
        watcher.read()


@pytest.mark.slow
def test_a_server_that_folds_the_case_of_names(watch):
    with PrivateServer(lower_case_table_names=1) as server:
        db = server.database()
        db.run(ITEM)
        watcher = watch(db)
        watcher.mark()
        watcher.want(Item=["id", "parent_id"])
        insert(db, 1)
        assert watcher.changes() == inserted(1)
        db.run("TRUNCATE ITEM")
        with pytest.raises(LogGapError, match="Item was truncated"):
            watcher.read()
