"""The DAGs that job files give, without running them."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest

from dev import stack
from dev.chaos.shop import write_job
from dev.paths import ROOT

# No such connections exist: building opens none.
PLAIN = {
    "source": {"conn_id": "db", "table": "item", "where": "name <> '{{ text }}'"},
    "target": {"type": "solr", "conn_id": "search", "name": "items"},
}
TUNED = {
    "dag": {
        "tags": ["shop"],
        "timeout": "2h",
        "on_success_callback": "alerts:cheer",
        "description": "Items",
        "start_date": date(2024, 5, 1),
    },
    "tasks": {
        "owner": "search-team",
        "pool": "mysql",
        "retries": 7,
        "retry_delay": "1m",
        "timeout": "30m",
        "max_active_tis_per_dagrun": 2,
        "on_failure_callback": ["alerts:page", "alerts:cheer"],
    },
}
SHARED = {"follow": "5s", "follower": "shop"}
GOOD = {
    "shared": SHARED | {"airflow": TUNED},
    "shared_too": SHARED
    | {"airflow": {"tasks": {"owner": "search-team", "on_failure_callback": "alerts:page"}}},
    "shared_plainly": SHARED | {"airflow": {"dag": {"tags": "plain"}}},
    "alone": {"follow": "5s"},
    "taken.follow": {},
    "plain": {},
    "tuned": {"airflow": TUNED},
    "hourly": {"schedule": "15 * * * *"},
    "preset": {"schedule": "@daily"},
    "follower": {"schedule": {"after": "plain"}},
    "few_at_once": {"airflow": {"dag": {"max_active_tasks": 9}}},
}
BROKEN = {
    "a_dissenter": (
        SHARED | {"airflow": {"tasks": {"owner": "me"}}},
        "owner is not that of the job 'shared'",
    ),
    "shared_wrongly": (SHARED | {"airflow": {"tasks": {"queue": 5}}}, "queue"),
    "not_following": ({"follower": "shop"}, "`follower` needs `follow`"),
    "odd_follower": (SHARED | {"follower": "my shop"}, "follower: use letters"),
    "clashing": (SHARED | {"follower": "taken"}, "the DAG id of the job 'taken.follow'"),
    "misspelt": ({"page_sise": 5}, "page_size"),
    "no_cron": ({"schedule": "often"}, "no schedule"),
    "after_itself": ({"schedule": {"after": "after_itself"}}, "after itself"),
    "unknown_option": ({"airflow": {"tasks": {"retrys": 1}}}, "Did you mean 'retries'?"),
    "fixed_option": ({"airflow": {"dag": {"max_active_runs": 2}}}, "'max_active_runs' can't be set"),
    "no_callback": ({"airflow": {"tasks": {"on_failure_callback": "alerts:nope"}}}, "alerts:nope"),
    "no_function": ({"airflow": {"tasks": {"on_failure_callback": 5}}}, "on_failure_callback"),
    "no_duration": ({"airflow": {"tasks": {"retry_delay": "soon"}}}, "retry_delay"),
    "no_number": ({"airflow": {"tasks": {"retries": "many"}}}, "retries"),
    "no_cap": ({"airflow": {"tasks": {"max_active_tis_per_dagrun": 0}}}, "greater than or equal to 1"),
    "long_tag": ({"airflow": {"dag": {"tags": ["x" * 101]}}}, "tag"),
    "unstorable": ({"airflow": {"dag": {"description": ["a", "list"]}}}, "description"),
}


def described(include, seed):
    env = stack.airflow_env(include / "home") | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT / "plugins")}
    command = [sys.executable, "-m", "tests.system.airflow.describe_dags", include, include / "dags.json"]
    subprocess.run(command, env=env, cwd=ROOT, check=True)
    return json.loads((include / "dags.json").read_text())


@pytest.fixture(scope="module")
def include(tmp_path_factory):
    folder = tmp_path_factory.mktemp("include")
    for name, more in (GOOD | {name: more for name, (more, _) in BROKEN.items()}).items():
        write_job(folder, name, PLAIN | more)
    write_job(folder, "my items", PLAIN)
    (folder / "jobs/no_yaml.yaml").write_text("source: [")
    (folder / "alerts.py").write_text("def cheer(context): pass\ndef page(context): pass\n")
    return folder


@pytest.fixture(scope="module")
def dags(include):
    return described(include, seed="1")


def test_each_file_gives_the_dag_of_its_name(dags):
    others = {"my_items", "no_yaml", "from_dict", "wrong_dict", "shop.follow", "alone.follow"}
    assert set(dags) == {*GOOD, *BROKEN, *others}


def test_jobs_that_name_one_follower_share_its_dag(dags):
    dag = dags["shop.follow"]
    (task,) = dag["tasks"].values()
    assert dag["tags"] == ["follower", "plain", "rowferry", "shop"]
    assert (task["owner"], task["pool"], task["execution_timeout"]) == ("search-team", "default_pool", None)
    assert task["on_failure"] == ["alerts:page", "alerts:cheer"]
    assert "3 jobs" in dag["stored"]["description"]


@pytest.mark.parametrize("name", [*GOOD, "from_dict"])
def test_every_job_has_the_same_shape(dags, name):
    tasks = dags[name]["tasks"]
    assert {id: task["upstream"] for id, task in tasks.items()} == {
        "plan": [],
        "load": ["plan"],
        "verify": ["load"],
        "publish": ["verify"],
    }
    assert [id for id, task in tasks.items() if task["is_mapped"]] == ["load"]
    assert [uri.rstrip("/") for uri in tasks["publish"]["outlets"]] == [f"rowferry://{name}"]
    assert dags[name]["stored"]["max_active_runs"] == 1


def test_defaults(dags):
    dag = dags["plain"]
    load = dag["tasks"]["load"]
    assert (load["retries"], load["retry_delay"], load["max_active_tis_per_dagrun"]) == (3, "0:00:10", 4)
    assert dag["tags"] == ["rowferry"]
    assert dag["stored"]["timetable"]["__type"].endswith("NullTimetable")
    assert not dag["stored"].get("catchup")


def test_the_trigger_form_is_typed_and_described(dags):
    params = dags["plain"]["params"]
    assert list(params) == [
        *("mode", "hold", "from_key", "to_key", "keys", "since", "until", "allow_shrink", "take_over"),
        "source_moved",
    ]
    assert params["mode"]["value"] == "auto"
    assert {"rebuild", "sync", "reconcile", "audit", "promote", "rollback"} < set(
        params["mode"]["schema"]["enum"]
    )
    assert all({"type", "anyOf"} & set(param["schema"]) for param in params.values())
    assert all(len(param["description"]) > 20 for param in params.values())


def test_airflow_keys_are_passed_on(dags):
    dag = dags["tuned"]
    assert dag["tags"] == ["rowferry", "shop"]
    assert (dag["stored"]["dagrun_timeout"], dag["stored"]["description"]) == (7200, "Items")
    assert dag["stored"]["start_date"] == datetime(2024, 5, 1, tzinfo=UTC).timestamp()
    for task in dag["tasks"].values():
        assert (task["owner"], task["pool"], task["retries"]) == ("search-team", "mysql", 7)
        assert (task["retry_delay"], task["execution_timeout"]) == ("0:01:00", "0:30:00")
    assert dag["tasks"]["load"]["max_active_tis_per_dagrun"] == 2
    assert dags["few_at_once"]["tasks"]["load"]["max_active_tis_per_dagrun"] == 9


def test_callbacks_are_imported(dags):
    assert dags["tuned"]["on_success"] == ["alerts:cheer"]
    for task in dags["tuned"]["tasks"].values():
        assert task["on_failure"] == ["alerts:page", "alerts:cheer"]


@pytest.mark.parametrize(("name", "cron"), [("hourly", "15 * * * *"), ("preset", "0 0 * * *")])
def test_a_cron_schedule_has_intervals(dags, name, cron):
    timetable = dags[name]["stored"]["timetable"]
    assert timetable["__type"].endswith("CronDataIntervalTimetable")
    assert timetable["__var"]["expression"] == cron


def test_after_waits_for_the_other_jobs_asset(dags):
    (asset,) = dags["follower"]["stored"]["timetable"]["__var"]["asset_condition"]["objects"]
    assert [asset["uri"]] == dags["plain"]["tasks"]["publish"]["outlets"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *((name, words) for name, (_, words) in BROKEN.items()),
        ("no_yaml", "not valid YAML"),
        ("wrong_dict", "page_size"),
        ("my_items", "no valid DAG id"),
    ],
)
def test_a_broken_job_is_a_dag_that_says_why(dags, name, words):
    assert dags[name]["tags"] == ["broken", "rowferry"]
    (task,) = dags[name]["tasks"].values()
    assert task["message"].startswith("Job '")
    assert words in task["message"]
    assert task["retries"] == 0


def test_parsing_again_stores_the_same(include, dags):
    """Or else Airflow would store a new version of each DAG at every parse."""
    again = described(include, seed="2")
    assert {name: dag["stored"] for name, dag in again.items()} == {n: d["stored"] for n, d in dags.items()}
