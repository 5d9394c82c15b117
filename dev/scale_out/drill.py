"""Rebuild the catalogue while a worker, and then a Solr node, is killed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dev.airflow_api import Airflow, DagRun, wait_for
from dev.scale_out import cluster
from dev.scale_out.celery_airflow import JOB, WORKERS, home
from dev.scale_out.solr_cloud import NODES
from dev.stack import StackError
from dev.stack.commands import say

# A split then takes half a minute, so that both kills hit splits that are under way.
ROWS_PER_SECOND = 120
RUN_SECONDS = 900
DOOMED_WORKER, SPARED_WORKER = WORKERS
# The first is the host that every task tries first.
DOOMED_NODE, SPARED_NODE = NODES


@dataclass(frozen=True)
class Outcome:
    run: DagRun
    # The numbers of the splits that were under way on the killed worker, and when the node was killed.
    lost_their_worker: list[int]
    lost_their_node: list[int]


def drill(airflow: Airflow) -> Outcome:
    run = airflow.trigger(JOB, mode="rebuild")
    say(f"Started the run {run.id}")
    interrupted = _await(run, lambda: _under_way(run, DOOMED_WORKER), f"a split on {DOOMED_WORKER}")
    cluster.kill(DOOMED_WORKER)
    say(f"Killed {DOOMED_WORKER} during the splits {interrupted}")

    def once_resumed() -> list[int]:
        splits = _under_way(run, SPARED_WORKER)
        resumed = any("resumes after" in task_log(SPARED_WORKER, "load", number) for number in splits)
        return splits if resumed else []

    disturbed = _await(run, once_resumed, f"a split to resume on {SPARED_WORKER}")
    cluster.kill(DOOMED_NODE)
    say(f"Killed {DOOMED_NODE} during the splits {disturbed}")
    if run.wait(RUN_SECONDS).state != "success":
        raise _failure("The run failed.")
    return Outcome(run, interrupted, disturbed)


def task_log(worker: str, task_id: str, number: int | None = None) -> str:
    """What a task's tries on this worker have logged."""
    split = "" if number is None else f"map_index={number}/"
    return "".join(
        path.read_text() for path in sorted(_logs(worker).glob(f"*/*/task_id={task_id}/{split}*.log"))
    )


def _under_way(run: DagRun, worker: str) -> list[int]:
    """Running splits that have stored a checkpoint, and are not near their end."""
    running = [task["map_index"] for task in run.tasks("load") if task["state"] == "running"]
    here = [number for number in running if task_log(worker, "load", number)]
    checkpoints = {number: run.stored("load", number, "rowferry_checkpoint") for number in here}
    early = cluster.PRODUCTS / cluster.SPLITS / 2
    return [number for number, at in checkpoints.items() if at and 0 < at["tally"].get("read", 0) < early]


def _await(run: DagRun, splits: Callable[[], list[int]], what: str) -> list[int]:
    def unless_ended() -> list[int]:
        if run.has_ended():
            raise _failure(f"The run ended as {run.state} while the drill waited for {what}.")
        return splits()

    return wait_for(unless_ended, what, RUN_SECONDS)


def _failure(message: str) -> StackError:
    return StackError(f"{message} The task logs are in {' and '.join(str(_logs(name)) for name in WORKERS)}.")


def _logs(worker: str) -> Path:
    return home(worker) / "logs"
