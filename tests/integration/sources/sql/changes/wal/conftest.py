import pytest

from tests.support.postgres_servers import shared_postgres

KIDS = {"kids": {"table": "c", "join": {"p_id": "id"}, "value": "id"}}
TABLES = """CREATE TABLE p (id int PRIMARY KEY, v int); INSERT INTO p VALUES (1, 0), (2, 0), (3, 0);
    CREATE TABLE c (id int PRIMARY KEY, p_id int); INSERT INTO c VALUES (7, 1)"""
PUBLISHED = "ALTER TABLE c REPLICA IDENTITY FULL; CREATE PUBLICATION rowferry FOR TABLE p, c"


def wal(table="p", **more):
    return {"type": "sql", "table": table, "wal": True, **more}


@pytest.fixture
def server():
    return shared_postgres()


@pytest.fixture
def db(server):
    return server.database()


@pytest.fixture
def job(db, ferry):
    db.run(f"{TABLES}; {PUBLISHED}")
    return ferry.define(wal(children=KIDS), follow=True)


@pytest.fixture
def values(engine, name):
    return lambda field="v": {int(id): fields.get(field) for id, fields in engine.documents(name).items()}
