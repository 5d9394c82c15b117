"""Certificates, of the server and of the client, and wrong passwords."""

import hashlib
import ssl

import pytest

from dev.stack import certificates
from rowferry.errors import PermanentError, RowferryError
from rowferry.model.connections import Connection
from rowferry.sources.sql.changes.binlog.protocol.client import BinlogClient
from tests.system.security.accounts import WRONG_PASSWORD, assert_no_password

pytestmark = [
    pytest.mark.slow,
    pytest.mark.engines("opensearch-tls", "solr-tls"),
    pytest.mark.filterwarnings("ignore:Unverified HTTPS"),
]
# Another spelling of the servers' address, which their certificate does not hold.
OTHER_NAME = "127.1"


@pytest.fixture
def status(ferry, account):
    def through(extra=None, **fields):
        extra = account.connection["extra"] | (extra or {})
        ferry.connections.fields["target"] = account.connection | fields | {"extra": extra}
        return ferry.status()

    return through


def test_a_server_is_trusted_only_by_its_authority_and_name(status, stranger, name, caplog):
    caplog.set_level("DEBUG")
    for change, cure in [
        ({"extra": {"ca_certs": stranger["ca"]}}, "Set the extra ca_certs"),
        ({"extra": {"ca_certs": None}}, "Set the extra ca_certs"),
        ({"host": "localhost"}, "host to a name that the certificate holds"),
        ({"password": WRONG_PASSWORD}, "401.*Correct the connection's login and password"),
    ]:
        with pytest.raises(PermanentError, match=cure) as refusal:
            status(**change)
        assert_no_password(str(refusal.value) + caplog.text, name)
    with pytest.raises(RowferryError, match=r"port and schem[ae]"):
        status({"client_cert": None, "client_key": None}, schema="http")
    assert status({"ca_certs": stranger["ca"], "verify_certs": "false"}).problems == []


def test_a_client_certificate(status, engine, stranger, tmp_path):
    """OpenSearch takes it in place of a login, and this Solr wants both."""
    login = {"login": None, "password": None} if engine.type == "elasticsearch" else {}
    ours, both = certificates.client_extras("client"), tmp_path / "both.pem"
    both.write_text(certificates.key("client").read_text() + certificates.certificate("client").read_text())
    for extra in (ours, ours | {"verify_certs": False}, {"client_cert": str(both), "client_key": None}):
        assert status(extra, **login).problems == []
    for file in (None, stranger["cert"]):
        with pytest.raises(RowferryError, match="client_cert"):
            status({"client_cert": file, "client_key": None}, **login)


@pytest.mark.engines("opensearch-tls")
def test_the_extras_of_airflows_providers(status, ferry, engine, name):
    der = ssl.PEM_cert_to_DER_cert(certificates.certificate("server").read_text())
    assert (
        status({"ssl_assert_fingerprint": hashlib.sha256(der).hexdigest(), "ca_certs": None}).problems == []
    )
    with pytest.raises(PermanentError, match="Correct the extra ssl_assert_fingerprint"):
        status({"ssl_assert_fingerprint": "ab" * 32})
    assert status({"ssl_assert_hostname": "127.0.0.1"}, host="localhost").problems == []

    extra = {
        "use_ssl": True,
        "verify_certs": True,
        "timeout": 10,
        "http_compress": True,
        "opaque_id": "ferry",
    }
    status(extra, schema=None)
    assert ferry.run().total.written == engine.count(name) == 12


@pytest.mark.engines("opensearch-tls")
def test_both_of_mysqls_drivers_check_certificates(db, ferry, reader, stranger, name):
    def by_rows(fields):
        ferry.connections.fields["source"] = fields
        with ferry.open() as ctx:
            ctx.source.check()

    def by_log(fields):
        BinlogClient(Connection("source", **fields), "").close()

    right = reader.connection
    ours = {"cert": str(certificates.certificate("client")), "key": str(certificates.key("client"))}
    for connect in (by_rows, by_log):
        db.run(f"ALTER USER {name} REQUIRE NONE")
        connect(right | {"extra": {}})
        for change, cure in [
            (
                {"extra": right["extra"] | {"ssl": {"ca": stranger["ca"]}}},
                "certificate.*'ssl' and 'ssl_mode'",
            ),
            ({"extra": right["extra"] | {"ssl": {"ca": "/no/such.pem"}}}, "'ssl' and 'ssl_mode'"),
            ({"host": OTHER_NAME}, "certificate.*'ssl' and 'ssl_mode'"),
            ({"extra": {"ssl_mode": "DISABLED"}}, "'ssl_mode'"),
            ({"password": WRONG_PASSWORD}, "login and password"),
        ]:
            with pytest.raises(PermanentError, match=cure) as refusal:
                connect(right | change)
            assert_no_password(str(refusal.value), name)
        db.run(f"ALTER USER {name} REQUIRE X509")
        with pytest.raises(PermanentError, match="Access denied"):
            connect(right)
        connect(right | {"extra": right["extra"] | {"ssl": right["extra"]["ssl"] | ours}})
