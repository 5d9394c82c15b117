"""Health in `status` and on the follower's port, on real servers."""

import pytest
from msgspec.structs import replace

from dev.stack.ports import spare_port
from rowferry.cli.jobs import find_include, open_job
from rowferry.errors import PermanentError
from rowferry.inspect.exporter import serve_metrics
from rowferry.job.params import RunParams
from rowferry.model.stats import Stats
from rowferry.run.failures import store_failure
from tests.support.monitoring import scrape, series, with_heartbeat
from tests.support.proxy import FaultProxy

one_engine = pytest.mark.engines("opensearch")
SOURCE = {"table": "t", "updated_at": "at"}


@pytest.fixture
def ctx(rowferry, db, name):
    db.run("CREATE TABLE t (id INT PRIMARY KEY, size VARCHAR(9), at TIMESTAMP)")
    db.fill("t", 3, "n, n, '2020-01-01'")
    rowferry.define(SOURCE, {"fields": {"size": "long"}}, follow="1s")
    rowferry("run", name)
    with open_job(find_include(None), name) as opened:
        yield opened


def store(ctx, change):
    live = ctx.target.live()
    ctx.updatable.store_position(live.name, change(live.position))


@pytest.mark.slow_on_solr
def test_a_run_that_fails_in_plan_shows_until_a_whole_run_succeeds(rowferry, ctx, db, name):
    before = ctx.target.live()
    rowferry.connections.fields["source"] = db.connection | {"password": "not-the-0ne"}
    rowferry("run", name, "--key", 1, exits=1)
    rowferry("run", name, "--mode", "audit", exits=1)
    rowferry("status")

    rowferry("run", name, exits=1)
    said = rowferry("status", exits=1)
    assert "run failed" in said.stdout
    assert "The last run failed" in said.stderr
    assert "Access denied" in said.stderr
    assert "not-the-0ne" not in said.stderr
    assert ctx.target.live() == before

    # A follower writes back the position that it read before the failure.
    store(ctx, lambda _: before.position)
    rowferry.connections.fields["source"] = db.connection
    rowferry("run", name, "--key", 1)
    rowferry("run", name, "--mode", "audit")
    values = series(rowferry("status", "--prometheus", exits=1).stdout, name)
    assert (values["last_run_failed"], values["healthy"], values["documents"]) == (1, 0, 3)

    rowferry("run", name)
    assert rowferry.json("status")[0]["health"]["failed_runs"] == []


@one_engine
@pytest.mark.slow
def test_only_an_audit_makes_good_a_failed_audit(rowferry, ctx, db, name):
    db.run("DELETE FROM t WHERE id = 1")
    rowferry("run", name, "--mode", "audit", exits=1)
    rowferry("run", name, "--mode", "rebuild")
    assert "audit failed" in rowferry("status", exits=1).stdout
    rowferry("run", name, "--mode", "audit")
    rowferry("status")


@one_engine
@pytest.mark.slow
def test_a_run_that_fails_only_for_its_rejects_has_failed(rowferry, ctx, db, name):
    db.run("UPDATE t SET size = 'big', at = NOW() WHERE id = 1")
    rowferry("run", name, exits=1)
    assert "max_rejects is 0" in rowferry("status", name, exits=1).stderr


@one_engine
@pytest.mark.slow
def test_a_stored_failure_does_not_hide_that_the_rejects_were_lost(rowferry, ctx, engine, name):
    store(ctx, lambda position: replace(position, rejects=1))
    engine.drop_all(f"{name}_rowferry_ledger")
    store_failure(ctx, RunParams(), PermanentError("No."))
    assert "the ledger of rejects is gone" in rowferry("status", exits=1).stderr


@one_engine
def test_status_shows_the_follower(rowferry, ctx, name):
    assert f"unpause the DAG {name}.follow" in rowferry("status").stdout
    for facts, exits, shown in [
        ({}, 0, "0.0 s  "),
        ({"has_stopped": True}, 0, "follower stopped"),
        ({"age": 26}, 1, "follower failed"),
        ({"blocked": "MySQL is down."}, 1, "follower waiting, blocked"),
        ({"held": "Set allow_shrink."}, 1, "follower waiting, deletions held"),
    ]:
        store(ctx, lambda position, facts=facts: with_heartbeat(position, **facts))
        assert shown in rowferry("status", exits=exits).stdout
        assert ("0.0 s behind" in rowferry("status", name, exits=exits).stdout) is not bool(facts)

    store(ctx, lambda position: replace(with_heartbeat(position), replica_lag=None))
    assert "Freshness is unknown" in rowferry("status", "--max-age", "1d", exits=1).stderr
    values = series(rowferry("status", "--prometheus").stdout, name)
    assert (values["freshness_known"], values.get("lag_seconds")) == (0, None)


@one_engine
@pytest.mark.slow
def test_a_swap_neither_revives_nor_kills_the_follower(rowferry, ctx, name):
    store(ctx, lambda position: with_heartbeat(position, age=99))
    rowferry("run", name, "--mode", "rebuild")
    assert rowferry.json("status", exits=1)[0]["health"]["follower"] == "failed"
    store(ctx, lambda position: with_heartbeat(position, has_stopped=True))
    rowferry("rollback", name)
    assert rowferry.json("status")[0]["health"]["follower"] == "stopped"


@one_engine
@pytest.mark.slow
def test_a_job_that_cannot_be_read_has_series_too(rowferry, engine, name):
    gone = FaultProxy(engine.connection)
    gone.close()
    rowferry.connections.fields["target"] = gone.connection
    rowferry.define(SOURCE)
    assert series(rowferry("status", "--prometheus", exits=1).stdout, name) == {"readable": 0, "healthy": 0}
    assert "only one of" in rowferry("status", "--prometheus", "--json", exits=2).stderr


@one_engine
def test_the_followers_port_is_true_before_between_and_after_reports(rowferry, ctx, name):
    port, position = spare_port(), ctx.target.live().position
    jobs = {name: ctx, "wrong": PermanentError("No.")}
    with serve_metrics(str(port), lambda: jobs) as exporter:
        early = series(scrape(port), name)
        assert (early["healthy"], early["follower_state"], early.get("lag_seconds")) == (0, "waiting", None)
        assert series(scrape(port), "wrong")["readable"] == 0

        store_failure(ctx, RunParams(), KeyError("secret"))
        store(ctx, with_heartbeat)
        for written in (2, 3):
            exporter.report(name, Stats(written=written), ctx.target.live().position)
        served, status = series(scrape(port), name), rowferry("status", "--prometheus", exits=1)
        assert served.items() >= series(status.stdout, name).items()
        assert (served["follower_state"], served["follower_written_total"]) == ("following", 5)
        assert "KeyError" in status.stderr
        assert "secret" not in status.stderr

        exporter.report(name, Stats(), with_heartbeat(position, age=26))
        assert series(scrape(port), name)["follower_state"] == "failed"

        with (
            pytest.raises(PermanentError, match=r"at 127\.0\.0\.1:\d+ .* free port"),
            serve_metrics(str(port), dict),
        ):
            pass


@pytest.mark.parametrize("address", ["", "soon", "0", "65536", "localhost:", "a:b:1"])
def test_a_wrong_address_is_refused(address):
    with pytest.raises(PermanentError, match="Write PORT or HOST:PORT"), serve_metrics(address, dict):
        pass
