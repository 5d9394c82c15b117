"""Whole jobs on MariaDB, where it differs from MySQL."""

import pytest

from rowferry.errors import PermanentError, TransientError
from tests.integration.sources.sql.changes.test_servers import TABLES, reading
from tests.support.following import Following, is_right, synced
from tests.support.replication import PrivateServer, shared_server

pytestmark = [pytest.mark.slow, pytest.mark.engines("opensearch")]


def test_uuid_keys_and_cascades_under_the_least_grants(ferry, engine, name):
    db = shared_server(programs="mariadb").database()
    db.run(f"""CREATE TABLE `o``x` (id INT PRIMARY KEY); INSERT INTO `o``x` VALUES (1), (2), (3);
        CREATE TABLE p (id UUID PRIMARY KEY DEFAULT UUID(), o INT, hidden INT,
            CONSTRAINT `a) b` FOREIGN KEY (o) REFERENCES `o``x` (id) ON DELETE CASCADE);
        INSERT INTO p (o) VALUES (1), (2), (3); CREATE USER {name} IDENTIFIED BY 'secret';
        GRANT SELECT (id, o) ON p TO {name}; GRANT SELECT ON `o``x` TO {name};
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {name}""")
    ferry.connections.fields["source"] = db.connection | {"login": name, "password": "secret"}
    ferry.define({"table": "p", "key": "id", "columns": ["id", "o"], "binlog": True})
    with pytest.raises(PermanentError, match="Grant it SHOW VIEW on"):
        ferry.run()
    db.run(f"GRANT SHOW VIEW ON p TO {name}")
    ferry.run()
    db.run("DELETE FROM `o``x` WHERE id = 1; DELETE FROM p WHERE o = 2")
    assert synced(ferry).deleted == 2
    assert [(id,) for id in engine.documents(name)] == db.run("SELECT id FROM p")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("is_behind", [False, True])
def test_a_replica_takes_the_address_of_its_primary(ferry, is_behind):
    with PrivateServer("mariadb") as primary, PrivateServer("mariadb") as replica:
        replica.replicate(primary)
        db = primary.database()
        db.run(TABLES)
        replica.catch_up(primary)
        if is_behind:
            replica.promote()
            db.run("UPDATE p SET v = 1")
        reading(ferry, db).run()
        db.run("DELETE FROM p WHERE id = 1")
        if not is_behind:
            replica.catch_up(primary)
        replica.take_over(primary)
        db.reconnect(replica)
        if is_behind:
            with pytest.raises(TransientError, match="lacks commits"):
                ferry.run()
            return
        assert synced(ferry).deleted == 1
        with Following(ferry) as follower:
            db.run("INSERT INTO c VALUES (1, 2); DELETE FROM p WHERE id = 3")
            follower.until(lambda: ferry.status().documents == 1)
        assert is_right(ferry)


def test_text_is_joined_to_its_own_types_by_value_and_bytes_are_refused(ferry, engine, name):
    db = shared_server(programs="mariadb").database()
    db.run("""CREATE TABLE c (id UUID PRIMARY KEY, ip INET6, n INT, KEY (ip));
        CREATE TABLE p (id INT PRIMARY KEY, u VARCHAR(40), ip VARCHAR(50), same UUID, bytes BINARY(16));
        INSERT INTO c VALUES ('123e4567-e89b-12d3-a456-426614174000', '2001:db8::1', 1);
        INSERT INTO p SELECT 1, REPLACE(UPPER(id), '-', ''), '2001:0db8:0:0:0:0:0:1', id, NULL FROM c""")
    ferry.connections.fields["source"] = db.connection

    def define(**joins):
        children = {key: {"table": "c", "join": join, "value": "n"} for key, join in joins.items()}
        return ferry.define({"table": "p", "columns": ["id"], "binlog": True, "children": children})

    for joins in ({"a": {"id": "u"}}, {"a": {"ip": "ip"}}, {"a": {"id": "same"}}):
        define(**joins).run()
        for n in (2, 3):
            db.run(f"UPDATE c SET n = {n}")
            synced(ferry)
            assert engine.documents(name)["1"]["a"] == [n]
    with pytest.raises(PermanentError, match="only one is of the type uuid"):
        define(a={"id": "bytes"}).run()
