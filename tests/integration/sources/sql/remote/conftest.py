import pytest

from tests.support.feeds import SERVERS

SHOP = """CREATE TABLE item (id INT PRIMARY KEY, price INT);
    CREATE TABLE variant (id INT PRIMARY KEY, item_id INT);
    INSERT INTO item VALUES (1, 10), (2, 20), (3, 30);
    INSERT INTO variant VALUES (11, 1), (12, 1), (21, 2)"""
WAREHOUSE = """CREATE TABLE depot (id INT PRIMARY KEY, city VARCHAR(20));
    CREATE TABLE stock (id INT PRIMARY KEY, variant_id INT, depot_id INT, units INT,
        at TIMESTAMP DEFAULT '2020-01-01 00:00:00');
    INSERT INTO depot VALUES (1, 'Oslo'), (2, 'Rome');
    INSERT INTO stock (id, variant_id, depot_id, units) VALUES (1, 11, 1, 5), (2, 11, 2, 6), (3, 21, 2, 7)"""
CITY = {"table": "depot", "join": {"id": "depot_id"}, "value": "city", "one": True}


def stock(**more):
    child = {"conn_id": "second", "table": "stock", "join": {"variant_id": "id"}, "value": "units"}
    return child | more


def items(child, **more):
    variants = {
        "table": "variant",
        "join": {"item_id": "id"},
        "columns": ["id"],
        "children": {"stock": child},
    }
    return {"table": "item", "binlog": True, "children": {"variants": variants}, **more}


@pytest.fixture(params=[pytest.param(one, marks=[pytest.mark.slow] * (one != "postgres")) for one in SERVERS])
def kit(request, ferry):
    """The connection `second`, on a server of its own."""
    kit = SERVERS[request.param]()
    ferry.connections.fields["second"] = kit.db.connection
    return kit


@pytest.fixture
def second(db, kit):
    db.run(SHOP)
    kit.db.run(WAREHOUSE)
    kit.publish()
    return kit.db


@pytest.fixture
def log(kit):
    """The child's key that turns its server's log on."""
    return {key: value for key, value in kit.keys.items() if key != "type"}


@pytest.fixture
def units(engine, name):
    """By item, the stock of each variant."""
    return lambda: {
        int(id): [variant.get("stock", []) for variant in fields.get("variants", ())]
        for id, fields in engine.documents(name).items()
    }
