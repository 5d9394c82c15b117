import pytest

from tests.support.following import FAMILY


@pytest.fixture
def family(db):
    db.run("""CREATE TABLE p (id INT PRIMARY KEY, v INT);
        CREATE TABLE c (id INT PRIMARY KEY, p_id INT, KEY (p_id)); INSERT INTO c VALUES (7, 1)""")
    db.fill("p", 5, "n, 0")


@pytest.fixture
def job(family, ferry):
    return ferry.define(FAMILY, follow=True)


@pytest.fixture
def values(engine, name):
    return lambda: {int(id): fields.get("v") for id, fields in engine.documents(name).items()}
