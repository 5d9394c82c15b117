"""A job's state for the templates: what Airflow recorded, and what its index says."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import pendulum
from airflow.configuration import conf
from airflow.models import DagRun

from rowferry.airflow.job_summary import JobSummary
from rowferry.airflow.page.background_queries import Answer, Question
from rowferry.airflow.page.engines import Index
from rowferry.airflow.page.follower_dag import FollowerDag
from rowferry.airflow.page.follower_view import FollowerView, follower_view
from rowferry.airflow.page.runs import RunView
from rowferry.airflow.page.schedule import is_overdue
from rowferry.core.task_messages import Plan
from rowferry.inspect.health import fresh_as_of
from rowferry.inspect.status import Status, after_a_rollback
from rowferry.state.records import FailedRun


@dataclass(frozen=True)
class JobView:
    name: str
    is_paused: bool
    # Why the job file is invalid.
    broken: str | None
    summary: JobSummary | None
    index: Index | None
    question: Question[Status] | None
    # The newest first.
    history: list[DagRun]
    last: RunView | None
    last_delivery: RunView | None
    # The newest failed run of all keys, if no later Airflow run has made it good.
    failure: RunView | None
    unpublished_question: Question[int] | None
    follower_dag: FollowerDag | None

    @cached_property
    def answer(self) -> Answer[Status]:
        return self.question.answer() if self.question else Answer()

    @property
    def is_busy(self) -> bool:
        is_awaited = self.answer.is_awaited or self._unpublished.is_awaited
        is_changing = (self.last and self.last.is_active) or (self.follower and self.follower.is_changing)
        return is_awaited or bool(is_changing)

    @property
    def standing_failure(self) -> RunView | None:
        """The failed run, unless all rows were visited since, for example from the command line."""
        visited = self.answer.value and self.answer.value.reconciled_at
        failure = self.failure
        return None if visited and failure and failure.began and visited > failure.began else failure

    @property
    def failed_rebuild_rejects(self) -> int | None:
        """The number of rejects in a failed rebuild, which the live index does not count."""
        return self._unpublished.value if self.standing_failure else None

    @cached_property
    def _unpublished(self) -> Answer[int]:
        return self.unpublished_question.answer() if self.unpublished_question else Answer()

    @property
    def rollback(self) -> str | None:
        return after_a_rollback(self.answer.value) if self.answer.value else None

    @property
    def hold(self) -> Status | None:
        """The status, if it tells of a held generation."""
        return self.answer.value if self.answer.value and self.answer.value.held else None

    @property
    def is_held_by_rollback(self) -> bool:
        return bool(self.answer.value and self.answer.value.definition_rolled_back)

    @property
    def fresh_as_of(self) -> datetime | None:
        """The time up to which all of the source's changes have been delivered."""
        if live := self.answer.value:
            return live.fresh_as_of
        plan = self.last_delivery.plan if self.last_delivery else None
        times = []
        if plan and not plan.stale and plan.replica_lag is not None:
            times.append(plan.started_at - timedelta(seconds=plan.replica_lag))
        followed = self.follower_dag.position if self.follower_dag else None
        if followed and (time := fresh_as_of(followed)):
            times.append(time)
        return max(times, default=None)

    @cached_property
    def follower(self) -> FollowerView | None:
        return follower_view(self.name, self.summary, self.follower_dag, self.answer)

    @property
    def other_failures(self) -> list[FailedRun]:
        """The failed runs that the target knows of, where Airflow has none to show."""
        live = self.answer.value
        return live.health.failed_runs if live and not self.standing_failure else []

    @property
    def unseen(self) -> list[str]:
        """The changes that no sync sees."""
        return self._coverage.unseen if self._coverage else []

    @property
    def untraced(self) -> list[str]:
        """The changes that can't be traced to documents, and so lead to a reconcile."""
        return self._coverage.untraced if self._coverage else []

    @property
    def _coverage(self) -> Status | Plan | None:
        return self.answer.value or (self.last_delivery.plan if self.last_delivery else None)

    @property
    def documents(self) -> int | None:
        if live := self.answer.value:
            return live.documents
        run = self.last_delivery
        if run and run.outcome and run.plan and run.plan.visits_all:
            return run.outcome.total.held or run.outcome.total.written
        return None

    @property
    def rejects(self) -> int | None:
        if live := self.answer.value:
            return live.rejects
        # The page reads stored rejects only from an index. For other targets, show the last run's count.
        outcome = self.last_delivery.outcome if self.last_delivery and not self.index else None
        return outcome.total.rejected if outcome else None

    @property
    def is_overdue(self) -> bool:
        if not (self.summary and self.summary.cron and self.fresh_as_of) or self.is_paused:
            return False
        zone = conf.get("core", "default_timezone", fallback="utc")
        now = pendulum.now("local" if zone == "system" else zone)
        return is_overdue(self.summary.cron, self.fresh_as_of, now)

    @property
    def problem(self) -> str | None:
        live = self.answer.value
        return self.broken or self.answer.error or " ".join(live.problems if live else ())

    @property
    def needs_attention(self) -> bool:
        is_late = self.is_overdue or self.is_held_by_rollback or (self.follower and self.follower.is_troubled)
        return bool(
            self.problem
            or self.hold
            or self.standing_failure
            or self.other_failures
            or is_late
            or self.rejects
        )
