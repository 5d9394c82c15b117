"""What the page shows of a job's status, rendered without Airflow's servers."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import msgspec
import pytest
from bs4 import BeautifulSoup

from rowferry.airflow.job_summary import Endpoint, JobSummary
from rowferry.airflow.job_summary import summary as summary_of
from rowferry.airflow.page.background_queries import Answer
from rowferry.airflow.page.follower_dag import FollowerDag
from rowferry.airflow.page.job_view import JobView
from rowferry.airflow.page.rejects import Rejects
from rowferry.airflow.page.rendering import render
from rowferry.inspect.health import Health, judge
from rowferry.inspect.status import Status
from rowferry.job.loader import parse_job
from rowferry.model.modes import Mode
from rowferry.state.records import FailedRun, Follower, Position

UNTRACED = ["a change to shop.tags", "a change to <shop.rates>"]
INDEX = JobSummary(Endpoint("mysql", "t"), Endpoint("solr", "t"), True, follows=True, follower="all")
TABLE = msgspec.structs.replace(INDEX, is_index=False)


def beating(age=0, lag_seconds=0.0, **facts):
    then = datetime.now(UTC) - timedelta(seconds=age)
    return Position(
        as_of=then, reconciled_at=then, token="", source={}, follower=Follower(then, lag_seconds, **facts)
    )


def judged(position):
    health = judge("shop", INDEX.as_job(), position)
    return Status(job="shop", target="solr", health=health, follower=position and position.follower)


def shown(template, status=None, plan=None, summary=None, dag=None, **answer):
    question = SimpleNamespace(answer=lambda: Answer(status, **answer))
    delivery = plan and SimpleNamespace(plan=plan, outcome=None)
    job = JobView("shop", False, None, summary, None, question, [], None, delivery, None, None, dag)
    values = {"nonce": "", "home": "", "airflow": "", "run": None, "is_busy": False}
    return BeautifulSoup(render(template, job=job, rejects=Rejects([], "run"), **values), "html.parser")


@pytest.mark.parametrize(
    "known",
    [
        {"status": Status(job="shop", target="solr", untraced=UNTRACED)},
        {
            "plan": SimpleNamespace(
                stale=None, replica_lag=0, started_at=datetime.now(UTC), unseen=[], untraced=UNTRACED
            )
        },
    ],
    ids=["from the index", "from the last plan"],
)
def test_untraced_tables_are_shown(known):
    assert "; ".join(UNTRACED) in shown("job.html", **known).select_one("#untraced").text
    assert shown("row.html", **known).select_one(".untraced")["title"] == "; ".join(UNTRACED)


@pytest.mark.parametrize("template", ["job.html", "row.html"])
def test_a_job_that_traces_every_table_has_no_notice(template):
    assert not shown(template, Status(job="shop", target="solr")).select("#untraced, .untraced")


@pytest.mark.parametrize("summary", [INDEX, TABLE], ids=["index", "table"])
@pytest.mark.parametrize(
    ("facts", "label", "tone", "reason"),
    [
        ({}, "following, 0.0 s behind", "success", ""),
        ({"lag_seconds": 70.0}, "behind by 70.0 s", "warn", ""),
        ({"gap": "the log was purged"}, "waiting", "warn", "since the log was purged"),
        ({"blocked": "Solr is <down>."}, "waiting", "warn", "Solr is <down>."),
        ({"held": "Too many."}, "waiting", "warn", "Too many."),
        ({"has_stopped": True}, "stopped", "warn", "unpause the DAG all.follow"),
        ({"has_stopped": True, "held": "Too many."}, "stopped", "warn", "Deletions are held. Too many."),
        ({"failure": "A secret value."}, "failed", "failed", "A secret value."),
        ({"age": 60}, "failed", "failed", "silent since"),
    ],
)
def test_the_verdict_is_shown_and_only_the_jobs_own_page_gives_the_reason(
    summary, facts, label, tone, reason
):
    position = beating(**facts)
    known = {"status": judged(position) if summary.is_index else None, "summary": summary}
    known["dag"] = FollowerDag("all.follow", "running", None if summary.is_index else position)
    row = shown("row.html", **known)
    assert row.select_one(f".follower.{tone}").text == label
    assert bool(row.select(".troubled")) == (tone != "success")
    assert not (reason and reason in row.text)
    assert reason in shown("job.html", **known).select_one(f"#follower.{tone}").text


@pytest.mark.parametrize("template", ["job.html", "row.html"])
def test_a_follower_that_never_ran_is_stopped_and_its_paused_dag_is_linked(template):
    page = shown(template, judged(None), summary=INDEX, dag=FollowerDag("all.follow", "paused"))
    assert page.select_one(".follower.warn").text == "stopped"
    assert "The DAG all.follow is paused." in " ".join(page.text.split())
    assert page.select("a[data-airflow][href='/dags/all.follow']")


@pytest.mark.parametrize(
    ("in_the_index", "answer", "in_airflow", "label"),
    [
        (None, {"error": "Can't reach Solr."}, {}, "follower not known"),
        (None, {"error": "Can't reach Solr."}, {"blocked": "Solr is down."}, "waiting"),
        ({}, {"is_awaited": True}, {}, "follower not known"),
        ({"age": 5}, {}, {"has_stopped": True}, "stopped"),
        ({"age": 60}, {}, {"blocked": "The index is read-only."}, "waiting"),
        ({"age": 60}, {}, {}, "failed"),
        ({}, {}, {"age": 5, "has_stopped": True}, "following, 0.0 s behind"),
    ],
)
def test_the_newer_heartbeat_counts_and_only_an_engine_that_answers_makes_green(
    in_the_index, answer, in_airflow, label
):
    status = None if in_the_index is None else judged(beating(**in_the_index))
    dag = FollowerDag("all.follow", "running", beating(**in_airflow))
    row = shown("row.html", status, summary=INDEX, dag=dag, **answer)
    assert row.select_one(".follower").text == label
    assert bool(row.select(".success")) == label.startswith("following")
    assert answer.get("error", "") in row.text


def test_a_polling_follower_is_not_behind_within_its_interval():
    job = parse_job(
        {
            "follow": "1m",
            "source": {"conn_id": "shop", "table": "t", "updated_at": "changed"},
            "target": {"type": "solr", "conn_id": "search", "name": "t"},
        },
        "a test",
    )
    stored = msgspec.json.decode(summary_of(job), type=JobSummary)
    assert judge("shop", stored.as_job(), beating(lag_seconds=50.0)).follower == "following"


@pytest.mark.parametrize("lag", [600, None])
def test_airflows_record_allows_for_a_replicas_lag(lag):
    plan = SimpleNamespace(stale=None, replica_lag=lag, started_at=datetime.now(UTC), unseen=[], untraced=[])
    assert [time.text for time in shown("row.html", plan=plan).select(".fresh time")] == (
        ["10 minutes ago"] if lag else []
    )


def test_a_run_that_failed_outside_airflow_marks_the_job():
    failed = FailedRun(mode=Mode.AUTO, failed_at=datetime.now(UTC), error="A secret value.")
    status = Status(job="shop", target="solr", health=Health(failed_runs=[failed]))
    row = shown("row.html", status).select_one(".troubled").text
    assert "A run failed" in row and failed.error not in row
    assert failed.error in shown("job.html", status).text
