"""Views, queries and subqueries: each table is either followed, or leads to a reconcile."""

import pytest

from rowferry.errors import PermanentError
from tests.support.following import is_right, synced

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]

CHANGES = [
    "INSERT INTO review VALUES (9, 3, 2, 5)",
    "UPDATE review SET product = 4 WHERE id = 1",
    "UPDATE review SET author = 2, stars = 1 WHERE id = 2",
    "UPDATE author SET name = 'z' WHERE id = 2",
    "DELETE FROM author WHERE id = 1",
    "DELETE FROM review WHERE id = 3",
    "UPDATE p SET v = 1 WHERE id = 2; INSERT INTO p VALUES (21, 0); DELETE FROM p WHERE id = 20",
]
TRACED = {
    "grouped": "SELECT product AS p_id, COUNT(*) AS n FROM review GROUP BY product",
    "joined": "SELECT r.product p_id, a.name n FROM review r JOIN author a ON a.id = r.author",
    "outer": "SELECT p.id p_id, a.name n FROM p LEFT JOIN review r ON r.product = p.id "
    "LEFT JOIN author a ON a.id = r.author",
    "with": "WITH good AS (SELECT * FROM review WHERE stars > 1) SELECT product p_id, SUM(stars) n "
    "FROM good GROUP BY 1",
    "union": "SELECT product p_id, stars n FROM review UNION ALL SELECT id, v FROM p",
    "subquery": "SELECT product p_id, (SELECT name FROM author WHERE author.id = review.author) n "
    "FROM review",
    "listed": "SELECT product p_id, stars n FROM review WHERE author IN (SELECT id FROM author "
    "WHERE name < 'z')",
    "window": "SELECT product p_id, RANK() OVER (PARTITION BY product ORDER BY stars) n FROM review",
    "lateral": "SELECT p.id p_id, n FROM p, LATERAL (SELECT stars n FROM review WHERE product = p.id "
    "|| product = p.id && stars = 1 ORDER BY stars LIMIT 2) best",
    "view": "SELECT p_id, n FROM named",
}
UNTRACED = {
    "SELECT product + 0 AS p_id, stars n FROM review": "review",
    "SELECT product p_id, RANK() OVER (ORDER BY stars) n FROM review": "review",
    "SELECT product p_id, stars n FROM review ORDER BY stars LIMIT 2": "review",
    "SELECT product p_id, (SELECT COUNT(*) FROM author) n FROM review": "author",
    "SELECT id p_id, n FROM p, LATERAL (SELECT id n FROM review WHERE product = p.id OR id) a": "review",
    "SELECT id p_id, (SELECT MAX((SELECT SUM(stars) FROM review WHERE product = p.id)) FROM "
    "(SELECT 1 id) p) n FROM p": "review",
    "SELECT product p_id, a.name n FROM review r JOIN author a ON a.id > r.author": "author",
    "SELECT product p_id, stars n FROM review WHERE author NOT IN (SELECT id FROM author)": "author",
    "SELECT product p_id, name n FROM review JOIN author a ON a.id = author /*!50000 OR stars */": "author",
}


@pytest.fixture(autouse=True)
def shop(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v INT);
        CREATE TABLE author (id INT PRIMARY KEY, name VARCHAR(9));
        CREATE TABLE review (id INT PRIMARY KEY, product INT, author INT, stars INT, KEY (product),
        KEY (author));
        INSERT INTO author VALUES (1, 'a'), (2, 'b'); INSERT INTO review VALUES (1,1,1,3), (2,1,1,4),
        (3,2,2,5);
        CREATE VIEW named AS SELECT r.product p_id, a.name n FROM review r JOIN author a
        ON a.id = r.author""")
    db.fill("p", 20, "n, 0")


def with_children(ferry, queries, **more):
    for name, query in queries.items():
        ferry.write(f"sql/{name}.sql", query)
    children = {
        name: {"sql": f"{name}.sql", "join": {"p_id": "id"}, "value": "n", **more} for name in queries
    }
    return ferry.define({"table": "p", "binlog": True, "children": children})


def follows_every_change(db, ferry):
    ferry.run()
    assert (ferry.status().unseen, ferry.status().untraced) == ([], [])
    for change in CHANGES:
        db.run(change)
        assert synced(ferry).read <= 3, change


@pytest.mark.parametrize(
    "form", [pytest.param(form, marks=[pytest.mark.slow] * (at > 1)) for at, form in enumerate(TRACED)]
)
def test_a_query_is_traced(db, ferry, form):
    follows_every_change(db, with_children(ferry, {"q": TRACED[form]}))


def test_subqueries_in_a_tables_columns_and_filter_are_traced(db, ferry):
    count = {"reviews": "(SELECT COUNT(*) FROM review WHERE product = p.id)"}
    unloved = (
        "NOT EXISTS (SELECT 1 FROM review r JOIN author a ON a.id = r.author "
        "WHERE r.product = p.id AND a.name = 'a')"
    )
    follows_every_change(
        db, ferry.define({"table": "p", "binlog": True, "columns": ["v", count], "where": unloved})
    )


def test_a_view_as_the_source_is_traced_and_its_redefinition_noticed(db, ferry):
    query = "SELECT product AS id, {}(stars) AS n FROM review GROUP BY product"
    db.run(f"CREATE VIEW rated AS {query.format('MAX')}")
    follows_every_change(db, ferry.define({"table": "rated", "key": "id", "binlog": True}))
    db.run(f"INSERT INTO review VALUES (10, 1, 1, 9); ALTER VIEW rated AS {query.format('MIN')}")
    assert ferry.run().mode == "reconcile"
    assert is_right(ferry)


@pytest.mark.mysql_only
def test_a_table_that_cannot_be_traced_safely_is_named(ferry):
    with_children(ferry, {f"q{at}": query for at, query in enumerate(UNTRACED)}).run()
    assert [each.partition(" reads it")[0] for each in ferry.status().untraced] == [
        f"a change in {table}, since source.children.q{at}" for at, table in enumerate(UNTRACED.values())
    ]


def test_text_that_a_query_joins_to_a_number(db, ferry):
    db.run("CREATE TABLE coded (p_id INT, code VARCHAR(9)); INSERT INTO coded VALUES (3, '01'), (4, '2')")
    with_children(ferry, {"q": "SELECT p_id, name n FROM coded JOIN author ON code = author.id"}).run()
    db.run("UPDATE author SET name = 'z' WHERE id = 1")
    assert synced(ferry).written == 1


def test_a_part_of_a_merge_table_leads_to_a_reconcile(db, ferry):
    db.run(
        "CREATE TABLE part (p_id INT) ENGINE MyISAM; CREATE TABLE whole (p_id INT) ENGINE MERGE UNION (part)"
    )
    children = {"w": {"table": "whole", "join": {"p_id": "id"}}}
    ferry.define({"table": "p", "binlog": True, "children": children}).run()
    db.run("INSERT INTO part VALUES (1)")
    assert ferry.run().total.written == 1


def test_watch_names_the_way_and_costs_one_reconcile(db, ferry):
    queries = {"q": next(iter(UNTRACED))}
    with_children(ferry, queries).run()
    assert with_children(ferry, queries, watch={"review": "product"}).run().mode == "reconcile"
    follows_every_change(db, ferry)


@pytest.mark.parametrize(
    ("watch", "message"),
    [
        ({"reviews": "product"}, "no table 'reviews'.*Did you mean 'review'"),
        ({"review": "produt"}, "no column 'produt'.*Did you mean 'product'"),
        ({"review": ["product", "id"]}, "one column of 'review' for each of these: p_id"),
        ({"named": "p_id"}, "names the view 'named'"),
    ],
)
def test_a_wrong_watch_is_refused(ferry, watch, message):
    with pytest.raises(PermanentError, match=f"source.children.q: .*{message}"):
        with_children(ferry, {"q": TRACED["grouped"]}, watch=watch).run()
