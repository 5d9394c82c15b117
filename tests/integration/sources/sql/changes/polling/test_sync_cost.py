"""Guarantee 2 in a sync: the rows that MySQL examines do not grow with the number of splits."""

from datetime import UTC, datetime

import pytest

from rowferry.model.scopes import TimeWindow
from rowferry.sources.sql.changes.polling import feed
from rowferry.sources.sql.statements.fragments import sql
from tests.contract.kits.postgres import opened

ROWS = 1600
AT = "at TIMESTAMP DEFAULT '2020-01-01', KEY (at)"
SINCE = TimeWindow(datetime(2021, 1, 1, tzinfo=UTC))
# Column definitions, their values for row n, and the key.
KEYS = {
    "text": ("k VARCHAR(40)", "MD5(n)", "k"),
    "integer": ("k INT", "n", "k"),
    "binary": ("k BINARY(16)", "UNHEX(MD5(n))", "k"),
    "composite": ("k ENUM('z', 'a'), l INT", "1 + n % 2, n", "k, l"),
}
WATCHED = {"updated_at": "at", "columns": ["at"]}
BRAND = WATCHED | {"table": "brand", "join": {"id": "brand_id"}, "one": True}
PARTS = WATCHED | {"table": "part", "join": {"t_n": "n"}, "children": {"brand": BRAND}}
PARENT = WATCHED | {"table": "t", "join": {"n": "parent"}, "one": True}
JOB = {"table": "t", "updated_at": "at", "children": {"brand": BRAND, "parts": PARTS, "up": PARENT}}


@pytest.fixture
def many_is_100(monkeypatch):
    monkeypatch.setattr(feed, "CHANGED_KEYS_AT_ONCE", 100)


def create(db, key="text"):
    columns, values, names = KEYS[key]
    db.run(f"""
        CREATE TABLE t ({columns}, n INT UNIQUE, parent INT, brand_id INT, {AT}, PRIMARY KEY ({names}),
            KEY (parent), KEY (brand_id));
        CREATE TABLE brand (id INT PRIMARY KEY, {AT});
        CREATE TABLE part (id INT PRIMARY KEY, t_n INT, brand_id INT, {AT}, KEY (t_n), KEY (brand_id))""")
    db.fill("t", ROWS, f"{values}, n, n + 1, IF(n % 2, 1, 2), '2020-01-01'")
    db.fill("brand", 4, "n, '2020-01-01'")
    db.fill("part", ROWS, "n, n, IF(n % 7, 3, 4), '2020-01-01'")
    db.run("ANALYZE TABLE t, brand, part")


def sync(reader, splits):
    """The number of splits, the `n` of each record, the keys that are gone, and the rows examined."""
    with reader.open() as ctx:
        planned = ctx.source.read_plan(SINCE, lambda _: splits).splits
        pages = [page for split in planned for page in ctx.source.pages(SINCE, split, None, 2000)]
        handled = ctx.source.root.db.rows(sql("SHOW SESSION STATUS LIKE 'Handler_read%'"))
    numbers = sorted(record["n"] for page in pages for record in page.records)
    return len(planned), numbers, sum(len(page.gone) for page in pages), sum(int(n) for _, n in handled)


@pytest.mark.parametrize("key", KEYS)
def test_a_sync_of_few_keys_costs_the_same_for_any_number_of_splits(db, reader, key):
    create(db, key)
    db.run("UPDATE brand SET at = NOW() WHERE id = 1")
    reader.define(JOB)
    (_, numbers, _, in_one), (_, in_16, _, examined) = sync(reader, 1), sync(reader, 16)
    assert numbers == in_16 == list(range(1, ROWS, 2))
    assert examined < in_one * 1.1


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.mysql_only
def test_a_sync_of_much_of_the_table_is_shared_out_at_no_more_cost(db, reader, many_is_100, key):
    create(db, key)
    db.run("""UPDATE brand SET at = NOW() WHERE id = 4; UPDATE part SET at = NOW() WHERE id % 3 = 0;
        UPDATE t SET at = NOW() WHERE n % 10 = 0""")
    changed = [n for n in range(1, ROWS + 1) if 0 in (n % 7, n % 3, n % 10, (n + 1) % 10)]
    reader.define(JOB | {"where": "n > 3"})
    (*in_2, cost_of_2), (*in_16, cost_of_16) = sync(reader, 2), sync(reader, 16)
    assert (in_2, in_16) == ([2, changed[1:], 1], [16, changed[1:], 1])
    assert cost_of_16 < cost_of_2 * 1.25


@pytest.mark.parametrize(
    ("change", "job"),
    [
        ("n <= 150", {}),
        ("TRUE", {"changed": ["changed.sql"]}),
        ("TRUE", {"children": {"b": WATCHED | {"sql": "brand.sql", "join": {"id": "brand_id"}}}}),
    ],
    ids=["a small part of the table", "a query for changes", "a query as a child"],
)
def test_a_sync_that_splits_could_only_repeat_has_one(db, reader, many_is_100, change, job):
    create(db)
    db.run(f"UPDATE t SET at = NOW() WHERE {change}")
    reader.write("sql/changed.sql", "SELECT k FROM t WHERE at >= @since")
    reader.write("sql/brand.sql", "SELECT id, MAX(at) AS at FROM brand GROUP BY id")
    splits, numbers, _, _ = sync(reader.define({"table": "t", "updated_at": "at"} | job), 16)
    assert (splits, numbers) == (1, [n for (n,) in db.run(f"SELECT n FROM t WHERE {change} ORDER BY n")])


def test_postgres_shares_out_a_large_sync_too(reader, many_is_100):
    with opened("postgres") as db:
        db.run("CREATE TABLE t (n int PRIMARY KEY, parent int, at timestamptz)")
        db.fill("t", 400, "n, n + 1, CASE WHEN n % 4 = 0 THEN now() END")
        reader.connections.fields["source"] = db.connection
        reader.define({"type": "sql", "table": "t", "updated_at": "at", "children": {"up": PARENT}})
        with reader.open() as ctx:
            splits = ctx.source.read_plan(SINCE, lambda _: 4).splits
            pages = [page for split in splits for page in ctx.source.pages(SINCE, split, None, 2000)]
    assert [len(page.records) for page in pages] == [50] * 4
    assert [r["n"] for page in pages for r in page.records] == [n for n in range(1, 401) if n % 4 in (0, 3)]
