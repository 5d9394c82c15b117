"""`init` turns PostgreSQL's WAL on where the server is ready, and otherwise says what is missing."""

import re

import pytest

from tests.support.postgres_servers import shared_postgres

pytestmark = pytest.mark.engines("opensearch")

FILMS = """CREATE TABLE film (id int PRIMARY KEY, title text);
    CREATE TABLE review (id int PRIMARY KEY, film_id int REFERENCES film, body text);
    INSERT INTO film VALUES (1, 'Tide'); INSERT INTO review VALUES (1, 1, 'Wet')"""
PUBLISHED = "ALTER TABLE review REPLICA IDENTITY FULL; CREATE PUBLICATION rowferry FOR TABLE film, review"


@pytest.fixture
def server():
    return shared_postgres()


@pytest.fixture
def db(server):
    return server.database()


def has_wal(rowferry):
    return "\n  wal: true" in rowferry.job_file.read_text()


def test_the_statements_in_the_comment_are_all_that_wal_takes(rowferry, server, db, name):
    db.run(f"{FILMS}; CREATE ROLE {name} LOGIN; GRANT SELECT ON film, review TO {name}")
    rowferry.connections.fields["source"] = db.connection | {"login": name}

    assert "With `wal: true`" in rowferry.init("film").stderr

    statements = re.findall(r"(?m)^  #   .* Run: (.*)$", rowferry.job_file.read_text())
    assert [" ".join(one.split()[:2]) for one in statements] == [
        "ALTER ROLE",
        "ALTER TABLE",
        "CREATE PUBLICATION",
    ]
    assert not has_wal(rowferry)

    db.run(" ".join(statements))
    rowferry.job_file.unlink()
    assert "changed and deleted rows in the WAL" in rowferry.init("film").stdout
    assert has_wal(rowferry) and server.slots() == []


@pytest.mark.slow
def test_the_drafted_job_syncs_a_deletion(rowferry, db, engine, name):
    db.run(f"{FILMS}; {PUBLISHED}")
    rowferry.init("film")
    rowferry("run", name)
    assert engine.count(name, "wet") == 1

    db.run("DELETE FROM review")

    assert (rowferry.json("run", name)["mode"], engine.count(name, "wet")) == ("sync", 0)


@pytest.mark.slow
def test_a_server_whose_disk_a_slot_could_fill_gets_no_wal(rowferry, server, db):
    db.run(f"{FILMS}; {PUBLISHED}")
    server.set(max_slot_wal_keep_size=-1)

    assert "max_slot_wal_keep_size" in rowferry.init("film").stderr
    assert not has_wal(rowferry)


@pytest.mark.slow
def test_a_materialized_view_is_compared_and_not_followed(rowferry, db):
    db.run(f"{FILMS}; {PUBLISHED}; CREATE MATERIALIZED VIEW titles AS SELECT * FROM film")

    assert "each run compares every row" in rowferry.init("titles", "--key", "id").stdout
    assert "wal: true" not in rowferry.job_file.read_text()
