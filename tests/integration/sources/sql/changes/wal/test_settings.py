"""What `check` asks for, and that nothing is made or missed until it is there."""

import re

import pytest

from rowferry.errors import PermanentError
from tests.integration.sources.sql.changes.wal.conftest import KIDS, TABLES, wal
from tests.support.following import synced
from tests.support.postgres_servers import PrivatePostgres

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.slow]


def statements_of(text):
    return [each for line in re.findall(r"[Rr]un: (.*;)", text) for each in line.split(";")[:-1]]


def refusal(ferry):
    with pytest.raises(PermanentError, match="WAL can't be used yet") as raised:
        ferry.run()
    return str(raised.value)


def test_the_statements_that_check_prints_are_all_that_it_takes(rowferry, db, server, name):
    db.run(f"{TABLES}; CREATE ROLE {name} LOGIN; GRANT SELECT ON p, c TO {name}")
    server.set(max_slot_wal_keep_size=-1)
    rowferry.connections.fields["source"] = db.connection | {"login": name}
    rowferry.define(wal(children=KIDS))
    statements = statements_of(rowferry.json("check", exits=1)[0]["error"])
    assert [each.strip() for each in statements] == [
        "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'",
        "SELECT pg_reload_conf()",
        f"ALTER ROLE {name} REPLICATION",
        "ALTER TABLE public.c REPLICA IDENTITY FULL",
        'CREATE PUBLICATION "rowferry" FOR TABLE ONLY public.c, ONLY public.p',
    ]
    rowferry("run", name, exits=1)
    assert (server.slots(), db.run("SELECT pubname FROM pg_publication")) == ([], [])
    for statement in statements:
        db.run(statement)
    for command in ("check", "preview", "status"):
        rowferry(command, name)
    assert server.slots() == []
    rowferry("run", name)
    db.run("DELETE FROM c")
    assert rowferry.json("check")[0]["next_mode"] == "sync"
    [held] = rowferry.json("status", name)[0]["slots"]
    assert [held["slot"]] == server.slots() and 0 < held["bytes"] < held["max_bytes"] == 10 * 2**30
    assert f"The slot {held['slot']} (connection 'source') holds" in rowferry("status", name).output
    server.drop_slots()
    assert "is lost" in rowferry("status", name).output
    assert "was dropped" in rowferry.json("check")[0]["next_mode_reason"]
    rowferry("explain", name, 1, exits=3)
    rowferry("diff", name, exits=3)
    assert server.slots() == []


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        ("ALTER PUBLICATION rowferry DROP TABLE c", "lacks some tables"),
        ("ALTER PUBLICATION rowferry SET TABLE p, c WHERE (id > 9)", "row filter"),
        ("ALTER PUBLICATION rowferry SET TABLE p (id), c", "column list"),
        ("ALTER PUBLICATION rowferry SET (publish = 'insert')", "kinds of change"),
        ("ALTER TABLE c REPLICA IDENTITY DEFAULT", "the old p_id"),
        ("DROP PUBLICATION rowferry", "no publication"),
    ],
)
def test_what_the_publication_has_missed_is_reconciled_once_it_is_mended(job, db, values, harm, said):
    job.run()
    db.run(harm)
    db.run("DELETE FROM c")
    message = refusal(job)
    assert said in message
    for statement in statements_of(message):
        db.run(statement)
    assert job.run().mode == "reconcile"
    assert not values("kids")[1]
    synced(job)


def test_a_generated_key_is_refused(ferry, db):
    db.run("""CREATE TABLE p (n int PRIMARY KEY, id int NOT NULL GENERATED ALWAYS AS (n + 1) STORED UNIQUE);
        CREATE PUBLICATION rowferry FOR TABLE p""")
    assert "it is generated" in refusal(ferry.define(wal(key="id")))


def test_a_server_without_logical_decoding_and_a_standby_are_refused(ferry):
    with PrivatePostgres(wal_level="replica", max_replication_slots=1) as primary:
        db = primary.database()
        db.run(TABLES)
        ferry.connections.fields["source"] = db.connection
        said = refusal(ferry.define(wal()))
        assert "SET wal_level = logical" in said and "SET max_replication_slots = 10" in said
        with PrivatePostgres(standby_of=primary) as standby:
            ferry.connections.fields["source"] = standby.connection | {"schema": db.name}
            assert "leads to a standby" in refusal(ferry)
