"""The command as its own process, with Airflow's real connections."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest
import yaml

from dev import stack
from dev.airflow_api import wait_for
from dev.paths import ROOT
from dev.stack.ports import HOST
from tests.support.postgres_servers import shared_postgres

pytestmark = pytest.mark.engines("opensearch")
COMMAND = [sys.executable, "-m", "rowferry"]
JOB = """
source: {conn_id: shop, table: item}
target: {type: elasticsearch, conn_id: search, name: %s}
"""


@pytest.fixture
def env(tmp_path, monkeypatch):
    """An Airflow that has never been run."""
    monkeypatch.chdir(tmp_path)
    kept = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(("AIRFLOW", "_AIRFLOW", "ROWFERRY"))
    }
    return kept | {"PYTHONPATH": str(ROOT / "plugins"), "AIRFLOW_HOME": str(tmp_path / "home")}


@pytest.fixture
def connected(env, db, engine):
    db.run("CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(9))")
    db.fill("item", 50, "n, 'Köhler'")
    return env | {
        "AIRFLOW_CONN_SHOP": json.dumps(db.connection),
        "AIRFLOW_CONN_SEARCH": json.dumps(engine.connection),
    }


def rowferry(env, *arguments, exits=0):
    done = subprocess.run([*COMMAND, *arguments], env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == exits, done.stdout + done.stderr
    return done


def write_job(folder, name, more=""):
    (folder / "include/jobs").mkdir(parents=True)
    (folder / f"include/jobs/{name}.yaml").write_text(JOB % name + more)


def test_init_and_run_need_no_metadata_database_and_print_nothing_of_airflows(
    connected, engine, name, tmp_path
):
    created = rowferry(connected, "init", name, "--source", "shop", "--table", "item", "--target", "search")
    ran = rowferry(connected | {"AIRFLOW__LOGGING__LOGGING_LEVEL": "DEBUG"}, "run", name, "--json")

    assert created.stdout.startswith(f"Wrote include/jobs/{name}.yaml.")
    assert created.stderr == ""
    assert json.loads(ran.stdout)["total"]["written"] == engine.count(name) == 50
    assert [line.split()[0] for line in ran.stderr.splitlines()] == ["Job", "About"]
    assert not list(tmp_path.rglob("*.db"))


@pytest.mark.slow
def test_without_a_metadata_database_a_job_in_place_keeps_its_state_in_files(
    connected, engine, name, tmp_path
):
    engine.create(name)
    write_job(tmp_path, name)
    job = tmp_path / f"include/jobs/{name}.yaml"
    job.write_text(job.read_text().replace("name:", "in_place: true, name:"))
    assert json.loads(rowferry(connected, "run", name, "--json").stdout)["mode"] == "rebuild"
    assert json.loads(rowferry(connected, "status", name, "--json").stdout)[0]["documents"] == 50
    assert not list(tmp_path.rglob("*.db"))


@pytest.mark.slow
def test_a_mysql_connection_without_a_login_is_one_line(connected, db, name, tmp_path):
    write_job(tmp_path, name)
    nobody = json.dumps({key: value for key, value in db.connection.items() if key != "login"})

    failed = rowferry(connected | {"AIRFLOW_CONN_SHOP": nobody}, "run", name, exits=1)

    assert "Connection 'shop' has no login." in failed.stderr
    assert failed.stderr.count("\n") == 1


def test_a_missing_connection_is_one_line(env, tmp_path):
    write_job(tmp_path, "items")

    failed = rowferry(env, "run", "items", exits=1)

    assert failed.stderr.startswith("Error: Job 'items': Airflow has no connection 'search'.")
    assert (failed.stdout, failed.stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.rglob("*.db"))


@pytest.mark.slow
def test_connections_and_jobs_are_found_where_airflow_keeps_them(connected, name, tmp_path):
    home = tmp_path / "home"
    (home / "dags").mkdir(parents=True)
    write_job(home, name)
    stack.airflow_env(home)
    add = [sys.executable, "-m", "airflow", "connections", "add", "shop", "--conn-json"]
    subprocess.run([*add, connected.pop("AIRFLOW_CONN_SHOP")], env=connected, check=True, capture_output=True)

    previewed = rowferry(connected | {"PYTHONIOENCODING": "ascii"}, "preview", name, "--json")

    assert [shown["document"]["name"] for shown in json.loads(previewed.stdout)["documents"]] == [
        "Köhler"
    ] * 3
    assert previewed.stderr == ""


@pytest.mark.parametrize("arguments", [["--help"], ["check", "--offline"]])
def test_help_and_an_offline_check_import_neither_airflow_nor_a_driver(env, tmp_path, arguments):
    write_job(tmp_path, "items")

    imports = rowferry(env | {"PYTHONPROFILEIMPORTTIME": "1"}, *arguments).stderr

    imported = {line.split()[-1] for line in imports.splitlines()}
    assert "typer" in imported
    assert not imported & {"airflow", "MySQLdb", "pysolr", "elastic_transport", "pyarrow"}


def test_an_offline_check_asks_airflow_about_the_airflow_section(env, tmp_path):
    write_job(tmp_path, "items", "airflow: {tasks: {retrys: 2}}")

    assert "Did you mean 'retries'?" in rowferry(env, "check", "--offline", exits=1).stdout


@pytest.mark.slow
def test_an_offline_check_refuses_a_job_that_runs_after_itself(env, tmp_path):
    write_job(tmp_path, "items", "schedule: {after: items}")

    assert "after itself" in rowferry(env, "check", "--offline", exits=1).stdout


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGTERM, 143), pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow)]
)
def test_a_terminal_shows_a_bar_and_a_stopped_rebuild_leaves_nothing(
    connected, engine, name, tmp_path, number, code
):
    write_job(tmp_path, name, "max_rows_per_second: 1")
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "run", name],
        env=connected | {"TERM": "xterm"},
        stderr=terminal,
        # A shell's background job, such as this test may be, ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Split 1 of 1" not in shown:
            shown += os.read(screen, 1000)
        assert len(engine.generations(name)) == 1
        process.send_signal(number)

        assert process.wait(120) == code
    os.close(screen)
    assert engine.indexes(name) == []


def test_a_killed_rebuilds_generation_goes_with_the_next_run_and_a_running_ones_stays(
    connected, ferry, engine, name, tmp_path
):
    ferry.define("item").run()
    live = engine.generations(name)
    write_job(tmp_path, name, "max_rows_per_second: 1")
    with subprocess.Popen(
        [*COMMAND, "run", name, "--mode", "rebuild"], env=connected, stderr=subprocess.PIPE
    ) as process:
        while b"About" not in process.stderr.readline():
            assert process.poll() is None
        ferry.run("reconcile")
        while_running = engine.generations(name)
        process.kill()
    ferry.run("reconcile")
    assert (len(while_running), engine.generations(name)) == (2, live)


@pytest.mark.parametrize(("command", "says"), [("status", "nothing is live yet"), ("run", "50 written")])
def test_connections_in_the_environment_spare_airflows_import(connected, name, tmp_path, command, says):
    write_job(tmp_path, name)
    done = rowferry(connected | {"PYTHONPROFILEIMPORTTIME": "1"}, command, name)
    assert says in done.stdout
    assert "airflow" not in {line.split()[-1] for line in done.stderr.splitlines()}


def test_a_connection_to_postgresql_spares_airflows_import_too(connected, name, tmp_path):
    write_job(tmp_path, name)
    job = tmp_path / f"include/jobs/{name}.yaml"
    definition = yaml.safe_load(job.read_text())
    definition["source"] = {"type": "sql", "conn_id": "shop", "table": "item"}
    job.write_text(yaml.safe_dump(definition))
    db = shared_postgres().database()
    db.run("CREATE TABLE item (id INT PRIMARY KEY); INSERT INTO item VALUES (1)")
    more = {"PYTHONPROFILEIMPORTTIME": "1", "AIRFLOW_CONN_SHOP": json.dumps(db.connection)}
    done = rowferry(connected | more, "run", name)
    assert "1 written" in done.stdout
    assert "airflow" not in {line.split()[-1] for line in done.stderr.splitlines()}


@pytest.fixture
def statsd(tmp_path):
    """Turns metrics on in airflow.cfg, and gives what waits for a line."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((HOST, 0))
        server.settimeout(60)
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/airflow.cfg").write_text(
            f"[metrics]\nstatsd_on = True\nstatsd_host = {HOST}\nstatsd_port = {server.getsockname()[1]}\n"
        )
        yield lambda part: next(line for line in iter(lambda: server.recv(9999).decode(), "") if part in line)


@pytest.mark.slow
def test_run_sends_the_metrics_of_the_tasks(connected, statsd, db, name, tmp_path):
    write_job(tmp_path, name)
    assert json.loads(rowferry(connected, "run", name, "--json").stdout)["mode"] == "rebuild"
    assert statsd(".written:") == f"airflow.rowferry.{name}.written:50|c"
    statsd(".target_seconds:")
    db.run("INSERT INTO item VALUES (99, 'unseen')")
    rowferry(connected, "run", name, "--mode", "audit", exits=1)
    assert statsd(".missing:") == f"airflow.rowferry.{name}.missing:1|c"


STEPS = """
import os, pathlib, time

def mark(documents):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.05)
    return [document | {"process": os.getpid()} for document in documents]
"""


@pytest.mark.slow
@pytest.mark.parametrize("end", ["finishes", "ctrl-c", "a worker dies", "the command dies", "a split fails"])
def test_splits_load_side_by_side_and_leave_no_process(connected, db, engine, name, tmp_path, end):
    more = "splits: 5\ntransform: [{python: 'steps:mark'}]\nairflow: {tasks: {max_active_tis_per_dagrun: 3}}"
    write_job(tmp_path, name, more)
    (tmp_path / "include/steps.py").write_text(STEPS)
    with subprocess.Popen(
        [*COMMAND, "run", name],
        env=connected,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for(lambda: len(list(tmp_path.glob("*.pid"))) == 3, "three splits at once")
            workers = [int(path.stem) for path in tmp_path.glob("*.pid")]
            if end == "ctrl-c":
                os.killpg(process.pid, signal.SIGINT)
            elif end.endswith("dies"):
                os.kill(workers[0] if "worker" in end else process.pid, signal.SIGKILL)
            else:
                if end == "a split fails":
                    db.run("DROP TABLE item")
                (tmp_path / "go").touch()
            # The pipe ends only when every process has.
            said = process.communicate(timeout=200)[1]
        finally:
            (tmp_path / "go").touch()

    assert "Traceback" not in said
    assert process.returncode == {"finishes": 0, "ctrl-c": 130, "the command dies": -9}.get(end, 1)
    assert ("stopped before it had finished" in said) == (end == "ctrl-c")
    assert ("lack of memory" in said) == (end == "a worker dies")
    if end == "finishes":
        assert len(documents := engine.documents(name)) == 50
        assert {document["process"] for document in documents.values()} == {*workers}
    elif end != "the command dies":
        assert engine.indexes(name) == []
