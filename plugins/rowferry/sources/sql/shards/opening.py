"""Opens a job's shards on their connections, and handles keys that start with a shard's name."""

import re
from collections.abc import Sequence

from rowferry.errors import PermanentError, suggest
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.job.sources import SqlSourceSpec
from rowferry.model.connections import Connections
from rowferry.model.keys import ANY_TEXT, Key, KeyPart
from rowferry.model.scopes import GivenKey
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.shards.connection import ShardConnection
from rowferry.sources.sql.shards.shard import Shard

SHARD = "shard"


def open_shards(job: Job, connections: Connections, include: Include) -> list[Shard]:
    """Create the shards, or the one shard of a plain source. No database is contacted yet."""
    assert isinstance(job.source, SqlSourceSpec)
    template = job.target.id or getattr(job.target, "row_key", None) or ""
    is_in_key = job.is_sharded and bool(re.search(rf"\{{{SHARD}[}}:]", template.replace("{{", "")))
    shards: list[Shard] = []
    for name, spec in job.source.shards() if job.is_sharded else [("", job.source)]:
        is_new_connection = not shards or shards[-1].connection.conn_id != spec.conn_id
        connection = (
            ShardConnection(job, connections, include, spec, str(spec.conn_id) if job.is_sharded else "")
            if is_new_connection
            else shards[-1].connection
        )
        if not (is_new_connection or is_in_key):
            # The `changed` queries would give the same keys for each shard of a connection.
            spec = spec.model_copy(update={"changed": None})
        shards.append(Shard(connection, name, spec, shards[0] if shards else None, is_in_key=is_in_key))
        connection.trees.append(shards[-1])
    return shards


def key_with_shard(root: Root, shards: Sequence[Shard]) -> list[KeyPart]:
    """Return the parts of a key that starts with the shard's name."""
    own = root.key_parts
    if any(part.name == SHARD for part in own):
        raise PermanentError(
            "In the id, {shard} is the shard's name, but a key column is called so too. Give that another "
            "name in `columns`, as in {part: shard}, and use it in `key`."
        )
    # A known name may hold the template's separator. Any other is that of a shard that was removed.
    names = sorted((shard.name for shard in shards), key=len, reverse=True)
    return [KeyPart(SHARD, f"(?:{'|'.join(map(re.escape, names))}|{ANY_TEXT})"), *own]


def given_with_shard(root: Root, names: dict[str, None], given: GivenKey) -> Key:
    """Parse a key from a run's parameters that starts with a shard's name."""
    name, rest = (given[0], given[1:]) if isinstance(given, list) else given.partition(":")[::2]
    if name not in names or not rest:
        raise PermanentError(
            f"{given!r} is no key of this job, whose ids hold {{shard}}. Start it with a shard's name and a "
            f"colon. {suggest(name, names)}"
        )
    return name, *root.given_key(rest, whole=True)
