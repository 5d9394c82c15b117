"""PGSync from PyPI, in an environment of its own."""

import subprocess
import sys
from typing import Any

from benchmarks.baselines.settings import UNSAFE_OPENSEARCH, Settings, best, described
from benchmarks.cpu import cpu_seconds
from benchmarks.engines import Indexes
from benchmarks.results import BenchmarkError, Measurement
from dev import stack
from dev.paths import DEV, PYTHON_BIN, ROOT
from dev.stack.commands import run, say, tail

VERSION = "7.3.0"
HOME = DEV / "programs" / f"pgsync-{VERSION}"
CHOICES = {
    "ELASTICSEARCH_CHUNK_SIZE": (1000, 500, 5000),
    "ELASTICSEARCH_THREAD_COUNT": (4, 2),
}


def install() -> None:
    if not (HOME / "bin/pgsync").exists():
        say(f"Installing PGSync {VERSION}")
        run([PYTHON_BIN / "uv", "venv", "--clear", "--python", sys.executable, HOME])
        run([PYTHON_BIN / "uv", "pip", "install", "--python", HOME / "bin/python", f"pgsync=={VERSION}"])


def measure(indexes: Indexes, sample: Indexes) -> Measurement:
    install()
    job = indexes.job
    settings = best(CHOICES, lambda settings: _load(sample, settings))
    with cpu_seconds("mysql", job.engine) as cpu:
        seconds = _load(indexes, settings)
    digest = indexes.digest(indexes.baseline, job.rows)
    note = f"{VERSION}; {described(settings)}"
    return Measurement(
        "pgsync.opensearch", job.rows, [seconds], job=job.name, digest=digest, note=note, details=cpu
    )


def environment(mysql: dict[str, Any], settings: Settings) -> dict[str, str]:
    engine = stack.connection("opensearch")
    env = settings | {
        # The only MySQL driver that it accepts.
        "PG_DRIVER": "pymysql",
        "PG_HOST": mysql["host"],
        "PG_PORT": mysql["port"],
        "PG_USER": mysql["login"],
        "PG_PASSWORD": mysql["password"],
        "OPENSEARCH": True,
        "ELASTICSEARCH_HOST": engine["host"],
        "ELASTICSEARCH_PORT": engine["port"],
        "ELASTICSEARCH_HTTP_COMPRESS": False,
        "ELASTICSEARCH_TIMEOUT": 600,
        "GENERAL_LOGGING_LEVEL": "WARNING",
        "CHECKPOINT_PATH": HOME,
    }
    return {name: str(value) for name, value in env.items()}


def _load(indexes: Indexes, settings: Settings) -> float:
    mysql = indexes.job.database
    creating = indexes.create_baseline()
    indexes.call("PUT", f"{indexes.baseline}/_settings", json=UNSAFE_OPENSEARCH)
    loaded = subprocess.run(
        [HOME / "bin/python", "-m", "benchmarks.baselines.pgsync_load", mysql["schema"], indexes.baseline],
        cwd=ROOT,
        env=environment(mysql, settings),
        capture_output=True,
        text=True,
    )
    if loaded.returncode:
        raise BenchmarkError(f"PGSync failed:\n{tail(loaded.stderr)}")
    return creating + float(loaded.stdout.split()[-1]) + indexes.commit_baseline()
