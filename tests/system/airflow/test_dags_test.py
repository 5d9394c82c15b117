"""Whole jobs through `airflow dags test`."""

import json
import subprocess

import pytest

from dev import stack
from dev.chaos.shop import differences, example_job, write_job
from dev.seed import seed_catalogue, seed_wide
from tests.support.ferry import Ferry
from tests.support.proxy import FaultProxy
from tests.system.airflow.scheduler.conftest import ITEM, item_job


@pytest.fixture
def dags_test(tmp_path, name, db, engine):
    """Runs an example job, or one changed by `source` and `login`, and gives the finished process."""

    def run(example, source=None, **login):
        job = example_job(example, tmp_path, "mysql", name=name)
        job["source"] |= source or {}
        write_job(tmp_path, example, job)
        env = stack.airflow_env(tmp_path / "home") | {
            "ROWFERRY_INCLUDE": str(tmp_path),
            "AIRFLOW_CONN_MYSQL": json.dumps(db.connection | login),
        }
        command = ["airflow", "dags", "test", example]
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run


@pytest.mark.engines("solr")
def test_the_catalogue_example(dags_test, name, db, engine):
    seed_catalogue(db.connection, 300)
    result = dags_test("catalogue")
    assert result.returncode == 0, result.stdout
    assert engine.count(name) > 250
    assert differences(db.connection, engine, name) == []


@pytest.mark.engines("opensearch")
@pytest.mark.slow
def test_the_wide_example(dags_test, name, db, engine):
    seed_wide(db.connection, 500)
    result = dags_test("wide")
    assert result.returncode == 0, result.stdout
    assert "Total: 500 read, 500 written, 0 rejected" in result.stdout
    rows = db.run("SELECT * FROM wide")
    columns = [row[0].replace("text_01", "title") for row in db.run("SHOW COLUMNS FROM wide")]
    assert engine.documents(name) == {
        str(row[0]): {column: value for column, value in zip(columns, row, strict=True) if value is not None}
        | {"_allFields": "$$".join("" if value is None else str(value) for value in row)}
        for row in rows
    }


@pytest.mark.engines("opensearch")
@pytest.mark.slow
def test_a_failing_job_names_itself_the_cause_and_the_cure(dags_test, name, engine):
    result = dags_test("wide", password="not-the-0ne")
    assert result.returncode != 0
    said = next(line for line in result.stdout.splitlines() if "Job 'wide': " in line)
    assert "Access denied" in said
    assert "login and password" in said
    assert "not-the-0ne" not in result.stdout
    assert engine.indexes(name) == []


@pytest.mark.engines("opensearch")
@pytest.mark.slow
def test_a_run_whose_source_is_down_shows_in_status(dags_test, name, db, engine, tmp_path):
    seed_wide(db.connection, 5)
    ferry = Ferry("wide", tmp_path, None, engine.connection, {"type": engine.type, "name": name})
    ferry.define("wide")
    assert dags_test("wide").returncode == 0
    gone = FaultProxy(db.connection)
    gone.close()
    assert dags_test("wide", port=gone.connection["port"]).returncode != 0
    assert "MySQL" in ferry.status().health.failed_run.error


@pytest.mark.engines("opensearch")
@pytest.mark.slow
def test_a_follower_delivers_the_changes_so_far_and_ends(tmp_path, name, db, engine):
    db.run(f"CREATE TABLE items {ITEM}")
    db.fill("items (id, name)", 5, "n, 'item'")
    write_job(tmp_path, "items", item_job("items", name, {"follow": True}))
    env = stack.airflow_env(tmp_path / "home") | {
        "ROWFERRY_INCLUDE": str(tmp_path),
        "AIRFLOW_CONN_SOURCE": json.dumps(db.connection),
    }
    subprocess.run(["python", "-m", "rowferry", "run", "items"], env=env, check=True)
    db.run("DELETE FROM items WHERE id = 1")
    db.run("SET binlog_format = STATEMENT; DELETE FROM items WHERE id = 2; SET binlog_format = ROW")
    subprocess.run(["airflow", "dags", "test", "items.follow"], env=env, check=True, timeout=600)
    assert set(engine.documents(name)) == {"3", "4", "5"}
