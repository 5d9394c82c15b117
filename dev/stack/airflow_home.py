"""An Airflow home with a ready metadata database, and the environment that points at it."""

import json
import os
import secrets
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import distributions
from pathlib import Path

from cryptography.fernet import Fernet
from filelock import FileLock

from dev.paths import CACHE, DEV, PYTHON_BIN, ROOT
from dev.stack.commands import run, say

DEFAULT_HOME = DEV / "airflow"
LOGIN = "admin"
PASSWORDS_FILE = "passwords.json"


def environment(home: Path, programs: Path = PYTHON_BIN) -> dict[str, str]:
    """This process's environment, with its Airflow settings replaced by the stack's."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("AIRFLOW")}
    return inherited | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        # Airflow looks for connection types before it adds its plugins folder to the path.
        "PYTHONPATH": str(ROOT / "plugins"),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(ROOT / "plugins"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__CORE__TEST_CONNECTION": "Enabled",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{LOGIN}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / PASSWORDS_FILE),
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
        # The API server builds its execution API on the first request, which can outlast the default 5 s.
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "False",
    }


def create(home: Path, programs: Path = PYTHON_BIN) -> None:
    """Fill a home, unless that was done before."""
    with FileLock(home / "create.lock"):
        if not (home / "airflow.cfg").exists():
            (home / "airflow.cfg").write_text(_fresh_keys())
        if not (home / "airflow.db").exists():
            (home / PASSWORDS_FILE).write_text(json.dumps({LOGIN: secrets.token_urlsafe(12)}))
            shutil.copyfile(_migrated_database(programs), home / "airflow.db")


def password(home: Path) -> str:
    return str(json.loads((home / PASSWORDS_FILE).read_text())[LOGIN])


def _fresh_keys() -> str:
    # Left to Airflow, processes that start together would each make up keys of their own.
    return (
        f"[core]\nfernet_key = {Fernet.generate_key().decode()}\n"
        f"[api]\nsecret_key = {secrets.token_hex(32)}\n"
        f"[api_auth]\njwt_secret = {secrets.token_hex(32)}\n"
    )


def _migrated_database(programs: Path) -> Path:
    libraries = [str(path) for path in programs.parent.glob("lib/python3.*/site-packages")]
    airflow, *_ = distributions(name="apache-airflow", path=libraries)
    template = CACHE / f"airflow-{airflow.version}.db"
    with FileLock(f"{template}.lock"):
        if not template.exists():
            say("airflow: creating the metadata database")
            with tempfile.TemporaryDirectory(dir=CACHE) as name:
                scratch = Path(name)
                run([programs / "airflow", "db", "migrate"], environment(scratch, programs))
                with closing(sqlite3.connect(scratch / "airflow.db")) as database:
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # everything into the one file
                (scratch / "airflow.db").rename(template)
    return template
