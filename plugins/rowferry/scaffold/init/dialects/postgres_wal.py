"""Asks what stops a job from reading PostgreSQL's WAL. It makes no slot, and writes nothing."""

from contextlib import closing

from rowferry.errors import RowferryError
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.sources.sql.changes.wal.client import ReplicationClient
from rowferry.sources.sql.shards.opening import open_shards


def obstacles(job: Job, connections: Connections, include: Include) -> list[str]:
    """List what the job would lack with `wal: true`, each with its remedy."""
    with_wal = job.model_copy(update={"source": job.source.model_copy(update={"wal": True})})
    (shard,) = open_shards(with_wal, connections, include)
    with closing(shard.connection) as connection:
        # A new job has no slot yet, so any name will do.
        connection.name_slot("init", str)
        try:
            assert connection.log_feed
            if problems := connection.log_feed.log.problems():
                return problems
        except RowferryError as error:
            return [str(error)]
    try:
        ReplicationClient(connections, connection.conn_id).close()
    except RowferryError as error:
        return [f"The connection must lead to the server itself, and not to a pool. {error}"]
    return []
