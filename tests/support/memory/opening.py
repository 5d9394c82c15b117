"""Opening a job's ends in memory, where its connections lead there."""

from contextlib import contextmanager
from unittest.mock import patch

from rowferry.core import context
from rowferry.sources import open_source
from rowferry.targets import open_target
from rowferry.targets.keyed.mirror import open_keyed
from rowferry.targets.search import target as search
from rowferry.targets.search.engine_factory import open_engine
from tests.support.memory.database import MemorySource
from tests.support.memory.server import server_of
from tests.support.memory.table import MemorySink, Table


@contextmanager
def ends_in_memory():
    with (
        patch.multiple(context, open_source=_open_source, open_target=_open_target),
        patch.object(search, "open_engine", _open_engine),
    ):
        yield


def _open_source(job, connections, include):
    server = isinstance(job.source.conn_id, str) and server_of(connections, job.source.conn_id)
    return MemorySource(server, job.source) if server else open_source(job, connections, include)


def _open_target(name, job, connections, include):
    if isinstance(server := server_of(connections, job.target.conn_id), Table):
        return open_keyed(name, job, MemorySink(server, name, job.target))
    return open_target(name, job, connections, include)


def _open_engine(spec, connections, include):
    server = server_of(connections, spec.conn_id)
    return server.open(spec) if server else open_engine(spec, connections, include)
