"""Serves a follower's metrics to Prometheus. Each scrape judges the last reports anew, so silence shows."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, Metric

from rowferry.core.context import JobContext
from rowferry.errors import PermanentError, RowferryError
from rowferry.inspect.health import judge
from rowferry.inspect.prometheus import JOB_LABEL, StatusCollector
from rowferry.inspect.status import Status, status_from
from rowferry.model.stats import Stats
from rowferry.run.failures import failed_runs
from rowferry.state.records import FailedRun, Follower, Position

Jobs = Callable[[], Mapping[str, JobContext | RowferryError]]

LOOPBACK = "127.0.0.1"
# How often a report also reads the failed runs, which other processes store.
FAILURES_SECONDS = 30.0
COUNTERS = {
    "read": "Rows that the follower has read.",
    "written": "Documents that the follower has written.",
    "unchanged": "Documents that the follower has found unchanged.",
    "rejected": "Documents that were rejected when the follower tried them.",
    "deleted": "Documents that the follower has deleted.",
}
_ADDRESS = re.compile(r"((\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")
_UNREPORTED = "It has not reported yet."


class _Report(NamedTuple):
    position: Position
    counts: Counter[str]


class Exporter:
    """A job's entries are replaced whole, and only by the job's own thread, so a scrape needs no lock."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._reports: dict[str, _Report] = {}
        self._failed_runs: dict[str, list[FailedRun]] = {}
        self._failures_due: dict[str, float] = {}

    def report(self, job: str, delivered: Stats, position: Position) -> None:
        counts = Counter({name: getattr(delivered, name) for name in COUNTERS})
        last = self._reports.get(job)
        self._reports[job] = _Report(position, last.counts + counts if last else counts)
        has_run = last and last.position.outcome != position.outcome
        if has_run or time.monotonic() >= self._failures_due.get(job, 0.0):
            self._read_failed_runs(job)

    def collect(self) -> Iterator[Metric]:
        jobs = dict(self._jobs())
        statuses = {
            job: self._status(ctx) if isinstance(ctx, JobContext) else None for job, ctx in jobs.items()
        }
        yield from StatusCollector(statuses).collect()
        for name, meaning in COUNTERS.items():
            counter = CounterMetricFamily(f"rowferry_follower_{name}", meaning, labels=[JOB_LABEL])
            for job in jobs:
                counter.add_metric([job], last.counts[name] if (last := self._reports.get(job)) else 0)
            yield counter

    def _read_failed_runs(self, job: str) -> None:
        self._failures_due[job] = time.monotonic() + FAILURES_SECONDS
        if isinstance(ctx := self._jobs().get(job), JobContext):
            with suppress(RowferryError), closing(ctx.copy()) as own:
                self._failed_runs[job] = failed_runs(own)

    def _status(self, ctx: JobContext) -> Status:
        last = self._reports.get(ctx.name)
        position = last.position if last else None
        unreported = Follower(datetime.now(UTC), 0.0, blocked=_UNREPORTED)
        health = judge(ctx.name, ctx.job, position, self._failed_runs.get(ctx.name, ()), unreported)
        found = status_from(ctx.name, ctx.job.target.type, position, health)
        if position:
            found.documents, found.rejects = position.documents, position.rejects
        return found


@contextmanager
def serve_metrics(address: str, jobs: Jobs) -> Iterator[Exporter]:
    """Serve the jobs' metrics at `[HOST:]PORT`. The server's threads call `jobs`."""
    host, port = _host_and_port(address)
    exporter, registry = Exporter(jobs), CollectorRegistry()
    registry.register(exporter)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise PermanentError(
            f"Can't serve metrics at {host}:{port} ({error}). Name a free port of this machine."
        ) from None
    try:
        yield exporter
    finally:
        server.shutdown()
        server.server_close()


def _host_and_port(address: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    if not (found and 0 < int(found["port"]) < 2**16):
        raise PermanentError(
            f"{address!r} is no address for metrics. Write PORT or HOST:PORT, such as 9464 or 0.0.0.0:9464."
        )
    return found["v6"] or found["host"] or LOOPBACK, int(found["port"])
