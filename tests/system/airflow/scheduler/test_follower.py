"""JOB.follow under a real scheduler."""

import json
import os
import signal
import subprocess

import pytest

from dev.airflow_api import wait_for
from dev.chaos.shop import write_job

JOB, FOLLOWER = "followed", "followed.follow"
STEP = "import marks\ndef mark(documents):\n    return [one | {'name': marks.MARK} for one in documents]\n"


def test_it_follows_gets_its_reconcile_takes_up_an_edit_and_stops_when_paused(site):
    airflow = site.airflow
    site.table(JOB, 5)
    site.build(JOB)
    airflow.unpause(JOB)
    airflow.unpause(FOLLOWER)
    site.db.run(f"DELETE FROM {JOB} WHERE id = 1")
    wait_for(lambda: 1 not in site.names(JOB), "the deletion")

    site.db.run(f"SET binlog_format = STATEMENT; DELETE FROM {JOB} WHERE id = 2; SET binlog_format = ROW")
    (repair,) = wait_for(lambda: airflow.runs(JOB), "the run that the follower starts")
    assert repair.succeeds().xcom("publish")["mode"] == "reconcile"
    assert 2 not in site.names(JOB)

    write_job(site.include, JOB, site.jobs[JOB] | {"transform": [{"rename": {"updated_at": "at"}}]})
    wait_for(lambda: "at" in site.engine.documents(site.alias(JOB))["3"], "the rebuild of the edited job")
    site.db.run(f"UPDATE {JOB} SET name = 'new' WHERE id = 3")
    wait_for(lambda: site.names(JOB)[3] == "new", "a change in the new generation")

    airflow.pause(FOLLOWER)
    (run,) = airflow.runs(FOLLOWER)
    wait_for(lambda: run.task("follow")["state"] == "success", "its end")
    assert any(line.startswith("lag_seconds:") for line in site.metrics(JOB, last="lag_seconds"))


def follower_state(site, job):
    line = ["python", "-m", "rowferry", "status", job, "--json"]
    said = subprocess.run(line, env=site.env, capture_output=True, text=True).stdout
    return json.loads(said)[0]["follower"]


@pytest.mark.slow
def test_two_jobs_share_a_follower_that_stops_for_new_code_a_drain_and_sigterm(site):
    airflow, dag_id, jobs = site.airflow, "shared.follow", ("north", "south")
    for job in jobs:
        site.table(job, 5)
        site.build(job)

    def delivering_run(id):
        for job in jobs:
            site.db.run(f"DELETE FROM {job} WHERE id = {id}")
        wait_for(lambda: not any(id in site.names(job) for job in jobs), "the deletions")
        return airflow.runs(dag_id)[-1]

    def ends(run):
        wait_for(lambda: run.task("follow")["state"] == "success", "the follower's end")

    airflow.unpause(dag_id)
    run = delivering_run(1)
    # The jobs' DAGs are paused, so the follower rebuilds the edited job itself.
    (site.include / "marks.py").write_text("MARK = 'old'\n")
    (site.include / "marking.py").write_text(STEP)
    write_job(site.include, "north", site.jobs["north"] | {"transform": [{"python": "marking:mark"}]})
    wait_for(lambda: site.names("north")[5] == "old", "the rebuild")
    assert len(airflow.runs(dag_id)) == 1
    (site.include / "marks.py").write_text("MARK = 'newer'\n")
    ends(run)
    site.db.run("UPDATE north SET name = 'edited' WHERE id = 5")
    wait_for(lambda: site.names("north")[5] == "newer", "a document of the new code")

    run = delivering_run(2)
    os.kill(run.task("follow")["pid"], signal.SIGTERM)
    ends(run)

    run = delivering_run(3)
    airflow.call("PATCH", f"/dags/{dag_id}", {"scheduling_state": "draining"})
    ends(run)
    assert airflow.dag(dag_id)["is_paused"]
    assert all(follower_state(site, job)["has_stopped"] for job in jobs)
