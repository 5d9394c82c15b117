"""Gets a follower the runs that it needs: from the job's DAG, which has splits and retries, or else here."""

import logging
import threading
import time
from collections.abc import Callable

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowRuntimeError
from xxhash import xxh3_64_hexdigest

from rowferry.airflow import compat, supervisor
from rowferry.airflow.supervisor import one_at_a_time
from rowferry.errors import TransientError

log = logging.getLogger(__name__)

# The shortest time between two runs of the job that are triggered for one cause.
REPAIR_SECONDS = 600
POLL_SECONDS = 3.0


class DagRepairs:
    def __init__(self, context: Context, has_ended: threading.Event) -> None:
        self._task, self._pauses = context["ti"], compat.Pauses(context)
        self._has_ended = has_ended
        # The last run that was triggered for each job and cause, and when.
        self._triggered: dict[tuple[str, str], tuple[str, float]] = {}

    def repair(self, job: str, cause: str, run_here: Callable[[], None]) -> None:
        """Trigger the job's DAG unless it is running, and wait for it. Call `run_here` if it is paused.

        A DAG that drains is still running, and is paused afterwards.
        """
        try:
            is_done = self._leave_to_the_dag(job, cause)
        except AirflowRuntimeError as error:
            log.warning("Can't start a run of the DAG %s yet: %s", job, error)
            return
        if not is_done:
            run_here()

    def _leave_to_the_dag(self, job: str, cause: str) -> bool:
        with one_at_a_time:
            if self._pauses.is_paused(job):
                return False
            run_id = None if self._is_busy(job) else self._trigger(job, cause)
        while self._is_busy(job):
            if self._has_ended.wait(POLL_SECONDS):
                return True
            with one_at_a_time:
                if self._pauses.is_paused(job):
                    return False
        with one_at_a_time:
            has_failed = run_id and self._task.get_dr_count(job, run_ids=[run_id], states=["failed"])
        if has_failed:
            raise TransientError(f"The run {run_id} of the DAG {job} failed. Its log tells why.")
        return True

    def _is_busy(self, job: str) -> bool:
        with one_at_a_time:
            return bool(self._task.get_dr_count(job, states=["queued", "running"]))

    def _trigger(self, job: str, cause: str) -> str:
        """Return the id of the run for this cause, which is started unless it was in the last ten minutes."""
        now = time.time()
        self._triggered = {key: run for key, run in self._triggered.items() if now - run[1] < REPAIR_SECONDS}
        if (job, cause) not in self._triggered:
            # The id keeps the follower's next process from starting the same run again.
            run_id = f"follow__{xxh3_64_hexdigest(cause.encode())}_{int(now // REPAIR_SECONDS)}"
            if not self._task.get_dr_count(job, run_ids=[run_id]):
                supervisor.trigger(job, run_id)
            self._triggered[job, cause] = run_id, now
        return self._triggered[job, cause][0]
