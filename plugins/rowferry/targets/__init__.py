"""Where documents go. Each target is a module with `open_target`, imported only by jobs that use it."""

from rowferry.connections import Connections
from rowferry.extras import import_extra
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.targets.base import Target

_MODULES = {
    "solr": "search.target",
    "elasticsearch": "search.target",
    "table": "table.target",
    "kafka": "kafka.target",
    "hbase": "hbase.target",
    "files": "files.target",
    "report": "report.target",
}


def open_target(name: str, job: Job, connections: Connections, include: Include) -> Target:
    kind = job.target.type
    module = import_extra(f"{__name__}.{_MODULES[kind]}", kind)
    target: Target = module.open_target(name, job, connections, include)
    return target
