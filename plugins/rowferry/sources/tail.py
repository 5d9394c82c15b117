"""What a follower needs of a source: a tail, which hands over the keys that have changed as they come."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Protocol, runtime_checkable

from rowferry.errors import RowferryError, TransientError
from rowferry.model.keys import Key
from rowferry.model.source_identity import Origin
from rowferry.sources.base import OnTags
from rowferry.util.session_pool import SessionPool


class ServerDownError(TransientError):
    """One of a source's several servers can't be read now."""


class Point(NamedTuple):
    """A source's position, and how fresh a target is that holds everything before it."""

    position: Any
    # Whatever was committed on the source before this time lies before the position.
    as_of: datetime
    # How far the source was then behind its primary. None if a replica could not tell.
    replica_lag: float | None = 0.0


@dataclass
class Delta:
    """What has changed between the tail's last point and this one."""

    until: Point
    # The keys of the small changes.
    keys: list[Key] = field(default_factory=list)
    # The other changes, for `Followable.bulk_keys`, and about how many values they hold in memory.
    bulk: list[Any] = field(default_factory=list)
    weight: int = 0
    # Why some changes are missing, as a clause. Every key must then be visited.
    gap: str | None = None
    # Whether the tables may have been altered, so that the source should be opened again.
    is_stale: bool = False
    # The errors of the servers that could not be read. Their changes come in a later delta.
    errors: list[RowferryError] = field(default_factory=list)


class Tail(Protocol):
    """The changes of one job, from some point on. It is used from one thread."""

    @property
    def sees_all(self) -> bool:
        """Whether every commit that changes a record comes in a later delta, with that record's key."""

    # Changes that the tail does not see, and those that it can't trace to keys, in words.
    unseen: list[str]
    untraced: list[str]
    has_dependency_tags: bool

    def take(self, few: int, on_tags: OnTags) -> Delta:
        """Return what has changed since the last call. A change is small if it reaches at most `few` keys."""

    def close(self) -> None: ...


@runtime_checkable
class Followable(Protocol):
    """A source with lookups, whose changes may be mended in any order."""

    def describe(self) -> None:
        """Look up all that a tail needs to know of the tables, so that it starts at once."""

    def tail(self, after: Point, pool: SessionPool, wake: Callable[[], None]) -> Tail:
        """Start a tail, which calls `wake` from any thread when it has something to take.

        If the position is None or of no use, the first delta has a gap, and the tail starts at the present.
        """

    def bulk_between(self, after: Any, until: Any) -> list[Any]:
        """Return all changes between two positions of a tail, as the bulk of one delta."""

    def bulk_keys(self, part: Any) -> Iterator[list[Key]]:
        """Yield the keys of one part of a bulk, which another instance of the source may have made."""

    def with_later_watermark(self, position: Any, other: Any) -> Any:
        """Return the position with the other's watermark, if that is later. A tail of a log leaves it be."""


Postpone = Callable[[Sequence[Key]], None]


@runtime_checkable
class OnSeveralServers(Protocol):
    """A source that may lie on several servers. With a follower's pool, it waits for none that is down."""

    def postpone_with(self, postpone: Postpone) -> None:
        """Let `fetch` go on without a server, and pass on the keys that must be fetched again with it."""

    def outage(self) -> ServerDownError | None:
        """Return the error of a server that is down now, if any is."""

    def origins_or(self, known: Mapping[str, Origin]) -> dict[str, Origin]:
        """Ask what each connection leads to now. Take a server that is down for the known one."""
