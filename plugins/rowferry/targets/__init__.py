"""Where documents go. Each target is imported only by the jobs that use it."""

from rowferry.connections import Connections
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.targets.base import Target


def open_target(name: str, job: Job, connections: Connections, include: Include) -> Target:
    from rowferry.targets.search.target import SearchTarget

    return SearchTarget(name, job.target, connections, include)
