"""A sample of keys covers the whole range evenly."""

import pytest


def sample_of(reader, source, size=50):
    reader.define(source)
    with reader.open() as ctx:
        keys = ctx.source.sample(size)
        return keys, [record for page in ctx.source.fetch(list(keys)) for record in page.records]


@pytest.mark.parametrize(
    ("columns", "key", "values"),
    [
        ("a INT", "a", "n"),
        ("a BIGINT", "a", "IF(n = 1, -4e18, n)"),
        ("a VARCHAR(40)", "a", "CONCAT(IF(n < 900, 'same-prefix-', 'z'), n)"),
        ("a INT, b INT", "a, b", "n DIV 2, n MOD 2"),
    ],
    ids=["dense", "sparse", "text", "composite"],
)
def test_each_part_of_the_rows_gets_its_share(reader, db, queries, columns, key, values):
    db.run(f"CREATE TABLE t ({columns}, n INT, PRIMARY KEY ({key}))")
    db.fill("t", 1000, f"{values}, n")

    keys, rows = sample_of(reader, {"table": "t"})

    assert 40 <= len(keys) == len(rows) <= 50 and sum(keys.values()) == pytest.approx(1000)
    assert {(row["n"] - 1) // 200 for row in rows} == set(range(5))
    assert 15 <= sum(row["n"] % 2 for row in rows) <= 35
    assert any("COUNT(*) FROM `" in query for query in queries) == (values != "n")


def test_a_query_a_condition_and_no_rows(reader, db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY)")
    assert sample_of(reader, {"table": "t"}) == ({}, [])
    db.fill("t", 1000)

    (reader.folder / "sql").mkdir(exist_ok=True)
    (reader.folder / "sql/halves.sql").write_text(
        "SELECT id DIV 2 AS half, COUNT(*) AS n FROM t GROUP BY half"
    )
    keys, rows = sample_of(reader, {"sql": "halves.sql", "key": "half"})
    assert sum(keys.values()) == pytest.approx(501) and max(row["half"] for row in rows) > 480
    assert sample_of(reader, {"table": "t", "where": "id IN (7, 999)"})[0] == {("7",): 1, ("999",): 1}
