"""A job never writes to a table or topic that it reads."""

import secrets
from contextlib import contextmanager

import pytest
from MySQLdb.cursors import BaseCursor

from rowferry.core.feedback_loop import refuse_own_source
from rowferry.errors import PermanentError
from rowferry.run.planning.source_check import check_source_and_target
from tests.contract.kits.hbase import table_named
from tests.contract.kits.kafka import topic_named
from tests.contract.kits.pgbouncer import pooled
from tests.contract.kits.postgres import opened, with_copies
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.replication import PrivateServer, shared_server

TABLES = """CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE u (id INT PRIMARY KEY, v INT);
    CREATE TABLE w (id INT PRIMARY KEY, v INT);
    INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO u VALUES (1, 5);
    CREATE VIEW of_t AS SELECT * FROM t; CREATE VIEW of_of_t AS SELECT * FROM of_t;
    CREATE VIEW of_u AS SELECT id, v AS v FROM u t"""
FILES = {
    "t.sql": "WITH c AS (SELECT * FROM of_t) SELECT u.id, c.v FROM u JOIN c ON c.id = u.id -- note",
    "u.sql": "WITH t AS (SELECT * FROM u) SELECT * FROM t /* FROM t */",
    "changed.sql": "SELECT id FROM t WHERE @since < @until",
}
CHILD = {"join": {"id": "id"}, "one": True}
NAMED_V = {"table": "u", "columns": ["id"]}
READ_T = {
    "root": {"table": "t", "where": "v = 1"},
    "child": NAMED_V | {"children": {"v": CHILD | {"table": "t", "value": "v"}}},
    "grandchild": NAMED_V
    | {
        "children": {
            "v": CHILD | {"table": "w", "value": "x", "children": {"x": CHILD | {"table": "t", "value": "v"}}}
        }
    },
    "shard": {"table": ["u", "t", "w"]},
    "shard-view": {"table": ["of_u", "of_t"], "key": "id"},
    "file": {"sql": "t.sql", "key": "id"},
    "where": {"table": "u", "where": "id IN (SELECT id FROM t) -- note"},
    "where-table": {"table": "u", "where": "(id, v) IN (TABLE t)"},
    "column": {"table": "u", "columns": ["id", {"v": "(SELECT MAX(v) FROM of_t)"}]},
    "order": NAMED_V
    | {
        "children": {"v": CHILD | {"table": "w", "value": "v", "order_by": "(SELECT MAX(v) FROM t) DESC, id"}}
    },
    "view-of-view": {"table": "of_of_t", "key": "id"},
}
READ_OTHERS = {
    "table": {"table": "u"},
    "alias-in-view": {"table": "of_u", "key": "id"},
    "with-clause": {"sql": "u.sql", "key": "id"},
    "alias-and-string": {"table": "u", "where": "id IN (SELECT t.id FROM u t WHERE 't' <> 'select t')"},
    "changed": {"table": "u", "changed": "changed.sql"},
}
mysql, postgres = (pytest.mark.parametrize("db", [kind], indirect=True) for kind in ("mysql", "postgres"))


@pytest.fixture(params=["mysql", "postgres"])
def db(request):
    with opened(request.param) as database:
        database.run(TABLES)
        yield database


@pytest.fixture
def job(name, tmp_path):
    def define(source, read, written, table="t"):
        ferry = Ferry(name, tmp_path, read, written, {"type": "table", "name": table})
        for file, text in FILES.items():
            ferry.write(f"sql/{file}", text)
        return ferry.define({"type": "sql", **source})

    return define


def check(ferry):
    with ferry.open() as ctx:
        check_source_and_target(ctx)


def refused(words="own source"):
    return pytest.raises(PermanentError, match=words)


@contextmanager
def login(db, *grants):
    user, is_mysql = f"u{secrets.token_hex(4)}", db.connection["conn_type"] == "mysql"
    db.run(f"CREATE USER {user} {'IDENTIFIED BY' if is_mysql else 'PASSWORD'} 'secret'")
    try:
        for grant in grants:
            db.run(f"GRANT {grant} TO {user}")
        yield db.connection | {"login": user, "password": "secret"}
    finally:
        db.run(f"DROP USER {user}" if is_mysql else f"DROP OWNED BY {user}; DROP USER {user}")


@pytest.mark.parametrize("source", READ_T.values(), ids=READ_T)
def test_a_table_that_the_job_reads_is_refused(job, db, source):
    with refused():
        job(source, db.connection, db.connection).run()
    assert db.run("SELECT * FROM t ORDER BY id") == [(1, 1), (2, 2)]
    with pytest.raises(Exception, match="exist"):
        db.run("SELECT * FROM rowferry_state")


@pytest.mark.parametrize("source", READ_OTHERS.values(), ids=READ_OTHERS)
def test_a_table_beside_the_source_is_not_refused(job, db, source):
    check(job(source, db.connection, db.connection))


def test_a_table_of_the_same_name_in_another_database_is_written(job, db):
    with opened(db.connection["conn_type"]) as other:
        other.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
        assert job({"table": "t"}, db.connection, other.connection).run().total.written == 2


def test_another_address_login_and_spelling_hide_nothing(job, db):
    is_mysql = db.connection["conn_type"] == "mysql"
    with login(db, "SELECT ON t") as reader:
        target = (
            db.connection | {"host": "localhost"} if not is_mysql else db.connection | {"schema": "mysql"}
        )
        with refused("which `source` reads"):
            check(job({"table": "t"}, reader, target, f"{db.name if is_mysql else 'public'}.t"))


@mysql
def test_the_follower_does_not_start(job, db):
    ferry = job({"type": "mysql", "table": "t", "binlog": True}, db.connection, db.connection)
    with refused(), Following(ferry) as follower:
        raise follower.failure()


@mysql
@pytest.mark.parametrize(
    ("where", "is_refused"),
    [
        ("id IN (SELECT id FROM /*!80030 t */)", True),
        ("id IN (SELECT id FROM /*!80030 `{db}`.`of_t` */)", True),
        ("id IN (SELECT x.t FROM /*!80030 (SELECT 1 `v`) y, {db}.w x */)", False),
    ],
)
def test_sql_that_cannot_be_parsed_is_judged_by_its_words(job, db, where, is_refused):
    ferry = job({"table": "u", "where": where.format(db=db.name)}, db.connection, db.connection)
    with ferry.open() as ctx:
        assert bool(ctx.source.overlaps(ctx.target.written())) == is_refused


@mysql
@pytest.mark.parametrize(
    ("grant", "hidden"), [("SELECT ON of_of_t", "of_of_t"), ("SELECT, SHOW VIEW ON of_of_t", "of_t")]
)
def test_a_hidden_view_is_refused_only_with_rows_of_others(job, db, caplog, grant, hidden):
    source = {"table": "of_of_t", "key": "id"}
    with login(db, grant) as reader:
        with refused(f"own source.*SHOW VIEW ON `{db.name}`.`{hidden}`"):
            job(source, reader, db.connection).run()
        # It starts empty, and has state from then on.
        for _ in range(2):
            caplog.clear()
            job(source, reader, db.connection, "w").run("rebuild")
            assert "SHOW VIEW" in caplog.text
    assert len(db.run("SELECT * FROM w")) == 2


@mysql
def test_the_grant_that_the_refusal_names_cures_it(job, db):
    with login(db, "SELECT, SHOW VIEW ON of_u", "SELECT, SHOW VIEW ON u") as reader:
        check(job({"table": "of_u", "key": "id"}, reader, db.connection))


@mysql
def test_many_shards_cost_no_more_queries(job, db, monkeypatch):
    sent, send = [], BaseCursor._query
    monkeypatch.setattr(BaseCursor, "_query", lambda self, text: (sent.append(text), send(self, text))[1])
    counts = []
    for last in (1, 599):
        sent.clear()
        with job({"table": f"s_{{0..{last}}}"}, db.connection, db.connection).open() as ctx:
            refuse_own_source(ctx.source, ctx.target)
        counts.append(len(sent))
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_a_replica_of_the_targets_server_is_refused_and_another_server_is_not(job):
    primary, replica = shared_server(), shared_server("replica")
    replica.replicate(primary)
    db = primary.database()
    db.run(TABLES)
    replica.catch_up(primary)
    ferry = job({"table": "t"}, replica.connection | {"schema": db.name}, db.connection)
    with refused("reads on a replica"):
        check(ferry)
    replica.promote()
    check(ferry)


@pytest.mark.slow
def test_names_are_folded_where_the_server_folds_them(job):
    with PrivateServer(lower_case_table_names=1) as server:
        db = server.database()
        db.run(TABLES)
        for table in ("T", f"{db.name.upper()}.OF_OF_T"):
            with refused():
                check(job({"table": table, "key": "id"}, db.connection, db.connection))


@mysql
def test_names_are_not_folded_elsewhere(job, db):
    if db.run("SELECT @@lower_case_table_names") != [(0,)]:
        pytest.skip("this server folds names")
    db.run("CREATE TABLE T LIKE t")
    check(job({"table": "T"}, db.connection, db.connection))


@postgres
def test_partitions_count_as_their_table(job, db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10);
        CREATE TABLE high PARTITION OF p FOR VALUES FROM (10) TO (20)""")
    for source, table in (({"table": "p", "where": "id < 5"}, "high"), ({"table": "low"}, "p")):
        with refused():
            check(job(source, db.connection, db.connection, table))
    check(job({"table": "low"}, db.connection, db.connection, "high"))


@postgres
@pytest.mark.slow
def test_a_pool_hides_nothing(job, db):
    with pooled(db.connection, 3) as through:
        with refused():
            check(job(READ_T["view-of-view"], through, db.connection))
        check(job({"table": "u"}, through, through))


@pytest.mark.slow
def test_a_standby_of_the_targets_server_is_refused_and_a_clone_is_not(job):
    with with_copies(TABLES) as (primary, standby, clone):
        with refused("reads on a replica"):
            check(job({"table": "t"}, standby, primary))
        check(job({"table": "u"}, standby, primary))
        check(job({"table": "t"}, clone, primary))


def test_a_topic_is_not_its_own_target(name, tmp_path):
    with topic_named(name) as topic, topic_named(f"{name}_other") as other:
        topic.create()
        other.create()
        ferry = Ferry(name, tmp_path, topic.connection, topic.connection, {"type": "kafka"})
        source = {"type": "kafka", "topic": name}
        with refused():
            ferry.define(source, {"topic": name}).run()
        for free in (other.name, f"{name}_missing"):
            check(ferry.define(source, {"topic": free}))


@pytest.mark.slow
def test_an_hbase_family_is_not_its_own_target(name, tmp_path):
    with table_named(name) as table:
        table.create("d", "e").put({"1": {"d:v": "1"}})
        ferry = Ferry(name, tmp_path, table.connection, table.connection, {"type": "hbase"})
        source = {"type": "hbase", "name": name, "family": "d"}
        for spelling in (name, f"default:{name}"):
            with refused():
                ferry.define(source, {"name": spelling, "family": "d"}).run()
        check(ferry.define(source, {"name": name, "family": "e"}))
        check(ferry.define(source, {"name": f"{name}_missing", "family": "d"}))


FUNCTIONS = {
    "mysql": """CREATE FUNCTION deep(n INT) RETURNS INT READS SQL DATA
            BEGIN DECLARE r INT; SELECT MAX(x.v) INTO r FROM w, of_t x; RETURN r; END;
        CREATE FUNCTION Outer_One(n INT) RETURNS INT READS SQL DATA RETURN deep(n);
        CREATE FUNCTION harmless(t INT) RETURNS INT READS SQL DATA
            RETURN (SELECT t FROM w t ORDER BY id, t)""",
    "postgres": """CREATE FUNCTION deep(n INT) RETURNS INT LANGUAGE plpgsql
            AS 'DECLARE r INT; BEGIN SELECT MAX(x.v) INTO r FROM w, of_t x; RETURN r; END';
        CREATE FUNCTION Outer_One(n INT) RETURNS INT RETURN deep(n);
        CREATE FUNCTION harmless(t INT) RETURNS INT LANGUAGE sql AS 'SELECT $1 FROM w t ORDER BY id, t'""",
}


def test_stored_functions_hide_nothing(job, db):
    def computing(expression):
        return job({"table": "u", "columns": ["id", {"v": expression}]}, db.connection, db.connection)

    db.run(FUNCTIONS[db.connection["conn_type"]])
    db.run("CREATE VIEW calling AS SELECT id, deep(id) AS v FROM u")
    view = job({"table": "calling", "key": "id"}, db.connection, db.connection)
    for ferry in (computing("deep(id)"), computing("ABS(OUTER_ONE(id))"), view):
        with refused():
            check(ferry)
    check(computing("harmless(id)"))


@mysql
def test_a_hidden_function_is_a_doubt(job, db):
    db.run(FUNCTIONS["mysql"])
    source = {"table": "u", "columns": ["id", {"v": "harmless(id)"}]}
    with login(db, "SELECT ON u", "EXECUTE ON FUNCTION harmless") as reader, refused("GRANT SHOW_ROUTINE"):
        check(job(source, reader, db.connection))
    with login(db, "SELECT ON u", "EXECUTE ON FUNCTION harmless", "SHOW_ROUTINE ON *.*") as reader:
        check(job(source, reader, db.connection))
