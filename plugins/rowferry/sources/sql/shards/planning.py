"""Cuts a scope into splits, over all shards."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from rowferry.connectors.sql.replica_lag import largest
from rowferry.model.schema import Field
from rowferry.model.scopes import AllKeys, Changes, KeyList, KeyRange, Scope, TimeWindow
from rowferry.sources.base import ReadPlan, Split
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.reading import key_ranges
from rowferry.sources.sql.reading.splits import range_splits
from rowferry.sources.sql.remote.connection import RemoteConnection
from rowferry.sources.sql.shards.counting import counts
from rowferry.sources.sql.shards.packing import Piece, packed, piece_count
from rowferry.sources.sql.shards.positions import for_connection, joint_position
from rowferry.sources.sql.shards.shard import Shard

# The most lines of advice, and of changes that no sync sees. The latter are stored with the position.
MAX_LINES = 20

SplitCount = Callable[[int], int]


def plan_shards(
    shards: Sequence[Shard],
    remote: Sequence[RemoteConnection],
    digest: str,
    schema: Field,
    scope: Scope,
    count: SplitCount,
) -> ReadPlan:
    """Take the position and make the splits. The splits of a list of keys are left to the caller."""
    own = list(dict.fromkeys(shard.connection for shard in shards))
    # The splits of a plain table are not packed.
    is_packed = bool(own[0].name)
    scopes = {each: for_connection(scope, digest, each.name) for each in (*own, *remote)}
    # Every position is taken before any row is read, since a row may move from one server to another.
    parts = {connection: connection.begin(schema) for connection in scopes}
    whole, pieces, others = ReadPlan([], None, schema), list[Piece](), list[Split]()
    match scope:
        case KeyList():
            pass
        case AllKeys() | KeyRange():
            for connection in own:
                (part := parts[connection]).schema = whole.schema
                connection.verify(part, scope)
                whole.schema, whole.excess = part.schema, whole.excess or part.excess
            pieces = _range_pieces(shards, scope, count, is_packed=is_packed)
        case _:
            for number, (each, its) in enumerate(scopes.items()):
                assert isinstance(its, Changes | TimeWindow)
                logged = []
                if each.log_feed and isinstance(its, Changes):
                    logged = each.log_feed.splits(parts[each], its, count)
                if isinstance(each, RemoteConnection):
                    others += each.splits(parts[each], logged, its, count)
                else:
                    pieces += [Piece(number, each.conn_id, split) for split in logged]
                    pieces += _polled_pieces(shards, each, its, count)
    whole.splits = (packed(pieces, count) if is_packed else [piece.split for piece in pieces]) + others
    whole.position = joint_position(digest, {each.name: part.position for each, part in parts.items()})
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
