"""The status of jobs as Prometheus's series."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from rowferry.inspect.health import FollowerState
from rowferry.inspect.status import Status

# Prometheus gives each series a label `job` of its own, and would rename ours.
JOB_LABEL = "rowferry_job"

# By name: the help, and the value. A value that is not known has no sample.
GAUGES: dict[str, tuple[str, Callable[[Status], float | datetime | None]]] = {
    "last_run_failed": ("1 if the last run of all keys failed.", lambda one: bool(one.health.failed_run)),
    "last_audit_failed": ("1 if the last audit failed.", lambda one: bool(one.health.failed_audit)),
    "deletions_held": ("1 while the guard holds deletions.", lambda one: one.health.holds_deletions),
    "follower_blocked": ("1 while the follower can't deliver.", lambda one: one.health.is_blocked),
    "follower_queued_documents": (
        "About how many documents wait in the slow lane.",
        lambda one: one.health.queued if one.health.follower else None,
    ),
    "freshness_known": (
        "0 if nothing is live, or a replica can't tell its lag.",
        lambda one: one.fresh_as_of is not None,
    ),
    "fresh_as_of_timestamp_seconds": (
        "The time up to which the source's changes have arrived.",
        lambda one: one.fresh_as_of,
    ),
    "lag_seconds": ("How long a change may have been waiting.", lambda one: one.lag_seconds),
    "last_success_timestamp_seconds": (
        "When the last successful run ended.",
        lambda one: one.outcome.finished_at if one.outcome else None,
    ),
    "last_reconcile_timestamp_seconds": ("When all rows were last visited.", lambda one: one.reconciled_at),
    "documents": ("The job's documents in the target.", lambda one: one.documents),
    "rejects": ("The rejects that stand.", lambda one: one.rejects),
}


@dataclass
class StatusCollector:
    # By job. None for a job whose files or target can't be read.
    statuses: Mapping[str, Status | None]

    def collect(self) -> Iterator[Metric]:
        known = {job: one for job, one in self.statuses.items() if one}
        readable = {job: job in known for job in self.statuses}
        healthy = {job: job in known and not known[job].faults for job in self.statuses}
        yield _gauge("readable", "0 if the job's files or its target can't be read.", readable)
        yield _gauge("healthy", "1 unless `rowferry status` would exit with 1.", healthy)
        states = GaugeMetricFamily(
            "rowferry_follower_state", "1 for the state that the follower is in.", labels=[JOB_LABEL, "state"]
        )
        for job, one in known.items():
            for state in FollowerState if one.health.follower else ():
                states.add_metric([job, state.value], state is one.health.follower)
        yield states
        for name, (meaning, value_of) in GAUGES.items():
            yield _gauge(name, meaning, {job: value_of(one) for job, one in known.items()})


def as_text(statuses: Mapping[str, Status | None]) -> str:
    return generate_latest(StatusCollector(statuses)).decode()


def _gauge(name: str, meaning: str, values: Mapping[str, float | datetime | None]) -> Metric:
    gauge = GaugeMetricFamily(f"rowferry_{name}", meaning, labels=[JOB_LABEL])
    for job, value in values.items():
        if value is not None:
            gauge.add_metric([job], value.timestamp() if isinstance(value, datetime) else value)
    return gauge
