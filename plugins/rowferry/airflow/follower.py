"""Runs the follower as an Airflow task. Its DAG starts another run whenever one ends."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from airflow.sdk import Context

from rowferry.airflow import compat
from rowferry.airflow.compat import DagRunTriggerException
from rowferry.airflow.metrics import emit_report
from rowferry.airflow.task_keys import POSITIONS_KEY
from rowferry.core.context import JobContext
from rowferry.core.task_messages import as_json
from rowferry.follow.follower import follow, repair_here
from rowferry.follow.job_edits import Edits
from rowferry.model.stats import Stats
from rowferry.state.records import Position

log = logging.getLogger(__name__)

ASK_SECONDS = 2.0
# A new run picks up code changes that no local file shows, as in a versioned DAG bundle.
MAX_RUN_SECONDS = 3600.0
# The shortest time between two runs of the job that are triggered for one cause.
REPAIR_SECONDS = 600
PAUSE_AFTER_FAILURE_SECONDS = 30.0


class TaskHost:
    def __init__(self, context: Context, ctx: JobContext, is_killed: Callable[[], bool]) -> None:
        self._is_killed = is_killed
        self._context, self._task = context, context["ti"]
        self._ctx = ctx
        self._began = self._asked_at = time.monotonic()
        self._pauses = compat.Pauses(context)
        # Under `airflow dags test`, the follower delivers the changes so far, and then ends.
        self._is_a_test = self._pauses.is_a_test()
        self._was_paused = False

    def run(self) -> None:
        try:
            self._edits = Edits(self._ctx, Path(self._context["dag"].fileloc))
            follow(self._ctx, self)
        except DagRunTriggerException:
            raise
        except Exception as error:
            log.error("%s The next run starts in %.0f s.", error, PAUSE_AFTER_FAILURE_SECONDS)
            until = time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
            while time.monotonic() < until and not (self._is_a_test or self.wants_stop()):
                time.sleep(ASK_SECONDS)
            raise

    def wants_stop(self) -> bool:
        """Return whether the DAG was paused or the task killed. A pause does not stop a running task."""
        if not self._is_a_test and time.monotonic() - self._asked_at >= ASK_SECONDS:
            self._was_paused, self._asked_at = self._pauses.is_paused(self._task.dag_id), time.monotonic()
        return self._was_paused or self._is_killed()

    def is_outdated(self) -> bool:
        longest = ASK_SECONDS if self._is_a_test else min(MAX_RUN_SECONDS, self._pauses.longest_run)
        return time.monotonic() - self._began > longest or self._edits.have_come()

    def repair(self, ctx: JobContext, cause: str) -> None:
        """Trigger a run of the job's own DAG, which has splits and retries.

        Triggering ends the follower's run, and its next run continues.
        """
        job = ctx.name
        if self._is_a_test or self._pauses.is_paused(job):
            repair_here(ctx, self)
            return
        run_id = f"follow__{cause}_{int(time.time() // REPAIR_SECONDS)}"
        if self._task.get_dr_count(job, states=["queued", "running"]) or self._task.get_dr_count(
            job, run_ids=[run_id]
        ):
            return
        raise DagRunTriggerException(
            trigger_dag_id=job,
            dag_run_id=run_id,
            conf=None,
            logical_date=None,
            reset_dag_run=False,
            skip_when_already_exists=True,
            wait_for_completion=False,
            allowed_states=[],
            failed_states=[],
            poke_interval=0,
            deferrable=False,
        )

    def report(self, job: str, delivered: Stats, position: Position) -> None:
        emit_report(job, delivered, position)
        # For the page, which can't read the state of every target.
        compat.task_state(self._context).set(POSITIONS_KEY, as_json({job: position}))
