"""PostgreSQL's own kinds of table, value, SQL and DDL."""

import pytest

from rowferry.errors import PermanentError
from tests.integration.sources.sql.changes.wal.conftest import KIDS, wal
from tests.integration.sources.sql.changes.wal.test_settings import refusal, statements_of
from tests.support.following import Following, is_right, synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.slow]

PARTITIONED = """CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE high (v int, id int NOT NULL);
    ALTER TABLE p ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
    INSERT INTO p VALUES (1, 0), (2, 0), (3, 0), (11, 0)"""
VIA_ROOT = "CREATE PUBLICATION rowferry FOR TABLE p WITH (publish_via_partition_root = {})"


def set_up(ferry, db):
    for statement in statements_of(refusal(ferry)):
        db.run(statement)
    ferry.run()


@pytest.mark.parametrize("via_root", [False, True])
def test_a_partitioned_table(ferry, db, values, via_root):
    db.run(f"{PARTITIONED}; {VIA_ROOT.format(via_root)}")
    ferry.define(wal()).run()
    db.run("UPDATE p SET id = 12 WHERE id = 1; UPDATE high SET v = 5 WHERE id = 11")
    synced(ferry)
    assert values() == {2: 0, 3: 0, 11: 5, 12: 0}
    db.run("TRUNCATE high")
    assert ferry.run("sync").mode == "reconcile"
    db.run("CREATE TABLE more (LIKE p); INSERT INTO more VALUES (21, 1)")
    db.run("ALTER TABLE p ATTACH PARTITION more DEFAULT")
    assert ferry.run("sync").mode == "reconcile"
    assert values() == {2: 0, 3: 0, 21: 1}


def test_one_partition_that_is_published_through_its_root(ferry, db, values):
    db.run(f"{PARTITIONED}; {VIA_ROOT.format(True)}")
    ferry.define(wal("low")).run()
    db.run("DELETE FROM p WHERE id IN (1, 11)")
    synced(ferry)
    assert values() == {2: 0, 3: 0}


def test_heirs_are_published_and_no_statement_breaks_a_write(ferry, db, values):
    db.run("""CREATE TABLE p (id int PRIMARY KEY, v int); CREATE TABLE heir () INHERITS (p);
        INSERT INTO p VALUES (1, 0); INSERT INTO heir VALUES (2, 0), (3, 0);
        CREATE TABLE c (id int, p_id int) PARTITION BY LIST (id);
        CREATE TABLE c1 PARTITION OF c FOR VALUES IN (1)""")
    set_up(ferry.define(wal(children=KIDS)), db)
    db.run("UPDATE p SET v = 1; DELETE FROM heir WHERE id = 3")
    synced(ferry)
    assert values() == {1: 1, 2: 1}
    db.run("CREATE TABLE c2 PARTITION OF c DEFAULT; INSERT INTO c VALUES (2, 1); UPDATE c SET p_id = 2")
    set_up(ferry, db)
    assert values("kids")[2] == [2]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_a_large_key_and_value_that_an_update_leaves_alone(ferry, db, engine, name, identity):
    db.run(f"""CREATE TABLE p (id int PRIMARY KEY, code text);
        CREATE TABLE c (code text PRIMARY KEY, body text, v int);
        ALTER TABLE c ALTER code SET STORAGE EXTERNAL, ALTER body SET STORAGE EXTERNAL,
            REPLICA IDENTITY {identity};
        INSERT INTO p VALUES (1, repeat('k', 2500));
        INSERT INTO c VALUES (repeat('k', 2500), repeat('b', 9000), 0);
        CREATE PUBLICATION rowferry FOR TABLE p, c""")
    ferry.define(wal(children={"c": {"table": "c", "join": {"code": "code"}, "one": True}})).run()
    db.run("UPDATE c SET v = 1")
    assert synced(ferry).written == 1
    assert "b" * 9000 in str(engine.documents(name))


KEYS = {
    "bigint": "-9223372036854775808",
    "numeric(6, 2)": "1.5",
    "uuid": "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
    "bytea": r"\x00ff",
    "text": "é\\ ''%",
    "char(5)": "ab",
    "boolean": "true",
    "date": "2024-02-29",
    "timestamp": "2024-03-31 01:30:00.25",
    "timestamptz": "2024-03-31 02:30:00+05",
    "mood": "glad",
}


@pytest.mark.parametrize("type", KEYS)
def test_a_key_or_a_join_of_any_type_is_found_whatever_the_databases_settings(ferry, db, type):
    db.run(f"""CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE "P" ("Id" {type} PRIMARY KEY);
        CREATE TABLE c (id int, p {type} PRIMARY KEY); CREATE PUBLICATION "It's" FOR TABLE "P", c;
        ALTER DATABASE {db.name} SET DateStyle = German; ALTER DATABASE {db.name} SET bytea_output = escape;
        ALTER DATABASE {db.name} SET TimeZone = 'Asia/Tokyo'""")
    children = {"kids": {"table": "c", "join": {"p": "Id"}, "value": "id"}}
    ferry.define(wal("P", children=children, publication="It's", timezone="Europe/Berlin")).run()
    for change in (
        f"""INSERT INTO "P" VALUES ('{KEYS[type]}')""",
        f"INSERT INTO c VALUES (1, '{KEYS[type]}')",
    ):
        db.run(change)
        assert synced(ferry).written == 1
    db.run('DELETE FROM "P"')
    assert synced(ferry, allow_shrink=True).deleted == 1


def test_joins_of_two_types_are_traced_or_refused(job, db, values):
    db.run("ALTER TABLE c ALTER p_id TYPE text")
    job.run()
    db.run("INSERT INTO c VALUES (8, 'two'), (9, '2')")
    assert synced(job).written == 1
    db.run("ALTER TABLE p ALTER id TYPE text; DELETE FROM c; ALTER TABLE c ALTER p_id TYPE int USING 0")
    with pytest.raises(PermanentError, match="Join a computed column"):
        job.run()


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("SELECT DISTINCT ON (p_id) p_id, id FROM C ORDER BY p_id, id DESC", "sync"),
        ("SELECT DISTINCT ON (id / 100) p_id, id FROM c ORDER BY id / 100, id DESC", "reconcile"),
        ("SELECT p_id, id FROM c ORDER BY id OFFSET 1", "reconcile"),
        ("SELECT a AS p_id, b AS id FROM c x (b, a)", "reconcile"),
        (
            "SELECT p.id AS p_id, last.id FROM p, LATERAL (SELECT id FROM c WHERE p_id = p.id LIMIT 1) last",
            "sync",
        ),
        ("SELECT id AS p_id, ('{}'::jsonb #> '{a}') IS NULL AS x, highest() AS id FROM p", "reconcile"),
        ("SELECT * FROM kids() k", "reconcile"),
    ],
)
def test_postgresqls_own_sql_is_traced_or_reconciled(job, db, query, mode):
    db.run("""CREATE FUNCTION highest() RETURNS int STABLE LANGUAGE plpgsql AS
            $$ BEGIN RETURN (SELECT max(id) FROM ONLY c WHERE '\\' <> ''); END $$;
        CREATE FUNCTION kids() RETURNS SETOF c STABLE BEGIN ATOMIC SELECT * FROM c; END""")
    job.write("sql/kids.sql", query)
    job.define(wal(children={"kids": {"sql": "kids.sql", "join": {"p_id": "id"}, "value": "id"}})).run()
    db.run("INSERT INTO c VALUES (8, 2)")
    outcome = job.run("sync")
    assert (outcome.mode, bool(outcome.total.written)) == (mode, True)
    assert is_right(job)


def test_what_the_wal_cannot_show_is_named(job, db):
    db.run("""CREATE MATERIALIZED VIEW m AS TABLE c; CREATE UNLOGGED TABLE u (LIKE c);
        CREATE FUNCTION hidden() RETURNS int LANGUAGE plpgsql
            AS $$ BEGIN EXECUTE 'SELECT 1'; RETURN 1; END $$""")
    children = {name: {"table": name, "join": {"p_id": "id"}} for name in "mu"}
    job.define(wal(columns=["id", {"h": "hidden()"}], children=children)).run()
    routine, view, unlogged = job.status().unseen
    assert (
        "routine hidden" in routine and "materialized view m" in view and "u, which is unlogged" in unlogged
    )


@pytest.mark.parametrize(
    ("ddl", "mode"),
    [
        ("ALTER TABLE p ALTER v TYPE int USING v + 1", "reconcile"),
        (
            "CREATE INDEX ON p (v); COMMENT ON TABLE p IS 'x'; ALTER TABLE p ALTER v SET DEFAULT 1; ANALYZE",
            "sync",
        ),
        ("CREATE TABLE t (id int PRIMARY KEY); ALTER PUBLICATION rowferry ADD TABLE t", "sync"),
    ],
)
def test_ddl_is_a_gap_if_it_may_have_changed_rows(job, db, ddl, mode):
    job.run()
    db.run(ddl)
    assert job.run("sync").mode == mode
    assert is_right(job)


def test_the_follower_notices_a_view_that_is_defined_anew(job, db, values):
    db.run("CREATE VIEW shown AS SELECT id, v FROM p")
    job.define(wal("shown", key="id"), follow=True).run()
    with Following(job) as follower:
        follower.catch_up()
        db.run("CREATE OR REPLACE VIEW shown AS SELECT id, v + 1 AS v FROM p")
        follower.until(lambda: values() == {1: 1, 2: 1, 3: 1})
        db.run("DELETE FROM p WHERE id = 1")
        follower.until(lambda: 1 not in values())


def test_the_follower_rebuilds_for_a_new_column(job, db, values):
    job.run()
    with Following(job) as follower:
        follower.catch_up()
        db.run("ALTER TABLE p ADD w int DEFAULT 4")
        follower.until(lambda: values("w") == {1: 4, 2: 4, 3: 4})
        db.run("UPDATE p SET w = 5 WHERE id = 1")
        follower.until(lambda: values("w")[1] == 5)
        follower.catch_up()
    synced(job)


def test_the_follower_says_that_a_table_has_left_the_publication_and_makes_up_for_it(job, db, values):
    job.run()
    with Following(job) as follower:
        follower.catch_up()
        db.run("ALTER PUBLICATION rowferry DROP TABLE c")
        db.run("DELETE FROM c")
        follower.until(lambda: "ADD TABLE ONLY public.c" in " ".join(job.status().faults))
        db.run("ALTER PUBLICATION rowferry ADD TABLE c")
        follower.until(lambda: not values("kids")[1])
        follower.until(lambda: not job.status().faults)
