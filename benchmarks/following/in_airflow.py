"""The DAG `JOB.follow` under the benchmark's scheduler: idle, and at a steady rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from benchmarks import programs
from benchmarks.bench import Bench
from benchmarks.cpu import used_by
from benchmarks.following import idle
from benchmarks.following.catalogue import seeded
from benchmarks.following.jobs import LogJob
from benchmarks.following.load import Load
from benchmarks.following.servers import sessions
from benchmarks.following.shop_writer import ShopWriter
from benchmarks.results import BenchmarkError
from benchmarks.scheduler import service_of
from dev.airflow_api import Airflow, DagRun, wait_for

WAIT_SECONDS = 120


@dataclass
class Task:
    process: psutil.Process

    def check(self) -> None:
        if not self.process.is_running():
            raise BenchmarkError("The follower's task ended.")

    def cpu_seconds(self) -> dict[str, float]:
        return {"cpu_tasks": used_by(self.process)}

    def peak_mb(self) -> float:
        return programs.peak_mb(self.process.pid)


def measure(engine: str, bench: Bench) -> None:
    job, size = LogJob("catalogue", bench.size.followed, engine), bench.size
    with seeded(job) as shop, sessions(job) as opened:
        with bench.scheduler.awake() as airflow, _following(airflow, f"{job.name}.follow") as task:
            resting = idle.measure(job, task, service_of(airflow), size.idle_seconds)
            load, before = (
                Load(ShopWriter(opened), shop.indexes, [job.name], task),
                idle.writes(shop.indexes),
            )
            load.warm_up(size.warm_up_seconds)
            if idle.writes(shop.indexes) == before:
                raise BenchmarkError(f"{engine} does not count writes where they are looked for.")
            steady = load.lasting(size.load_seconds)
        job.audit()
    bench.results.add(resting)
    bench.results.add(steady.measurement(f"following.airflow.{engine}", job.rows))


@contextmanager
def _following(airflow: Airflow, dag_id: str) -> Iterator[Task]:
    def running() -> DagRun | None:
        return next(iter(airflow.runs(dag_id, state="running")), None)

    def pid(run: DagRun | None) -> int | None:
        task = run and run.task("follow")
        return task["pid"] if task and task["state"] == "running" else None

    airflow.unpause(dag_id)
    try:
        yield Task(psutil.Process(wait_for(lambda: pid(running()), f"the task of {dag_id}", WAIT_SECONDS)))
    finally:
        run = running()
        airflow.pause(dag_id)
        wait_for(lambda: not pid(run), "the follower's end", WAIT_SECONDS)
    for failed in airflow.runs(dag_id, state="failed"):
        raise BenchmarkError(f"{dag_id} failed.\n{failed.failures()}")
