"""An update of columns that the job does not read visits no document, and every other update does."""

from random import Random

import pytest

from rowferry.model.scopes import Changes, KeyList
from tests.integration.sources.sql.changes.dependencies.test_untraced import gap_after, grant  # noqa: F401
from tests.support.following import Following, is_right, synced
from tests.support.replication import shared_server

pytestmark = pytest.mark.engines("opensearch")
slow = pytest.mark.slow

COLUMNS = ["a", "b", "c", "d", "x", "y", "z"]
ALL = " ".join(COLUMNS)
KID = {"table": "k", "join": {"p_id": "id"}, "value": "x"}
QUERY = {"sql": "q.sql", "join": {"p_id": "id"}}
FUNCTION = "CREATE FUNCTION f (n INT) RETURNS INT READS SQL DATA RETURN (SELECT b FROM p WHERE id = n)"


def create(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, a INT, b INT, c INT, d INT);
        CREATE TABLE k (id INT PRIMARY KEY, p_id INT, x INT, y INT, z INT, KEY (p_id))""")
    db.fill("p", len(COLUMNS), "n, n, n, n, n")
    db.fill("k", len(COLUMNS), "n, n, n, n, n")


@pytest.fixture
def tables(db):
    create(db)


def job(**source):
    return {"table": "p", "binlog": True, "columns": ["a"], **source}


def with_kid(kid=KID, **more):
    return job(children={"kids": kid | more})


def columns_that_count(db, ferry):
    """Update each column for a document of its own, and name those whose document a sync would visit."""
    updates = (
        f"UPDATE {'k' if column in 'xyz' else 'p'} SET {column} = {column} + 100 WHERE id = {id}"
        for id, column in enumerate(COLUMNS, 1)
    )
    with ferry.open() as ctx:
        before = ctx.source.read_plan(KeyList([]), lambda _: 1).position
        db.run(f"SET foreign_key_checks = 0; {'; '.join(updates)}")
        visited = ctx.source.within(Changes(before), [(str(id + 1),) for id in range(len(COLUMNS))])
    return " ".join(sorted(COLUMNS[int(id) - 1] for (id,) in visited))


# The source, what it needs in the database, and the columns that it reads.
JOBS = {
    "listed": (job(), "", "a"),
    "not listed": (job(columns=None), "", "a b c d"),
    "computed": (job(columns=[{"n": "B * 2 + `p`.c"}]), "", "b c"),
    "filter": (job(where="c > 0 OR 'd' = '' /* b */"), "", "a c"),
    "clock": (job(updated_at="d"), "", "a d"),
    "join": (with_kid(join={"p_id": "b"}), "", "a b x"),
    "order": (with_kid(order_by="z DESC"), "", "a x z"),
    "by": (with_kid(by="y"), "", "a x y"),
    "order by the key": (with_kid(), "ALTER TABLE k DROP PRIMARY KEY, ADD PRIMARY KEY (z)", "a x z"),
    "order without a key": (with_kid(), "ALTER TABLE k DROP PRIMARY KEY", "a x y z"),
    "twice": (job(children={"one": KID, "two": KID | {"value": "y"}}), "", "a x y"),
    "generated": (
        job(columns=["h"]),
        "ALTER TABLE p ADD g INT AS (CONCAT('''', `B`) IS NULL) STORED, ADD h INT AS (g + 0 * c)",
        "b c",
    ),
    "generated and unread": (job(), "ALTER TABLE p ADD g INT AS (b) STORED, ADD h INT AS (c)", "a"),
    "invisible": (
        job(columns=None, where="c > 0"),
        "ALTER TABLE p MODIFY c INT INVISIBLE, MODIFY d INT INVISIBLE",
        "a b c",
    ),
    "view": (
        job(table="w", key=["id"]),
        "CREATE VIEW v AS SELECT id, b FROM p WHERE c > 0; CREATE VIEW w AS SELECT id, b AS a FROM v",
        "b c",
    ),
    "subquery": (job(where="EXISTS (SELECT 1 FROM k WHERE k.p_id = p.id AND y > b)"), "", "a b y"),
    "watch": (job(watch={"k": "p_id"}), "", "a x y z"),
    "dependency tag": (
        with_kid(),
        """CREATE TABLE o (id INT PRIMARY KEY) SELECT id FROM p;
        ALTER TABLE k ADD FOREIGN KEY (z) REFERENCES o (id) ON DELETE CASCADE""",
        "a x z",
    ),
    "cascade": (
        with_kid(),
        "ALTER TABLE p ADD UNIQUE (d); ALTER TABLE k ADD FOREIGN KEY (x) REFERENCES p (d) ON UPDATE CASCADE",
        "a d x",
    ),
    "ignored function": (job(columns=[{"n": "f(id)"}], watch={"f": False}), FUNCTION, "a b c d"),
    "function over an ignored table": (job(columns=[{"n": "f(id)"}], watch={"p": False}), FUNCTION, "b"),
}

# A child's query, and the columns that the job then reads.
QUERIES = {
    "SELECT p_id, x * 2 AS n FROM k": "a x",
    "SELECT * FROM k": "a x y z",
    "SELECT DISTINCT k.* FROM k": "a x y z",
    "SELECT p_id, COUNT(*) AS n FROM k GROUP BY p_id": "a",
    "SELECT p_id, COUNT(*) AS n FROM (SELECT DISTINCT * FROM k) t GROUP BY p_id": "a x y z",
    "SELECT p_id, COUNT(DISTINCT y, z) AS n FROM k GROUP BY p_id HAVING MAX(x)": "a x y z",
    "SELECT p_id, SUM(x) OVER (PARTITION BY p_id ORDER BY z) AS n FROM k": "a x z",
    "SELECT p_id, x FROM k JOIN (SELECT id AS p_id, d AS y FROM p) t USING (p_id, y)": "a d x y",
    "WITH t AS (SELECT p_id, y FROM k) SELECT p_id, y FROM t UNION SELECT id, c FROM p": "a c y",
}


@pytest.mark.parametrize(("source", "setup", "read"), JOBS.values(), ids=JOBS)
def test_the_columns_that_a_job_reads(db, tables, ferry, source, setup, read):
    db.run(setup or "DO 1")
    ferry.define({key: value for key, value in source.items() if value})
    assert columns_that_count(db, ferry) == read


@slow
@pytest.mark.parametrize(("query", "read"), QUERIES.items())
def test_the_columns_that_a_query_reads(db, tables, ferry, query, read):
    ferry.write("sql/q.sql", query)
    assert columns_that_count(db, ferry.define(with_kid(QUERY))) == read


@slow
@pytest.mark.parametrize(
    ("expression", "read"),
    [
        ("(SELECT MAX(x) FROM k)", "x"),
        ("(SELECT SUM(x) OVER w FROM k WINDOW w AS (ORDER BY z) LIMIT 1)", "x y z"),
        ("(SELECT SUM(x) FROM k JOIN (SELECT 1 AS z) t USING (z))", "x z"),
        ("(SELECT COUNT(*) FROM k NATURAL JOIN (SELECT 1 AS z) t)", "x y z"),
        ("(SELECT COUNT(*) FROM (TABLE k) t)", "x y z"),
        ("(SELECT GROUP_CONCAT(x) FROM k)", "x y"),
        ("g()", "y z"),
    ],
)
def test_an_untraceable_table_costs_a_reconcile_only_for_read_columns(db, tables, ferry, expression, read):
    db.run("""ALTER TABLE k ADD KEY (y, x); CREATE VIEW v AS SELECT z FROM k WHERE y > 0;
        CREATE FUNCTION g () RETURNS INT READS SQL DATA RETURN (SELECT MAX(z) FROM v)""")
    ferry.define(job(columns=[{"n": expression}]))
    gaps = {column: gap_after(db, ferry, f"UPDATE k SET {column} = 0") for column in "xyz"}
    assert " ".join(column for column, gap in gaps.items() if gap) == read


@slow
@pytest.mark.parametrize(
    ("source", "setup", "read"),
    [
        (job(), "", "a"),
        (job(columns=["g"]), "GRANT SELECT (g) ON p TO {name}", "a b c d"),
        (job(table="v", key=["id"]), "GRANT SELECT, SHOW VIEW ON v TO {name}", None),
    ],
)
def test_a_column_without_a_grant(db, tables, ferry, grant, name, source, setup, read):  # noqa: F811
    db.run("ALTER TABLE p ADD g INT AS (0 * c); CREATE VIEW v AS SELECT id, c AS a FROM p")
    grant("SELECT (id, a, b) ON p")
    db.run(setup.format(name=name) or "DO 1")
    ferry.define(source)
    if read:
        assert columns_that_count(db, ferry) == read
    else:
        before = ferry.run()
        db.run("UPDATE p SET c = 0")
        assert ferry.run("sync").total.written == before.total.written


@slow
def test_a_backslash_that_escapes_nothing_hides_no_column(ferry):
    server = shared_server()
    db = server.database()
    create(db)
    server.set(sql_mode="NO_BACKSLASH_ESCAPES")
    ferry.connections.fields["source"] = db.connection
    ferry.define(job(columns=[{"n": r"CONCAT('\', b, '\')"}]))
    assert columns_that_count(db, ferry) == "b"


@slow
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE p MODIFY c INT AFTER id",
        "ALTER TABLE p RENAME COLUMN c TO d, RENAME COLUMN d TO c",
        "ALTER TABLE p MODIFY g INT AS (d)",
        "ALTER VIEW v AS SELECT id, c + d AS c, g FROM p",
    ],
)
def test_ddl_may_change_what_is_read(db, tables, ferry, change):
    db.run("ALTER TABLE p ADD g INT AS (b); CREATE VIEW v AS SELECT id, c + 0 AS c, g FROM p")
    ferry.define(job(table="v", key=["id"], columns=["c", "g"])).run()
    db.run(f"UPDATE p SET d = 50; {change}")
    assert ferry.run().mode != "sync"
    db.run("UPDATE p SET d = 60 WHERE id = 1; UPDATE p SET c = 70 WHERE id = 2")
    assert synced(ferry).written
    db.run("UPDATE p SET a = 0")
    assert synced(ferry).read == 0


@slow
@pytest.mark.parametrize("edit", [{"where": "b > 0"}, {"columns": [{"a": "b"}]}])
def test_an_edited_job_gets_the_updates_that_were_skipped_before(db, tables, ferry, edit):
    ferry.define(job()).run()
    db.run("UPDATE p SET b = 0 WHERE id = 1")
    assert synced(ferry).read == 0
    assert ferry.define(job(**edit)).run().mode == "rebuild"
    assert is_right(ferry)


@slow
def test_each_shard_has_its_own_generated_columns(db, ferry):
    for n, column in enumerate("ab"):
        db.run(f"""CREATE TABLE p_{n} (id INT PRIMARY KEY, a INT, b INT, g INT AS ({column}));
            INSERT INTO p_{n} (id) VALUES ({n})""")
    ferry.define(job(table="p_{0..1}", columns=["g"])).run()
    db.run("UPDATE p_0 SET b = 1; UPDATE p_1 SET a = 1")
    assert synced(ferry).read == 0
    db.run("UPDATE p_0 SET a = 2; UPDATE p_1 SET b = 2")
    assert synced(ferry).written == 2


@slow
def test_the_follower_reads_nothing_for_an_unread_column(db, tables, ferry, engine, name):
    ferry.define(job()).run()
    with Following(ferry) as follower:
        # A read of the first document would find this change, which is not in the log.
        db.run("SET sql_log_bin = 0; UPDATE p SET a = 50 WHERE id = 1; SET sql_log_bin = 1")
        db.run("UPDATE p SET b = 0; UPDATE p SET a = 60 WHERE id = 2")
        follower.until(lambda: engine.documents(name)["2"]["a"] == 60)
    assert engine.documents(name)["1"]["a"] == 1


@slow
def test_the_follower_learns_what_a_redefined_view_reads(db, tables, ferry, engine, name):
    db.run("CREATE VIEW v AS SELECT id, a FROM p")
    ferry.define(job(table="v", key=["id"])).run()
    with Following(ferry) as follower:
        db.run("UPDATE p SET a = 50 WHERE id = 1")
        follower.until(lambda: engine.documents(name)["1"]["a"] == 50)
        db.run("ALTER VIEW v AS SELECT id, b AS a FROM p")
        follower.until(lambda: engine.documents(name)["1"]["a"] == 1)
        db.run("UPDATE p SET b = 60 WHERE id = 1")
        follower.until(lambda: engine.documents(name)["1"]["a"] == 60)


VALUES = {
    "INT": ["0", "1", "2"],
    "VARCHAR(300)": ["''", "'a'", "'A'", "'a '"],
    "TEXT": ["''", "'a'", "REPEAT('b', 300)"],
    "DECIMAL(9, 2)": ["0", "1.5"],
    "JSON": ["JSON_OBJECT('n', 1)", "JSON_OBJECT('n', 2)"],
}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=slow) for n in range(1, 12))])
def test_random_updates(db, ferry, seed):
    random = Random(seed)
    types = {f"c{n}": random.choice(list(VALUES)) for n in range(14)}
    listed = ", ".join(f"{column} {type}" for column, type in types.items())
    own, shown, filtered, based, kids, ordered = random.sample(list(types), 6)
    db.run(f"""CREATE TABLE p ({listed}, id INT PRIMARY KEY, g INT AS (LENGTH({based})));
        CREATE TABLE k (id INT PRIMARY KEY, {listed}, p_id INT)""")
    db.fill("p (id)", 4)
    db.fill("k (id, p_id)", 8, "n, 1 + n % 4")
    kid = KID | {
        "columns": [{"v": f"COALESCE(MD5({kids}), id)"}],
        "value": "v",
        "order_by": f"LENGTH({ordered})",
    }
    columns = [{"one": f"MD5({own})"}, {"two": f"MD5({shown})"}, "g"]
    where = f"id < 4 OR {filtered} IS NULL"
    ferry.define(job(columns=columns, where=where, children={"kids": kid})).run()
    read = {"p": {own, shown, filtered, based}, "k": {kids, ordered}}

    def update(may_be_read):
        for table in random.choices("pk", k=12):
            allowed = [column for column in types if may_be_read or column not in read[table]]
            sets = (f"{c} = {random.choice([*VALUES[types[c]], 'NULL'])}" for c in random.sample(allowed, 2))
            db.run(f"""SET binlog_row_image = {random.choice(["FULL", "NOBLOB"])}
                /*!80003 , binlog_row_value_options = '{random.choice(["", "PARTIAL_JSON"])}' */;
                UPDATE {table} SET {", ".join(sets)} WHERE id % 3 = {random.randrange(3)}""")

    for _ in range(3):
        update(may_be_read=True)
        synced(ferry)
        update(may_be_read=False)
        assert synced(ferry).read == 0
