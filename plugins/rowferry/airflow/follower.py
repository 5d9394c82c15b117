"""Runs the follower as an Airflow task. Its DAG starts another run whenever one ends."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from airflow.sdk import Context
from msgspec.structs import replace

from rowferry.airflow import compat, supervisor
from rowferry.airflow.backlog import Backlog
from rowferry.airflow.connections import AirflowConnections
from rowferry.airflow.metrics import emit_report
from rowferry.airflow.parsed import NamedFollower, refuse_changed_variables
from rowferry.airflow.repairs import DagRepairs
from rowferry.airflow.supervisor import one_at_a_time
from rowferry.airflow.task_keys import POSITIONS_KEY
from rowferry.core.context import JobContext
from rowferry.core.task_messages import as_json
from rowferry.errors import PermanentError, RowferryError
from rowferry.follow.code_edits import CodeEdits
from rowferry.follow.follower import follow
from rowferry.follow.host import MAX_REPAIRS
from rowferry.follow.job_edits import WatchedJobs
from rowferry.follow.repairs import repair_here
from rowferry.model.stats import Stats
from rowferry.state.records import Position

log = logging.getLogger(__name__)

ASK_SECONDS = 2.0
# How often the connections are looked up again, so that a new password arrives.
CONNECTIONS_SECONDS = 60.0
# How long the end waits for the last positions to be stored. SIGKILL may follow SIGTERM after four seconds.
LAST_STORE_SECONDS = 0.8
PAUSE_AFTER_FAILURE_SECONDS = 30.0


class TaskHost:
    """The follower's host in a task.

    A thread of its own asks for the DAG's state and stores the positions, so that the follower never waits
    for Airflow's API server.
    """

    def __init__(self, context: Context, named: NamedFollower, is_killed: Callable[[], bool]) -> None:
        supervisor.share_among_threads()
        self._context, self._include, self._is_killed = context, named.include, is_killed
        self._began = time.monotonic()
        self._dag = compat.stored_dag(context)
        # Only `airflow dags test` runs a paused DAG by hand. The follower then ends when it has caught up.
        is_by_hand = context["dag_run"].run_type == "manual" and bool(self._dag and self._dag.is_paused)
        self._backlog = Backlog() if supervisor.is_in_process() or is_by_hand else None
        self._bundle_version = None if self._backlog else compat.bundle_version(context)
        self._connections = AirflowConnections()
        self._code = CodeEdits(named.parsed_at, Path(context["dag"].fileloc))
        self._watched = WatchedJobs(
            named.include,
            self._connections,
            self._code,
            followers=() if named.given else [named.name],
            given=named.given,
        )
        self._refused: dict[str, PermanentError] = {}
        self._positions: dict[str, Position] = {}
        self._has_news, self._has_ended = threading.Event(), threading.Event()
        self._repairs = DagRepairs(context, self._has_ended)
        self._repair_slots = threading.BoundedSemaphore(MAX_REPAIRS)
        self._repairing_here: set[str] = set()
        self._why_stop: str | None = None

    def run(self) -> None:
        asking = threading.Thread(target=self._keep_asking, name="rowferry-airflow", daemon=True)
        asking.start()
        try:
            follow(self)
            log.info("The follower has stopped, since %s.", self._why_stop)
        except Exception as error:
            log.error("%s The next run starts within %.0f s.", error, PAUSE_AFTER_FAILURE_SECONDS)
            self._wait_for_a_cure()
            raise
        finally:
            self._has_ended.set()
            # In a test's process, a request that outlived the task would restore the wrong channel.
            asking.join(None if self._backlog else LAST_STORE_SECONDS)

    def jobs(self) -> Mapping[str, JobContext | RowferryError]:
        return {name: self._unless_refused(name, job) for name, job in self._watched.current().items()}

    def wants_stop(self) -> bool:
        self._why_stop = self._why_stop or self._reason_to_stop()
        return bool(self._why_stop)

    def repair(self, ctx: JobContext, cause: str) -> None:
        if self._backlog:
            self._repair_here(ctx.name)
            self._backlog.note_progress()
        else:
            self._repairs.repair(ctx.name, cause, lambda: self._repair_here(ctx.name))

    def masked(self, text: str) -> str:
        return compat.masked(text)

    def report(self, job: str, delivered: Stats, position: Position) -> None:
        emit_report(job, delivered, position)
        self._positions[job] = _for_the_page(position)
        self._has_news.set()
        if self._backlog:
            self._backlog.note(job, delivered, position)

    def _reason_to_stop(self) -> str | None:
        dag, jobs = self._dag, self._watched.latest
        if self._is_killed():
            return "it got SIGTERM"
        if self._code.edited:
            return f"{self._code.edited} has changed"
        if not jobs:
            return "it has no job any more"
        if self._backlog:
            is_over = not self._repairing_here and self._backlog.is_over(jobs)
            return "it has delivered what it could of the changes so far" if is_over else None
        if dag is None:
            is_over = not self._repairing_here and time.monotonic() - self._began > compat.BLIND_RUN_SECONDS
            return "this Airflow tells no task of a pause" if is_over else None
        if dag.is_paused:
            return "its DAG is paused"
        if self._bundle_version and dag.bundle_version not in (None, self._bundle_version):
            return "its DAG bundle has a new version"
        return None

    def _unless_refused(self, name: str, found: JobContext | RowferryError) -> JobContext | RowferryError:
        """Return the error of a job whose variables the DAG processor has not seen with these values."""
        if isinstance(found, JobContext) and self._dag:
            try:
                refuse_changed_variables(found.job, self._dag.tags)
            except PermanentError as error:
                return self._refused.setdefault(name, error)
        return found

    def _repair_here(self, name: str) -> None:
        self._repairing_here.add(name)
        try:
            with self._repair_slots:
                self._code.check()
                if self.wants_stop() or self._code.is_unsettled:
                    return
                job = self._watched.on_disk(name)
                if self._dag:
                    refuse_changed_variables(job, self._dag.tags)
                with closing(JobContext(name, job, self._connections, self._include)) as ctx:
                    repair_here(ctx, self)
        finally:
            self._repairing_here.discard(name)

    def _wait_for_a_cure(self) -> None:
        """Put off the next run, unless a job is edited."""
        failed, until = self._watched.latest, time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
        while time.monotonic() < until and not (self._backlog or self.wants_stop()):
            if any(job is not failed.get(name) for name, job in self._watched.current().items()):
                return
            time.sleep(0.2)

    def _keep_asking(self) -> None:
        looked_up_at = time.monotonic()
        while True:
            is_last = self._has_ended.wait(ASK_SECONDS)
            _despite_failure("store the positions for the page", self._store_positions)
            if is_last:
                break
            _despite_failure("tell whether the DAG is paused", self._read_dag)
            if time.monotonic() - looked_up_at > CONNECTIONS_SECONDS:
                looked_up_at = time.monotonic()
                _despite_failure("look up the connections", self._refresh_connections)

    def _read_dag(self) -> None:
        with one_at_a_time:
            self._dag = compat.stored_dag(self._context)

    def _refresh_connections(self) -> None:
        if self._connections.refresh():
            log.info("A connection has changed, so the jobs are opened again.")
            self._watched.renew()

    def _store_positions(self) -> None:
        """Store the positions for the page, which can't read the state of every target."""
        if self._has_news.is_set():
            self._has_news.clear()
            positions = as_json(self._positions.copy())
            with one_at_a_time:
                compat.task_state(self._context).set(POSITIONS_KEY, positions)


def _despite_failure(purpose: str, request: Callable[[], None]) -> None:
    try:
        request()
    except Exception as error:
        log.warning("Airflow failed to %s, and is asked again: %s", purpose, error)


def _for_the_page(position: Position) -> Position:
    """Leave out the large parts, since Airflow wants a task's state to stay under 64 KB."""
    heartbeat = position.follower and replace(position.follower, cursor=None)
    outcome = position.outcome and replace(position.outcome, total=type(position.outcome.total)())
    return replace(
        position, source=None, origins=None, origin=[], outcome=outcome, witnesses={}, follower=heartbeat
    )
