"""SQL whose value depends on the page, or on the moment of reading, is right or is refused."""

import pytest

from rowferry.errors import PermanentError
from tests.contract.kits.postgres import opened

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

TABLE = """CREATE TABLE t (id INT PRIMARY KEY, score INT, team INT, sku VARCHAR(36));
    INSERT INTO t VALUES
    (1, 10, 1, 'a'), (2, 50, 1, 'b'), (3, 30, 2, 'c'), (4, 20, 2, 'd'), (5, 40, 1, NULL)"""
RANKS = {"1": 5, "2": 1, "3": 3, "4": 4, "5": 2}
MATES = {"table": "t", "join": {"team": "team"}}


def computed(text):
    return {"columns": [{"x": text}]}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (computed("RANK() OVER (ORDER BY score DESC)"), "window function.*`sql` file"),
        (computed("score / sum(score) over ()"), "window function"),
        (computed("ROW_NUMBER() OVER (PARTITION BY team ORDER BY score)"), "window function"),
        ({"children": {"c": MATES | computed("COUNT(*) OVER ()")}}, "PARTITION BY team"),
        ({"children": {"c": MATES | {"order_by": "id % ROW_NUMBER() OVER (ORDER BY id) DESC"}}}, "window"),
        (computed("/*!80000 ROW_NUMBER() OVER (ORDER BY id) + */ 0"), "window function"),
        (computed("RAND(3)"), "with a seed"),
        ({"where": "id > @min_id"}, "@min_id, which nothing sets"),
        (computed("SUM(score)"), "aggregate"),
        (computed("(SELECT GROUP_CONCAT(t.sku))"), "aggregate"),
        ({"children": {"c": MATES | computed("MAX(score)")}}, "children.c: .*aggregate"),
        (computed("@n := IFNULL(@n, 0) + 1"), "user variable @n"),
        ({"where": "(@`a b` := @`a b` + 1) < 3"}, "user variable @a b"),
        ({"where": "RAND() < 0.5"}, r"RAND\(\)"),
        ({"key": "x", **computed("UUID()")}, r"key column 'x' uses UUID\(\)"),
        ({"key": "x", **computed("CONCAT(id, UNIX_TIMESTAMP())")}, "key column 'x' uses UNIX_TIMESTAMP"),
        ({**computed("UUID_SHORT()"), "children": {"c": {"table": "t", "join": {"id": "x"}}}}, "join column"),
    ],
)
def test_refused_by_name(db, reader, source, words):
    db.run(TABLE)
    with pytest.raises(PermanentError, match=words):
        reader.define({"table": "t"} | source).read()


def test_an_aggregate_is_refused_where_the_server_allows_it(db, reader, monkeypatch):
    from rowferry.sources.sql.dialects.mysql import session

    monkeypatch.setattr(session, "_SESSION", "SET sql_mode = ''")
    db.run(TABLE)
    with pytest.raises(PermanentError, match="one row of each page"):
        reader.define({"table": "t", **computed("SUM(score)")}).read()


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT id, @r := IFNULL(@r, 0) + 1 AS pos FROM t", "would keep its value"),
        ("SELECT id, @r := @r + 1 AS pos FROM t, (SELECT @r := @r + 1) z", "would keep its value"),
        ("SELECT COALESCE(sku, UUID()) AS id FROM t", "differs each time"),
    ],
)
def test_refused_in_a_file(db, reader, query, words):
    db.run(TABLE)
    reader.write("sql/q.sql", query)
    with pytest.raises(PermanentError, match=words):
        reader.define({"sql": "q.sql", "key": "id"}).read()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, RANK() OVER (ORDER BY score DESC) AS x, UUID() AS chance FROM t",
        "SELECT id, @r := @r + 1 AS x FROM t, (SELECT @r := 0) z ORDER BY score DESC",
        "SELECT id, @r := @r + 1 AS x FROM (SELECT * FROM t ORDER BY score DESC) s JOIN (SELECT @r := 0) z",
    ],
)
def test_a_file_sees_all_rows(db, reader, query):
    db.run(TABLE)
    reader.write("sql/q.sql", query)
    documents = reader.define({"sql": "q.sql", "key": "id"}, page_size=2).read(splits=2)
    assert {id: document["x"] for id, document in documents.items()} == RANKS


def test_windows_that_no_page_cuts(db, reader):
    db.run(TABLE)
    rank = "(SELECT r FROM (SELECT id, RANK() OVER (ORDER BY score DESC) r FROM t) s WHERE s.id = t.id)"
    places = MATES | computed("RANK() OVER (PARTITION BY t.team ORDER BY score)") | {"value": "x"}
    columns = ["team", {"x": rank, "text": "'a OVER (b) @c := 1'"}]

    documents = reader.define(
        {"table": "t", "columns": columns, "children": {"places": places}}, page_size=1
    ).read()

    assert {id: document["x"] for id, document in documents.items()} == RANKS
    assert documents["1"]["places"] == [1, 3, 2]


def test_postgres(reader):
    with opened("postgres") as db:
        db.run(TABLE)
        reader.connections.fields["source"] = db.connection
        for text, words in (("rank() OVER (ORDER BY score::text)", "window"), ("sum(score)", "aggregate")):
            with pytest.raises(PermanentError, match=words):
                reader.define({"type": "sql", "table": "t", **computed(text)}).read()


@pytest.mark.parametrize("key", ["COALESCE(sku, UUID())", "CONCAT(id, NOW(6))"])
def test_a_key_that_a_view_makes_up_fails_the_proof(db, ferry, key):
    db.run(f"{TABLE}; CREATE VIEW v AS SELECT {key} AS k FROM t")
    with pytest.raises(PermanentError, match=r"(?i)key.* differs each time"):
        ferry.define({"table": "v", "key": "k"}).run()
    assert ferry.live() is None


def test_a_run_that_would_undo_most_of_its_own_work_fails(db, ferry, engine, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY)")
    db.fill("t", 300)
    run = ferry.define("t").start().load()
    db.run("DELETE FROM t WHERE id > 140")
    for _ in range(2):
        with pytest.raises(PermanentError, match="wrote 300 documents, and now finds no row for 160"):
            run.verify()

    ferry.run()
    assert len(engine.documents(name)) == 140
