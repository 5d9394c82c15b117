"""Whole syncs where the log is another's or is gone, and with the least grants."""

import pytest

from rowferry.errors import PermanentError
from tests.support.following import FAMILY, Following, is_right, synced
from tests.support.replication import shared_server

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]
TABLES = """CREATE TABLE p (id INT PRIMARY KEY, v INT); INSERT INTO p VALUES (1, 0), (2, 0), (3, 0);
    CREATE TABLE c (id INT PRIMARY KEY, p_id INT)"""


def reading(ferry, db):
    ferry.connections.fields["source"] = db.connection
    return ferry.define(FAMILY)


@pytest.mark.parametrize(("gtids", "mode"), [(True, "sync"), (False, "reconcile")])
@pytest.mark.mysql_only
def test_a_switch_to_a_replica(ferry, gtids, mode):
    primary, replica = shared_server(gtids=gtids), shared_server("replica")
    replica.replicate(primary)
    db = primary.database()
    db.run(TABLES)
    reading(ferry, db).run()
    db.run("DELETE FROM p WHERE id = 1")
    replica.catch_up(primary)
    db.reconnect(replica)
    outcome = reading(ferry, db).run()
    assert (outcome.mode, outcome.total.deleted) == (mode, 1)
    primary.run(f"INSERT INTO {db.name}.c VALUES (1, 2)")
    replica.catch_up(primary)
    assert synced(ferry).written == 1


def test_a_purged_position_becomes_a_reconcile(ferry):
    server = shared_server()
    db = server.database()
    db.run(TABLES)
    reading(ferry, db).run()
    db.run("DELETE FROM p WHERE id = 1")
    server.purge_log()
    with Following(ferry) as follower:
        follower.until(lambda: ferry.status().documents == 2)
    assert is_right(ferry)


def test_the_documented_grants_do_and_a_missing_one_is_named(db, ferry, name):
    db.run(f"""CREATE TABLE owner (id INT PRIMARY KEY); INSERT INTO owner VALUES (1); {TABLES};
        ALTER TABLE c ADD owner INT, ADD FOREIGN KEY (owner) REFERENCES owner (id) ON DELETE CASCADE;
        INSERT INTO c VALUES (1, 1, 1); CREATE USER {name} IDENTIFIED BY 'secret';
        GRANT SELECT ON p TO {name}; GRANT SELECT ON c TO {name}""")
    ferry.connections.fields["source"] = db.connection | {"login": name, "password": "secret"}
    try:
        ferry.define(FAMILY)
        with pytest.raises(PermanentError, match="GRANT REPLICATION CLIENT, REPLICATION SLAVE ON"):
            ferry.run()
        db.run(f"GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}")
        ferry.run()
        assert f"grant SELECT on {db.name}.c and {db.name}.owner" in ferry.status().untraced[0]
        db.run(f"GRANT SELECT ON owner TO {name}")
        ferry.run()
        db.run("DELETE FROM owner")
        assert synced(ferry).written == 1
    finally:
        db.run(f"DROP USER {name}")
