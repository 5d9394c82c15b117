"""MySQL does not log what a foreign key cascades. It arrives anyway, without a visit to every key."""

import random

import MySQLdb
import pytest
from xxhash import xxh3_64_hexdigest

from tests.support.following import is_right, synced
from tests.support.variants import slow

pytestmark = pytest.mark.quick_in_memory
opensearch = pytest.mark.engines("opensearch")
WHO = {"who": {"table": "actor", "join": {"id": "actor_id"}, "one": True, "value": "name"}}
FILMS = {
    "table": "film",
    "binlog": True,
    "children": {"cast": {"table": "role", "join": {"film_id": "id"}, "value": "who", "children": WHO}},
}


@pytest.fixture
def films(db):
    db.run("""CREATE TABLE film (id INT PRIMARY KEY);
        CREATE TABLE actor (id INT PRIMARY KEY, name VARCHAR(9));
        CREATE TABLE role (film_id INT, actor_id INT, PRIMARY KEY (film_id, actor_id),
            FOREIGN KEY (actor_id) REFERENCES actor (id) ON DELETE CASCADE);
        INSERT INTO film VALUES (1), (2), (3); INSERT INTO actor VALUES (1, 'a'), (2, 'b');
        INSERT INTO role VALUES (1, 1), (1, 2), (2, 2)""")


@pytest.mark.slow_on_solr
@pytest.mark.needs_engine
def test_a_cascade_that_erases_the_way_to_the_root(db, films, ferry, engine, name):
    ferry.define(FILMS).run()
    db.run("DELETE FROM actor WHERE id = 1")
    assert synced(ferry).read == 1
    assert engine.documents(name)["1"]["cast"] == ["b"]


@opensearch
@pytest.mark.parametrize(
    ("rule", "synced_between"),
    [("CASCADE", False), ("SET NULL", False), ("CASCADE", True), slow("SET NULL", True)],
)
def test_a_row_that_gets_another_key_and_is_then_deleted(db, ferry, engine, name, rule, synced_between):
    db.run(f"""CREATE TABLE shop (id INT PRIMARY KEY); INSERT INTO shop VALUES (1), (2);
        CREATE TABLE t (id INT PRIMARY KEY, shop INT, FOREIGN KEY (shop) REFERENCES shop (id)
        ON DELETE {rule} ON UPDATE CASCADE);
        INSERT INTO t VALUES (1, 1), (2, 2)""")
    ferry.define({"table": "t", "binlog": True}).run()
    db.run("UPDATE shop SET id = 3 WHERE id = 1")
    if synced_between:
        synced(ferry)
    db.run("DELETE FROM shop WHERE id = 3")
    synced(ferry)
    shops = {id: document.get("shop") for id, document in engine.documents(name).items()}
    assert shops == ({"2": 2} if rule == "CASCADE" else {"1": None, "2": 2})


@pytest.mark.slow_on_solr
@pytest.mark.needs_engine
def test_a_generation_that_was_built_without_the_log_gains_its_dependency_tags(
    db, films, ferry, engine, name
):
    first = ferry.define(FILMS | {"binlog": False}).run()
    assert ferry.define(FILMS).run().generation == first.generation
    db.run("DELETE FROM actor WHERE id = 2")
    assert synced(ferry).written == 2


@opensearch
def test_a_cascade_that_can_add_documents_becomes_a_reconcile(db, films, ferry, engine, name):
    ferry.define(
        {"table": "film", "binlog": True, "where": "NOT EXISTS (SELECT 1 FROM role WHERE film_id = film.id)"}
    ).run()
    db.run("DELETE FROM actor WHERE id = 2")
    assert ferry.run().mode == "reconcile"
    assert sorted(engine.documents(name)) == ["2", "3"]


@pytest.mark.slow_on_solr
def test_a_reject_whose_dependency_tags_never_arrived_goes_with_its_row(db, ferry, engine, name):
    db.run("""CREATE TABLE s (id INT PRIMARY KEY); INSERT INTO s VALUES (1), (2);
        CREATE TABLE g (id INT PRIMARY KEY, n CHAR(3), s INT, FOREIGN KEY (s) REFERENCES s (id)
        ON DELETE CASCADE);
        INSERT INTO g VALUES (1, '1', 1), (2, '2', 1)""")
    ferry.define({"table": "g", "binlog": True}, {"fields": {"n": "long"}}, max_rejects=1).run()
    db.run("UPDATE g SET s = 2, n = 'bad' WHERE id = 2")
    assert synced(ferry).rejected == 1
    db.run("DELETE FROM s WHERE id = 2")
    assert ferry.run("audit").total.known_rejects == 0
    synced(ferry)
    assert (list(engine.documents(name)), ferry.rejects()) == (["1"], {})


@opensearch
def test_a_foreign_key_between_enums_of_other_orders(db, ferry):
    db.run("""CREATE TABLE kind (k ENUM('r', 'q') PRIMARY KEY); INSERT INTO kind VALUES ('r');
        CREATE TABLE t (id INT PRIMARY KEY, k ENUM('q', 'r'), FOREIGN KEY (k) REFERENCES kind (k)
        ON DELETE CASCADE);
        INSERT INTO t VALUES (1, 'q'), (2, NULL)""")
    ferry.define({"table": "t", "binlog": True}).run()
    db.run("DELETE FROM kind")
    assert ferry.run().total.deleted == 1


@opensearch
def test_a_foreign_key_to_a_table_that_was_swapped_away(db, ferry):
    db.run("""CREATE TABLE shop (id INT PRIMARY KEY); INSERT INTO shop VALUES (1);
        CREATE TABLE t (id INT PRIMARY KEY, shop INT, v INT, FOREIGN KEY (shop) REFERENCES shop (id)
        ON DELETE CASCADE); INSERT INTO t VALUES (1, 1, 0);
        RENAME TABLE shop TO old; SET foreign_key_checks = 0; DROP TABLE old; SET foreign_key_checks = 1""")
    ferry.define({"table": "t", "binlog": True}).run()
    db.run("UPDATE t SET v = 1")
    assert synced(ferry).written == 1
    db.run("CREATE TABLE old (id INT PRIMARY KEY); INSERT INTO old VALUES (1); DELETE FROM old")
    assert ferry.run(allow_shrink=True).total.deleted == 1


@opensearch
@pytest.mark.parametrize("arrival", ["INSERT INTO usr VALUES (1, 1)", "UPDATE usr SET id = 1 WHERE id = 3"])
def test_a_row_that_comes_after_those_that_refer_to_it(db, ferry, arrival):
    db.run("""CREATE TABLE org (id INT PRIMARY KEY); INSERT INTO org VALUES (1), (2);
        CREATE TABLE usr (id INT PRIMARY KEY, org INT, FOREIGN KEY (org) REFERENCES org (id)
        ON DELETE CASCADE);
        CREATE TABLE post (id INT PRIMARY KEY, usr INT, FOREIGN KEY (usr) REFERENCES usr (id)
        ON DELETE CASCADE);
        INSERT INTO usr VALUES (2, 2), (3, 1); SET foreign_key_checks = 0;
        INSERT INTO post VALUES (1, 1), (2, 2); SET foreign_key_checks = 1""")
    ferry.define({"table": "post", "binlog": True}).run()
    db.run(arrival)
    ferry.run()
    db.run("DELETE FROM org WHERE id = 1")
    assert synced(ferry).deleted == 1


@opensearch
@pytest.mark.needs_engine
@pytest.mark.mysql_only
def test_dependency_tags_reach_as_far_as_a_cascade_can(db, ferry):
    db.run("""CREATE TABLE t (id INT PRIMARY KEY, prev INT, FOREIGN KEY (prev) REFERENCES t (id)
        ON DELETE CASCADE)""")
    db.fill("t", 40, "n, NULLIF(n - 1, 0)")
    ferry.define({"table": "t", "binlog": True}).run()
    with ferry.open() as ctx:
        assert [len(page.dependency_tags[0]) for page in ctx.source.fetch([("40",)])] == [15]
    with pytest.raises(MySQLdb.OperationalError, match="max depth"):
        db.run("DELETE FROM t WHERE id = 25")
    db.run("DELETE FROM t WHERE id = 26")
    assert synced(ferry).deleted == 15


@opensearch
def test_a_cascade_may_bring_back_what_a_step_dropped(db, films, ferry, engine, name):
    ferry.write(
        f"{name}.py", "def few(films):\n    return [film for film in films if len(film['cast']) < 3]\n"
    )
    ferry.define(FILMS, transform=[{"python": f"{name}:few"}]).run()
    db.run("INSERT INTO actor VALUES (3, 'c'), (4, 'd'); DELETE FROM actor WHERE id = 4")
    db.run("INSERT INTO role VALUES (1, 3)")
    assert synced(ferry).dropped == 1
    db.run("DELETE FROM actor WHERE id = 3")
    assert ferry.run().mode == "reconcile"
    assert engine.documents(name)["1"]["cast"] == ["a", "b"]
    assert not ferry.live().position.has_dropped


# Each table's columns after its id, and the table that each refers to. Three are outside the job.
TABLES = {
    "region": {"parent": "region"},
    "shop": {"region": "region"},
    "brand": {"region": "region"},
    "tag": {"parent": "tag"},
    "maker": {},
    "product": {"shop": "shop", "brand": "brand"},
    "link": {"product": "product", "tag": "tag"},
    "variant": {"product": "product", "maker": "maker"},
    "stock": {"variant": "variant", "shop": "shop"},
}
PRODUCTS = {
    "table": "product",
    "binlog": True,
    "children": {
        "made_by": {"table": "brand", "join": {"id": "brand"}, "one": True},
        "tags": {
            "table": "link",
            "join": {"product": "id"},
            "children": {"t": {"table": "tag", "join": {"id": "tag"}}},
        },
        "variants": {
            "table": "variant",
            "join": {"product": "id"},
            "children": {"stocks": {"sql": "stocks.sql", "join": {"variant": "id"}}},
        },
    },
}
RULES = ["CASCADE", "CASCADE", "CASCADE", "SET NULL", "RESTRICT"]


class Writer:
    def __init__(self, db, seed):
        self._db, self._random = db, random.Random(seed)
        self._is_text = {table: self._random.random() < 0.3 for table in TABLES}
        for table, references in TABLES.items():
            columns = [f"id {self._type(table)} PRIMARY KEY", "v INT"]
            for column, parent in references.items():
                rules = "ON DELETE {} ON UPDATE {}".format(*self._random.choices(RULES, k=2))
                columns += [
                    f"{column} {self._type(parent)}, FOREIGN KEY ({column}) REFERENCES {parent} (id) {rules}"
                ]
            db.run(f"CREATE TABLE {table} ({', '.join(columns)})")
        self.refill()

    def refill(self):
        for table in TABLES:
            for _ in range(12 - self._db.run(f"SELECT COUNT(*) FROM {table}")[0][0]):
                values = [self._new(table), 0, *map(self._old, TABLES[table].values())]
                self._try(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(values))})", values)

    def change(self):
        table = self._random.choice(list(TABLES))
        column, parent = self._random.choice(
            [("id", None), ("id", None), ("v", None), *TABLES[table].items()]
        )
        value = (
            self._old(parent)
            if parent
            else self._new(table)
            if column == "id"
            else self._random.randrange(99)
        )
        if self._random.random() < 0.4:
            self._try(f"DELETE FROM {table} WHERE id = %s", [self._old(table)])
            return
        self._try(f"UPDATE {table} SET {column} = %s WHERE id = %s", [value, self._old(table)])
        # A second change hides what the first one did.
        if column != "v" and self._random.random() < 0.4:
            self._try(f"DELETE FROM {parent or table} WHERE id = %s", [value])

    def _type(self, table):
        return "VARCHAR(9)" if self._is_text[table] else "INT"

    def _new(self, table):
        number = self._random.randrange(10_000)
        return f"k{number}" if self._is_text[table] else number

    def _old(self, table):
        """Text in either case, which a foreign key takes for the same."""
        id = self._random.choice(
            [id for (id,) in self._db.run(f"SELECT id FROM {table} ORDER BY id")] or [None]
        )
        return id.upper() if isinstance(id, str) and self._random.random() < 0.5 else id

    def _try(self, statement, values):
        try:
            self._db.run(statement, values)
        except MySQLdb.IntegrityError:
            return


@opensearch
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 24))])
def test_random_changes_under_random_foreign_keys(db, ferry, seed):
    writer = Writer(db, seed)
    ferry.write("sql/stocks.sql", "SELECT variant, COUNT(*) n, SUM(v) total FROM stock GROUP BY variant")
    ferry.define(PRODUCTS).run()
    assert is_right(ferry)
    for round in range(12):
        for _ in range(1 + round % 4 * 2):
            writer.change()
        if round % 2:
            writer.refill()
        synced(ferry, allow_shrink=True)


@pytest.mark.parametrize(
    ("role", "asks"),
    [({}, 0), ({"where": "actor_id > 1"}, 1), ({"value": "film_id", "children": {}}, 1)],
    ids=["the page has the rows", "it has some of them", "it lacks the foreign key"],
)
def test_tags_ask_only_for_what_the_page_has_not_read(films, reader, queries, role, asks):
    with reader.define(FILMS | {"children": {"cast": FILMS["children"]["cast"] | role}}).open() as ctx:
        list(ctx.source.fetch([("1",)]))
        queries.clear()
        (page,) = ctx.source.fetch([("1",), ("2",), ("3",)])

    first, second = (xxh3_64_hexdigest(f'["actor",["id"],["{id}"]]'.encode()) for id in (1, 2))
    assert page.dependency_tags == [sorted([first, second]), [second], []]
    assert sum("`role` WHERE" in query for query in queries) == 1 + asks
