"""A connection that leads to another database than before writes nothing; one to the same data goes on."""

import pytest

from rowferry.errors import PermanentError
from tests.contract.kits.postgres import with_copies
from tests.support import items
from tests.support.database import Database
from tests.support.ferry import Ferry
from tests.support.following import Following
from tests.support.items import SYNCED, in_index, in_source
from tests.support.released import BEFORE_DELETES, Release
from tests.support.replication import shared_server

pytestmark = [pytest.mark.engines("opensearch"), pytest.mark.quick_in_memory]
ELSEWHERE = r"Connection '\w+' leads to another database.*\"source_moved\": true"


@pytest.fixture
def staging(db):
    items.create(db, 5)
    database = Database()
    items.create(database, 4)
    database.run("UPDATE t SET v = 'staging'")
    yield database
    database.drop()


def read_from(ferry, db):
    ferry.connections.fields["source"] = db.connection
    return ferry


def refused(run):
    with pytest.raises(PermanentError, match=ELSEWHERE):
        run()


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.needs_engine
def test_no_mode_writes_until_the_move_is_confirmed(db, staging, ferry, engine, name, in_place):
    if in_place:
        engine.call("PUT", f"/{name}", {})
    ferry.define(SYNCED | {"binlog": True}, {"in_place": in_place}).run()
    before = ferry.live()
    read_from(ferry, staging)
    modes = [{"mode": mode} for mode in ("auto", "sync", "reconcile", "rebuild", "audit")]
    for conf in (*modes, {"keys": [1]}, {"allow_shrink": True}, {"take_over": True}):
        refused(lambda conf=conf: ferry.run(**conf))
    with Following(ferry) as follower:
        assert "another database" in str(follower.failure())
    after = ferry.live()
    assert "another database" in after.position.follower.failure
    after.position.follower = None
    assert (in_index(engine, name), after) == (in_source(db), before)

    assert ferry.run(source_moved=True).mode == "reconcile"
    assert (ferry.run().mode, in_index(engine, name)) == ("sync", in_source(staging))
    refused(read_from(ferry, db).run)


@pytest.mark.parametrize("kind", ["table", "mirror", "files", "report"])
def test_other_targets_are_kept_too(db, staging, name, tmp_path, kind):
    db.run("CREATE TABLE copy (id INT PRIMARY KEY, v TEXT)")
    table = {"type": "table", "conn_id": "target", "name": "copy"}
    ferry = Ferry(name, tmp_path, db.connection, db.connection, {}).define(SYNCED)
    ferry.job["target"] = {
        "table": table,
        "mirror": table | {"deletes": True},
        "files": {"type": "files", "path": "out"},
        "report": {"type": "report", "path": "out/r.csv", "group_by": "v", "aggregate": {"n": "count(*)"}},
    }[kind]

    def written():
        return str([db.run("SELECT v FROM copy"), [file.read_text() for file in tmp_path.glob("out/*.csv")]])

    ferry.run()
    before = written()
    refused(read_from(ferry, staging).run)
    assert written() == before
    ferry.run(source_moved=True)
    assert "staging" in written()
    ferry.run()


def test_a_connection_that_is_changed_during_a_run(db, staging, ferry, engine, name):
    ferry.define(SYNCED).run()
    run = ferry.start("reconcile")
    read_from(ferry, staging)
    refused(run.load)
    assert in_index(engine, name) == in_source(db)

    ferry.run(source_moved=True)
    read_from(ferry, db)
    with pytest.raises(PermanentError, match="moved during this run"):
        run.load()
    assert in_index(engine, name) == in_source(staging)


def test_a_follower_that_reconnects_to_another_database(db, staging, ferry, engine, name):
    ferry.define(SYNCED, follow="1s").run()
    with Following(ferry) as follower:
        follower.until(lambda: follower.reports)
        read_from(ferry, staging)
        others = (
            "SELECT id FROM information_schema.PROCESSLIST WHERE db = DATABASE() AND id <> CONNECTION_ID()"
        )
        for (session,) in db.run(others):
            db.run(f"KILL {session}")
        assert "another database" in str(follower.failure())
    assert in_index(engine, name) == in_source(db)
    assert "another database" in ferry.status().follower.failure


def test_a_rollback_undoes_a_move(db, staging, ferry):
    ferry.define(SYNCED).run()
    read_from(ferry, staging).run("rebuild", source_moved=True)
    ferry.run("rollback")
    refused(ferry.run)
    assert read_from(ferry, db).run().mode == "reconcile"


@pytest.mark.slow
@pytest.mark.parametrize("source", [SYNCED, SYNCED | {"table": ["t"]}], ids=["table", "shards"])
def test_the_record_of_an_earlier_release_counts(db, staging, ferry, tmp_path, source):
    Release(BEFORE_DELETES, tmp_path / "release").run(ferry.define(source), "ferry.run()")
    refused(read_from(ferry, staging).run)
    ferry.connections.fields["source"] = db.connection | {"host": "127.1"}
    assert ferry.run().mode == "sync"
    assert ferry.live().position.origins


def only_reading(db, *servers):
    """The connection of a login that may ask nothing about replication."""
    for server in servers:
        server.run(f"""SET sql_log_bin = 0; CREATE USER {db.name} IDENTIFIED BY 'secret';
            GRANT SELECT ON {db.name}.* TO {db.name}""")
    return [each.connection | {"schema": db.name, "login": db.name, "password": "secret"} for each in servers]


@pytest.mark.slow
def test_a_promoted_replica_is_known_by_its_gtids_and_a_dump_is_not(ferry):
    primary, replica = shared_server(gtids=True), shared_server("replica")
    replica.replicate(primary)
    items.create(db := primary.database(), 3)
    ferry.connections.fields["source"], second = only_reading(db, primary, replica)
    ferry.define(SYNCED).run()
    replica.catch_up(primary)
    replica.promote()
    replica.run(f"UPDATE {db.name}.t SET v = 'new'")
    first, ferry.connections.fields["source"] = ferry.connections.fields["source"], second
    run = ferry.start()
    assert run.plan.mode == "sync"

    # As after loading a dump: it has the primary's transactions by their numbers alone.
    replica.reset_log()
    replica.run("SET GLOBAL gtid_purged = %s", primary.run("SELECT @@gtid_executed")[0])
    replica.run(f"UPDATE {db.name}.t SET v = 'staging'")
    refused(ferry.run)
    ferry.connections.fields["source"] = first
    assert ferry.run().mode == "sync"


@pytest.mark.slow
def test_without_gtids_a_replica_is_known_from_its_primarys_list(ferry):
    primary, replica = shared_server(), shared_server("replica")
    replica.replicate(primary)
    items.create(db := primary.database(), 3)
    replica.catch_up(primary)
    read_from(ferry, db).define(SYNCED).run()
    ferry.run("rebuild")
    replica.promote()
    db.reconnect(replica)
    assert read_from(ferry, db).run().mode == "sync"
    ferry.run("rollback")
    assert ferry.run().mode == "sync"


@pytest.mark.slow
def test_a_postgres_standby_goes_on_and_a_clone_does_not(ferry):
    import psycopg

    with with_copies("CREATE TABLE t (id int PRIMARY KEY)") as (primary, standby, clone):

        def run(connection):
            ferry.connections.fields["source"] = connection
            return ferry.define({"type": "sql", "table": "t"}).run().mode

        assert (run(primary), run(primary | {"host": "127.1"})) == ("rebuild", "reconcile")
        refused(lambda: run(clone))
        assert run(standby) == "reconcile"
        login = {"user": standby["login"], "dbname": standby["schema"]}
        with psycopg.connect(host=standby["host"], port=standby["port"], **login) as session:
            session.execute("SELECT pg_promote()")
        assert run(standby | {"host": "127.1"}) == "reconcile"
