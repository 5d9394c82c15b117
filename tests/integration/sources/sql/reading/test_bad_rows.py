"""One bad row is one reject, and the other rows are delivered."""

import json
import time

import pytest

from rowferry.errors import PermanentError
from rowferry.model.scopes import AllKeys
from rowferry.sources.sql.reading import pages
from rowferry.sources.sql.shards import lookup
from tests.contract.kits.postgres import opened
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.variants import slow

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

DOUBLE = "def double(docs):\n    return [d | {'n': d['n'] * 2} for d in docs]\n"
WEIGHT = {"n": "CAST(s AS SIGNED)"}


@pytest.fixture
def values(engine, name):
    return lambda: {id: fields.get("n") for id, fields in engine.documents(name).items()}


@pytest.fixture
def doubling(ferry, name):
    """A step in the include folder. Its module is named after the test, since modules stay imported."""
    ferry.write(f"{name}.py", DOUBLE)
    return [{"python": f"{name}:double"}]


@pytest.fixture
def weights(db):
    """Rows whose text is their id, except for 7."""
    db.run("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(30))")
    db.fill("t", 20, "n, IF(n = 7, '12kg', n)")


def outcome(read):
    """The keys that have a record, and the reasons of the others."""
    good, bad = [], {}
    for page in read:
        assert len(page.keys) == page.size and len(page.dependency_tags) in (0, page.size)
        assert not bad.keys() & {key[-1] for key in page.keys}
        good += [key[-1] for at, key in enumerate(page.keys) if at not in page.invalid]
        bad |= {page.keys[at][-1]: reason for at, reason in page.invalid.items()}
    return good, bad


def all_pages(source, size=6, splits=2):
    surveyed = source.read_plan(AllKeys(), lambda _: splits).splits
    return [page for split in surveyed for page in source.pages(AllKeys(), split, None, size)]


def read_every_way(reader, source):
    """Reads by range, from the start and by key, which must agree."""
    with reader.define(source).open() as ctx:
        good, bad = outcome(all_pages(ctx.source))
        assert outcome(ctx.source.first_pages(2, 6)) == (good, bad)
        keys = [(str(n),) for n in range(1, 22)]
        assert outcome(ctx.source.fetch(keys)) == (good, bad)
        assert {key[0] for key in ctx.source.existing(keys)} == {*good, *bad}
    return list(map(int, good)), bad


def but(*left_out):
    return [n for n in range(1, 21) if n not in left_out]


def test_a_sync_keeps_the_document_of_a_rejected_row(db, ferry, values, doubling, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)")
    ferry.define({"table": "t", "binlog": True}, transform=doubling).run()
    db.run("UPDATE t SET n = IF(id = 1, NULL, 5); DELETE FROM t WHERE id = 3")
    with pytest.raises(PermanentError, match=f"1: {name}.py:2: .* raised TypeError"):
        ferry.run()
    assert values() == {"1": 2, "2": 10}


def test_a_files_target_names_rejects(db, weights, name, tmp_path):
    ferry = Ferry(name, tmp_path, db.connection, None, {})
    target = {"type": "files", "path": "out", "format": "jsonl"}
    ferry.job = {"source": {"conn_id": "source", "table": "t", "columns": ["id", WEIGHT]}, "target": target}

    def delivered(**more):
        ferry.job |= more
        total = ferry.run().total
        lines = [line for part in (tmp_path / "out").glob("part-*") for line in part.read_text().splitlines()]
        return [json.loads(line)["id"] for line in lines], total.rejected

    assert delivered(max_rejects=2) == (but(7), 1)
    db.run("UPDATE t SET s = NULL WHERE id = 9")
    ferry.write(f"{name}.py", DOUBLE)
    assert delivered(transform=[{"python": f"{name}:double"}]) == (but(7, 9), 2)
    with pytest.raises(PermanentError, match=f"id=9: {name}.py:2"):
        delivered(max_rejects=0)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("CAST(s AS SIGNED)", "'12kg' (warning 1292)"),
        ("9223372036854775807 + (id = 7)", "(error 1690). Mend the value"),
        ("SELECT 1 FROM t u WHERE u.id <= 1 + (t.id = 7)", "(error 1242)"),
        ("JSON_EXTRACT(s, '$')", "(error 3141)"),
    ],
)
def test_a_bad_column_is_named(weights, reader, expression, said):
    good, bad = read_every_way(reader, {"table": "t", "columns": ["id", {"m": "id + 1"}, {"n": expression}]})
    assert (good, list(bad)) == (but(7), ["7"])
    assert bad["7"].startswith("source, column 'n': ") and said in bad["7"]


def test_text_that_is_not_utf_8_is_named(db, weights, reader):
    db.run("ALTER TABLE t ADD u CHAR(1) CHARSET ucs2; UPDATE t SET u = x'D800' WHERE id = 7")
    good, bad = read_every_way(reader, {"table": "t", "binlog": True})
    assert good == but(7)
    assert bad["7"].startswith("source, column 'u': MySQL sent text that is not UTF-8")


@pytest.mark.parametrize("condition", ["CAST(s AS SIGNED) < 10", "JSON_EXTRACT(s, '$') < 10"])
@pytest.mark.parametrize("origin", [{"table": "t"}, {"sql": "t.sql", "key": "id"}], ids=["table", "query"])
def test_a_row_that_fails_in_where_is_a_reject(weights, reader, origin, condition):
    reader.write("sql/t.sql", "SELECT * FROM t")
    good, bad = read_every_way(reader, origin | {"where": condition})
    assert (good, list(bad)) == ([1, 2, 3, 4, 5, 6, 8, 9], ["7"])
    assert bad["7"].startswith("source, `where`: ")


@pytest.mark.parametrize(
    ("child", "part"),
    [({"columns": [WEIGHT]}, "column 'n'"), ({"where": "CAST(s AS SIGNED) > 0"}, "`where`")],
)
def test_a_bad_grandchild_rejects_each_row_that_holds_it(db, weights, reader, child, part):
    db.run("CREATE TABLE c (id INT PRIMARY KEY, t_id INT); INSERT INTO c VALUES (2, 7), (3, 3), (15, 7)")
    below = {"g": {"table": "t", "join": {"id": "t_id"}} | child}
    source = {"table": "t", "children": {"c": {"table": "c", "join": {"id": "id"}, "children": below}}}
    good, bad = read_every_way(reader, source)
    assert (good, list(bad)) == (but(2, 15), ["2", "15"])
    assert bad["2"].startswith(f"source.children.c.children.g, {part}: ")


def test_a_bad_row_that_a_query_hides_fails_the_run(weights, reader):
    reader.write("sql/t.sql", "SELECT * FROM t WHERE CAST(s AS SIGNED) < 10")
    with pytest.raises(PermanentError, match=r"source: .*'12kg'"):
        read_every_way(reader, {"sql": "t.sql", "key": "id"})


def test_a_read_resumes_from_any_cursor(db, weights, reader, monkeypatch):
    monkeypatch.setattr(pages, "MAX_BAD_ROWS", 2)
    db.run("UPDATE t SET s = 'x' WHERE id IN (1, 8, 9, 10, 20)")
    with reader.define({"table": "t", "columns": [WEIGHT]}).open() as ctx:
        (split,) = ctx.source.read_plan(AllKeys(), lambda _: 1).splits
        read = all_pages(ctx.source, splits=1)
        assert max(len(page.invalid) for page in read) == 2
        for count, page in enumerate(read, 1):
            good, bad = outcome([*read[:count], *ctx.source.pages(AllKeys(), split, page.cursor, 6)])
            assert (list(map(int, good)), len(bad)) == (but(1, 7, 8, 9, 10, 20), 6)


def test_a_selective_filter_is_not_scanned_again_for_each_bad_row(db, reader, queries):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9))")
    db.fill("t", 1000, "n, IF(n MOD 100, n, '0x')")
    with reader.define({"table": "t", "where": "CAST(s AS SIGNED) = 5"}).open() as ctx:
        good, bad = outcome(all_pages(ctx.source, size=50, splits=1))
    assert (good, len(bad)) == (["5"], 10)
    assert sum("LIMIT 51" in query for query in queries) == 1


def test_a_reject_has_its_rows_own_spelling(db, reader):
    db.run("CREATE TABLE t (id CHAR(1) PRIMARY KEY, s TEXT); INSERT INTO t VALUES ('a', '1x'), ('b', '2')")
    with reader.define({"table": "t", "columns": [WEIGHT]}).open() as ctx:
        (page,) = ctx.source.fetch([("A",), ("b",)])
    assert (page.keys, list(page.invalid), page.gone) == ([("a",), ("b",)], [0], [("A",)])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ({"columns": ["id", {"n": "s::int"}]}, "source, column 'n': PostgreSQL"),
        ({"columns": [{"n": "SELECT 1 FROM t u WHERE u.id <= 1 + (t.id = 7)::int"}]}, "(error 21000)"),
        ({"columns": ["id"], "where": "s::int > 0"}, "source, `where`: PostgreSQL"),
        ({"columns": ["j"]}, "source, column 'j': the value can't be decoded"),
        (
            {"columns": ["id"], "children": {"c": {"table": "t", "join": {"id": "id"}, "columns": ["j"]}}},
            "source.children.c, column 'j'",
        ),
        (
            {
                "columns": ["id"],
                "children": {"c": {"table": "t", "join": {"id": "id"}, "columns": [{"n": "s::int"}]}},
            },
            "source.children.c, column 'n'",
        ),
    ],
)
def test_postgresql(reader, source, reason):
    with opened("postgres") as pg:
        reader.connections.fields["source"] = pg.connection
        pg.run("CREATE TABLE t (id int PRIMARY KEY, s text, j json)")
        pg.fill("t", 20, "n, n, '1'")
        pg.run("UPDATE t SET s = '12kg', j = (repeat('[', 12000) || repeat(']', 12000))::json WHERE id = 7")
        good, bad = read_every_way(reader, {"type": "sql", "table": "t"} | source)
    assert (good, list(bad)) == (but(7), ["7"])
    assert reason in bad["7"]


@pytest.mark.parametrize(
    ("table", "condition"),
    [
        ("t", "CAST(s AS SIGNED) < 10"),
        (["t", "u"], "JSON_EXTRACT(s, '$') < 10"),
        slow("t", "JSON_EXTRACT(s, '$') < 10"),
        slow(["t", "u"], "CAST(s AS SIGNED) < 10"),
    ],
)
def test_every_mode_rejects_the_same_rows(db, weights, ferry, values, table, condition):
    db.run("CREATE TABLE u LIKE t")
    source = {"table": table, "columns": [WEIGHT], "where": condition, "binlog": True}
    assert ferry.define(source, max_rejects=2).run().total.rejected == 1
    db.run("UPDATE t SET s = '99kg' WHERE id = 2; UPDATE t SET s = 0 WHERE id = 3")
    for mode in ("sync", "reconcile"):
        ferry.run(mode)
        assert values() == {"1": 1, "2": 2, "3": 0, "4": 4, "5": 5, "6": 6, "8": 8, "9": 9}
        assert ferry.rejects().keys() == {"2", "7"}


def test_a_follower_goes_on(db, weights, ferry, values, doubling):
    source = {"table": "t", "columns": [WEIGHT], "binlog": True}
    ferry.define(source, transform=doubling, max_rejects=5).run()
    with Following(ferry) as follower:
        db.run("UPDATE t SET s = ELT(id, NULL, '2kg', 30) WHERE id <= 3")
        follower.until(lambda: values()["3"] == 60)
        db.run("UPDATE t SET s = 70 WHERE id = 7")
        follower.until(lambda: values().get("7") == 140)
    assert (values()["1"], values()["2"]) == (2, 4)
    assert ferry.rejects().keys() == {"1", "2"}


def test_a_key_in_two_shards_is_a_reject(db, weights, reader, monkeypatch):
    monkeypatch.setattr(lookup, "MOVE_SECONDS", 0.05)
    monkeypatch.setattr(lookup, "MAX_REMEMBERED", 1)
    db.run("CREATE TABLE u LIKE t; INSERT INTO u VALUES (2, ''), (3, '')")
    pauses, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (pauses.append(seconds), sleep(seconds)))

    def waits_for(key):
        pauses.clear()
        assert list(ctx.source._reader.finder.duplicates([("1",), key])) == [key]
        return bool(pauses)

    with reader.define({"table": ["t", "u"]}).open() as ctx:
        keys = [("1",), ("2",), ("99",)]
        good, bad = outcome(ctx.source.fetch(keys))
        assert (good, list(bad)) == (["1"], ["2"]) and "{shard}" in bad["2"]
        assert ctx.source.existing(keys) == {("1",), ("2",)}
        assert [waits_for((key,)) for key in "2332"] == [False, True, False, True]
