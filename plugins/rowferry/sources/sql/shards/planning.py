"""Cuts a scope into splits, over all shards."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from rowferry.connectors.sql.replica_lag import largest
from rowferry.model.schema import Field
from rowferry.model.scopes import AllKeys, Changes, KeyList, KeyRange, Scope, TimeWindow
from rowferry.sources.base import ReadPlan
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.reading import key_ranges
from rowferry.sources.sql.reading.splits import range_splits
from rowferry.sources.sql.shards.counting import counts
from rowferry.sources.sql.shards.packing import Piece, packed, piece_count
from rowferry.sources.sql.shards.positions import for_connection, joint_position
from rowferry.sources.sql.shards.shard import Shard

# The most lines of advice, and of changes that no sync sees. The latter are stored with the position.
MAX_LINES = 20

SplitCount = Callable[[int], int]


def plan_shards(
    shards: Sequence[Shard],
    connections: Sequence[SourceConnection],
    digest: str,
    schema: Field,
    scope: Scope,
    count: SplitCount,
) -> ReadPlan:
    """Take the position and make the splits. The splits of a list of keys are left to the caller.

    An empty `digest` stands for a plain table, whose splits are not packed.
    """
    scopes = {connection: for_connection(scope, digest, connection.conn_id) for connection in connections}
    # Every position is taken before any row is read, since a row may move from one server to another.
    parts = {connection: connection.begin(schema) for connection in connections}
    whole, pieces = ReadPlan([], None, schema), list[Piece]()
    match scope:
        case KeyList():
            pass
        case AllKeys() | KeyRange():
            for connection, part in parts.items():
                part.schema = whole.schema
                connection.verify(part, scope)
                whole.schema, whole.excess = part.schema, whole.excess or part.excess
            pieces = _range_pieces(shards, scope, count, is_packed=bool(digest))
        case _:
            for number, connection in enumerate(connections):
                own = scopes[connection]
                assert isinstance(own, Changes | TimeWindow)
                if connection.log_feed and isinstance(own, Changes):
                    splits = connection.log_feed.splits(parts[connection], own, count)
                    pieces += [Piece(number, connection.conn_id, split) for split in splits]
                pieces += _polled_pieces(shards, connection, own, count)
    whole.splits = packed(pieces, count) if digest else [piece.split for piece in pieces]
    whole.position = joint_position(
        digest, {connection.conn_id: part.position for connection, part in parts.items()}
    )
    return with_findings(whole, parts.values(), digest)


def with_findings(whole: ReadPlan, parts: Collection[ReadPlan], digest: str) -> ReadPlan:
    """Put into a plan what each connection has found when it began its part."""
    combine = _first_lines if digest else _all_lines
    whole.advice = combine(part.advice for part in parts)
    whole.unseen = combine(part.unseen for part in parts)
    whole.untraced = combine(part.untraced for part in parts)
    whole.replica_lag = largest(part.replica_lag for part in parts)
    whole.fans_out = any(part.fans_out for part in parts)
    whole.has_dependency_tags = any(part.has_dependency_tags for part in parts)
    return whole


def _range_pieces(
    shards: Sequence[Shard], scope: AllKeys | KeyRange, count: SplitCount, *, is_packed: bool
) -> list[Piece]:
    key_sets = [shard.keys(scope) for shard in shards]
    rows = counts(key_sets)
    if isinstance(scope, KeyRange) and not any(rows):
        key_ranges.refuse_reversed(shards[0].root, scope)
    cut = piece_count(sum(rows), count) if is_packed else count
    return [
        Piece(number, shard.name, split)
        for number, shard in enumerate(shards)
        for split in range_splits(key_sets[number], rows[number], cut)
    ]


def _polled_pieces(
    shards: Sequence[Shard],
    connection: SourceConnection,
    scope: Changes | TimeWindow,
    count: SplitCount,
) -> Iterator[Piece]:
    if timestamp_feed := set(connection.polled_trees(scope)):
        for number, shard in enumerate(shards):
            if shard in timestamp_feed:
                for split in connection.timestamp_feed(shard, scope).splits(count):
                    yield Piece(number, shard.name, split)


def _all_lines(lists: Iterable[list[str]]) -> list[str]:
    return [line for each in lists for line in each]


def _first_lines(lists: Iterable[list[str]]) -> list[str]:
    """Return the first distinct lines, and a count of the rest."""
    lines = list(dict.fromkeys(_all_lines(lists)))
    if len(lines) <= MAX_LINES:
        return lines
    return [*lines[:MAX_LINES], f"{len(lines) - MAX_LINES:,} more like these, in the other shards"]
