"""PostgreSQL as a source: children, keys and every mode."""

import pytest
from sqlalchemy.dialects.postgresql.base import PGCompiler

from rowferry.errors import PermanentError, TransientError
from rowferry.model.scopes import AllKeys, Changes, KeyRange
from tests.contract.kits.postgres import opened

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

SHOP = """
CREATE EXTENSION citext;
CREATE TABLE brand (code citext PRIMARY KEY, name text, changed timestamp DEFAULT '2020-01-01');
CREATE TABLE item (id bigint PRIMARY KEY, name text, brand varchar(9),
    changed timestamptz DEFAULT '2020-01-01');
CREATE TABLE tag (item int, label text, changed timestamptz DEFAULT '2020-01-01');
INSERT INTO brand VALUES ('ACME', 'Acme');
INSERT INTO item VALUES (1, 'saw', 'acme'), (2, '', NULL), (3, 'axe', 'none');
INSERT INTO tag VALUES (1, 'sharp'), (1, 'blue'), (3, 'red')"""
ITEMS = {
    "type": "sql",
    "table": "item",
    "columns": ["id", "name"],
    "where": "name NOT LIKE '%:hidden' -- as written",
    "updated_at": "changed",
    "children": {
        "brand": {"table": "brand", "join": {"code": "brand"}, "one": True, "value": "name"}
        | {"updated_at": "changed"},
        "tags": {"table": "public.tag", "join": {"item": "id"}, "value": "label", "updated_at": "changed"},
    },
}


@pytest.fixture
def db():
    with opened("postgres") as database:
        yield database


def read(ferry, source, splits=1, page_size=100):
    """The records, by their keys."""
    ferry.define({"type": "sql"} | source)
    with ferry.open() as ctx:
        read_plan = ctx.source.read_plan(AllKeys(), lambda _: splits)
        pages = [page for s in read_plan.splits for page in ctx.source.pages(AllKeys(), s, None, page_size)]
    return [(key, record) for page in pages for key, record in zip(page.keys, page.records, strict=True)]


@pytest.mark.needs_engine
def test_every_mode(ferry, db, engine):
    db.run(SHOP)
    ferry.define(ITEMS, splits=2, page_size=1).run()
    assert engine.documents(ferry.name) == {
        "1": {"id": 1, "name": "saw", "brand": "Acme", "tags": ["blue", "sharp"]},
        "2": {"id": 2, "name": "", "tags": []},
        "3": {"id": 3, "name": "axe", "tags": ["red"]},
    }
    db.run("""UPDATE brand SET name = 'Apex', changed = now(); INSERT INTO tag VALUES (3, 'big', now());
        UPDATE item SET name = 'x:hidden', changed = now() WHERE id = 2""")
    report = ferry.run()
    assert (report.mode, report.total.written, report.total.deleted) == ("sync", 2, 1)
    synced = engine.documents(ferry.name)
    assert (synced["1"]["brand"], synced["3"]["tags"]) == ("Apex", ["big", "red"])
    ferry.run("audit")

    db.run("""UPDATE brand SET changed = '2020-01-01'; UPDATE tag SET changed = '2020-01-01';
        DELETE FROM item WHERE id = 3; INSERT INTO item VALUES (4, 'new'), (5, 'new'), (6, 'new')""")
    with pytest.raises(PermanentError, match="missing"):
        ferry.run("audit")
    assert ferry.run(keys=["4"]).total.written == 1
    total = ferry.run(from_key="3", to_key="5").total
    assert (total.written, total.deleted) == (1, 1)
    assert ferry.run("reconcile").total.written == 1
    assert ferry.run(since="2019-12-31", until="2020-01-02").total.unchanged == 4

    before = engine.documents(ferry.name)
    assert set(before) == {"1", "4", "5", "6"}
    assert ferry.define(ITEMS | {"columns": ["id"]}).run().mode == "rebuild"
    ferry.run("rollback")
    assert engine.documents(ferry.name) == before


def test_a_split_that_is_cut_off_resumes_and_loses_nothing(ferry, db, engine):
    db.run("CREATE TABLE item (id int PRIMARY KEY)")
    db.fill("item", 50)
    run = ferry.define({"type": "sql", "table": "item"}, page_size=5).start()

    def cut_off(stats):
        if stats.read == 10:
            db.run("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()""")
        if stats.read == 35:
            raise TransientError("killed")

    with pytest.raises(TransientError, match="killed"):
        run.load(on_progress=cut_off)
    assert run.finish().total.written == len(engine.documents(ferry.name)) == 50


KEYS = {
    "uuid": "md5(n::text)::uuid",
    "citext": "CASE n % 2 WHEN 0 THEN 'a' ELSE 'B' END || n",
    'text COLLATE "en-x-icu"': "CASE n % 2 WHEN 0 THEN 'a:%s' ELSE 'Ä''' END || n",
    "char(4)": "n",
    "numeric": "CASE n WHEN 1 THEN 'Infinity' WHEN 2 THEN '-Infinity' ELSE n / 8.0 END",
    "timestamptz": "CASE n WHEN 1 THEN 'infinity' WHEN 2 THEN '0044-03-15 BC' ELSE to_timestamp(n / 7.0) END",
    "date": "CASE n WHEN 1 THEN '-infinity' WHEN 2 THEN '12345-01-01' ELSE date '2020-01-01' + n END",
    "bytea": "int4send(-n)",
    "inet": "inet '10.0.0.5' + n",
    "size": "(enum_range(NULL::size))[n]",
}


@pytest.mark.needs_engine
def test_keys_of_each_type_give_every_row_once_and_are_found_again(ferry, db):
    labels = ", ".join(f"'{label}'" for label in "zyxabcmlk")
    db.run(f"CREATE EXTENSION citext; CREATE TYPE size AS ENUM ({labels})")
    for type, value in KEYS.items():
        db.run(f"""DROP TABLE IF EXISTS item;
            CREATE TABLE item (k {type}, flag bool, n int, changed timestamptz, PRIMARY KEY (flag, k))""")
        db.fill("item", 9, f"{value}, n % 2 = 0, n, now()")
        child = {"table": "item", "join": {"k": "k", "flag": "flag"}, "value": "n", "updated_at": "changed"}
        for key in (["flag", "k"], ["k"]):
            found = read(ferry, {"table": "item", "key": key, "children": {"own": child}}, 3, page_size=2)
            assert sorted((r["n"], r["own"]) for _, r in found) == [(n, [n]) for n in range(1, 10)], type
            keys = [key for key, _ in found]
            nonsense = [(text,) * len(key) for text in ("\0", "2020-13-45", "no such")]
            with ferry.open() as ctx:
                source = ctx.source
                assert source.existing(keys + nonsense) == set(keys), type
                assert source.within(Changes("2021-01-01T00:00:00Z"), keys) == set(keys), type
                assert source.within(KeyRange(list(keys[6])), keys + nonsense[:1]) == set(keys[6:]), type


def test_a_composite_key_starts_an_index_scan_at_the_cursor(ferry, db):
    db.run("CREATE TABLE item (a int, b int, PRIMARY KEY (a, b))")
    db.fill("item", 20000, "n / 10000, n")
    db.run("ANALYZE item")
    ferry.define({"type": "sql", "table": "item"})
    with ferry.open() as ctx:
        after = ctx.source.root.key.compare(">", ("1", "15000"))
        assert len(ctx.source.existing([("1", str(n)) for n in range(30000)])) == 10000
    query = f"EXPLAIN SELECT * FROM item WHERE {after.text % after.values} ORDER BY a, b LIMIT 10"
    assert "Index Cond" in str(db.run(query))


def test_views_queries_and_changed_keys(ferry, db, engine):
    db.run(f"""{SHOP}; CREATE VIEW "Named" AS SELECT id, name AS "Name", upper(name) AS name FROM item;
        CREATE MATERIALIZED VIEW kept AS SELECT item, label, json_build_array(label) AS j FROM tag""")
    ferry.write("sql/count.sql", "SELECT item::text, count(*) AS n FROM tag GROUP BY item; -- 100%")
    ferry.write("sql/changed.sql", "SELECT item FROM tag WHERE changed>=@since AND changed < @until")
    children = {
        "tags": {"sql": "count.sql", "join": {"item": "id"}, "one": True, "value": "n", "default": 0},
        "labels": {"table": "kept", "join": {"item": "id"}, "by": "label", "value": "item"},
    }
    source = {"type": "sql", "table": "Named", "key": "id", "changed": "changed.sql", "children": children}
    ferry.define(source, splits=2).run()
    db.run("INSERT INTO tag VALUES (1, 'new', now())")
    assert ferry.run().total.written == 1
    expected = {"id": 1, "Name": "saw", "name": "SAW", "tags": 3, "labels": {"blue": 1, "sharp": 1}}
    assert engine.documents(ferry.name)["1"] == expected


def test_plan_names_the_indexes_that_are_missing(ferry, db):
    db.run("""CREATE TABLE item (id uuid PRIMARY KEY); CREATE TABLE tag (item uuid, day date);
        CREATE INDEX ON tag (item) WHERE day IS NULL""")
    db.fill("tag", 2000, "gen_random_uuid(), current_date")
    db.run("ANALYZE tag")
    ferry.write("sql/tag.sql", "SELECT * FROM tag")
    join = {"join": {"item": "id"}}
    children = {"a": {"table": "tag"} | join, "b": {"sql": "tag.sql"} | join}
    ferry.define({"type": "sql", "table": "item", "children": children})
    with ferry.open() as ctx:
        table, query = ctx.source.read_plan(AllKeys(), lambda _: 1).advice
    assert "scans 'tag' for each page" in query
    db.run(f"{table.split('Run: ')[1]} ANALYZE tag")
    with ferry.open() as ctx:
        assert ctx.source.read_plan(AllKeys(), lambda _: 1).advice == []


def test_mistakes_are_named_with_their_cure(ferry, db, impatient):
    db.run(f"{SHOP}; CREATE SEQUENCE counter; CREATE UNIQUE INDEX ON tag (item) WHERE item = 3")
    db.run("ALTER TABLE tag ALTER item SET NOT NULL")
    for source, message in [
        ({"table": "items"}, r"no table 'items'\. Did you mean 'item'"),
        ({"table": "item", "where": "nam = 1"}, r'"nam" does not exist.*Correct the job'),
        ({"table": "item", "columns": [{"n": "nextval('counter')"}]}, "read-only"),
        ({"table": "tag"}, "no primary key"),
        ({"table": "tag", "key": "item"}, "not unique"),
        ({"table": "item", "type": "mysql"}, r"Set source\.type to 'sql'"),
    ]:
        with pytest.raises(PermanentError, match=message):
            read(ferry, source)
    for change, message in [({"password": "wrong"}, "login and password"), ({"schema": "no"}, "database")]:
        ferry.connections.fields["source"] = db.connection | change
        with pytest.raises(PermanentError, match=message):
            read(ferry, {"table": "item"})


def test_select_is_the_only_privilege_needed(ferry, db):
    login = ferry.name
    db.run(f"{SHOP}; CREATE USER {login} PASSWORD 'reads'; GRANT SELECT ON item, brand TO {login}")
    ferry.connections.fields["source"] = db.connection | {"login": login, "password": "reads"}
    try:
        with pytest.raises(PermanentError, match=r"permission denied for table tag.*Grant"):
            read(ferry, ITEMS)
        db.run(f"GRANT SELECT ON tag TO {login}")
        assert len(read(ferry, ITEMS)) == 3
    finally:
        db.run(f"DROP OWNED BY {login}; DROP USER {login}")


def test_catalog_queries_are_not_compiled_again_for_each_table(ferry, db, monkeypatch):
    db.run(SHOP)
    compiled, compile = [], PGCompiler.__init__
    monkeypatch.setattr(PGCompiler, "__init__", lambda *a, **k: compiled.append(compile(*a, **k)))
    read(ferry, {"table": "item"})
    for_one_table = len(compiled)
    compiled.clear()
    read(ferry, {"table": "item", "children": {"maker": ITEMS["children"]["brand"]}})
    assert 0 < len(compiled) <= for_one_table
