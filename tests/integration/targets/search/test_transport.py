"""No silent loss, whatever happens between Rowferry and the engine."""

import base64
import itertools
import json
import ssl
import time

import pytest
import trustme

from dev.stack.ports import spare_port
from rowferry.errors import PermanentError, TransientError
from tests.support.proxy import FaultProxy

pytestmark = pytest.mark.slow_on_solr
ELASTIC = ("opensearch", "elasticsearch")


@pytest.fixture
def rows(db):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, body LONGTEXT)")
    db.fill("t", 20, "n, 'x'")


def on_bulks(*faults):
    """A rule that meets the first bulks with these faults, and forwards the rest."""
    waiting = list(faults)
    return lambda request: waiting.pop(0)(request) if request.is_bulk and waiting else request.forward()


@pytest.mark.engines(*ELASTIC)
def test_each_item_of_a_bulk_is_read(rows, ferry, proxy, engine, name):
    def mixed(request):
        lines = request.body.splitlines(keepends=True)
        status, body = request.forward(b"".join(lines[4:]))
        busy = {"index": {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "full"}}}
        bad = {"index": {"status": 400, "error": {"type": "mapper_parsing_exception", "reason": "no good"}}}
        return status, json.dumps({"items": [busy, bad, *json.loads(body)["items"]]}).encode()

    proxy.rule = on_bulks(mixed)
    total = ferry.define("t", max_rejects=1).run().total

    assert (total.written, total.rejected) == (19, 1)
    assert sorted(map(int, engine.documents(name))) == [1, *range(3, 21)]
    assert ferry.rejects() == {"2": "mapper_parsing_exception: no good"}


def test_overload_and_lost_answers_are_retried(rows, ferry, proxy, engine, name):
    proxy.rule = on_bulks(
        lambda _: (429, b"{}"),
        lambda _: (503, b"<html>busy</html>"),
        lambda _: None,
        lambda request: request.forward() and None,
    )
    total = ferry.define("t").run().total
    assert (total.read, total.written, engine.count(name)) == (20, 20, 20)


def test_every_kind_of_request_may_lose_its_answer(db, rows, ferry, proxy, engine, name):
    ferry.define("t").run()
    ferry.run("rebuild")
    db.run("DELETE FROM t WHERE id = 1")
    seen = set()

    def lose_each_first_answer(request):
        answer, kind = request.forward(), (request.method, request.path, request.body)
        if kind in seen or "scroll" in request.path:
            return answer
        seen.add(kind)
        return None

    proxy.rule = lose_each_first_answer
    assert ferry.run("reconcile").total.deleted == 1
    ferry.run("rebuild")
    assert (engine.count(name), len(engine.generations(name))) == (19, 2)


@pytest.mark.engines("solr")
def test_a_starting_node_that_knows_no_collection_yet_is_waited_for(db, rows, ferry, proxy, engine, name):
    ferry.define("t").run()
    db.run("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (21, 'new')")
    refused = []

    def refuse_each_first_try(request):
        kind = (request.path, request.body)
        if "/admin/" in request.path or refused[-1:] == [kind]:
            return request.forward()
        refused.append(kind)
        return 404, b"<html>Not Found</html>"

    proxy.rule = refuse_each_first_try
    total = ferry.run("reconcile").total
    assert (total.written, total.deleted, engine.count(name)) == (1, 1, 20)
    assert {path.split("?")[0].split("/")[3] for path, _ in refused} == {"get", "select", "update"}


def test_an_oversized_request_is_split(db, rows, ferry, proxy, engine, name):
    db.run("UPDATE t SET body = REPEAT('x', 1000000); INSERT INTO t VALUES (0, REPEAT('x', 11000000))")
    proxy.rule = lambda request: (413, b"") if len(request.body) > 2_500_000 else request.forward()

    ferry.define("t", {"fields": {"body": "stored"}}, max_rejects=1).run()

    assert engine.count(name) == 20
    assert list(ferry.rejects()) == ["0"]
    assert "more than the server takes" in ferry.rejects()["0"]


def test_a_bad_document_is_named_and_the_good_ones_go_on(db, rows, ferry, engine, name):
    db.run("UPDATE t SET body = REPEAT('x', 33000) WHERE id = 7")
    ferry.define("t", {"fields": {"body": "keyword"}})
    with pytest.raises(
        PermanentError, match=r"(?s)1 document rejected, and max_rejects is 0.*\n  7: .*immense"
    ):
        ferry.run()
    assert engine.live(name) is None

    ferry.job["max_rejects"] = 1
    ferry.run()
    assert engine.count(name) == 19
    assert list(ferry.rejects()) == ["7"]


@pytest.mark.engines(*ELASTIC)
def test_max_rejects_holds_for_the_whole_run(db, rows, ferry):
    db.run("UPDATE t SET body = REPEAT('x', 33000) WHERE id IN (1, 20)")
    with pytest.raises(PermanentError, match="2 documents rejected"):
        ferry.define("t", {"fields": {"body": "keyword"}}, splits=2, max_rejects=1).run()


@pytest.mark.engines(*ELASTIC)
def test_an_id_that_would_fail_the_whole_bulk_is_a_reject(db, ferry, engine, name):
    db.run(
        "CREATE TABLE t (k VARCHAR(600) PRIMARY KEY); INSERT INTO t VALUES (''), ('a'), (REPEAT('é', 300))"
    )
    ferry.define("t", max_rejects=2).run()
    assert list(engine.documents(name)) == ["a"]
    assert sorted(ferry.rejects()) == ["", "é" * 300]


@pytest.mark.engines("opensearch")
def test_a_stalled_target_costs_no_row(db, rows, ferry, proxy, engine, name):
    db.run("UPDATE t SET body = REPEAT('x ', 200000)")
    opening = ferry.connections.open
    hasty = "SET net_write_timeout = 1, wait_timeout = 1"
    ferry.connections.open = lambda conn_id, **options: opening(conn_id, init_command=hasty, **options)
    proxy.rule = on_bulks(*[lambda request: time.sleep(2.5) or request.forward()] * 2)
    ferry.define("t", page_size=2).run()
    assert engine.count(name) == 20


@pytest.mark.engines("opensearch")
def test_the_next_page_is_read_while_one_is_sent(rows, ferry, proxy):
    arrivals, overlapped = itertools.count(), []

    def wait_for_the_second(request):
        if request.is_bulk and next(arrivals) == 0:
            deadline = time.monotonic() + 20
            while not overlapped and time.monotonic() < deadline:
                time.sleep(0.01)
            assert overlapped
        elif request.is_bulk:
            overlapped.append(True)
        return request.forward()

    proxy.rule = wait_for_the_second
    assert ferry.define("t", page_size=10).run().total.written == 20
    assert next(arrivals) == 2


@pytest.mark.engines("opensearch")
def test_an_error_that_no_retry_cures_fails_at_once(rows, ferry, proxy):
    bulks = []
    proxy.rule = lambda request: bulks.append(1) or (403, b"{}") if request.is_bulk else request.forward()
    with pytest.raises(PermanentError, match="403"):
        ferry.define("t").run()
    assert len(bulks) == 1


def test_a_generation_that_is_deleted_meanwhile_is_not_made_again(rows, ferry, proxy, engine, name):
    proxy.rule = on_bulks(lambda request: engine.drop(engine.generations(name)[0]) or request.forward())
    with pytest.raises(PermanentError, match="is gone"):
        ferry.define("t").run()
    assert engine.generations(name) == []


@pytest.mark.parametrize("secret", ["password", "api_key"])
def test_credentials_are_sent_and_never_shown(rows, ferry, proxy, engine, secret, caplog):
    caplog.set_level("DEBUG")
    right = {"password": "Basic " + base64.b64encode("me:pä:ss".encode()).decode()}
    right["api_key"] = ("Bearer" if engine.type == "solr" else "ApiKey") + " pä:ss".replace("ä", "a")
    proxy.rule = lambda r: r.forward() if r.headers.get("Authorization") == right[secret] else (401, b"{}")

    def check(value):
        given = {"login": "me", "password": value} if secret == "password" else {"extra": {secret: value}}
        ferry.connections.fields["target"] = proxy.connection | given
        with ferry.define("t").open() as ctx:
            ctx.target.check(None)

    check("pä:ss" if secret == "password" else "pa:ss")
    with pytest.raises(PermanentError, match=r"401.*Correct the connection's login") as refusal:
        check("hunter2")
    assert "hunter2" not in str(refusal.value) + caplog.text


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_certificates_are_verified_by_default(rows, ferry, engine, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    secure = FaultProxy(engine.connection, tls)

    def use(**extra):
        ferry.connections.fields["target"] = secure.connection | {"schema": "https", "extra": extra}
        return ferry.define("t")

    try:
        with pytest.raises(PermanentError, match="Set the extra ca_certs"):
            use().run()
        assert use(ca_certs=str(tmp_path / "ca.pem")).run().total.written == 20
        assert use(verify_certs=False).run().total.unchanged == 20
    finally:
        secure.close()


def test_another_host_serves_when_one_is_down(rows, ferry, engine):
    to = engine.connection
    ferry.connections.fields["target"] = to | {"port": spare_port(), "extra": {"hosts": [engine.url]}}
    assert ferry.define("t").run().total.written == 20


@pytest.mark.parametrize(
    ("end", "change", "family", "message"),
    [
        ("source", {"password": "hunter2"}, PermanentError, "Correct the connection's login and password"),
        (
            "source",
            {"schema": "no_such"},
            PermanentError,
            "Unknown database 'no_such'.*Correct the connection's",
        ),
        ("source", {"port": None}, TransientError, "Check that the server is up"),
        ("source", {"conn_type": "http"}, PermanentError, "has the type 'http'"),
        (
            "target",
            {"port": None},
            TransientError,
            r"Can't reach .*Connection refused.*Check that it is up.*and {scheme}",
        ),
        ("target", {"extra": {"apikey": "hunter2"}}, PermanentError, "Did you mean 'api_key'"),
        ("target", {"schema": "films"}, PermanentError, "Its {scheme} is http or https"),
    ],
)
def test_a_wrong_connection_names_job_cause_and_cure(rows, ferry, name, end, change, family, message):
    change = change | ({"port": spare_port()} if "port" in change else {})
    ferry.connections.fields[end] = ferry.connections.fields[end] | change
    is_solr = ferry.connections.fields["target"]["conn_type"] == "solr"
    message = message.format(scheme="scheme" if is_solr else "schema")
    with pytest.raises(family, match=f"^Job '{name}': .*{message}") as failure:
        ferry.define("t").run()
    assert "hunter2" not in str(failure.value)
