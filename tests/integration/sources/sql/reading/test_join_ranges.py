"""A child is read by a range where its parents' values are dense, and then gives just what a list would."""

import pytest

from rowferry.model.scopes import AllKeys
from rowferry.sources.sql.reading.join_ranges import MAX_ROWS
from tests.integration.sources.sql.reading.test_keys import rows_examined

CHILD = {"table": "c", "join": {"p": "ref"}, "value": "n"}
# From 200 values on, MySQL plans a list by averages, and may scan a table that has one very common value.
PARENTS = 150
# It lies among the parents' values, and none has it.
GAP = 100
WITH_A_GAP = f"n + (n >= {GAP})"


def create(db, ref, more_columns=""):
    """Make parents with these join values, and two children for each."""
    db.run(f"""CREATE TABLE p (id INT PRIMARY KEY, ref BIGINT);
        CREATE TABLE c (p BIGINT, n INT, s VARCHAR(9) DEFAULT '1', {more_columns} PRIMARY KEY (p, n))""")
    db.fill("p", PARENTS, f"n, {ref}")
    db.run("INSERT INTO c (p, n) SELECT ref, id FROM p UNION ALL SELECT ref, -id FROM p")


def read(reader, child=CHILD, size=PARENTS):
    """Return the pages, and how many rows the server examined for the child."""
    with reader.define({"table": "p", "columns": ["id"], "children": {"c": child}}).open() as ctx:
        (split,) = ctx.source.read_plan(AllKeys(), lambda _: 1).splits
        before = rows_examined(ctx.source.root)
        pages = list(ctx.source.pages(AllKeys(), split, None, size))
        return pages, rows_examined(ctx.source.root) - before - PARENTS


def assert_whole(pages):
    assert not any(page.invalid for page in pages)
    records = [record for page in pages for record in page.records]
    assert records == [{"id": id, "c": [-id, id]} for id in range(1, PARENTS + 1)]


def kinds(queries):
    return ["range" if " BETWEEN " in each else "list" for each in queries if "FROM `c` WHERE " in each]


@pytest.mark.parametrize(
    ("ref", "kind"),
    [
        ("n", "range"),
        ("2 * n - 200", "range"),
        ("20 * n", "list"),
        ("IF(n = 7, 1000000000, n)", "list"),
        ("n * 7919 % 10007", "list"),
    ],
    ids=["dense", "every other", "sparse", "one far away", "scattered"],
)
def test_few_rows_of_other_parents_are_examined(db, reader, queries, ref, kind):
    create(db, ref)
    db.fill("c", 4000, "n - 200, 0, ''")
    db.run("DELETE c FROM c JOIN p ON p = ref WHERE n = 0; ANALYZE TABLE c")

    pages, examined = read(reader)

    assert_whole(pages)
    assert kinds(queries)[-1] == kind
    # A list examines three for each parent.
    assert examined < (6.5 if "2 * n" in ref else 3.5) * PARENTS


@pytest.mark.parametrize(
    ("heavy", "child"),
    [
        (f"{GAP}, n, ''", CHILD),
        (f"{GAP}, n, ''", CHILD | {"order_by": "s, n"}),
        ("n % 150, 1000 + n, ''", CHILD | {"where": "n < 1000"}),
    ],
    ids=["a gap", "a gap, sorted", "rows that where skips"],
)
def test_a_range_with_very_many_rows_is_given_up_early(db, reader, queries, heavy, child):
    create(db, WITH_A_GAP)
    db.fill("c", 10_000, heavy)
    db.run("ANALYZE TABLE c")

    pages, examined = read(reader, child)

    assert_whole(pages)
    assert kinds(queries)[-2:] == ["range", "list"]
    assert examined < (MAX_ROWS + 3.5) * PARENTS


def test_a_range_of_no_use_is_not_tried_for_every_page(db, reader, queries):
    create(db, "2 * n")
    db.fill("c", 2000, "2 * (n % 150) + 1, n, ''")
    assert_whole(read(reader, size=50)[0])
    assert kinds(queries).count("range") == 1


@pytest.mark.parametrize(
    ("more_columns", "child"),
    [
        ("", CHILD | {"where": "CAST(s AS SIGNED)"}),
        ("", CHILD | {"columns": [{"n": "n * CAST(s AS SIGNED)"}]}),
        ("v INT AS (n * CAST(s AS SIGNED)) VIRTUAL,", CHILD | {"value": "v"}),
    ],
    ids=["where", "computed", "virtual"],
)
def test_a_bad_row_in_a_gap_rejects_nothing(db, reader, more_columns, child):
    create(db, WITH_A_GAP, more_columns)
    db.run(f"INSERT INTO c (p, n, s) VALUES ({GAP}, 1, 'bad')")
    assert_whole(read(reader, child)[0])


def test_rows_in_a_gap_reach_neither_the_guard_nor_a_grandchild(db, reader, queries):
    create(db, WITH_A_GAP)
    db.run(f"DELETE FROM c; INSERT INTO c (p, n) VALUES ({GAP}, 1), ({GAP}, 2)")
    parent = {"table": "p", "join": {"id": "n"}, "columns": ["id"]}

    (page,), _ = read(reader, CHILD | {"one": True, "value": "up", "children": {"up": parent}})

    assert "range" in kinds(queries)
    assert (page.children, page.invalid) == ({"source.children.c": False}, {})
    assert {record["c"] for record in page.records} == {None}


def test_a_column_without_an_index_is_scanned_once(db, reader, queries):
    create(db, WITH_A_GAP)
    db.run("ALTER TABLE c DROP PRIMARY KEY, ADD PRIMARY KEY (n, p)")
    assert_whole(read(reader)[0])
    assert "range" not in kinds(queries)
