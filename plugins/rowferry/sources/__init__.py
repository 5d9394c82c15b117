"""Where records come from. Each source is imported only by the jobs that use it."""

from rowferry.connections import Connections
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.sources.base import Source


def open_source(job: Job, connections: Connections, include: Include) -> Source:
    from rowferry.sources.sql.mysql import MySql
    from rowferry.sources.sql.source import SqlSource

    spec = job.source
    return SqlSource(spec, MySql(connections, spec.conn_id), include, job.lookback)
