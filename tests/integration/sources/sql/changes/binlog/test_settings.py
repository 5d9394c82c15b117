"""Settings, grants and ways to connect."""

import re

import pytest
import trustme

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.binlog import settings
from rowferry.sources.sql.changes.binlog.log import LogGapError
from rowferry.sources.sql.changes.binlog.protocol.client import BinlogClient
from tests.integration.sources.sql.changes.binlog.watcher import ITEM, insert, inserted
from tests.support.replication import PrivateServer

PASSWORD = "sécret-€-pass"
BOTH = "REPLICATION CLIENT, REPLICATION SLAVE"
RDS = {"basedir": "/rdsdbbin/mysql-8.0.35.R2/"}
AURORA = {"aurora_version": "3.05.2"}
UNLOGGED = {"log_replica_updates": "OFF", "log_slave_updates": "OFF"}


@pytest.fixture
def watch_as(db, watch):
    def make(grants=BOTH, select="SELECT", requires="NONE", **fields):
        db.run(f"""CREATE USER {db.name} IDENTIFIED BY '{PASSWORD}' REQUIRE {requires};
            GRANT {select} ON item TO {db.name}; GRANT {grants} ON *.* TO {db.name}""")
        return watch(db, login=db.name, password=PASSWORD, **fields)

    return make


def assert_reads(db, watcher, id=1):
    assert watcher.log.problems() == []
    watcher.mark()
    insert(db, id)
    assert watcher.changes() == inserted(id)


def mend(db, message):
    db.run(re.search(r"Run (.*?);", message)[1].replace("PERSIST", "GLOBAL"))


@pytest.mark.parametrize("gtids", [False, True])
@pytest.mark.parametrize("select", ["SELECT", "SELECT (id, parent_id)"])
def test_the_least_grants_and_the_default_settings_do(db, watch_as, select):
    watcher = watch_as(select=select)
    assert watcher.log.advice() == []
    assert_reads(db, watcher)


@pytest.mark.parametrize(
    "held, missing",
    [
        ("USAGE", BOTH),
        ("REPLICATION CLIENT", "REPLICATION SLAVE"),
        ("REPLICATION SLAVE", "REPLICATION CLIENT"),
    ],
)
def test_a_missing_grant_comes_with_its_statement(db, watch_as, held, missing):
    watcher = watch_as(held)
    [problem] = watcher.log.problems()
    assert f"GRANT {missing} ON *.* TO `{db.name}`@`%`;" in problem
    assert watcher.log.advice() == []
    with pytest.raises(PermanentError, match=f"GRANT {missing} ON"):
        watcher.log.end()
    mend(db, problem)
    watcher.close()
    assert_reads(db, watcher)


def test_a_column_that_the_login_may_not_read(db, watch_as):
    with pytest.raises(LogGapError, match="no column parent_id that the login may read"):
        assert_reads(db, watch_as(select="SELECT (id)"))


@pytest.mark.parametrize(
    "kind, name, value",
    [
        ("problems", "binlog_format", "MIXED"),
        ("problems", "binlog_format", "STATEMENT"),
        ("problems", "binlog_row_image", "MINIMAL"),
        ("advice", "binlog_expire_logs_seconds", 3600),
        ("advice", "binlog_order_commits", 0),
    ],
)
@pytest.mark.mysql_only
def test_a_wrong_setting_comes_with_its_statement(db, server, watcher, kind, name, value):
    server.set(**{name: value})
    [message] = getattr(watcher.log, kind)()
    assert f"SET PERSIST {name}" in message
    mend(db, message)
    assert watcher.log.problems() == watcher.log.advice() == []


@pytest.fixture
def pose(monkeypatch):
    """Adds to the real server's variables those by which another product is known."""
    real = settings._variables
    return lambda **others: monkeypatch.setattr(settings, "_variables", lambda server: real(server) | others)


def test_the_cures_for_amazon_and_galera(watcher, pose):
    for variables, cure in [
        (RDS | {"binlog_format": "MIXED"}, "Set binlog_format to 'ROW' in its DB parameter group"),
        (RDS | {"log_bin": "OFF"}, "Turn its automated backups on"),
        (AURORA | {"log_bin": "OFF"}, "Set binlog_format to 'ROW' in its DB cluster parameter group"),
        (AURORA | {"log_bin": "OFF", "innodb_read_only": "ON"}, "Connect to the cluster's writer"),
        ({"wsrep_on": "ON"} | UNLOGGED, "a node of Galera that does not log what it applies"),
    ]:
        pose(**variables)
        [problem] = watcher.log.problems()
        assert cure in problem and "PERSIST" not in problem
    for variables in (RDS, AURORA, {"wsrep_on": "ON"}, UNLOGGED):
        pose(**variables)
        assert watcher.log.problems() == []


def test_amazon_is_asked_how_long_it_keeps_the_log(db, watch_as, pose):
    pose(**RDS, binlog_expire_logs_seconds="60")
    watcher = watch_as()
    db.run("""CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100));
        INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL)""")
    [hidden] = watcher.log.advice()
    db.run(re.search("GRANT .*;", hidden)[0])
    for hours, words in [(None, "as soon as it can"), (2, "for only 2 h")]:
        db.run("UPDATE mysql.rds_configuration SET value = %s", (hours,))
        [advice] = watcher.log.advice()
        assert words in advice and advice.endswith("('binlog retention hours', 168);")
    db.run("UPDATE mysql.rds_configuration SET value = 24")
    assert watcher.log.advice() == []
    db.run("DROP TABLE mysql.rds_configuration")


@pytest.mark.parametrize("extra", [{}, {"ssl_mode": "REQUIRED"}, {"ssl": '{"cipher": "HIGH"}'}], ids=str)
@pytest.mark.mysql_only
def test_tls_is_used_where_the_server_offers_it(db, watch_as, extra):
    assert_reads(db, watch_as(requires="SSL", extra=extra))


@pytest.mark.mysql_only
def test_a_first_login_without_tls(db, server, watch_as):
    watcher = watch_as()
    watcher.session.check()
    watcher.connections.fields["shop"]["extra"] = {"ssl_mode": "DISABLED"}
    # The server forgets the password's hash, and must be sent the password under its public key.
    server.run("FLUSH PRIVILEGES")
    assert_reads(db, watcher)


def test_a_unix_socket(db, server, watch_as):
    watcher = watch_as()
    watcher.session.check()
    watcher.connections.fields["shop"] |= {
        "host": "localhost",
        "extra": {"unix_socket": str(server.data / "mysql.sock")},
    }
    assert_reads(db, watcher)
    assert "localhost" in [row[2] for row in db.run("SHOW PROCESSLIST") if row[4] == "Binlog Dump"]


@pytest.mark.mysql_only
def test_the_servers_certificate_is_checked_as_asked(db, server, watch_as, tmp_path):
    own, other = {"ca": str(server.data / "ca.pem")}, {"ca": str(tmp_path / "ca.pem")}
    trustme.CA().cert_pem.write_to_path(other["ca"])
    client = {"cert": str(server.data / "client-cert.pem"), "key": str(server.data / "client-key.pem")}
    watcher = watch_as(extra={"ssl_mode": "VERIFY_CA", "ssl": own | client})
    watcher.session.check()
    db.run(f"ALTER USER {db.name} REQUIRE X509")
    assert_reads(db, watcher)
    for mode, files in [("VERIFY_CA", other), ("VERIFY_IDENTITY", own), ("REQUIRED", {"ca": "absent.pem"})]:
        watcher.connections.fields["shop"]["extra"] = {"ssl_mode": mode, "ssl": files | client}
        watcher.forget()
        [problem] = watcher.log.problems()
        assert "can't have the TLS that it asks for" in problem


def test_a_refused_password_is_in_no_message(db, watch_as):
    watcher = watch_as()
    watcher.session.check()
    db.run(f"ALTER USER {db.name} IDENTIFIED BY 'another'")
    with pytest.raises(PermanentError, match="Correct the connection's login and password") as raised:
        watcher.log.end()
    assert "cret" not in str(raised.value) + repr(raised.value.__context__)


def test_iam_is_refused_by_name(db, watch):
    [problem] = watch(db, extra={"iam": True}).log.problems()
    assert "logs in by IAM" in problem


@pytest.mark.slow
def test_a_server_without_tls(watch):
    with PrivateServer() as server:
        db = server.database()
        db.run(ITEM)
        server.restart(tls_version="")
        db.reconnect(server)
        assert_reads(db, watch(db))
        insisting = watch(db, extra={"ssl_mode": "REQUIRED"})
        with pytest.raises(PermanentError, match="SSL is required"):
            insisting.log.problems()
        with pytest.raises(PermanentError, match="the server offers none"):
            BinlogClient(insisting.connections.get("shop"), "")


@pytest.mark.slow
def test_a_server_without_a_log(watch):
    with PrivateServer(skip_log_bin=True) as server:
        log = watch(server.database()).log
        [problem] = log.problems()
        assert "keeps no binary log" in problem
        with pytest.raises(PermanentError, match="keeps no binary log"):
            log.end()


@pytest.mark.slow
@pytest.mark.parametrize("option, cure", [("binlog_do_db", "Add"), ("binlog_ignore_db", "Remove")])
def test_a_server_that_leaves_the_database_out(watch, option, cure):
    with PrivateServer() as server:
        db = server.database()
        db.run(ITEM)
        watcher = watch(db)
        watcher.mark()
        server.restart(**{option: "demo" if cure == "Add" else db.name})
        [problem], [advice] = watcher.log.problems(), watcher.log.advice()
        assert f"{cure} {option.replace('_', '-')}={db.name}" in problem
        assert "filters its log" in advice
        with pytest.raises(LogGapError, match="out of its log"):
            watcher.read()
