"""Rowferry's share of the fixed cost. Each figure comes from a new process that has imported Airflow."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.jobs import INCLUDE, job_file
from benchmarks.results import BenchmarkError, Measurement
from dev import stack
from dev.paths import ROOT
from dev.stack.commands import tail

JOB_FILES = 200

_TIMED = """
import time
from airflow.sdk import DAG, BaseOperator
import airflow.sdk.execution_time.task_runner
began = time.perf_counter()
{}
print(time.perf_counter() - began)
"""
_PARSE = """
from rowferry import build_dags
dags = build_dags()
assert len(dags) == {} and not any("broken" in dag.tags for dag in dags.values())
"""
_TASK = """
import rowferry.airflow.connections, rowferry.airflow.hooks.mysql, rowferry.run.load
import rowferry.sources.sql.source, rowferry.sources.sql.dialects.mysql.session
import rowferry.targets.search.target
import rowferry.targets.search.elasticsearch.documents
"""


def measure(home: Path, repeats: int) -> list[Measurement]:
    """Half of the job files are the catalogue, and half are wide."""
    env = stack.airflow_env(home) | {"PYTHONPATH": str(ROOT / "plugins")}

    def timed(name: str, files: int, code: str) -> Measurement:
        include = home / name
        shutil.copytree(INCLUDE / "sql", include / "sql", dirs_exist_ok=True)
        (include / "jobs").mkdir(exist_ok=True)
        for number in range(files):
            example = "catalogue" if number % 2 else "wide"
            (include / "jobs" / f"job_{number}.yaml").write_text(job_file(example))
        code = _TIMED.format(_PARSE.format(files) + code)
        seconds = [_seconds(code, env | {"ROWFERRY_INCLUDE": str(include)}) for _ in range(repeats + 1)]
        return Measurement(name, files, seconds[1:])

    return [timed("parse", JOB_FILES, ""), timed("imports", 1, _TASK)]


def _seconds(code: str, env: dict[str, str]) -> float:
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(tail(done.stderr))
    return float(done.stdout.split()[-1])
