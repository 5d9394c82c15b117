"""The summary of a job that the page shows.

It is stored with the DAG, because the API server may have no job files, and some jobs have none at all.
"""

from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.job.base import Spec
from rowferry.job.model import Job
from rowferry.job.shards import shown
from rowferry.job.targets import SearchTargetSpec

_NAMING_KEYS = ("table", "sql", "topic", "name", "path")


class Endpoint(Struct, frozen=True):
    type: str
    name: str
    conn_id: str | None = None
    in_place: bool = False


class JobSummary(Struct, frozen=True):
    source: Endpoint
    target: Endpoint
    is_index: bool
    cron: str | None = None
    follows: bool = False
    # The job's `follower`, if it names one.
    follower: str | None = None
    # The job's `follow`, if that polls.
    interval: timedelta | None = None

    def as_job(self, **keys: Any) -> Job:
        """Return a job with no source, which is enough to judge its health."""
        return Job.model_construct(follow=self.interval or self.follows, follower=self.follower, **keys)


def summary(job: Job) -> str:
    ends = _endpoint(job.source), _endpoint(job.target)
    cron = job.schedule if isinstance(job.schedule, str) else None
    interval = job.follow if isinstance(job.follow, timedelta) else None
    return msgspec.json.encode(
        JobSummary(
            *ends, isinstance(job.target, SearchTargetSpec), cron, bool(job.follow), job.follower, interval
        )
    ).decode()


def _endpoint(spec: Spec) -> Endpoint:
    given = dict(spec)
    name = next((given[key] for key in _NAMING_KEYS if given.get(key)), "")
    conn_id = given.get("conn_id") and shown(given["conn_id"])
    return Endpoint(given["type"], shown(name), conn_id, given.get("in_place", False))
