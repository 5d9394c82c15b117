"""The trigger form's parameters, clearing, and Airflow's own backfills, under a real scheduler."""

from datetime import UTC, datetime

import pytest
import requests

from dev.airflow_api import wait_for

# What the form sends for fields that were left alone.
FORM = dict.fromkeys(["from_key", "to_key", "keys", "since", "until"]) | {
    "mode": "auto",
    "allow_shrink": False,
}


@pytest.fixture(scope="module")
def narrowed(site):
    site.table("narrowed", 10)
    site.build("narrowed")


def named(site, job, name):
    return sorted(id for id, found in site.names(job).items() if found == name)


@pytest.mark.parametrize(
    ("conf", "ids"),
    [
        pytest.param({"keys": ["2", 9]}, [2, 9], marks=pytest.mark.slow),
        pytest.param({"until": "2020-01-02T00:00:00Z"}, list(range(1, 11)), marks=pytest.mark.slow),
    ],
)
def test_parameters_narrow_a_run(site, narrowed, name, conf, ids):
    site.db.run("UPDATE narrowed SET name = %s", [name])
    site.airflow.trigger("narrowed", **FORM | conf).succeeds()
    assert named(site, "narrowed", name) == ids


def test_a_key_range_is_backfilled_and_again_when_its_task_is_cleared(site, narrowed):
    site.db.run("UPDATE narrowed SET name = 'first'")
    run = site.airflow.trigger("narrowed", **FORM | {"from_key": 3, "to_key": "5"}).succeeds()
    assert named(site, "narrowed", "first") == [3, 4, 5]

    site.db.run("UPDATE narrowed SET name = 'second' WHERE id > 3")
    run.clear("load", 0).succeeds()
    assert named(site, "narrowed", "second") == [4, 5]
    total = run.xcom("publish")["total"]
    assert (total["read"], total["written"]) == (3, 2)


@pytest.mark.parametrize(
    ("conf", "reason"),
    [
        ({"mode": "rebuild", "keys": [1]}, "a rebuild can't be narrowed"),
        ({"from_kye": 1}, "Did you mean 'from_key'?"),
        ({"keys": ["{{ 1/0 }}"]}, "{{ 1/0 }}"),
    ],
)
@pytest.mark.slow
def test_wrong_parameters_fail_in_plan(site, narrowed, conf, reason):
    run = site.airflow.trigger("narrowed", **conf).wait()
    plan = run.task("plan")
    assert (run.state, plan["state"], plan["try_number"]) == ("failed", "failed", 1)
    assert run.task("publish")["state"] == "upstream_failed"
    said = next(line for line in run.log("plan").splitlines() if "Job 'narrowed': " in line)
    assert reason in said


def test_airflow_itself_refuses_an_unknown_mode(site):
    with pytest.raises(requests.HTTPError, match=r"400.*rebuilt"):
        site.airflow.trigger("narrowed", mode="rebuilt")


def test_an_airflow_backfill_visits_its_own_interval(site):
    site.table("daily", 5)
    site.build("daily")
    times = ["03-01 23:59:59", "03-02 00:00:00", "03-02 23:59:59", "03-03 00:00:00"]
    for id, time in enumerate(times, 1):
        site.db.run("UPDATE daily SET name = 'late', updated_at = %s WHERE id = %s", [f"2021-{time}", id])
    day = datetime(2021, 3, 2, tzinfo=UTC)
    (run,) = site.airflow.backfill("daily", day, day)
    run.succeeds()
    # Unpausing also starts the latest scheduled run, a sync that finds nothing so old.
    (scheduled, *_) = wait_for(lambda: site.airflow.runs("daily", run_type="scheduled"), "the scheduled run")
    assert scheduled.succeeds().xcom("publish")["mode"] == "sync"
    site.airflow.pause("daily")
    assert named(site, "daily", "late") == [2, 3]
