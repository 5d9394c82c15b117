"""Opens a connection for each `conn_id` that a job's children name."""

from collections import deque
from collections.abc import Sequence

from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.remote.connection import RemoteConnection
from rowferry.sources.sql.remote.tree import RemoteTree


def open_remote(
    job: Job, connections: Connections, include: Include, above: Sequence[SourceConnection]
) -> list[RemoteConnection]:
    """Create the trees of the remote children below these connections'. No database is contacted yet."""
    opened: dict[str, RemoteConnection] = {}
    trees: dict[tuple[str, ...], RemoteTree] = {}
    parents = deque((connection, tree) for connection in above for tree in connection.trees)
    while parents:
        connection, parent = parents.popleft()
        for spec_path, spec in parent.spec.remote_children(parent.spec_path):
            # Shards differ only in the names of their tables.
            place = (spec_path, *(repr([each.table, *each.watch]) for each in spec.family()))
            if place not in trees:
                if (name := f"children on {spec.conn_id}") not in opened:
                    opened[name] = RemoteConnection(job, connections, include, spec, name)
                trees[place] = RemoteTree(opened[name], spec, spec_path)
                opened[name].trees.append(trees[place])
                parents.append((opened[name], trees[place]))
            trees[place].add_parent(connection, parent)
    return list(opened.values())
